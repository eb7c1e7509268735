"""Making a sharing plan by dividing a budget of extra weights between the parts and the target languages."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hf_mlmt.checkpoints.building import empty_model
from hf_mlmt.errors import UserError
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.shapes import StackShape
from hf_mlmt.model.sharing.plan import COPY, MASK, Owns

Cell = tuple[str, str]  # a part and a language
Worth = Mapping[Cell, float]
# A language's own output bias has a weight per subword. With many languages, that would leave nothing for the layers.
MOST_FOR_OUTPUTS = 0.25  # of a budget
# Whole copies learn more per weight than differences do, but only few languages can each have one of enough parts.
LEAST_SHARE_COPIED = 0.1  # of the weights in the layers


class Price(NamedTuple):
    """What a language can own in a part."""

    kind: str | None  # COPY or MASK, or None for a difference
    weights: int  # for a difference, per rank
    highest_rank: int = 1  # at which a difference has as many weights as a whole copy
    copy_weights: int = 0  # in a whole copy that takes the place of a difference


def prices(config: MlmtConfig) -> dict[str, Price]:
    """Return the price of each part that a plan can name."""
    stacks = {side: config.stack(side) for side in ("encoder", "decoder")}
    by_part = {}
    for part in config.plan_parts():
        if part == "output":
            norm = _norm_weights(stacks["decoder"]) if stacks["decoder"].normalize_before else 0
            by_part[part] = Price(COPY, norm + (config.vocab_size if config.output_bias else 0))
            continue
        side, number, block, *matrix = part.split(".")
        stack = stacks[side]
        layer = stack.layers[int(number) - 1]
        if block == "ffn":
            by_part[part] = _ffn_price(stack, layer.ffn_dim)
        else:
            reads_source = block == "cross_attention" and matrix[0] in ("k", "v")
            width = stacks["encoder"].d_model if reads_source else stack.d_model
            by_part[part] = _attention_price(stack, matrix[0], width, len(getattr(layer, block)))
    return by_part


def _ffn_price(stack: StackShape, units: int) -> Price:
    width = stack.d_model
    matrices = 3 if stack.gated_ffn else 2
    biases = (matrices - 1) * units + width if stack.ffn_bias else 0
    copy_weights = matrices * width * units + biases + _norm_weights(stack)
    return Price(None, matrices * (width + units), width * units // (width + units), copy_weights)


def _attention_price(stack: StackShape, matrix: str, width: int, heads: int) -> Price:
    if matrix == "heads":
        return Price(MASK, heads)
    inner = heads * stack.head_dim
    outputs = width if matrix == "out" else inner
    copy_weights = width * inner + (outputs if stack.attention_bias else 0)
    return Price(None, width + inner, width * inner // (width + inner), copy_weights)


def _norm_weights(stack: StackShape) -> int:
    return stack.d_model if stack.norm == "rms" else 2 * stack.d_model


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
    price = prices(config)
    total = budget * empty_model(config).num_parameters()
    wanted = sorted((cell for cell in worth if worth[cell] > 0), key=lambda cell: -worth[cell] / price[cell[0]].weights)

    owned: dict[Cell, Owns] = {}
    spent = 0
    for part, language in wanted:
        kind = price[part].kind
        if kind is not None and spent + price[part].weights <= MOST_FOR_OUTPUTS * total:
            owned[part, language] = kind
            spent += price[part].weights

    matrices = {(part, language): worth[part, language] for part, language in wanted if price[part].kind is None}
    further_languages = len({language for _, language in worth}) - 1
    layer_weights = sum(part_price.copy_weights for part_price in price.values())
    copies = {}
    if may_copy and further_languages > 0 and total >= LEAST_SHARE_COPIED * further_languages * layer_weights:
        copies = _buy_copies(matrices, price, len(config.target_languages()), total - spent)
    owned |= copies or _hand_out_ranks(matrices, price, total - spent)
    if not owned:
        raise UserError(f"A budget of {budget:g} is {total:,.0f} weights, too few for a plan. Raise it.")

    plan: dict[str, dict[str, Owns]] = {part: {} for part in price}
    for part, language in sorted(owned):
        plan[part][language] = owned[part, language]
    return {part: entries for part, entries in plan.items() if entries}


def _buy_copies(worth: Worth, price: Mapping[str, Price], targets: int, weights: float) -> dict[Cell, Owns]:
    """Buy the copies that are worth most per weight."""
    bought: dict[Cell, Owns] = {}
    owners: Counter[str] = Counter()
    for part, language in sorted(worth, key=lambda cell: (-worth[cell] / price[cell[0]].copy_weights, cell)):
        # The last target that is left with the shared part has it to itself, for nothing.
        cost = price[part].copy_weights if owners[part] < targets - 1 else 0
        if cost <= weights:
            bought[part, language] = COPY
            weights -= cost
            owners[part] += 1
    return bought


def _hand_out_ranks(worth: Worth, price: Mapping[str, Price], weights: float) -> dict[Cell, int]:
    """Hand out one rank at a time, as the Sainte-Laguë method hands out seats."""
    ranks: dict[Cell, int] = {}

    def claim(cell: Cell) -> tuple[float, Cell]:
        return -worth[cell] / price[cell[0]].weights / (2 * ranks.get(cell, 0) + 1), cell

    claims = [claim(cell) for cell in worth]
    heapq.heapify(claims)
    while claims:
        _, cell = heapq.heappop(claims)
        cell_price = price[cell[0]]
        if cell_price.weights <= weights and ranks.get(cell, 0) < cell_price.highest_rank:
            ranks[cell] = ranks.get(cell, 0) + 1
            weights -= cell_price.weights
            heapq.heappush(claims, claim(cell))
    return ranks
