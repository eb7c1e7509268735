"""Records as Datasets has them: a `translation` column, TED's parallel lists, or a column for each language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from hf_mlmt.data.cache import remembered
from hf_mlmt.data.readers.columns import (
    NO_LANGUAGE,
    doubtful_columns,
    holds_text,
    is_label,
    language_columns,
    position_of,
)
from hf_mlmt.data.readers.records.directed import directed_fields, read_directed
from hf_mlmt.data.readers.records.fields import CHAT_ROLES, Records, cell_text, fields_of, translations_of
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Rows, Table, Unread
from hf_mlmt.errors import UserError

Fingerprint = Callable[[Sequence[str]], object]


def read_records(
    place: str,
    records: Records,
    options: ReadOptions,
    fingerprint: Fingerprint,
    unit: str,
    fields: Sequence[str] | None = None,
) -> list[Table]:
    """Read records. Without `fields`, their names are found by reading them all once, since any may add one."""
    survey: dict[str, Any] = {"fields": fields, "beside": [], "doubtful": []}
    if fields is None:
        key = [fingerprint(()), options.named, options.takes_roles]
        survey = remembered(key, lambda: _survey(place, records, options, unit))
    names = survey["fields"]
    if not options.named and directed_fields(names):
        return read_directed(place, records, fingerprint, unit)
    origins = _named(names, options.named, place) if options.named else _languages(names, options, place)
    if len(origins) < 2 and not options.named:
        labels = [name for name in names if is_label(name)]
        if options.forces_columns and options.columns and len(options.columns) == len(labels):
            named = {language: labels[at] for language, at in language_columns(options.columns, place).items()}
            return read_records(place, records, replace(options, named=named), fingerprint, unit, fields)
        reason = "has neither a `translation` column with two languages, nor a column for each"
        sample = [dict(zip(*fields_of(record, place), strict=True)) for _, record in islice(records(), 200)]
        texts = [name for name in names if holds_text(record.get(name) for record in sample)]
        if set(CHAT_ROLES) <= set(names):
            reason = "holds chats, and is read if each has only a sentence from the user and its translation"
            raise NotParallel(place, reason, CHAT_ROLES)
        raise NotParallel(place, reason, [name for name in texts if name in labels] or texts)

    def rows(wanted: Sequence[str]) -> Rows:
        for number, record in records():
            own, texts = fields_of(record, here := f"{place}, {unit} {number}")
            if options.named:
                found = {language: own.index(name) for language, name in origins.items() if name in own}
            else:  # records may spell one language in different ways
                found = language_columns(own, here, options.takes_roles)
            yield number, [cell_text(texts[found[name]], name, here) if name in found else None for name in wanted]

    taken = origins.values() if options.named else [name for name in names if _languages([name], options, place)]
    reason = "is not among the columns named" if options.named else NO_LANGUAGE
    unread = [Unread(f"{place}, column '{name}'", reason, bool(options.named)) for name in names if name not in taken]
    unread += [Unread(f"{place}, column '{name}'", "is beside the translations", True) for name in survey["beside"]]
    identity = (lambda languages: [fingerprint(languages), origins]) if options.named else fingerprint
    titles = {language: f"column '{name}'" for language, name in origins.items()}
    return [Table(place, titles, rows, identity, frozenset(survey["doubtful"]), unit, tuple(unread))]


def _survey(place: str, records: Records, options: ReadOptions, unit: str) -> dict[str, Any]:
    names: dict[Any, None] = {}
    beside: dict[Any, None] = {}
    number, is_nested = 0, False
    for count, (number, record) in enumerate(records()):
        if count == 0 and not isinstance(record, dict):
            raise NotParallel(place, "holds no objects with named fields")
        names |= dict.fromkeys(fields_of(record, f"{place}, {unit} {number}")[0])
        if (nested := translations_of(record)) is not record:
            is_nested, beside = True, beside | {name: None for name, value in record.items() if value is not nested}
    if number == 0:
        raise NotParallel(place, "is empty")
    fields = [name for name in names if isinstance(name, str)]
    doubtful: frozenset[str] = frozenset()
    if not is_nested and not options.named:
        origins = _languages(fields, options, place)
        sample = [[str(record.get(name) or "") for name in origins.values()] for _, record in islice(records(), 200)]
        doubtful = doubtful_columns(list(origins), sample)
    return {"fields": fields, "beside": list(beside), "doubtful": sorted(doubtful)}


def _languages(names: Sequence[str], options: ReadOptions, place: str) -> dict[str, str]:
    """The first field that stands for each language."""
    origins: dict[str, str] = {}
    for name in names:
        for language in language_columns([name], place, options.takes_roles):
            origins.setdefault(language, name)
    return origins


def _named(names: Sequence[str], named: Mapping[str, int | str], place: str) -> dict[str, str]:
    origins = {}
    for language, column in named.items():
        position = column - 1 if isinstance(column, int) else position_of(column, names)
        if position is None or position >= len(names):
            raise UserError(f"{place} has no column '{column}'. It has: {', '.join(names)}.")
        origins[language] = names[position]
    return origins
