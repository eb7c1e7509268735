"""Language pairs and groups, as users write them."""

from collections.abc import Sequence
from typing import NamedTuple

from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import language_code

ALL = "all"


class Pair(NamedTuple):
    src: str
    tgt: str

    def __str__(self) -> str:
        return f"{self.src}:{self.tgt}"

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
    pair = Pair(*(ALL if side.lower() == ALL else parse_language(side) for side in sides))
    if pair.src == pair.tgt != ALL:
        raise UserError(f"The pair '{text}' has the same language on both sides.")
    return pair


def parse_pairs(pairs: str | Sequence[str]) -> list[Pair]:
    """Read `gl:en,en:all`, or a list of such. The wildcard stays for the corpus to expand."""
    texts = [pairs] if isinstance(pairs, str) else [str(text) for text in pairs]
    return list(dict.fromkeys(parse_pair(part) for part in ",".join(texts).split(",")))


def focused(focus: str | None, pairs: Sequence[Pair]) -> list[Pair]:
    """Return those of the pairs that `training.focus` names, which is none if it is not set."""
    named = parse_pairs(focus) if focus else []
    for one in named:
        if not any(map(one.covers, pairs)):
            raise UserError(f"training.focus names {one}, but the pairs are {', '.join(map(str, pairs))}.")
    return [pair for pair in pairs if any(one.covers(pair) for one in named)]


def parse_groups(groups: str | Sequence[str | Sequence[str]]) -> list[list[str]]:
    """Read `es+it,ja`, or lists of languages."""
    parts = groups.split(",") if isinstance(groups, str) else groups
    return [[parse_language(name) for name in (part.split("+") if isinstance(part, str) else part)] for part in parts]


def format_groups(groups: Sequence[Sequence[str]]) -> str:
    """Write groups as in `es+it,ja`."""
    return ",".join("+".join(group) for group in groups)
