"""Gettext catalogues. Fuzzy and obsolete entries are no translations."""

from collections.abc import Iterator
from gettext import c2py
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import PoFileError, read_po

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.records.tables import read_records
from hf_mlmt.data.readers.table import NotParallel, ReadOptions, Table, whole_file
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code

_FIELDS = ("msgid", "msgstr")
_COUNTS = (1, 7)  # whose forms translate the singular and the plural


def read_gettext(path: Path, options: ReadOptions) -> list[Table]:
    """Read a gettext catalogue, from English into its language."""
    lines = list(file_lines(path, options.encoding))
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith(("msg", '"')) and not line.endswith('"'):  # Babel would cut off its last character
            raise UserError(f"{path}, line {number} does not end with the quotation mark that closes its text.")
    try:
        catalog = read_po(lines, abort_invalid=True)
        form_for = c2py(catalog.plural_expr)
    except PoFileError as error:
        raise UserError(f"{path}, line {error.lineno + 1} is not valid in a gettext catalogue.") from None
    except (ValueError, LookupError) as error:
        raise UserError(f"Cannot read {path} as a gettext catalogue: {error}.") from None
    names = _FIELDS if options.named else _languages(path, catalog)

    def records() -> Iterator[tuple[int, object]]:
        for message in catalog:
            sources, targets = [message.id], [message.string]
            if message.pluralizable:
                forms = dict(enumerate(message.string or ()))
                sources, targets = list(message.id), [forms.get(form_for(count)) for count in _COUNTS]
            for source, target in zip(sources, targets, strict=False) if message.id else ():
                texts = source, None if message.fuzzy else target or None
                yield message.lineno or 1, {"translation": dict(zip(names, texts, strict=True))}

    return read_records(str(path), records, options, whole_file(path, "po", options.encoding, names), "line")


def _languages(path: Path, catalog: Catalog) -> tuple[str, str]:
    """Messages are English by gettext's convention. Their translation's language is in the header or in the path."""
    folder = path.parent.parent if path.parent.name == "LC_MESSAGES" else None
    in_path = language_code(folder.name if folder else path.name.partition(".")[0])
    target = language_code(catalog.locale_identifier or "") or (in_path if in_path and is_known(in_path) else None)
    if target in (None, "en"):
        raise NotParallel(str(path), "does not name a language other than English", _FIELDS)
    return "en", str(target)
