"""Transformer layers over packed tokens."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import Tensor, nn
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer

from ..config import MlmtConfig
from ..shapes import StackShape
from ..sharing.fixed import FixedLayout, through_copies
from ..sharing.owned import Differences
from ..sharing.packing import Layout
from ..sharing.plan import SharingPlan
from ..sharing.routed import Routed, join
from .attention import Attention, Keys
from .dropout import dropout
from .modules import Projection, ResidualProjection, norms


class FeedForward(nn.Module):
    def __init__(self, shape: StackShape, units: int, dropout_rate: float) -> None:
        super().__init__()
        self.is_gated = shape.gated_ffn
        if self.is_gated:
            self.gate = Projection(shape.d_model, units, shape.ffn_bias)
            self.gated = Projection(shape.d_model, units, shape.ffn_bias)
        else:
            self.fc1 = Projection(shape.d_model, units, shape.ffn_bias)
        self.fc2 = ResidualProjection(units, shape.d_model, shape.ffn_bias)
        self.activation = ACT2FN[shape.activation_function]
        self.dropout = dropout_rate

    def forward(self, x: Tensor, with_difference: Callable[[str, nn.Module, Tensor], Tensor]) -> Tensor:
        """`with_difference` applies one of the matrices, given with its name, and adds each token's difference."""
        if self.is_gated:
            hidden = self.activation(with_difference("gate", self.gate, x)) * with_difference("gated", self.gated, x)
        else:
            hidden = self.activation(with_difference("fc1", self.fc1, x))
        return with_difference("fc2", self.fc2, dropout(hidden, self.dropout, self.training))


class _Layer(GradientCheckpointingLayer):
    """What the layers of both stacks have: residual connections and a feed-forward block."""

    def __init__(self, config: MlmtConfig, shape: StackShape) -> None:
        super().__init__()
        self.normalize_before = shape.normalize_before
        self.dropout = config.dropout

    def _build_ffn(self, config: MlmtConfig, shape: StackShape, plan: SharingPlan, layer: int) -> None:
        part = f"{shape.side}.{layer + 1}.ffn"
        units = shape.layers[layer].ffn_dim
        self.ffn = Routed(plan.owners(part), partial(FeedForward, shape, units, config.activation_dropout))
        self.ffn_norm = norms(shape, plan.owners(part))
        children = self.ffn.of(0).named_children()
        matrices = {name: (part, child) for name, child in children if isinstance(child, Projection)}
        self.ffn_differences = Differences.of(plan, matrices)

    def feed_forward(self, x: Tensor, layout: Layout) -> Tensor:
        if isinstance(layout, FixedLayout) and len(self.ffn) > 1:
            return self.ffn.of(0)(x, partial(self._project_by_route, layout))
        slices = self.ffn.slices(x, layout)
        return join([ffn(tokens, partial(self.ffn_differences.project, part)) for ffn, tokens, part in slices])

    def _project_by_route(self, layout: FixedLayout, name: str, _: nn.Module, x: Tensor) -> Tensor:
        """Apply each token's own copy of the feed-forward block's matrix `name`, with its difference."""
        copies = [getattr(self.ffn.of(route), name) for route in layout.routes]
        return self.ffn_differences.project(layout, name, lambda x: through_copies(copies, x, layout), x)

    def residual(self, x: Tensor, layout: Layout, norm: Routed, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.normalize_before:
            return x + dropout(block(norm(x, layout)), self.dropout, self.training)
        return norm(x + dropout(block(x), self.dropout, self.training), layout)


class EncoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, shape: StackShape, plan: SharingPlan, layer: int) -> None:
        super().__init__(config, shape)
        self.self_attention = Attention(config, shape, plan, layer, "self_attention")
        self.self_attention_norm = norms(shape, plan.owners(f"encoder.{layer + 1}.self_attention.norm"))
        self._build_ffn(config, shape, plan, layer)

    def forward(self, x: Tensor, layout: Layout, own: Keys, gates: Tensor | None) -> Tensor:
        def attend(h: Tensor) -> Tensor:
            return self.self_attention(h, layout, replace(own, packed=h), gates)

        x = self.residual(x, layout, self.self_attention_norm, attend)
        return self.residual(x, layout, self.ffn_norm, lambda h: self.feed_forward(h, layout))


class DecoderLayer(_Layer):
    def __init__(self, config: MlmtConfig, shape: StackShape, plan: SharingPlan, layer: int) -> None:
        super().__init__(config, shape)
        self.self_attention = Attention(config, shape, plan, layer, "self_attention")
        self.cross_attention = Attention(config, shape, plan, layer, "cross_attention")
        self.self_attention_norm = norms(shape, plan.owners(f"decoder.{layer + 1}.self_attention.norm"))
        self.cross_attention_norm = norms(shape, plan.owners(f"decoder.{layer + 1}.cross_attention.norm"))
        self._build_ffn(config, shape, plan, layer)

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
