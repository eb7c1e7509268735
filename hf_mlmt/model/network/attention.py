"""Multi-head attention over packed tokens."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache

from ..config import MlmtConfig
from ..shapes import StackShape
from ..sharing.owned import Differences, LearnedMask
from ..sharing.packing import Layout
from ..sharing.plan import PROJECTIONS, SharingPlan
from ..sharing.routed import Routed
from .modules import Projection, ResidualProjection
from .positions import rotate


@dataclass(frozen=True)
class Keys:
    """What an attention module attends to."""

    packed: Tensor | None  # [tokens, d]; None when the cache holds the keys and values already
    layout: Layout | None
    mask: Tensor | None  # broadcasts to [rows, heads, queries, keys]; true where a query may look, or a bias
    cache: Cache | None = None  # of this kind of attention
    length: int | None = None  # the number of keys; a static cache has room for more
    causal: bool = False  # in place of a mask, which the fastest kernels do not take
    rotation: Tensor | None = None  # each token's rotary position, in self-attention
    weights: list[Tensor] | None = None  # collects each layer's attention weights, if they are wanted
    few_queries: bool = False  # for each row, as in one step of a search; the mask is then a bias

    def to(self, device: torch.device, non_blocking: bool = False) -> "Keys":
        """Return the keys on another device. Accelerate calls this for a model that spans several."""
        parts = {name: getattr(self, name) for name in ("packed", "layout", "mask", "rotation")}
        return replace(self, **{name: part.to(device) for name, part in parts.items() if part is not None})


class Attention(nn.Module):
    """One layer's `self_attention` or `cross_attention`."""

    def __init__(self, config: MlmtConfig, shape: StackShape, plan: SharingPlan, layer: int, kind: str) -> None:
        super().__init__()
        head_numbers = getattr(shape.layers[layer], kind)
        self.heads = len(head_numbers)
        # Head masks and relative positions have a column for every head, also for those that this module lacks.
        self.kept_heads = None if self.heads == shape.heads else list(head_numbers)
        self.layer = layer
        self.dropout = config.attention_dropout
        self.scale = shape.head_dim**-0.5 if shape.scale_attention else 1.0

        part = f"{shape.side}.{layer + 1}.{kind}"
        width = self.heads * shape.head_dim
        key_width = config.stack("encoder").d_model if kind == "cross_attention" else shape.d_model
        bias = shape.attention_bias
        self.q = Routed(plan.owners(f"{part}.q"), partial(Projection, shape.d_model, width, bias))
        self.k = Routed(plan.owners(f"{part}.k"), partial(Projection, key_width, width, bias))
        self.v = Routed(plan.owners(f"{part}.v"), partial(Projection, key_width, width, bias))
        self.out = Routed(plan.owners(f"{part}.out"), partial(ResidualProjection, width, shape.d_model, bias))
        matrices = {name: (f"{part}.{name}", getattr(self, name).of(0)) for name in PROJECTIONS}
        self.differences = Differences.of(plan, matrices)
        has_mask = any(plan.rows(f"{part}.heads"))
        self.learned_mask = LearnedMask(plan, f"{part}.heads", self.heads) if has_mask else None

    def forward(self, x: Tensor, layout: Layout, keys: Keys, gates: Tensor | None) -> Tensor:
        """Attend from the packed `x`. `gates` is `[rows, heads]`, and multiplies each head's output."""
        if self.kept_heads is not None:
            keys, gates = self._for_kept_heads(keys, gates)
        key, value = self._keys_and_values(keys)
        query = layout.pad(_rotated(self._project("q", x, layout), keys))
        # The beams of a sentence have one source between them, and go in as further queries of its row.
        query = query.view(len(key), -1, self.heads, key.shape[3]).transpose(1, 2)  # [rows, heads, queries, width]
        if keys.weights is None:
            context = self._attend(query, key, value, keys)
        else:
            weights = self._weights(query, key, keys)
            keys.weights.append(weights.unflatten(2, (-1, layout.length)).transpose(1, 2).flatten(0, 1))
            context = weights @ value
        context = context.transpose(1, 2).reshape(layout.rows, layout.length, self.heads, -1)
        if gates is not None:
            context = context * gates[:, None, :, None].to(context.dtype)
        packed = layout.pack(context.flatten(2))
        if self.learned_mask is not None:
            packed = self.learned_mask(packed, layout)
        return self._project("out", packed, layout)

    def _for_kept_heads(self, keys: Keys, gates: Tensor | None) -> tuple[Keys, Tensor | None]:
        if keys.mask is not None and keys.mask.dim() == 4 and keys.mask.shape[1] > 1:
            keys = replace(keys, mask=keys.mask[:, self.kept_heads])
        return keys, None if gates is None else gates[:, self.kept_heads]

    def _project(self, name: str, x: Tensor, layout: Layout) -> Tensor:
        return self.differences.project(layout, name, lambda x: getattr(self, name)(x, layout), x)

    def _keys_and_values(self, keys: Keys) -> tuple[Tensor, Tensor]:
        """Return both as `[rows, heads, keys, width]`."""
        if keys.packed is None or keys.layout is None:
            stored: Any = cast(Cache, keys.cache).layers[self.layer]
            key, value = stored.keys, stored.values
        else:
            key = self._split_heads(_rotated(self._project("k", keys.packed, keys.layout), keys), keys.layout)
            value = self._split_heads(self._project("v", keys.packed, keys.layout), keys.layout)
            if keys.cache is not None:
                key, value = keys.cache.update(key, value, self.layer)
        if keys.length in (None, key.shape[2]):
            return key, value
        return key[:, :, : keys.length], value[:, :, : keys.length]

    def _split_heads(self, x: Tensor, layout: Layout) -> Tensor:
        """Turn `[tokens, heads * width]` into `[rows, heads, length, width]`."""
        return layout.pad(x).unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, keys: Keys) -> Tensor:
        if keys.few_queries and query.is_cpu:  # the fused kernel would spend its time on starting each head
            return (query * self.scale @ key.mT).add_(cast(Tensor, keys.mask)).softmax(3) @ value
        if query.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
            # A CPU's bfloat16 attention is slower than its float32 one.
            with torch.autocast("cpu", enabled=False):
                return self._attend(query.float(), key.float(), value.float(), keys)
        rate = self.dropout if self.training else 0.0
        with _without_cudnn() if query.is_cuda and not torch.compiler.is_compiling() else nullcontext():
            return F.scaled_dot_product_attention(query, key, value, keys.mask, rate, keys.causal, scale=self.scale)

    def _weights(self, query: Tensor, key: Tensor, keys: Keys) -> Tensor:
        scores = query @ key.mT * self.scale
        mask = torch.ones_like(scores[0, 0], dtype=torch.bool).tril() if keys.causal else keys.mask
        if mask is not None:
            scores = scores + mask if mask.is_floating_point() else scores.where(mask, torch.finfo(scores.dtype).min)
        return F.dropout(scores.softmax(3).to(key.dtype), self.dropout, self.training)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Switch off cuDNN's attention. It prepares itself anew for each shape, and hardly two batches have one shape."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def _rotated(x: Tensor, keys: Keys) -> Tensor:
    return x if keys.rotation is None else rotate(x, keys.rotation)
