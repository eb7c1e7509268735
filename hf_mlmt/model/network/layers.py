"""Transformer layers over packed tokens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from ..config import MlmtConfig
from ..sharing.owned import Differences, LearnedMask
from ..sharing.packing import Layout
from ..sharing.routed import Routed, join
from .dropout import dropout
from .modules import Projection, ResidualProjection, norms
from .positions import rotate


@dataclass(frozen=True)
class Keys:
    """What an attention module attends to."""

    packed: Tensor | None  # [tokens, d]; None when the cache holds the keys and values already
    layout: Layout | None
    mask: Tensor | None  # broadcasts to [rows, heads, queries, keys]; true where a query may look, or a bias
    cache: Cache | None = None  # of this kind of attention
    length: int | None = None  # the number of keys; a static cache has room for more
    causal: bool = False  # in place of a mask, which the quickest kernels do not take
    rotation: Tensor | None = None  # each token's rotary position, in self-attention
    weights: list[Tensor] | None = None  # collects each layer's attention weights, if they are wanted
    few_queries: bool = False  # for each row, as in one step of a search; the mask is then a bias

    def to(self, device: torch.device, non_blocking: bool = False) -> "Keys":
        """Return the keys on another device. Accelerate calls this for a model that spans several."""
        parts = {name: getattr(self, name) for name in ("packed", "layout", "mask", "rotation")}
        return replace(self, **{name: part.to(device) for name, part in parts.items() if part is not None})


class Attention(nn.Module):
    def __init__(self, config: MlmtConfig, side: str, layer: int, kind: str) -> None:
        super().__init__()
        heads, plan = getattr(config, f"{side}_attention_heads"), config.sharing_plan()
        self.heads, self.layer, self.dropout = heads, layer, config.attention_dropout
        self.scale = config.head_width(heads) ** -0.5 if config.scale_attention else 1.0
        part = f"{side}.{layer + 1}.{kind}"

        def copies(name: str, build: Callable[[], Projection]) -> Routed[Projection]:
            return Routed(plan.owners(side if side == "encoder" else f"{kind}.{name}", f"{part}.{name}"), build)

        width, bias = heads * config.head_width(heads), config.attention_bias
        self.q, self.k, self.v = (copies(name, partial(Projection, config.d_model, width, bias)) for name in "qkv")
        self.out = copies("out", partial(ResidualProjection, width, config.d_model, bias))
        matrices = {name: (f"{part}.{name}", getattr(self, name).of(0)) for name in ("q", "k", "v", "out")}
        self.differences = Differences.of(plan, matrices)
        self.learned_mask = LearnedMask(plan, f"{part}.heads", heads) if any(plan.rows(f"{part}.heads")) else None

    def forward(self, x: Tensor, layout: Layout, keys: Keys, gates: Tensor | None) -> Tensor:
        """`gates` is `[rows, heads]`, and multiplies each head's output."""
        key, value = self._keys_and_values(keys)
        # The beams of a sentence have one source between them, and go in as further queries of its row.
        query = layout.pad(_rotated(self._project("q", x, layout), keys)).view(len(key), -1, self.heads, key.shape[3])
        if keys.weights is None:
            mixed = self._attend(query.transpose(1, 2), key, value, keys)
        else:
            weights = self._weights(query.transpose(1, 2), key, keys)
            keys.weights.append(weights.unflatten(2, (-1, layout.length)).transpose(1, 2).flatten(0, 1))
            mixed = weights @ value
        mixed = mixed.transpose(1, 2).reshape(layout.rows, layout.length, self.heads, -1)
        if gates is not None:
            mixed = mixed * gates[:, None, :, None].to(mixed.dtype)
        packed = layout.pack(mixed.flatten(2))
        return self._project("out", packed if self.learned_mask is None else self.learned_mask(packed, layout), layout)

    def _project(self, name: str, x: Tensor, layout: Layout) -> Tensor:
        return self.differences.project(layout, name, lambda x: getattr(self, name)(x, layout), x)

    def _keys_and_values(self, keys: Keys) -> tuple[Tensor, Tensor]:
        if keys.packed is None or keys.layout is None:
            stored: Any = cast(Cache, keys.cache).layers[self.layer]
            key, value = stored.keys, stored.values
        else:
            key = self._heads(_rotated(self._project("k", keys.packed, keys.layout), keys), keys.layout)
            value = self._heads(self._project("v", keys.packed, keys.layout), keys.layout)
            if keys.cache is not None:
                key, value = keys.cache.update(key, value, self.layer)
        if keys.length in (None, key.shape[2]):
            return key, value
        return key[:, :, : keys.length], value[:, :, : keys.length]

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        """Turn `[tokens, d]` into `[rows, heads, length, d / heads]`."""
        return layout.pad(x).unflatten(2, (self.heads, -1)).transpose(1, 2)

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, keys: Keys) -> Tensor:
        if keys.few_queries and query.is_cpu:  # the fused kernel would spend its time on starting each head
            return (query * self.scale @ key.mT).add_(cast(Tensor, keys.mask)).softmax(3) @ value
        if query.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
            # A CPU's bfloat16 attention is slower than its float32 one.
            with torch.autocast("cpu", enabled=False):
                return self._attend(query.float(), key.float(), value.float(), keys)
        rate = self.dropout if self.training else 0.0
        with _without_cudnn() if query.is_cuda else nullcontext():
            return F.scaled_dot_product_attention(query, key, value, keys.mask, rate, keys.causal, scale=self.scale)

    def _weights(self, query: Tensor, key: Tensor, keys: Keys) -> Tensor:
        scores = query @ key.mT * self.scale
        mask = torch.ones_like(scores[0, 0], dtype=torch.bool).tril() if keys.causal else keys.mask
        if mask is not None:
            scores = scores + mask if mask.is_floating_point() else scores.where(mask, torch.finfo(scores.dtype).min)
        return F.dropout(scores.softmax(3).to(key.dtype), self.dropout, self.training)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's attention makes a new plan for each shape, and hardly two batches have the same one."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


def _rotated(x: Tensor, keys: Keys) -> Tensor:
    return x if keys.rotation is None else rotate(x, keys.rotation)


class FeedForward(nn.Module):
    def __init__(self, config: MlmtConfig, width: int) -> None:
        super().__init__()
        self.is_gated, widening = config.gated_ffn, partial(Projection, config.d_model, width, config.ffn_bias)
        if self.is_gated:
            self.gate, self.gated = widening(), widening()
        else:
            self.fc1 = widening()
        self.fc2 = ResidualProjection(width, config.d_model, config.ffn_bias)
        self.activation, self.dropout = ACT2FN[config.activation_function], config.activation_dropout

    def forward(self, x: Tensor, with_difference: Callable[[str, nn.Module, Tensor], Tensor]) -> Tensor:
        def project(name: str, x: Tensor) -> Tensor:
            return with_difference(name, getattr(self, name), x)

        if self.is_gated:
            hidden = self.activation(project("gate", x)) * project("gated", x)
        else:
            hidden = self.activation(project("fc1", x))
        return project("fc2", dropout(hidden, self.dropout, self.training))


class _Layer(GradientCheckpointingLayer):
    def __init__(self, config: MlmtConfig) -> None:
        super().__init__()
        self.normalize_before, self.dropout = config.normalize_before, config.dropout

    def _build_ffn(self, config: MlmtConfig, side: str, layer: int) -> None:
        plan, kind, part = config.sharing_plan(), side if side == "encoder" else "ffn", f"{side}.{layer + 1}.ffn"
        self.ffn = Routed(plan.owners(kind, part), partial(FeedForward, config, getattr(config, f"{side}_ffn_dim")))
        self.ffn_norm = norms(config, plan.owners(kind, part))
        matrices = {name: one for name, one in self.ffn.of(0).named_children() if isinstance(one, Projection)}
        self.ffn_differences = Differences.of(plan, {name: (part, one) for name, one in matrices.items()})

    def feed_forward(self, x: Tensor, layout: Layout) -> Tensor:
        slices = self.ffn.slices(x, layout)
        return join([ffn(tokens, partial(self.ffn_differences.project, part)) for ffn, tokens, part in slices])

    def residual(self, x: Tensor, layout: Layout, norm: Routed, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.normalize_before:
            return x + dropout(block(norm(x, layout)), self.dropout, self.training)
        return norm(x + dropout(block(x), self.dropout, self.training), layout)


class EncoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, layer: int) -> None:
        super().__init__(config)
        self.self_attention = Attention(config, "encoder", layer, "self_attention")
        self.self_attention_norm = norms(config, config.sharing_plan().owners("encoder"))
        self._build_ffn(config, "encoder", layer)

    def forward(self, x: Tensor, layout: Layout, own: Keys, gates: Tensor | None) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, replace(own, packed=h), gates)

        x = self.residual(x, layout, self.self_attention_norm, attend)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.feed_forward(h, layout))


class DecoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, layer: int) -> None:
        super().__init__(config)
        self.self_attention = Attention(config, "decoder", layer, "self_attention")
        self.cross_attention = Attention(config, "decoder", layer, "cross_attention")
        # As in Sachan and Neubig's code, the attention norms are shared whenever the encoder is.
        self.self_attention_norm = norms(config, config.sharing_plan().owners("encoder"))
        self.cross_attention_norm = norms(config, config.sharing_plan().owners("encoder"))
        self._build_ffn(config, "decoder", layer)

    def forward(
        self, x: Tensor, layout: Layout, own: Keys, source: Keys, self_gates: Tensor | None, cross_gates: Tensor | None
    ) -> Tensor:
        def attend_to_target(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, replace(own, packed=h), self_gates)

        def attend_to_source(h: Tensor) -> Tensor:
            return self.cross_attention(h, layout, source, cross_gates)

        x = self.residual(x, layout, self.self_attention_norm, attend_to_target)
        x = self.residual(x, layout, self.cross_attention_norm, attend_to_source)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.feed_forward(h, layout))
