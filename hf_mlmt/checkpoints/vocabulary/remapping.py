"""Moving a model to a changed vocabulary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerBase

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.vocabulary.subwords import vocabulary_of
from hf_mlmt.model.text.sides import source_side

# These settings hold ids, in a config and in a generation config.
_ID_SETTINGS = (
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
    "decoder_start_token_id",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "bad_words_ids",
    "suppress_tokens",
    "begin_suppress_tokens",
)
# These settings of a config hold the ids that name languages.
_LANGUAGE_SETTINGS = ("language_tags", "before_tag", "prefixes")


@dataclass(frozen=True)
class _Renumbering:
    """How the ids of an old vocabulary become those of a new one.

    Attributes:
        new_id_of: The new id of each old id that stays.
        old_spellings: For each new id that was given a spelling, the old ids that spell it.
        old_size: The size of the old vocabulary.
        new_size: The size of the new vocabulary.
    """

    new_id_of: dict[int, int]
    old_spellings: dict[int, Sequence[int]]
    old_size: int
    new_size: int

    def of_weight(self, weight: Tensor) -> Tensor:
        """Return a weight `[old size, ...]` as `[new size, ...]`."""
        origins = torch.full((self.new_size,), -1)
        origins[list(self.new_id_of.values())] = torch.tensor(list(self.new_id_of))
        rows = weight[origins]
        rows[origins < 0] = weight.mean(0)
        for new_id, old_ids in self.old_spellings.items():
            if old_ids:
                rows[new_id] = weight[list(old_ids)].mean(0)
        return rows

    def of_setting(self, value: object) -> object:
        """Return an id, or nested lists and dicts of ids, with the new numbers."""
        if isinstance(value, list):
            return [self.of_setting(item) for item in value]
        if isinstance(value, dict):
            return {key: self.of_setting(item) for key, item in value.items()}
        if isinstance(value, int):
            # An id past the end of the vocabulary is an added language's tag, and keeps its distance from the end.
            return self.new_id_of.get(value, value + self.new_size - self.old_size)
        return value


def ids_in_settings(checkpoint: Checkpoint) -> set[int]:
    """Return the ids that the model's config and its generation settings name."""
    if _is_about_sources(checkpoint):  # Both vocabularies must go on having the same id for padding.
        return set(range(checkpoint.config.pad_token_id + 1))
    ids: set[int] = set()
    for mark in checkpoint.config.target_marks():
        ids.update(mark)
    for settings in (checkpoint.config, checkpoint.model.generation_config):
        for name in _ID_SETTINGS:
            ids.update(_ids_in(getattr(settings, name, None)))
    return ids


def _is_about_sources(checkpoint: Checkpoint) -> bool:
    return checkpoint.config.has_text_encoder and source_side(checkpoint.tokenizer) is checkpoint.tokenizer


def _ids_in(value: object) -> list[int]:
    if isinstance(value, list):
        return [number for item in value for number in _ids_in(item)]
    return [value] if isinstance(value, int) else []


@torch.no_grad()
def remap(
    checkpoint: Checkpoint, tokenizer: PreTrainedTokenizerBase, spellings: Mapping[str, Sequence[int]]
) -> Checkpoint:
    """Change the model in place to fit a new tokenizer, and return the two together.

    A subword that the model had keeps its vectors. A new subword starts as the mean of the old ids that `spellings`
    gives it, or else as the mean of all old subwords. A model on a text encoder has two vocabularies. That of its
    sources is the one that changes if `checkpoint` holds only the encoder's tokenizer.
    """
    model = checkpoint.model
    config = checkpoint.config
    config.check_one_vocabulary()
    if _is_about_sources(checkpoint):
        renumbering = _renumbering(checkpoint.tokenizer, config.source_vocab_size, tokenizer, spellings)
        _renumber_weights([(table, "weight") for table in model.encoder.embedding], renumbering)
        config.encoder_stack = (config.encoder_stack or {}) | {"vocab_size": renumbering.new_size}
        return Checkpoint(model, tokenizer)

    renumbering = _renumbering(checkpoint.tokenizer, config.vocab_size, tokenizer, spellings)
    _renumber_weights(model.vocabulary_weights(), renumbering)
    _renumber_settings(config, [*_ID_SETTINGS, *_LANGUAGE_SETTINGS], renumbering)
    _renumber_settings(model.generation_config, _ID_SETTINGS, renumbering)
    if config.output_sizes:
        # Each of these languages writes only the ids below its size.
        new_sizes = {}
        for language, old_size in config.output_sizes.items():
            allowed = [new_id for old_id, new_id in renumbering.new_id_of.items() if old_id < old_size]
            new_sizes[language] = 1 + max(allowed)
        config.output_sizes = new_sizes
    config.untrained_pieces = _untrained_range(config.untrained_pieces, renumbering)
    config.vocab_size = renumbering.new_size
    model.name_or_path = ""  # The tokenizer that is stored under that name no longer fits.
    return Checkpoint(model, tokenizer)


def _renumbering(
    old: PreTrainedTokenizerBase, old_size: int, new: PreTrainedTokenizerBase, spellings: Mapping[str, Sequence[int]]
) -> _Renumbering:
    # A tokenizer may have ids for which the model has no vectors.
    old_ids = {subword: number for subword, number in vocabulary_of(old).items() if number < old_size}
    new_ids = vocabulary_of(new)
    new_id_of = {}
    old_spellings = {}
    for subword, new_id in new_ids.items():
        if subword in old_ids:
            new_id_of[old_ids[subword]] = new_id
        elif subword in spellings:
            old_spellings[new_id] = spellings[subword]
    return _Renumbering(new_id_of, old_spellings, old_size, new_size=1 + max(new_ids.values()))


def _renumber_weights(weights: Iterable[tuple[nn.Module, str]], renumbering: _Renumbering) -> None:
    for module, name in weights:
        weight = getattr(module, name)
        setattr(module, name, nn.Parameter(renumbering.of_weight(weight), weight.requires_grad))
        if isinstance(module, nn.Embedding):
            module.num_embeddings = renumbering.new_size


def _renumber_settings(settings: object, names: Iterable[str], renumbering: _Renumbering) -> None:
    for name in names:
        value = getattr(settings, name, None)
        if value is not None:
            setattr(settings, name, renumbering.of_setting(value))


def _untrained_range(old_range: Sequence[int] | None, renumbering: _Renumbering) -> list[int] | None:
    """Return the start and the end of the ids that are not trained yet: those that were not, and the spelled ones."""
    untrained = list(renumbering.old_spellings)
    if old_range:
        untrained += [renumbering.new_id_of[old_id] for old_id in range(*old_range) if old_id in renumbering.new_id_of]
    return [min(untrained), max(untrained) + 1] if untrained else None
