"""Transformer layers over packed tokens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import EncoderDecoderCache
from transformers.activations import ACT2FN

from .config import MlmtConfig
from .dropout import dropout
from .packing import Layout
from .routed import Routed


@dataclass(frozen=True)
class Keys:
    """What an attention module attends to."""

    packed: Tensor | None  # [tokens, d]; None when the cache holds the keys and values already
    layout: Layout | None
    mask: Tensor | None  # broadcasts to [rows, heads, queries, keys]; true where a query may look
    cache: Any = None  # a `Cache` of this kind of attention


class Attention(nn.Module):
    def __init__(self, config: MlmtConfig, heads: int, layer: int, copies: Callable[[str], int]) -> None:
        super().__init__()
        self.heads, self.layer, self.dropout = heads, layer, config.attention_dropout
        linear = partial(nn.Linear, config.d_model, config.d_model, bias=config.attention_bias)
        self.q = Routed(copies("q"), linear)
        self.k = Routed(copies("k"), linear)
        self.v = Routed(copies("v"), linear)
        self.out = Routed(copies("out"), linear)

    def forward(self, x: Tensor, layout: Layout, keys: Keys, gates: Tensor | None) -> Tensor:
        """`gates` is `[rows, heads]`, and multiplies each head's output."""
        query = self._heads(self.q, x, layout)
        if keys.packed is None or keys.layout is None:
            key, value = keys.cache.layers[self.layer].keys, keys.cache.layers[self.layer].values
        else:
            key, value = self._heads(self.k, keys.packed, keys.layout), self._heads(self.v, keys.packed, keys.layout)
            if keys.cache is not None:
                key, value = keys.cache.update(key, value, self.layer)
        mixed = _attend(query, key, value, keys.mask, self.dropout if self.training else 0.0)
        if gates is not None:
            mixed = mixed * gates[:, :, None, None].to(mixed.dtype)
        return self.out(layout.pack(mixed.transpose(1, 2).flatten(2)), layout)

    def _heads(self, projection: Routed, x: Tensor, layout: Layout) -> Tensor:
        """`[tokens, d]` -> `[rows, heads, length, d / heads]`"""
        return layout.pad(projection(x, layout)).unflatten(2, (self.heads, -1)).transpose(1, 2)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, rate: float) -> Tensor:
    if query.device.type == "cpu" and torch.is_autocast_enabled("cpu"):
        # A CPU's bfloat16 attention is slower than its float32 one.
        with torch.autocast("cpu", enabled=False):
            return _attend(query.float(), key.float(), value.float(), mask, rate)
    return F.scaled_dot_product_attention(query, key, value, attn_mask=mask, dropout_p=rate)


class FeedForward(nn.Module):
    def __init__(self, config: MlmtConfig, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.d_model, width)
        self.fc2 = nn.Linear(width, config.d_model)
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

    def forward(self, x: Tensor, layout: Layout, mask: Tensor | None, gates: Tensor | None) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, Keys(h, layout, mask), gates)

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
        self,
        x: Tensor,
        layout: Layout,
        mask: Tensor | None,
        source: Keys,
        cache: EncoderDecoderCache | None,
        self_gates: Tensor | None,
        cross_gates: Tensor | None,
    ) -> Tensor:
        def attend_to_target(h: Tensor) -> Tensor:
            target = Keys(h, layout, mask, None if cache is None else cache.self_attention_cache)
            return self.self_attention(h, layout, target, self_gates)

        def attend_to_source(h: Tensor) -> Tensor:
            return self.cross_attention(h, layout, source, cross_gates)

        x = self.residual(x, layout, self.self_attention_norm, attend_to_target)
        x = self.residual(x, layout, self.cross_attention_norm, attend_to_source)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.ffn(h, layout))
