"""What a measured plan or a shrunk model is compared with, at the same number of weights."""

from collections.abc import Sequence

import numpy as np

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.cutting import layer_weights
from hf_mlmt.checkpoints.plans import plan_within, prices
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import Plan

FFN_STEP = 8
NEW_HEADS = 8
FFN_RATIO = 3  # to the width, as in the smaller sizes of a new model


def random_plan(config: MlmtConfig, languages: Sequence[str], budget: float, seed: int) -> Plan:
    """Return a plan that divides the budget at random between the parts."""
    rng = np.random.RandomState(seed)
    worth = {}
    for part, price in prices(config).items():
        drawn = price.weights * rng.exponential()
        for language in languages:
            worth[part, language] = drawn
    return plan_within(config, worth, budget)


def shape_like(config: MlmtConfig) -> dict[str, int]:
    """Return a usual shape for a new model that has a cut model's depths, and about as many weights in its layers."""
    depths = {"encoder_layers": config.encoder_layers, "decoder_layers": config.decoder_layers}
    heads = {"encoder_attention_heads": NEW_HEADS, "decoder_attention_heads": NEW_HEADS}
    squares = config.encoder_layers * (4 + 2 * FFN_RATIO) + config.decoder_layers * (8 + 2 * FFN_RATIO)
    width_step = 2 * NEW_HEADS  # so that the heads have an even width
    width = width_step * max(1, round((layer_weights(config) / squares) ** 0.5 / width_step))
    return (
        depths | heads | {"d_model": width, "encoder_ffn_dim": FFN_RATIO * width, "decoder_ffn_dim": FFN_RATIO * width}
    )


def wider_shape(config: MlmtConfig, budget: float) -> dict[str, int]:
    """Return the widest shape of the same proportions within a budget. The feed-forward blocks get what is left."""
    most_weights = (1 + budget) * empty_model(config).num_parameters()

    def shape(width: int, extra_ffn: int) -> dict[str, int]:
        return {
            "d_model": width,
            "encoder_ffn_dim": config.encoder_ffn_dim * width // config.d_model + extra_ffn,
            "decoder_ffn_dim": config.decoder_ffn_dim * width // config.d_model + extra_ffn,
        }

    def fits(width: int, extra_ffn: int) -> bool:
        return empty_model(config.changed(**shape(width, extra_ffn))).num_parameters() <= most_weights

    # With this step, the heads of both stacks keep an even width.
    width_step = 2 * int(np.lcm(config.encoder_attention_heads, config.decoder_attention_heads))
    width = config.d_model
    while fits(width + width_step, 0):
        width += width_step
    extra_ffn = 0
    while fits(width, extra_ffn + FFN_STEP):
        extra_ffn += FFN_STEP
    return shape(width, extra_ffn)
