"""Tables from records as Datasets has them: a `translation` column, TED's parallel lists, or a column per language."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from hf_mlmt.data.cache import Facts, remembered
from hf_mlmt.data.readers.columns import (
    NO_LANGUAGE,
    NOT_NAMED,
    SAMPLE_ROWS,
    column_language,
    doubtful_columns,
    holds_text,
    is_text_heading,
    language_columns,
    position_of,
)
from hf_mlmt.data.readers.records.directed import directed_fields, read_directed
from hf_mlmt.data.readers.records.fields import CHAT_ROLES, Records, cell_text, fields_of, translations_of
from hf_mlmt.data.readers.table import Fingerprint, NotParallel, ReadOptions, Rows, Table, Unread
from hf_mlmt.errors import UserError


def read_records(
    place: str,
    records: Records,
    options: ReadOptions,
    fingerprint: Fingerprint,
    unit: str,
    fields: Sequence[str] | None = None,
) -> list[Table]:
    """Return one table, or one for each direction if the records name their own languages.

    Args:
        place: Where the records are, for messages.
        records: Yields the records, from the first each time that it is called.
        options: What the user has said about the source.
        fingerprint: The fingerprint of the records.
        unit: What the numbers of the records count.
        fields: The names of the fields. Without them, all records are read once, since any may add a field.
    """
    if fields is None:
        key = [fingerprint(()), options.named_columns, options.roles_are_languages]
        survey = remembered(key, partial(_survey, place, records, options, unit))
    else:
        survey = {"fields": fields, "beside": [], "doubtful": []}
    names = survey["fields"]

    if options.named_columns:
        field_names = _named_fields(names, options.named_columns, place)
        fingerprint = partial(_fingerprint_with_fields, fingerprint, field_names)
    elif directed_fields(names):
        return read_directed(place, records, fingerprint, unit)
    else:
        field_names = _language_fields(names, options)
        if len(field_names) < 2:
            forced_columns = _forced_columns(names, options, place)
            if forced_columns is None:
                raise _without_languages(names, records, place)
            options = replace(options, named_columns=forced_columns)
            return read_records(place, records, options, fingerprint, unit, fields)

    def rows(languages: Sequence[str]) -> Rows:
        roles_are_languages = options.roles_are_languages
        for number, record in records():
            row_place = f"{place}, {unit} {number}"
            row_names, values = fields_of(record, row_place)
            if options.named_columns:
                positions = {code: row_names.index(name) for code, name in field_names.items() if name in row_names}
            else:  # Records may spell one language in different ways.
                positions = language_columns(row_names, row_place, roles_are_languages)
            row = []
            for language in languages:
                value = values[positions[language]] if language in positions else None
                row.append(cell_text(value, language, row_place))
            yield number, row

    origins = {language: f"column '{name}'" for language, name in field_names.items()}
    unread = _unread_fields(survey, field_names, options, place)
    return [Table(place, origins, rows, fingerprint, frozenset(survey["doubtful"]), unit, tuple(unread))]


def _survey(place: str, records: Records, options: ReadOptions, unit: str) -> Facts:
    """Read all records, and return the names of their fields.

    Returns:
        In `fields` those that may hold sentences, in `beside` those beside a `translation` column, and in `doubtful`
        the languages that may be none.
    """
    names: dict[object, None] = {}  # A dict keeps the names in the order in which they first occur.
    beside: dict[str, None] = {}
    is_empty = True
    is_nested = False
    for number, record in records():
        if is_empty and not isinstance(record, dict):
            raise NotParallel(place, "holds no objects with named fields")
        is_empty = False
        row_names, _ = fields_of(record, f"{place}, {unit} {number}")
        names |= dict.fromkeys(row_names)
        translations = translations_of(record)
        if translations is not record:
            is_nested = True
            beside |= {name: None for name, value in record.items() if value is not translations}
    if is_empty:
        raise NotParallel(place, "is empty")

    fields = [name for name in names if isinstance(name, str)]
    doubtful: frozenset[str] = frozenset()
    if not is_nested and not options.named_columns:
        field_names = _language_fields(fields, options)
        sample = []
        for _, record in islice(records(), SAMPLE_ROWS):
            sample.append([str(record.get(name) or "") for name in field_names.values()])
        doubtful = doubtful_columns(list(field_names), sample)
    return {"fields": fields, "beside": list(beside), "doubtful": sorted(doubtful)}


def _language_fields(names: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """Return the first field that stands for each language."""
    field_names: dict[str, str] = {}
    for name in names:
        if language := column_language(name, options.roles_are_languages):
            field_names.setdefault(language, name)
    return field_names


def _named_fields(names: Sequence[str], named_columns: Mapping[str, int | str], place: str) -> dict[str, str]:
    """Return the field that the user gave for each language."""
    field_names = {}
    for language, column in named_columns.items():
        position = position_of(column, names)
        if position is None or position >= len(names):
            raise UserError(f"{place} has no column '{column}'. It has: {', '.join(names)}.")
        field_names[language] = names[position]
    return field_names


def _forced_columns(names: Sequence[str], options: ReadOptions, place: str) -> dict[str, str] | None:
    """Return fields such as `source` and `target` for the languages of `data.columns`, if there is one for each."""
    if not options.forces_column_languages or not options.column_languages:
        return None
    headings = [name for name in names if is_text_heading(name)]
    if len(headings) != len(options.column_languages):
        return None
    positions = language_columns(options.column_languages, place)
    return {language: headings[position] for language, position in positions.items()}


def _without_languages(names: Sequence[str], records: Records, place: str) -> NotParallel:
    """Return the error for records whose fields name no two languages. It lists the fields that hold text."""
    sample = []
    for _, record in islice(records(), SAMPLE_ROWS):
        row_names, values = fields_of(record, place)
        sample.append(dict(zip(row_names, values, strict=True)))
    if set(CHAT_ROLES) <= set(names):
        reason = "holds chats, and is read if each has only a sentence from the user and its translation"
        return NotParallel(place, reason, CHAT_ROLES)
    text_fields = [name for name in names if holds_text(record.get(name) for record in sample)]
    headed_fields = [name for name in text_fields if is_text_heading(name)]
    reason = "has neither a `translation` column with two languages, nor a column for each"
    return NotParallel(place, reason, headed_fields or text_fields)


def _unread_fields(survey: Facts, field_names: dict[str, str], options: ReadOptions, place: str) -> list[Unread]:
    unread = []
    for name in survey["fields"]:
        column = f"{place}, column '{name}'"
        if options.named_columns:
            if name not in field_names.values():
                unread.append(Unread(column, NOT_NAMED, is_routine=True))
        elif column_language(name, options.roles_are_languages) is None:
            unread.append(Unread(column, NO_LANGUAGE))
    for name in survey["beside"]:
        unread.append(Unread(f"{place}, column '{name}'", "is beside the translations", is_routine=True))
    return unread


def _fingerprint_with_fields(fingerprint: Fingerprint, field_names: dict[str, str], languages: Sequence[str]) -> object:
    return [fingerprint(languages), field_names]
