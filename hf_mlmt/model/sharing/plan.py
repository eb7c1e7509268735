"""The sharing plan: which weights each language uses in each part of the model.

A user writes a `Plan`, on top of a strategy. `expansion.py` turns both into a `SharingPlan`, which is all that the
network knows of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..errors import UserError, unknown

COPY = "copy"
MASK = "mask"
FROM = "from "  # begins the name of a group of source languages
PROJECTIONS = ("q", "k", "v", "out")

Group = tuple[str, ...]
Owns = int | str  # the rank of a low-rank difference, COPY or MASK
# By part and then by group, as in {"decoder.2.ffn": {"es+pt": 8}, "encoder.1.ffn": {"from gl": "copy"}}.
Plan = Mapping[str, Mapping[str, Owns]]


class Owner(NamedTuple):
    """A group of languages as a plan names it: `es+pt` are targets, and `from es+pt` are sources."""

    languages: Group
    is_source: bool = False

    @staticmethod
    def named(name: str) -> "Owner":
        """Read a group's name."""
        return Owner(tuple(name.removeprefix(FROM).split("+")), name.startswith(FROM))

    @property
    def name(self) -> str:
        joined = "+".join(self.languages)
        return FROM + joined if self.is_source else joined


@dataclass(frozen=True)
class SharingPlan:
    """Which weights a sentence goes through.

    A route is a group of sources together with a group of targets, and has the number
    `source_group * len(groups) + group`. The decoder does not depend on the source, so it takes a group's own number
    as the route.

    Attributes:
        targets: The target languages, in the order of their language ids.
        groups: The targets that use the same weights throughout.
        source_groups: The same for sources. The first group is empty, and stands for all that own nothing.
        copies: For each part that has several copies, the number of the copy that each route uses.
        owned_rows: For each part with stacked differences or masks, the rows that each route has. Some may have none.
        table_owners: The groups that own a target embedding and an output projection, in the order of those.
        output_sizes: For each group that can write only the first subwords of the vocabulary, their number.
    """

    targets: Group
    groups: tuple[Group, ...]
    source_groups: tuple[Group, ...]
    copies: Mapping[str, tuple[int, ...]]
    owned_rows: Mapping[str, tuple[range, ...]]
    table_owners: tuple[int, ...]
    output_sizes: Mapping[int, int]

    @property
    def route_count(self) -> int:
        return len(self.source_groups) * len(self.groups)

    @property
    def routes(self) -> bool:
        """Whether the weights depend on the languages at all."""
        return self.route_count > 1

    @property
    def routes_by_target(self) -> bool:
        return len(self.groups) > 1

    @property
    def routes_by_source(self) -> bool:
        return len(self.source_groups) > 1

    @cached_property
    def parts_by_target(self) -> frozenset[str]:
        """The parts whose weights depend on the target language."""
        return self._differing_between(slice(len(self.groups)))

    @cached_property
    def parts_by_source(self) -> frozenset[str]:
        """The parts whose weights depend on the source language."""
        return self._differing_between(slice(None, None, len(self.groups)))

    @cached_property
    def routes_encoder(self) -> bool:
        """Whether the encoder's weights depend on the target language."""
        return any(part.startswith(("encoder", "embedding")) for part in self.parts_by_target)

    @cached_property
    def copies_matrices(self) -> bool:
        """Whether any matrix product is made once for each copy."""
        return any(part != "output" for part in self.copies)

    @cached_property
    def named_sources(self) -> Group:
        """The source languages that own something."""
        return tuple(language for group in self.source_groups for language in group)

    @cached_property
    def route_by_language_id(self) -> tuple[int, ...]:
        target_groups = [self.group_of(target) for target in self.targets] or [0]
        first_routes = range(0, self.route_count, len(self.groups))
        return tuple(first + group for first in first_routes for group in target_groups)

    def owners(self, part: str) -> tuple[int, ...]:
        """Return the number of the copy of a part that each route uses."""
        return self.copies.get(part) or (0,) * self.route_count

    def rows(self, part: str) -> tuple[range, ...]:
        """Return the rows that each route has in a part's stacked differences or masks."""
        return self.owned_rows.get(part) or (range(0),) * self.route_count

    def group_of(self, target: str | None) -> int:
        """Return the number of a target language's group."""
        if not self.routes_by_target:
            return 0
        return next(number for number, group in enumerate(self.groups) if target in group)

    def source_group_of(self, source: str | None) -> int:
        """Return the number of a source language's group."""
        return next((number for number, group in enumerate(self.source_groups) if source in group), 0)

    def route_of(self, source: str | None, target: str | None) -> int:
        """Return the number of a pair's route."""
        return self.source_group_of(source) * len(self.groups) + self.group_of(target)

    def group_on(self, route: int) -> int:
        """Return the group of targets that a route leads to."""
        return route % len(self.groups)

    def source_offset(self, source: str | None) -> int:
        """Return what a source adds to its target's position to make their language id. It is 0 if it owns nothing."""
        return self.source_group_of(source) * max(1, len(self.targets))

    def _differing_between(self, routes: slice) -> frozenset[str]:
        by_copies = [part for part, owners in self.copies.items() if len(set(owners[routes])) > 1]
        by_rows = [part for part, rows in self.owned_rows.items() if len(set(rows[routes])) > 1]
        return frozenset(by_copies + by_rows)


def plan_parts(encoder_layers: int, decoder_layers: int) -> list[str]:
    """List the parts that a plan can name. Layers are counted from 1."""
    self_attention = [f"self_attention.{name}" for name in (*PROJECTIONS, "heads")]
    cross_attention = [f"cross_attention.{name}" for name in (*PROJECTIONS, "heads")]
    parts = []
    for layer in range(1, encoder_layers + 1):
        parts += [f"encoder.{layer}.{name}" for name in (*self_attention, "ffn")]
    for layer in range(1, decoder_layers + 1):
        parts += [f"decoder.{layer}.{name}" for name in (*self_attention, *cross_attention, "ffn")]
    return [*parts, "output"]


def check_plan(plan: Plan, parts: Sequence[str], targets: Sequence[str]) -> None:
    """Refuse a plan that names what the model lacks, or gives a part something that it cannot own."""
    for part, entries in plan.items():
        if part not in parts:
            raise unknown("part", part, parts, "in the plan")
        _check_owners(part, [Owner.named(name) for name in entries], targets)
        for name, owns in entries.items():
            _check_ownership(part, name, owns)


def check_grouping(grouped: Sequence[str], targets: Sequence[str], place: str) -> None:
    """Refuse groups of targets that name an unknown language, or one language twice."""
    for language in grouped:
        if language not in targets:
            raise unknown("target language", language, targets, f"in {place}")
    _check_named_once(grouped, place)


def _check_named_once(grouped: Sequence[str], place: str) -> None:
    for language in grouped:
        if grouped.count(language) > 1:
            raise UserError(f"In {place}, a language belongs to one group, but they name '{language}' twice.")


def _check_owners(part: str, owners: Sequence[Owner], targets: Sequence[str]) -> None:
    place = f"the plan for {part}"
    languages = [language for owner in owners for language in owner.languages]
    if not any(owner.is_source for owner in owners):
        check_grouping(languages, targets, place)
        return
    if not part.startswith("encoder"):
        raise UserError(f"Source languages can own only parts of the encoder, and not {part}.")
    if not all(owner.is_source for owner in owners):
        raise UserError(f"The plan for {part} names sources and targets. One part is grouped by either, not by both.")
    _check_named_once(languages, place)


def _check_ownership(part: str, name: str, owns: Owns) -> None:
    if part.endswith(".heads"):
        is_allowed = owns == MASK
        expected = MASK
    elif part == "output":
        is_allowed = owns == COPY
        expected = COPY
    else:
        is_allowed = owns == COPY or (type(owns) is int and owns >= 1)
        expected = f"a rank from 1, or {COPY}"
    if not is_allowed:
        raise UserError(f"In the plan for {part}, {name} cannot own {owns!r}: it should be {expected}.")
