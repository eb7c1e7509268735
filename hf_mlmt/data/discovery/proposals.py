"""Proposing an entry of `data.source` for what could not be read, and showing it for the user to confirm."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from babel import Locale, UnknownLocaleError

from hf_mlmt.data.discovery.split_names import guess_split, split_named_by
from hf_mlmt.data.files import uncompressed_name
from hf_mlmt.data.readers.columns import is_role
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Unread
from hf_mlmt.settings.languages import base_language, known_language
from hf_mlmt.settings.pairs import ALL, Pair
from hf_mlmt.settings.sources import Source, as_options

# In a proposal that does not know its languages, these stand for those of the pair that was asked for.
ROLES = ("source", "target")
MAX_LISTED = 8  # A message names this many files or columns at most.


def unread_table(file: Path, error: NotParallel, options: ReadOptions) -> Unread:
    """Say why a table is unread. Propose an entry if it has two columns of text, in languages that may be wanted."""
    if len(error.columns) < 2:
        return Unread(error.place, error.reason)
    columns = error.columns[:2]
    in_content = error.languages or _languages_in_headings(columns, options)
    candidates = [in_content] if in_content else _languages_in_names(file)
    wanted = [candidate for candidate in candidates if _is_asked_for(candidate, options)]
    if candidates and not wanted:
        return Unread(error.place, f"{error.reason}, and seems to have {' and '.join(candidates[0])}")
    languages = wanted[0] if wanted else ROLES
    proposal = Source.model_construct(path=str(file), columns=dict(zip(languages, columns, strict=True)))
    return Unread(error.place, error.reason, proposal=proposal)


def describe_unread(unread: Sequence[Unread], pairs: Sequence[Pair], split: str | None = None) -> str:
    """Say why each part was left out, with the entries that may read them. Routine parts are not mentioned.

    Args:
        unread: The parts that were left out.
        pairs: The pairs that were asked for. The first gives the languages of a proposal that does not know them.
        split: The split of the proposed entries. If it is None, the names of their files decide.
    """
    notable = [part for part in unread if not part.is_routine]
    notable.sort(key=lambda part: part.proposal is None)  # Those with a proposal come first.
    text = " ".join(f"{part}." for part in notable[:MAX_LISTED])
    if len(notable) > MAX_LISTED:
        text += f" And {len(notable) - MAX_LISTED} more."

    pair = pairs[0] if pairs and ALL not in pairs[0] else Pair("SOURCE_LANGUAGE", "TARGET_LANGUAGE")
    entries = distinct_entries(_completed(part.proposal, pair, split) for part in notable if part.proposal)
    if not entries:
        return text
    advice = "check and use"
    if _data_columns_would_do(entries):
        advice = f"name the languages in order with data.columns, or {advice}"
    return f"{text} To say what is what, {advice}:{as_options(entries[:MAX_LISTED])}"


def distinct_entries(entries: Iterable[Source]) -> list[Source]:
    """Return each entry once, in the order given."""
    return list({str(entry): entry for entry in entries}.values())


def _is_asked_for(languages: Pair, options: ReadOptions) -> bool:
    return any(pair.covers(languages) or pair.covers(languages.reversed()) for pair in options.pairs)


def _languages_in_headings(columns: list[str | int], options: ReadOptions) -> Pair | None:
    """Return a pair that was asked for, in the order of the columns, if a heading names one of its languages."""
    headings = [str(column).casefold() for column in columns]
    for pair in options.pairs:
        if ALL in pair:
            continue
        for order in (pair, pair.reversed()):
            for heading, language in zip(headings, order, strict=True):
                if heading in _names_of(language, pair):
                    return order
    return None


def _names_of(language: str, pair: Pair) -> set[str]:
    """Return a language's code, and its names in English and in both languages of a pair, such as `inglés`."""
    names = {language}
    for naming_language in (*pair, "en"):
        with suppress(UnknownLocaleError, ValueError):
            local_names = Locale.parse(naming_language, sep="-").languages
            names.add(local_names.get(base_language(language), language).casefold())
    return names


def _languages_in_names(file: Path) -> list[Pair]:
    """Return each two languages that stand side by side in the name of a file or of its folder, as in `es_en.tsv`."""
    pairs = []
    for name in (Path(uncompressed_name(file)).stem, file.parent.name):
        words = [word for word in re.findall(r"[^\W\d_]+", name) if word.lower() != "to"]
        codes = [None if split_named_by(word) or is_role(word) else known_language(word) for word in words]
        for first, second in pairwise(codes):
            if first and second and first != second:
                pairs.append(Pair(first, second))
    return pairs


def _completed(proposal: Source, pair: Pair, split: str | None) -> Source:
    """Return a proposal with a split, and with the languages of the pair in place of the roles."""
    key = "files" if proposal.files else "columns"
    sides = getattr(proposal, key)
    if tuple(sides) == ROLES:
        sides = dict(zip(pair, sides.values(), strict=True))
    if not split:
        folder_and_file = Path(proposal.paths()[0]).parts[-2:]
        split = guess_split(folder_and_file).split
    return proposal.model_copy(update={key: sides, "split": split})


def _data_columns_would_do(entries: Sequence[Source]) -> bool:
    """Return whether all tables have the same languages in their first two columns, as `data.columns` requires."""
    layouts = [list(entry.columns.items()) for entry in entries if entry.columns]
    if not layouts or any(layout != layouts[0] for layout in layouts):
        return False
    return [column for _, column in layouts[0]] == [1, 2]
