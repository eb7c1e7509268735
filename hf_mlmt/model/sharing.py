"""Which parts have one copy for all languages, and which have one for each language group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .errors import UserError, unknown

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


@dataclass(frozen=True)
class SharingPlan:
    shared: frozenset[str]
    groups: tuple[tuple[str, ...], ...]

    def copies(self, part: str) -> int:
        """Return how many copies a part has. `output` is the last decoder norm with the output bias."""
        is_shared = self.shared == set(PARTS) if part == "output" else part in self.shared
        return 1 if is_shared else len(self.groups)

    @property
    def routes(self) -> bool:
        """Whether any part has more than one copy."""
        return self.copies("output") > 1

    def group_of(self, language: str | None) -> int:
        """Return the number of a target language's group."""
        if len(self.groups) == 1:
            return 0
        return next(index for index, group in enumerate(self.groups) if language in group)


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
    sharing: str | Sequence[str], languages: Iterable[str], groups: Sequence[Sequence[str]] | None = None
) -> SharingPlan:
    """Return a plan. Without `groups` each language is its own group; with them, those left out form one more."""
    shared, languages = shared_parts(sharing), list(languages)
    if not groups:
        return SharingPlan(shared, tuple((language,) for language in languages) or ((),))
    if any(isinstance(group, str) or not group for group in groups):
        raise UserError(f"Each language group must be a list of at least one language; got {groups}.")
    named = [language for group in groups for language in group]
    for language in named:
        if language not in languages:
            raise unknown("target language", language, languages, "in the language groups")
        if named.count(language) > 1:
            raise UserError(f"The language groups name '{language}' twice; a language belongs to one group.")
    rest = tuple(language for language in languages if language not in named)
    return SharingPlan(shared, (*map(tuple, groups), *([rest] if rest else [])))
