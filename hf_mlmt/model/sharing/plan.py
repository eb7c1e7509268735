"""Which weights all languages share, and which belong to a group of target languages.

A strategy says the same of every layer. A plan adds to that, for single parts of single layers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from ..errors import UserError, unknown

SELF = tuple(f"self_attention.{projection}" for projection in ("q", "k", "v", "out"))
CROSS = tuple(f"cross_attention.{projection}" for projection in ("q", "k", "v", "out"))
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


COPY, MASK = "copy", "mask"
Group = tuple[str, ...]
Owns = int | str  # the rank of a low-rank difference, COPY or MASK
Plan = Mapping[str, Mapping[str, Owns]]  # by part, and then by group, as in {"decoder.2.ffn": {"es+pt": 8}}


@dataclass(frozen=True)
class SharingPlan:
    shared: frozenset[str]  # by the strategy
    strategy_groups: tuple[Group, ...]  # each has a copy of what the strategy does not share
    owned: Mapping[str, Mapping[Group, Owns]] = field(default_factory=dict)  # by the plan

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """The languages that have the same weights throughout. Rows are routed by these."""
        if not self.owned:
            return self.strategy_groups
        places = [{name: group for group in own for name in group} for own in self.owned.values()]
        alike: dict[object, list[str]] = {}
        for number, group in enumerate(self.strategy_groups):
            for name in group:
                key = number if self.is_split else 0, *(place.get(name) for place in places)
                alike.setdefault(key, []).append(name)
        return tuple(map(tuple, alike.values()))

    @property
    def is_split(self) -> bool:
        """Whether the strategy gives any part more than one copy."""
        return self.shared != set(PARTS) and len(self.strategy_groups) > 1

    @property
    def routes(self) -> bool:
        """Whether the weights depend on the target language."""
        return len(self.groups) > 1 and (self.is_split or bool(self.owned))

    @property
    def routes_encoder(self) -> bool:
        """Whether the encoder's weights do."""
        is_split = self.is_split and not self.shared >= set(_BASE)
        return self.routes and (is_split or any(part.startswith("encoder") for part in self.owned))

    @property
    def copies_matrices(self) -> bool:
        """Whether any matrix product is made group by group."""
        return self.is_split or any(COPY in own.values() for part, own in self.owned.items() if part != "output")

    def owners(self, kind: str, part: str = "") -> tuple[int, ...]:
        """Return the number of the copy that each group uses.

        Args:
            kind: One of PARTS, or `output`, which is the last decoder norm with the output bias.
            part: The name that a plan has for the module, if it has one.
        """
        is_split = self.is_split and kind not in self.shared
        by_strategy = {name: group for group in self.strategy_groups for name in group if is_split}
        by_plan = {name: group for group, owns in self.owned.get(part, {}).items() for name in group if owns == COPY}
        keys = [tuple((by_strategy.get(name), by_plan.get(name)) for name in group[:1]) for group in self.groups]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return tuple(numbers[key] for key in keys)

    def rows(self, part: str) -> tuple[range, ...]:
        """Return the rows that each group has in a part's stacked differences or masks. Some may have none."""
        rows: dict[str, range] = {}
        end = 0
        for group, owns in self.owned.get(part, {}).items():
            own = range(end, end := end + (owns if isinstance(owns, int) else owns == MASK))
            rows |= dict.fromkeys(group, own)
        return tuple(rows.get(group[0], range(0)) if group else range(0) for group in self.groups)

    def group_of(self, language: str | None) -> int:
        """Return the number of a target language's group."""
        if len(self.groups) == 1:
            return 0
        return next(index for index, group in enumerate(self.groups) if language in group)


def plan_parts(encoder_layers: int, decoder_layers: int) -> list[str]:
    """List the parts that a plan can name. Layers are counted from 1."""
    encoder = (*SELF, "self_attention.heads", "ffn")
    decoder = (*encoder[:-1], *CROSS, "cross_attention.heads", "ffn")
    stacks = {"encoder": (encoder_layers, encoder), "decoder": (decoder_layers, decoder)}
    named = (
        f"{side}.{n + 1}.{part}" for side, (count, parts) in stacks.items() for n in range(count) for part in parts
    )
    return [*named, "output"]


def check_plan(plan: Plan, parts: Sequence[str], languages: Sequence[str]) -> None:
    """Refuse a plan that names what the model lacks, or gives a part something that it cannot own."""
    for part, own in plan.items():
        if part not in parts:
            raise unknown("part", part, parts, "in the plan")
        _check_languages([name for group in own for name in group.split("+")], languages, f"the plan for {part}")
        only = MASK if part.endswith(".heads") else COPY if part == "output" else None
        for group, owns in own.items():
            if owns != (only or COPY) and (only or type(owns) is not int or owns < 1):
                expected = only or f"a rank from 1, or {COPY}"
                raise UserError(f"In the plan for {part}, {group} cannot own {owns!r}: it should be {expected}.")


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


def plan_sharing(
    sharing: str | Sequence[str],
    languages: Iterable[str],
    groups: Sequence[Sequence[str]] | None = None,
    plan: Plan | None = None,
) -> SharingPlan:
    """Return what is shared. Without `groups` each language is its own group; with them, the others form one more."""
    if any(isinstance(group, str) or not group for group in groups or ()):
        raise UserError(f"Each language group must be a list of at least one language; got {groups}.")
    # Sorted, since the order decides which rows each group has, and JSON does not keep it.
    entries = tuple((part, tuple(sorted(own.items()))) for part, own in sorted((plan or {}).items()) if own)
    return _planned(shared_parts(sharing), tuple(languages), tuple(map(tuple, groups or ())), entries)


@lru_cache(maxsize=32)  # every forward pass asks
def _planned(
    shared: frozenset[str],
    languages: Group,
    groups: tuple[Group, ...],
    entries: tuple[tuple[str, tuple[tuple[str, Owns], ...]], ...],
) -> SharingPlan:
    named = [language for group in groups for language in group]
    _check_languages(named, languages, "the language groups")
    rest = tuple(language for language in languages if language not in named)
    groups = (*groups, *([rest] if rest else [])) if groups else tuple((language,) for language in languages)
    owned = {part: {tuple(group.split("+")): owns for group, owns in own} for part, own in entries}
    return SharingPlan(shared, groups or ((),), owned)


def _check_languages(named: Sequence[str], languages: Sequence[str], place: str) -> None:
    for language in named:
        if language not in languages:
            raise unknown("target language", language, languages, f"in {place}")
        if named.count(language) > 1:
            raise UserError(f"In {place}, a language belongs to one group, but they name '{language}' twice.")
