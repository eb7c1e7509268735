"""The precision in which a model translates. The torch engine's scores and search are in float32 whatever it is."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar, get_args

import torch
from torch import nn
from transformers import PreTrainedModel

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.hardware import quickest_precision
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.decoding.overflow import overflows_in_float16
from hf_mlmt.settings.training import Precision

_DTYPES = (torch.float64, torch.float32, torch.bfloat16, torch.float16)

_Model = TypeVar("_Model", bound=PreTrainedModel)


def asked_dtype(precision: str | torch.dtype | None) -> torch.dtype | None:
    """Return the type that a user has named, or None if it is left to `automatic_dtype`."""
    if precision is None or precision == "auto":
        return None
    dtype = getattr(torch, precision, None) if isinstance(precision, str) else precision
    if dtype not in _DTYPES:
        raise unknown("precision", precision, get_args(Precision))
    return dtype


def automatic_dtype(config: MlmtConfig, device: torch.device) -> torch.dtype:
    """Return the fastest type that is safe for a model on a GPU, and float32 on any other device."""
    if device.type != "cuda" or config.is_recurrent:  # an LSTM would carry its rounding from token to token
        return torch.float32
    precision = quickest_precision(device)
    if precision == "float16" and overflows_in_float16(config):
        return torch.float32
    return getattr(torch, precision)


@contextmanager
def moving_weights(dtype: torch.dtype) -> Iterator[None]:
    """Give a clear error if a model's weights alone do not fit on the GPU. No smaller batch would help then."""
    try:
        yield
    except torch.OutOfMemoryError:
        precision = str(dtype).removeprefix("torch.")
        raise UserError(
            f"The model's weights do not fit into the GPU's free memory in {precision}. Free some of it, or hide the "
            "GPU with CUDA_VISIBLE_DEVICES= to run on the CPU."
        ) from None


def converted_copy(model: _Model, dtype: torch.dtype, device: torch.device | None = None) -> _Model:
    """Return a frozen copy of a model in another type. It shares the model's config and generation config."""
    if getattr(model, "hf_device_map", None):
        raise UserError("A model with a device_map cannot be converted. Give the dtype to from_pretrained instead.")
    # `deepcopy` takes these in place of its own copies, so the weights are never held twice in their old type.
    replacements: dict[int, object] = {id(config): config for config in (model.config, model.generation_config)}
    for weight in model.parameters():
        replacements[id(weight)] = nn.Parameter(weight.detach().to(device=device, dtype=dtype), requires_grad=False)
    for buffer in model.buffers():
        replacements[id(buffer)] = buffer.to(device=device, copy=True)
    return copy.deepcopy(model, replacements)
