"""Transformer layers over packed tokens."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.activations import ACT2FN

from .config import MlmtConfig
from .dropout import dropout
from .packing import Layout
from .positions import rotate
from .routed import Routed


@dataclass(frozen=True)
class Keys:
    """What an attention module attends to."""

    packed: Tensor | None  # [tokens, d]; None when the cache holds the keys and values already
    layout: Layout | None
    mask: Tensor | None  # broadcasts to [rows, heads, queries, keys]; true where a query may look
    cache: Any = None  # a `Cache` of this kind of attention
    causal: bool = False  # in place of a mask, which the quickest kernels do not take
    turns: Tensor | None = None  # each token's rotary position, in self-attention


class Writer(nn.Linear):
    """The last projection of a block, which writes to the residual stream. It starts small."""


class Attention(nn.Module):
    def __init__(self, config: MlmtConfig, heads: int, layer: int, copies: Callable[[str], int]) -> None:
        super().__init__()
        self.heads, self.layer, self.dropout = heads, layer, config.attention_dropout
        linear = partial(nn.Linear, config.d_model, config.d_model, bias=config.attention_bias)
        self.q = Routed(copies("q"), linear)
        self.k = Routed(copies("k"), linear)
        self.v = Routed(copies("v"), linear)
        self.out = Routed(copies("out"), partial(Writer, config.d_model, config.d_model, bias=config.attention_bias))

    def forward(self, x: Tensor, layout: Layout, keys: Keys, gates: Tensor | None) -> Tensor:
        """`gates` is `[rows, heads]`, and multiplies each head's output."""
        if keys.packed is None or keys.layout is None:
            key, value = keys.cache.layers[self.layer].keys, keys.cache.layers[self.layer].values
        else:
            key = self._heads(_turned(self.k(keys.packed, keys.layout), keys), keys.layout)
            value = self._heads(self.v(keys.packed, keys.layout), keys.layout)
            if keys.cache is not None:
                key, value = keys.cache.update(key, value, self.layer)
        # The beams of a sentence have one source between them, and go in as further queries of its row.
        query = (
            layout.pad(_turned(self.q(x, layout), keys)).view(len(key), -1, self.heads, key.shape[3]).transpose(1, 2)
        )
        mixed = _attend(query, key, value, keys, self.dropout if self.training else 0.0)
        mixed = mixed.transpose(1, 2).reshape(layout.rows, layout.length, self.heads, -1)
        if gates is not None:
            mixed = mixed * gates[:, None, :, None].to(mixed.dtype)
        return self.out(layout.pack(mixed.flatten(2)), layout)

    def _heads(self, x: Tensor, layout: Layout) -> Tensor:
        """`[tokens, d]` -> `[rows, heads, length, d / heads]`"""
        return layout.pad(x).unflatten(2, (self.heads, -1)).transpose(1, 2)


def _turned(x: Tensor, keys: Keys) -> Tensor:
    return x if keys.turns is None else rotate(x, keys.turns)


def _attend(query: Tensor, key: Tensor, value: Tensor, keys: Keys, rate: float) -> Tensor:
    if query.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
        # A CPU's bfloat16 attention is slower than its float32 one.
        with torch.autocast("cpu", enabled=False):
            return _attend(query.float(), key.float(), value.float(), keys, rate)
    return F.scaled_dot_product_attention(query, key, value, keys.mask, rate, keys.causal)


class FeedForward(nn.Module):
    def __init__(self, config: MlmtConfig, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.d_model, width)
        self.fc2 = Writer(width, config.d_model)
        self.activation, self.dropout = ACT2FN[config.activation_function], config.activation_dropout

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(dropout(self.activation(self.fc1(x)), self.dropout, self.training))


def norms(config: MlmtConfig, copies: int) -> Routed:
    return Routed(copies, partial(nn.LayerNorm, config.d_model))


class _Layer(nn.Module):
    def __init__(self, config: MlmtConfig) -> None:
        super().__init__()
        self.normalize_before, self.dropout = config.normalize_before, config.dropout

    def residual(self, x: Tensor, layout: Layout, norm: Routed, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.normalize_before:
            return x + dropout(block(norm(x, layout)), self.dropout, self.training)
        return norm(x + dropout(block(x), self.dropout, self.training), layout)


class EncoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, layer: int) -> None:
        super().__init__(config)
        copies = config.sharing_plan().copies("encoder")
        self.self_attention = Attention(config, config.encoder_attention_heads, layer, lambda _: copies)
        self.self_attention_norm = norms(config, copies)
        self.ffn = Routed(copies, partial(FeedForward, config, config.encoder_ffn_dim))
        self.ffn_norm = norms(config, copies)

    def forward(self, x: Tensor, layout: Layout, own: Keys, gates: Tensor | None) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, replace(own, packed=h), gates)

        x = self.residual(x, layout, self.self_attention_norm, attend)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.ffn(h, layout))


class DecoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, layer: int) -> None:
        super().__init__(config)
        copies, heads = config.sharing_plan().copies, config.decoder_attention_heads
        self.self_attention = Attention(config, heads, layer, lambda name: copies(f"self_attention.{name}"))
        self.cross_attention = Attention(config, heads, layer, lambda name: copies(f"cross_attention.{name}"))
        # As in Sachan and Neubig's code, the attention norms are shared whenever the encoder is.
        self.self_attention_norm = norms(config, copies("encoder"))
        self.cross_attention_norm = norms(config, copies("encoder"))
        self.ffn = Routed(copies("ffn"), partial(FeedForward, config, config.decoder_ffn_dim))
        self.ffn_norm = norms(config, copies("ffn"))

    def forward(
        self, x: Tensor, layout: Layout, own: Keys, source: Keys, self_gates: Tensor | None, cross_gates: Tensor | None
    ) -> Tensor:
        def attend_to_target(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, replace(own, packed=h), self_gates)

        def attend_to_source(h: Tensor) -> Tensor:
            return self.cross_attention(h, layout, source, cross_gates)

        x = self.residual(x, layout, self.self_attention_norm, attend_to_target)
        x = self.residual(x, layout, self.cross_attention_norm, attend_to_source)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.ffn(h, layout))
