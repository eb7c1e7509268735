"""A model with its tokenizer."""

from typing import NamedTuple

from transformers import ByT5Tokenizer, PreTrainedTokenizerBase

from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.varieties import spellings_of

BYTE_LENGTH_RATIO = 10  # a letter of Tamil or Burmese takes three bytes, and one of English takes one


class Checkpoint(NamedTuple):
    model: MlmtForConditionalGeneration
    tokenizer: PreTrainedTokenizerBase

    @property
    def config(self) -> MlmtConfig:
        return self.model.config


def complete_config(config: MlmtConfig, tokenizer: PreTrainedTokenizerBase) -> None:
    """Add to the config of a model that was just opened what follows from its languages and its tokenizer."""
    record_spellings(config)
    if isinstance(tokenizer, ByT5Tokenizer):
        config.length_ratio = config.length_ratio or BYTE_LENGTH_RATIO


def record_spellings(config: MlmtConfig) -> None:
    """Have the config know every usual way to write its languages."""
    prefixed_sources = [pair.partition(":")[0] for pair in config.prefixes or ()]
    sources = [*(config.source_languages or ()), *prefixed_sources]
    targets = config.target_languages() or config.offered_targets()
    config.language_spellings = spellings_of(sources) | spellings_of(targets) or None
