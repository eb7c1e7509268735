"""Gettext catalogues. Fuzzy and obsolete entries do not count as translations."""

from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog, Message

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.records.catalogues import PluralRule, parse_catalogue
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, file_fingerprint
from hf_mlmt.settings.languages import known_language, language_code

_FIELDS = ("msgid", "msgstr")
_SINGULAR_AND_PLURAL = (1, 7)  # The forms for these counts translate the English singular and plural.


def read_gettext(path: Path, options: ReadOptions) -> list[Table]:
    """Read a gettext catalogue, from English into its language."""
    catalog, plural_rule = parse_catalogue(list(file_lines(path, options.encoding)), str(path))
    names = _FIELDS if options.named_columns else ("en", _target_language(path, catalog))
    source_name, target_name = names

    def records() -> Iterator[tuple[int, object]]:
        for message in catalog:
            if not message.id:  # The header is an entry with an empty id.
                continue
            for source, target in _sentence_pairs(message, plural_rule):
                translation = target if target and not message.fuzzy else None
                yield message.lineno or 1, {"translation": {source_name: source, target_name: translation}}

    return read_records(str(path), records, options, file_fingerprint(path, "po", options.encoding, names), "line")


def _sentence_pairs(message: Message, plural_rule: PluralRule) -> list[tuple[object, object]]:
    """Return a message with its translation, or its singular and its plural with theirs."""
    if not message.pluralizable:
        return [(message.id, message.string)]
    forms = dict(enumerate(message.string or ()))
    targets = [forms.get(plural_rule(count)) for count in _SINGULAR_AND_PLURAL]
    return list(zip(message.id, targets, strict=False))


def _target_language(path: Path, catalog: Catalog) -> str:
    """Return the language in the header or else in the path. The messages are English by gettext's convention."""
    language = language_code(catalog.locale_identifier or "")
    if language is None:
        is_in_locale_folder = path.parent.name == "LC_MESSAGES"  # An example is de/LC_MESSAGES/app.po.
        language = known_language(path.parent.parent.name if is_in_locale_folder else path.name.partition(".")[0])
    if language is None or language == "en":
        raise NotParallel(str(path), "does not name a language other than English", _FIELDS)
    return language
