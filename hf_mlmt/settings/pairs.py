"""Language pairs and groups, as users write them."""

from collections.abc import Sequence
from typing import NamedTuple

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code

ALL = "all"  # This wildcard stands for every language of a corpus.


class Pair(NamedTuple):
    """A direction of translation, from the source language to the target language."""

    src: str
    tgt: str

    def __str__(self) -> str:
        return f"{self.src}:{self.tgt}"

    def reversed(self) -> "Pair":
        """Return the opposite direction."""
        return Pair(self.tgt, self.src)

    def sorted(self) -> "Pair":
        """Return the languages in alphabetical order, which is the same for both directions."""
        return min(self, self.reversed())

    def covers(self, other: "Pair") -> bool:
        """Return whether this pair, which may have the wildcard, stands for another."""
        return self.src in (ALL, other.src) and self.tgt in (ALL, other.tgt)


def parse_language(spelling: str) -> str:
    """Return the code for a spelling, or refuse it."""
    code = language_code(spelling)
    if code is None:
        raise UserError(f"Unknown language '{spelling}'. Use a code such as en or pt-br, or the English name.")
    return code


def parse_pair(text: str) -> Pair:
    """Read one pair, such as `gl:en`."""
    sides = [side.strip() for side in text.split(":")]
    if len(sides) != 2 or not all(sides):
        raise UserError(f"'{text}' is not a language pair. Write source:target, as in gl:en or en:all.")
    source, target = (ALL if side.lower() == ALL else parse_language(side) for side in sides)
    if source == target and source != ALL:
        raise UserError(f"The pair '{text}' has the same language on both sides.")
    return Pair(source, target)


def parse_pairs(pairs: str | Sequence[str]) -> list[Pair]:
    """Read `gl:en,en:all`, or a list of such texts, and return each pair once. The corpus expands the wildcard."""
    text = pairs if isinstance(pairs, str) else ",".join(str(item) for item in pairs)
    parsed = [parse_pair(part) for part in text.split(",")]
    return list(dict.fromkeys(parsed))


def focused(focus: str | None, pairs: Sequence[Pair]) -> list[Pair]:
    """Return those of the pairs that `training.focus` names. There are none if it is not set."""
    patterns = parse_pairs(focus) if focus else []
    for pattern in patterns:
        if not any(pattern.covers(pair) for pair in pairs):
            raise UserError(f"training.focus names {pattern}, but the pairs are {', '.join(map(str, pairs))}.")
    return [pair for pair in pairs if any(pattern.covers(pair) for pattern in patterns)]


def parse_groups(groups: str | Sequence[str | Sequence[str]]) -> list[list[str]]:
    """Read groups of languages, written as `es+it,ja`, as `["es+it", "ja"]` or as `[["es", "it"], ["ja"]]`."""
    if isinstance(groups, str):
        groups = groups.split(",")
    parsed = []
    for group in groups:
        spellings = group.split("+") if isinstance(group, str) else group
        parsed.append([parse_language(spelling) for spelling in spellings])
    return parsed


def format_groups(groups: Sequence[Sequence[str]]) -> str:
    """Write groups as in `es+it,ja`."""
    return ",".join("+".join(group) for group in groups)
