"""A model with its tokenizer."""

from typing import NamedTuple

from transformers import ByT5Tokenizer, PreTrainedTokenizerBase

from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.lengths import BYTE_LENGTH_RATIO
from hf_mlmt.model.modeling import MlmtForConditionalGeneration
from hf_mlmt.settings.varieties import record_spellings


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
