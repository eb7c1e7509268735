"""Which models cannot run in float16."""

from ..errors import UserError
from ..languages import LanguageSettings


def overflows_in_float16(config: LanguageSettings) -> bool:
    """Return whether a model is like T5, which does not scale its attention and has activations beyond 65,504."""
    stacks = [config.encoder_stack or {}, config.decoder_stack or {}]
    return not all(stack.get("scale_attention", config.scale_attention) for stack in stacks)


def refuse_overflow(config: LanguageSettings, dtype: object) -> None:
    """Refuse a model in float16 if it would then write nothing, or nonsense. `dtype` is a torch type or its name."""
    if str(dtype).removeprefix("torch.") == "float16" and overflows_in_float16(config):
        raise UserError("This model is like T5, whose activations overflow in float16. Use bfloat16 or float32.")
