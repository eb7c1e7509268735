"""Subwords for a target language that a model on a text encoder was not built for."""

import logging
import re
from collections.abc import Iterable

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.text_encoder.targets import UsedSubwords
from hf_mlmt.checkpoints.vocabulary.editing import NewSubword, edited
from hf_mlmt.checkpoints.vocabulary.growing import MOST_NEW_SUBWORDS
from hf_mlmt.checkpoints.vocabulary.remapping import remap
from hf_mlmt.checkpoints.vocabulary.subwords import CONTINUATION, algorithm_of
from hf_mlmt.checkpoints.vocabulary.texts import SPACE_MARKS
from hf_mlmt.data.vocabulary import SPACE_MARK
from hf_mlmt.model.text.masking import STAND_IN
from hf_mlmt.model.text.sides import source_side

log = logging.getLogger(__name__)

RIDGE = 0.1  # as a share of the mean variance of the encoder's features
# All languages are taught to copy a stand-in in the same subwords, so those must stay as they are.
_PART_OF_STAND_IN = re.compile(rf"{SPACE_MARK}?[{STAND_IN.format('')}0-9]*")


@torch.no_grad()
def with_target_subwords(checkpoint: Checkpoint, sentences: Iterable[str]) -> Checkpoint:
    """Add the encoder's subwords that the sentences use most to the target vocabulary. The model is changed in place.

    The old subwords show how the encoder's vectors map onto the decoder's, and that map gives the new ones theirs.
    """
    source = source_side(checkpoint.tokenizer)
    old_ids = checkpoint.tokenizer.get_vocab()
    used = UsedSubwords.of(source, sentences)
    wanted = used.most_useful(min(len(old_ids), MOST_NEW_SUBWORDS))
    subwords = [subword for subword in wanted if subword not in old_ids and not _PART_OF_STAND_IN.fullmatch(subword)]
    if not subwords:
        return checkpoint
    total = sum(used.counts.values())
    added = [NewSubword(subword, used.counts[subword] / total) for subword in subwords]
    model, tokenizer = remap(checkpoint, edited(checkpoint.tokenizer, added=added), dict.fromkeys(subwords, ()))
    log.info(f"The target vocabulary gains {len(added):,} subwords.")

    embedding = model.get_input_embeddings().weight
    ordinary = sorted(old_ids.keys() - tokenizer.get_added_vocab().keys(), key=old_ids.__getitem__)
    encoder_ids = _encoder_ids(source, ordinary)
    old_rows = [old_ids[subword] for subword in encoder_ids]
    old_vectors = embedding[list(encoder_ids.values())]
    positions, new_vectors = used.vectors(subwords, embedding)
    new_rows = torch.tensor(tokenizer.convert_tokens_to_ids(subwords))[positions]
    for module, name in model.vocabulary_weights():
        table = module.get_parameter(name)
        if table.dim() == 2:
            table[new_rows] = _predicted(old_vectors, table[old_rows], new_vectors).to(table.dtype)
    return Checkpoint(model, tokenizer)


def _encoder_ids(source: PreTrainedTokenizerBase, subwords: Iterable[str]) -> dict[str, int]:
    """Return the encoder's id of each target subword that it has in the same spelling."""
    algorithm = algorithm_of(source)
    ids = {}
    for subword in subwords:
        spelling = subword
        if algorithm == "wordpiece":
            spelling = subword[1:] if subword.startswith(SPACE_MARK) else CONTINUATION + subword
        elif algorithm == "bpe":
            spelling = subword.replace(*SPACE_MARKS)
        token = source.backend_tokenizer.token_to_id(spelling)
        if token is not None:
            ids[subword] = token
    return ids


def _predicted(inputs: Tensor, outputs: Tensor, new_inputs: Tensor) -> Tensor:
    """Fit a ridge regression from the rows of `inputs` to those of `outputs`, and apply it to `new_inputs`."""
    mean = inputs.double().mean(0)
    centered = inputs.double() - mean
    gram = centered.T @ centered
    gram.diagonal().add_(RIDGE * gram.diagonal().mean())
    mapping = torch.linalg.solve(gram, centered.T @ outputs.double())
    return (new_inputs.double() - mean) @ mapping + outputs.double().mean(0)
