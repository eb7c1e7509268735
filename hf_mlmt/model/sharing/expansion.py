"""Expanding a strategy, a written plan and the added languages into one `SharingPlan`.

The order of the groups, the copies and the rows decides which stored weights a language gets, so it must never change.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from .plan import COPY, MASK, Group, Owner, Owns, Plan, SharingPlan
from .strategies import Strategy

Entries = tuple[tuple[str, Owns], ...]  # a part's groups by name, each with what it owns


class Sharing(NamedTuple):
    """All that a config says about sharing, in a form that can be hashed."""

    targets: Group
    strategy: Strategy
    plan: tuple[tuple[str, Entries], ...]
    encoder_layers: int
    decoder_layers: int
    added_targets: Group
    output_sizes: tuple[tuple[str, int], ...]


class _Route(NamedTuple):
    """One source and one target that stand for a route's groups. A group without languages has None."""

    source: str | None
    target: str | None


class _Part(NamedTuple):
    """What a written plan says of one part."""

    is_by_source: bool
    group_names: dict[str | None, str]  # by language
    owns: dict[str, Owns]  # by group

    def group_on(self, route: _Route) -> str | None:
        return self.group_names.get(route.source if self.is_by_source else route.target)

    def copy_on(self, route: _Route) -> str | None:
        """Return the name of the route's group, if that group owns a copy."""
        name = self.group_on(route)
        return name if name is not None and self.owns[name] == COPY else None


def sorted_plan(plan: Plan | None) -> tuple[tuple[str, Entries], ...]:
    """Return a plan in an order that survives saving, which that of a JSON object does not."""
    return tuple((part, tuple(sorted(entries.items()))) for part, entries in sorted((plan or {}).items()) if entries)


@lru_cache(maxsize=32)
def expand(sharing: Sharing) -> SharingPlan:
    """Return the sharing plan. It is computed once, however often a config is asked for it."""
    strategy = sharing.strategy
    parts = {name: _read_part(entries) for name, entries in sharing.plan}
    strategy_group: dict[str | None, int] = {
        target: number if strategy.is_split else 0 for number, group in enumerate(strategy.groups) for target in group
    }

    by_target = [part for part in parts.values() if not part.is_by_source]
    by_source = [part for part in parts.values() if part.is_by_source]
    sources = sorted({str(source) for part in by_source for source in part.group_names})
    groups = _alike(strategy_group, by_target) or ((),)
    source_groups = ((), *_alike(dict.fromkeys(sources, 0), by_source))
    routes = [_Route(_first(source_group), _first(group)) for source_group in source_groups for group in groups]

    copied_by_strategy = set(strategy.copied_parts(sharing.encoder_layers, sharing.decoder_layers))
    copies = {}
    for name in sorted({*copied_by_strategy, *parts}):
        # Two routes share a copy if neither the strategy nor the written plan keeps them apart.
        from_strategy = [strategy_group[route.target] if name in copied_by_strategy else None for route in routes]
        from_plan = [parts[name].copy_on(route) if name in parts else None for route in routes]
        owners = _numbered(zip(from_strategy, from_plan, strict=True))
        if max(owners) > 0:
            copies[name] = owners

    rows = {name: _stacked_rows(part, routes) for name, part in parts.items()}
    group_of = {target: number for number, group in enumerate(groups) for target in group}
    sizes = dict(sharing.output_sizes)
    return SharingPlan(
        targets=sharing.targets,
        groups=groups,
        source_groups=source_groups,
        copies=copies,
        owned_rows={name: part_rows for name, part_rows in rows.items() if any(part_rows)},
        table_owners=tuple(group_of[target] for target in sharing.added_targets),
        output_sizes={number: sizes[group[0]] for number, group in enumerate(groups) if _first(group) in sizes},
    )


def _read_part(entries: Entries) -> _Part:
    owners = [Owner.named(name) for name, _ in entries]
    group_names: dict[str | None, str] = {language: owner.name for owner in owners for language in owner.languages}
    return _Part(owners[0].is_source, group_names, dict(entries))


def _alike(first_grouping: Mapping[str | None, int], parts: Sequence[_Part]) -> tuple[Group, ...]:
    """Group the languages that are together in a first grouping and in each of these parts."""
    groups: dict[Hashable, list[str]] = {}
    for language, number in first_grouping.items():
        key = (number, *(part.group_names.get(language) for part in parts))
        groups.setdefault(key, []).append(str(language))
    return tuple(tuple(group) for group in groups.values())


def _first(group: Group) -> str | None:
    return group[0] if group else None


def _numbered(keys: Iterable[Hashable]) -> tuple[int, ...]:
    """Give equal keys one number, counting in the order in which they first come."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(key, len(numbers)) for key in keys)


def _stacked_rows(part: _Part, routes: Sequence[_Route]) -> tuple[range, ...]:
    """Return each route's rows. A difference has as many as its rank, a mask has one, and a copy has none."""
    rows: dict[str | None, range] = {}
    start = 0
    for name, owns in part.owns.items():
        count = owns if isinstance(owns, int) else int(owns == MASK)
        rows[name] = range(start, start + count)
        start += count
    return tuple(rows.get(part.group_on(route), range(0)) for route in routes)
