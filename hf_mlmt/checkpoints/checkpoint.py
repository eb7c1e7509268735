"""A model with its tokenizer."""

from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.varieties import spellings_of


class Checkpoint(NamedTuple):
    model: MlmtForConditionalGeneration
    tokenizer: PreTrainedTokenizerBase

    @property
    def config(self) -> MlmtConfig:
        return self.model.config


def record_spellings(config: MlmtConfig) -> None:
    """Have the config know every usual way to write its languages."""
    sources = [*(config.source_languages or ()), *(pair.partition(":")[0] for pair in config.prefixes or ())]
    targets = config.target_languages() or config.offered_targets()
    config.language_spellings = spellings_of(sources) | spellings_of(targets) or None
