"""Counting the bytes of all live tensors through training steps on the meta device, which needs no memory or GPU.

The model takes the same path there as on a GPU. What torch itself does differently on a GPU is put in here: autocast,
the memory-efficient attention kernel, and dropout with a mask of bytes. The allocator's own waste is not counted.
"""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_aten = torch.ops.aten


class LiveBytes(TorchDispatchMode):
    """Follows each storage that an operation makes on the meta device, until it is freed."""

    def __init__(self, existing: Iterable[Tensor]) -> None:
        super().__init__()
        self.peak = 0
        self._live = 0
        self._sizes: dict[int, int] = {}
        for tensor in existing:
            self._follow(tensor)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is _aten._local_scalar_dense.default and args[0].is_meta:
            return 1.0  # An optimizer reads the size of each weight when it is built.
        if function.overloadpacket is _aten._fused_adamw_:
            return None  # It works in place, and has no meta kernel.
        output = function(*args, **kwargs or {})
        for leaf in tree_leaves(output):
            if isinstance(leaf, Tensor) and leaf.is_meta:
                self._follow(leaf)
        return output

    def _follow(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        if id(storage) not in self._sizes:
            self._sizes[id(storage)] = storage.nbytes()
            self._live += storage.nbytes()
            self.peak = max(self.peak, self._live)
            weakref.finalize(storage, self._forget, id(storage))

    def _forget(self, key: int) -> None:
        self._live -= self._sizes.pop(key)


@contextmanager
def as_on_a_gpu(dtype: torch.dtype) -> Iterator[None]:
    """Have meta tensors go through a GPU's kernels, with matrix products in this type."""
    linear = F.linear

    def autocast_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return linear(x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype))

    def attention(
        query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *options: Any, scale: float
    ) -> Tensor:
        bias = None if mask is None else mask.to(dtype).expand(*query.shape[:3], key.shape[2])
        return _aten._scaled_dot_product_efficient_attention(query, key, value, bias, True, *options, scale=scale)[0]

    replacements: dict[str, Any] = {
        "torch.nn.functional.scaled_dot_product_attention": attention,
        "torch.nn.functional.dropout": lambda x, rate: torch.native_dropout(x, rate, True)[0],
        "torch.optim.adam._device_dtype_check_for_fused": lambda *_, **__: None,
        "torch.is_autocast_enabled": lambda device="cuda": dtype != torch.float32,
    }
    if dtype != torch.float32:
        replacements |= {
            "torch.nn.functional.linear": autocast_linear,
            "torch.amp.is_autocast_available": lambda device: True,
            "torch.get_autocast_dtype": lambda device: dtype,
            "torch.autocast": lambda *_, **__: nullcontext(),
            "torch.amp.autocast": lambda *_, **__: nullcontext(),
        }
    with ExitStack() as patches:
        for name, replacement in replacements.items():
            patches.enter_context(patch(name, replacement))
        yield
