"""Moving a model to a changed vocabulary."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of

_ID_SETTINGS = (
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "forced_bos_token_id"),
    *("forced_eos_token_id", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens"),
)


def ids_in_settings(checkpoint: Checkpoint) -> set[int]:
    """Return the ids that the model's config and its generation settings name."""

    def flat(value: object) -> list[int]:
        if isinstance(value, list):
            return [one for part in value for one in flat(part)]
        return [value] if isinstance(value, int) else []

    owners = checkpoint.config, checkpoint.model.generation_config
    marks = [one for mark in checkpoint.config.target_marks() for one in mark]
    return {*marks, *flat([getattr(owner, name, None) for owner in owners for name in _ID_SETTINGS])}


@torch.no_grad()
def remap(
    checkpoint: Checkpoint, tokenizer: PreTrainedTokenizerBase, spelled: Mapping[str, Sequence[int]]
) -> Checkpoint:
    """Change the model, in place, to fit a new tokenizer.

    A piece that it had keeps its vectors. A new one starts as the mean of the old ids that `spelled` gives it, or else
    of all.
    """
    model, config = checkpoint.model, checkpoint.config
    old = {piece: one for piece, one in vocabulary_of(checkpoint.tokenizer).items() if one < config.vocab_size}
    new = vocabulary_of(tokenizer)
    moved, size = {old[piece]: one for piece, one in new.items() if piece in old}, 1 + max(new.values())
    for module, name in model.vocabulary_weights():
        weight = getattr(module, name)
        rows = weight.mean(0).expand(size, *weight.shape[1:]).clone()
        rows[list(moved.values())] = weight[list(moved)]
        for piece in (piece for piece in spelled if spelled[piece] and piece in new and piece not in old):
            rows[new[piece]] = weight[list(spelled[piece])].mean(0)
        setattr(module, name, nn.Parameter(rows, weight.requires_grad))
        if isinstance(module, nn.Embedding):
            module.num_embeddings = size

    def renumbered(value: object) -> object:
        if isinstance(value, list | dict):
            return (
                list(map(renumbered, value))
                if isinstance(value, list)
                else {k: renumbered(v) for k, v in value.items()}
            )
        # An id outside the vocabulary is an added language's tag.
        return moved.get(value, value + size - config.vocab_size) if isinstance(value, int) else value

    for owner, names in [
        (config, [*_ID_SETTINGS, "language_tags", "before_tag", "prefixes"]),
        (model.generation_config, _ID_SETTINGS),
    ]:
        for name in (name for name in names if getattr(owner, name, None) is not None):
            setattr(owner, name, renumbered(getattr(owner, name)))
    if config.output_sizes:
        config.output_sizes = {
            language: 1 + max(new_id for old_id, new_id in moved.items() if old_id < had)
            for language, had in config.output_sizes.items()
        }
    untrained = [moved[one] for one in range(*config.untrained_pieces or [0]) if one in moved]
    untrained += [one for piece, one in new.items() if piece not in old and piece in spelled]
    config.vocab_size, config.untrained_pieces = size, [min(untrained), max(untrained) + 1] if untrained else None
    model.name_or_path = ""  # the tokenizer that is there no longer fits
    return Checkpoint(model, tokenizer)
