"""What a measured plan is compared with, at the same number of weights."""

from collections.abc import Sequence

import numpy as np

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.checkpoints.plans import plan_within, prices
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import Plan

FFN_STEP = 8


def random_plan(config: MlmtConfig, languages: Sequence[str], budget: float, seed: int) -> Plan:
    """Return a plan that divides the budget at random between the parts."""
    rng = np.random.RandomState(seed)
    by_part = {part: one.weights * rng.exponential() for part, one in prices(config).items()}
    worth = {(part, name): drawn for part, drawn in by_part.items() for name in languages}
    return plan_within(config, worth, budget)


def wider_shape(config: MlmtConfig, budget: float) -> dict[str, int]:
    """Return the widest shape of the same proportions within a budget. The feed-forward blocks get what is left."""
    most = (1 + budget) * empty_model(config).num_parameters()

    def shape(width: int, more: int) -> dict[str, int]:
        ffn = {
            name: getattr(config, name) * width // config.d_model + more
            for name in ("encoder_ffn_dim", "decoder_ffn_dim")
        }
        return {"d_model": width, **ffn}

    def fits(width: int, more: int) -> bool:
        return empty_model(config.changed(**shape(width, more))).num_parameters() <= most

    step = 2 * int(np.lcm(config.encoder_attention_heads, config.decoder_attention_heads))  # heads stay even
    width, more = config.d_model, 0
    while fits(width + step, 0):
        width += step
    while fits(width, more + FFN_STEP):
        more += FFN_STEP
    return shape(width, more)
