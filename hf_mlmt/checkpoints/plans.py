"""Sharing plans for a model: spelling one out, and dividing a budget of extra weights between the parts."""

import heapq
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import COPY, MASK, Owns, Plan
from hf_mlmt.settings.plans import EACH

Worth = Mapping[tuple[str, str], float]  # by part and language
# A language's own output bias has a weight per piece. With many languages, that would leave nothing for the layers.
MOST_FOR_OUTPUTS = 0.25  # of a budget
# Whole copies learn more per weight than differences do, but only few languages can each have one of enough parts.
LEAST_SHARE_COPIED = 0.1  # of the weights in the layers


class Price(NamedTuple):
    """What a language can own in a part."""

    kind: str | None  # COPY or MASK, or None for a difference
    weights: int  # for a difference, per rank
    highest_rank: int = 1  # at which a difference has as many weights as a whole copy


def prices(config: MlmtConfig) -> dict[str, Price]:
    """Return the price of each part that a plan can name."""
    width, found = config.d_model, {}
    for part in config.plan_parts()[:-1]:
        side = part.partition(".")[0]
        heads, is_ffn = getattr(config, f"{side}_attention_heads"), part.endswith("ffn")
        inner = getattr(config, f"{side}_ffn_dim") if is_ffn else heads * config.head_width(heads)
        matrices = 2 + config.gated_ffn if is_ffn else 1
        difference = Price(None, matrices * (width + inner), width * inner // (width + inner))
        found[part] = Price(MASK, heads) if part.endswith("heads") else difference
    norm = config.normalize_before * width * (1 if config.norm == "rms" else 2)
    return found | {"output": Price(COPY, norm + config.output_bias * config.vocab_size)}


def spelled_out(plan: Plan, config: MlmtConfig, targets: Sequence[str]) -> dict[str, dict[str, Owns]]:
    """Return a plan without `*` and `each`, in the model's own codes. A later entry replaces an earlier one."""
    spelled: dict[str, dict[str, Owns]] = {}
    parts = config.plan_parts()
    for pattern, own in plan.items():
        groups: dict[str, Owns] = {}
        for group in sorted(own, key=lambda group: group != EACH):
            members = [
                str(config.resolve_target(one, False)) for one in (targets if group == EACH else group.split("+"))
            ]
            if group != EACH and EACH in own:
                groups = {name: owns for name, owns in groups.items() if name not in members}
            groups |= dict.fromkeys(members if group == EACH else ["+".join(members)], own[group])
        matches = [part for part in parts if fnmatchcase(part, pattern)]
        # A pattern leaves out the parts that cannot own what it gives.
        fitting = [part for part in matches if part.endswith("heads") == (MASK in own.values())]
        fitting = [part for part in fitting if part != "output" or set(own.values()) == {COPY}]
        if not matches:
            raise unknown("part", pattern, parts, "in the plan")
        spelled |= {part: {group: owns for group, owns in groups.items() if owns != 0} for part in fitting or matches}
    return {part: spelled[part] for part in parts if spelled.get(part)}


def uniform_plan(config: MlmtConfig, languages: Sequence[str], budget: float) -> dict[str, dict[str, Owns]]:
    """Return a plan that gives every language about the same rank in every part."""
    worth = {(part, language): price.weights for part, price in prices(config).items() for language in languages}
    return plan_within(config, worth, budget, may_copy=False)


def plan_within(config: MlmtConfig, worth: Worth, budget: float, may_copy: bool = True) -> dict[str, dict[str, Owns]]:
    """Return a plan that adds at most `budget` times the model's weights. What is worth nothing gets none.

    Masks and outputs come first. With few languages, the rest buys whole copies of the parts that are worth most per
    weight. With many, it is divided between differences in proportion to their worth.
    """
    if config.sharing_plan().routes or config.plan:
        raise UserError("This model's languages have weights of their own already. Start from the shared model.")
    price, total = prices(config), budget * empty_model(config).num_parameters()
    wanted = sorted((cell for cell in worth if worth[cell] > 0), key=lambda cell: -worth[cell] / price[cell[0]].weights)
    owned: dict[tuple[str, str], Owns] = {}
    left = total
    for cell in wanted:
        kind, weights, _ = price[cell[0]]
        if kind and total - left + weights <= MOST_FOR_OUTPUTS * total:
            owned[cell], left = kind, left - weights
    matrices = {cell: worth[cell] for cell in wanted if price[cell[0]].kind is None}
    languages = sorted({language for _, language in worth})
    sizes = _sizes_of_copies(config, languages[0]) if may_copy and len(languages) > 1 else {}
    are_few = sizes and total >= LEAST_SHARE_COPIED * (len(languages) - 1) * sum(sizes.values())
    copies = _copies(matrices, sizes, len(config.target_languages()), left) if are_few else {}
    owned |= copies or _ranks(matrices, price, left)
    if not owned:
        raise UserError(f"A budget of {budget:g} is {total:,.0f} weights, too few for a plan. Raise it.")
    plan = {part: {name: owned[one, name] for one, name in sorted(owned) if one == part} for part in price}
    return {part: own for part, own in plan.items() if own}


def _sizes_of_copies(config: MlmtConfig, language: str) -> dict[str, int]:
    """Return the weights in one copy of each part that has matrices."""
    shared = empty_model(config).num_parameters()

    @cache
    def size(first: str) -> int:
        return empty_model(config.changed(plan={first: {language: COPY}})).num_parameters() - shared

    return {part: size(re.sub(r"\d+", "1", part)) for part, price in prices(config).items() if price.kind is None}


def _copies(worth: Worth, sizes: Mapping[str, int], targets: int, weights: float) -> dict[tuple[str, str], Owns]:
    """Buy the copies that are worth most per weight. The last target that is left with a part has it to itself."""
    bought: dict[tuple[str, str], Owns] = {}
    owners: Counter[str] = Counter()
    for part, language in sorted(worth, key=lambda cell: (-worth[cell] / sizes[cell[0]], cell)):
        if (cost := sizes[part] * (owners[part] < targets - 1)) <= weights:
            bought[part, language], weights = COPY, weights - cost
            owners[part] += 1
    return bought


def _ranks(worth: Worth, price: Mapping[str, Price], weights: float) -> dict[tuple[str, str], int]:
    """Hand out one rank at a time, as the Sainte-Laguë method hands out seats."""

    def claim(cell: tuple[str, str]) -> tuple[float, tuple[str, str]]:
        return -worth[cell] / price[cell[0]].weights / (2 * ranks.get(cell, 0) + 1), cell

    ranks: dict[tuple[str, str], int] = {}
    heapq.heapify(claims := list(map(claim, worth)))
    while claims:
        cell = heapq.heappop(claims)[1]
        _, cost, highest = price[cell[0]]
        if cost <= weights and ranks.get(cell, 0) < highest:
            ranks[cell], weights = ranks.get(cell, 0) + 1, weights - cost
            heapq.heappush(claims, claim(cell))
    return ranks
