"""A sharing strategy names what all targets share in every layer, and each group gets a copy of the rest."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ..errors import UserError, unknown
from .plan import PROJECTIONS, Group, check_grouping

SELF = tuple(f"self_attention.{projection}" for projection in PROJECTIONS)
CROSS = tuple(f"cross_attention.{projection}" for projection in PROJECTIONS)
# What a strategy can share. All but the first two are parts of the decoder.
PARTS = ("embedding", "encoder", "ffn", *SELF, *CROSS)

_BASE = ("embedding", "encoder")
# What each strategy of Sachan and Neubig (2018) shares.
STRATEGIES: dict[str, tuple[str, ...]] = {
    "none": (),
    "embedding": ("embedding",),
    "encoder": _BASE,
    "ffn": (*_BASE, "ffn"),
    "self_attention": (*_BASE, *SELF),
    "cross_attention": (*_BASE, *CROSS),
    "key_query": (*_BASE, "self_attention.k", "self_attention.q", "cross_attention.k", "cross_attention.q"),
    "key_value": (*_BASE, "self_attention.k", "self_attention.v", "cross_attention.k", "cross_attention.v"),
    "full": PARTS,
}


class Strategy(NamedTuple):
    shared: frozenset[str]  # some of PARTS
    groups: tuple[Group, ...]  # each has a copy of the other parts

    @property
    def shares_everything(self) -> bool:
        return len(self.shared) == len(PARTS)

    @property
    def is_split(self) -> bool:
        """Whether the strategy gives any part more than one copy."""
        return not self.shares_everything and len(self.groups) > 1

    def copied_parts(self, encoder_layers: int, decoder_layers: int) -> list[str]:
        """List the parts of which each group has a copy, by their names in the sharing plan."""
        if not self.is_split:
            return []
        parts: dict[str, list[str]] = {name: [] for name in PARTS}
        parts["embedding"].append("embedding")
        parts["encoder"].append("encoder.norm")
        for layer in range(1, encoder_layers + 1):
            parts["encoder"] += [f"encoder.{layer}.{name}" for name in (*SELF, "self_attention.norm", "ffn")]
        for layer in range(1, decoder_layers + 1):
            # As in Sachan and Neubig's code, the decoder's attention norms are shared whenever the encoder is.
            parts["encoder"] += [f"decoder.{layer}.self_attention.norm", f"decoder.{layer}.cross_attention.norm"]
            for name in ("ffn", *SELF, *CROSS):
                parts[name].append(f"decoder.{layer}.{name}")
        return ["output", *(part for name in PARTS if name not in self.shared for part in parts[name])]


def shared_parts(sharing: str | Sequence[str]) -> frozenset[str]:
    """Return the parts that a strategy's name, or a list of parts, stands for."""
    if isinstance(sharing, str):
        if sharing not in STRATEGIES:
            raise unknown("sharing strategy", sharing, STRATEGIES)
        return frozenset(STRATEGIES[sharing])
    for part in sharing:
        if part not in PARTS:
            raise unknown("part", part, PARTS, "in the sharing list")
    return frozenset(sharing)


def strategy_for(
    sharing: str | Sequence[str], targets: Iterable[str], groups: Sequence[Sequence[str]] | None = None
) -> Strategy:
    """Return a checked strategy. Without `groups` each target is its own group; with them, the others form one more."""
    if any(isinstance(group, str) or not group for group in groups or ()):
        raise UserError(f"Each language group must be a list of at least one language; got {groups}.")
    named_groups = tuple(tuple(group) for group in groups or ())
    return Strategy(shared_parts(sharing), _all_groups(tuple(targets), named_groups))


@lru_cache(maxsize=32)  # every training step asks
def _all_groups(targets: Group, named_groups: tuple[Group, ...]) -> tuple[Group, ...]:
    if not named_groups:
        return tuple((target,) for target in targets) or ((),)
    grouped = [language for group in named_groups for language in group]
    check_grouping(grouped, targets, "the language groups")
    others = tuple(target for target in targets if target not in grouped)
    return (*named_groups, others) if others else named_groups
