"""What `accelerate launch` asks for. Its config reaches a process only as environment variables."""

import os

from hf_mlmt.errors import UserError

_SHARDING_FLAGS = {
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
}
_PARALLEL_SIZES = {
    "PARALLELISM_CONFIG_TP_SIZE": "tensor parallelism",
    "PARALLELISM_CONFIG_CP_SIZE": "context parallelism",
    "PARALLELISM_CONFIG_SP_SIZE": "sequence parallelism",
}
_PRECISIONS = {"bf16": "bfloat16", "fp16": "float16"}


def is_set(flag: str) -> bool:
    """Return whether one of Accelerate's variables is true, in any spelling that Transformers accepts."""
    return os.environ.get(flag, "").lower() in ("1", "true", "t", "yes", "y", "on")


def refuse_sharding() -> None:
    """Refuse a launch that divides the model between processes. Saving and evaluating it would wait for ever."""
    asked = [name for flag, name in _SHARDING_FLAGS.items() if is_set(flag)]
    if is_set("ACCELERATE_USE_PARALLELISM_CONFIG"):
        kinds = [name for size, name in _PARALLEL_SIZES.items() if os.environ.get(size, "1") != "1"]
        asked += kinds or ["a parallelism_config"]
    if asked:
        raise UserError(
            f"The Accelerate config asks for {' and '.join(asked)}, which hf_mlmt does not support: each process "
            "holds the whole model. Launch with distributed_type: MULTI_GPU, as recipes/accelerate/ does."
        )


def launched_precision() -> str | None:
    """Return the precision that the config's `mixed_precision` names, if it names one.

    The launcher passes on `no` also when the config says nothing, so that value cannot stand for float32.
    """
    value = os.environ.get("ACCELERATE_MIXED_PRECISION", "no").lower()
    if value == "no":
        return None
    if value not in _PRECISIONS:
        raise UserError(
            f"The Accelerate config has mixed_precision: {value}, which hf_mlmt does not support. Leave it out, and "
            "use training.precision."
        )
    return _PRECISIONS[value]


def agreed_precision(precision: str) -> str:
    """Return `training.precision`, or for `auto` the config's if it has one. Two that differ are refused."""
    launched = launched_precision()
    if launched and precision not in ("auto", launched):
        raise UserError(
            f"The Accelerate config's mixed_precision asks for {launched}, and training.precision for {precision}. "
            "Leave one of them out."
        )
    return launched or precision
