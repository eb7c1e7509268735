"""Gates on feed-forward units and on whole layers, which the model itself has only for heads."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from hf_mlmt.checkpoints.cutting import SIDES
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.modeling import MlmtForConditionalGeneration


def part_shapes(config: MlmtConfig) -> dict[str, tuple[int, int]]:
    """Return the number of layers, and of gates in each, for the units and for the layers of either stack."""
    shapes = {}
    for side in SIDES:
        layers = config.stack(side).layers
        shapes[f"{side}_units"] = (len(layers), max(layer.ffn_dim for layer in layers))
        shapes[f"{side}_layers"] = (len(layers), 1)
    return shapes


@contextmanager
def gated_parts(model: MlmtForConditionalGeneration, gates: Mapping[str, Tensor]) -> Iterator[None]:
    """Multiply each unit's output, and the change that each layer makes to its input, by a gate.

    Args:
        gates: `[layers, rows, gates]` for each kind in `part_shapes`. The batch's rows must all be of one pair.
    """
    with ExitStack() as hooks:
        for side in SIDES:
            for number, layer in enumerate(getattr(model, side).layers):
                layer_gates = _LayerGates(gates[f"{side}_units"][number], gates[f"{side}_layers"][number])
                hooks.enter_context(layer.register_forward_pre_hook(layer_gates.find_rows))
                hooks.enter_context(layer.register_forward_hook(layer_gates.scale_change))
                for ffn in layer.ffn:
                    hooks.enter_context(ffn.activation.register_forward_hook(layer_gates.scale_units))
        yield


class _LayerGates:
    """One layer's hooks. The layer works on packed tokens, each of which gets the gates of its own row."""

    rows: Tensor

    def __init__(self, unit_gates: Tensor, layer_gates: Tensor) -> None:
        self.unit_gates = unit_gates
        self.layer_gates = layer_gates

    def find_rows(self, _: nn.Module, inputs: tuple[Any, ...]) -> None:
        x, layout, *_rest = inputs
        rows = torch.arange(layout.rows, device=x.device)
        self.rows = layout.pack(rows[:, None].expand(-1, layout.length))

    def scale_units(self, _: nn.Module, _inputs: object, units: Tensor) -> Tensor:
        return units * self.unit_gates[:, : units.shape[1]].index_select(0, self.rows).to(units.dtype)

    def scale_change(self, _: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> Tensor:
        # With a gate of 1, this form leaves the output exactly as it is.
        change = output - inputs[0]
        return output + (self.layer_gates.index_select(0, self.rows) - 1).to(output.dtype) * change
