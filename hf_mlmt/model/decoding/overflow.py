"""Which models cannot run in float16."""

import torch

from ..config import MlmtConfig
from ..errors import UserError


def overflows_in_float16(config: MlmtConfig) -> bool:
    """Return whether a model is like T5, which does not scale its attention and has activations beyond 65,504."""
    return not (config.stack("encoder").scale_attention and config.stack("decoder").scale_attention)


def refuse_overflow(config: MlmtConfig, dtype: torch.dtype | None) -> None:
    """Refuse to translate in float16 with a model that would then write nothing, or nonsense."""
    if dtype == torch.float16 and overflows_in_float16(config):
        raise UserError("This model is like T5, whose activations overflow in float16. Use bfloat16 or float32.")
