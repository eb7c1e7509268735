"""Gates on the attention heads of any supported model."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.families import KINDS, Family
from hf_mlmt.model.gnmt import GnmtConfig
from hf_mlmt.model.modeling import HEAD_MASKS

Gates = Mapping[str, Tensor]  # kind -> [layers, heads] or [layers, rows, heads]


def head_shapes(model: Any, family: Family) -> dict[str, tuple[int, int]]:
    """Layers and heads, for each kind of attention."""
    config = model.config
    if isinstance(config, GnmtConfig):
        raise UserError("The GNMT baseline has no attention heads to analyse.")
    if hasattr(config, "num_decoder_layers"):
        encoder, decoder = (config.num_layers, config.num_heads), (config.num_decoder_layers, config.num_heads)
    else:
        encoder = config.encoder_layers, config.encoder_attention_heads
        decoder = config.decoder_layers, config.decoder_attention_heads
    shapes = dict(zip(KINDS, (encoder, decoder, decoder), strict=True))
    for kind, modules in _projections(model, family).items():
        if len(modules) != shapes[kind][0]:
            raise UserError(
                f"Found {len(modules)} of the {shapes[kind][0]} {kind} attention modules in this "
                f"{type(model).__name__}. Load the model with AutoModelForSeq2SeqLM, with no wrapper or adapter."
            )
    return shapes


@contextmanager
def gated(model: Any, family: Family, gates: Gates | None) -> Iterator[dict[str, Any]]:
    """Inside the block the gates apply, provided that the arguments it yields are passed to the model.

    Stock models ignore head masks, so they get a hook before each output projection for that long.
    """
    if gates is None or family.projections is None:
        yield {mask: gates[kind] for mask, kind in zip(HEAD_MASKS, KINDS, strict=True)} if gates else {}
        return
    with ExitStack() as hooks:
        for kind, modules in _projections(model, family).items():
            for module, layer_gates in zip(modules, gates[kind], strict=True):
                hooks.enter_context(module.register_forward_pre_hook(partial(_multiply, layer_gates)))
        yield {}


def _projections(model: Any, family: Family) -> dict[str, list[nn.Module]]:
    return {
        kind: [module for name, module in model.named_modules() if re.fullmatch(pattern, name)]
        for kind, pattern in zip(KINDS, family.projections or (), strict=False)
    }


def _multiply(gates: Tensor, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    heads = inputs[0].unflatten(-1, (gates.shape[-1], -1))  # [rows, length, heads, d / heads]
    return (heads * gates[..., None, :, None].to(heads)).flatten(-2)
