"""Records in one language each, joined by their `id`, as FLORES+ has them."""

from collections.abc import Callable, Mapping, Sequence

from hf_mlmt.data.readers.columns import column_language, is_label
from hf_mlmt.data.readers.records.fields import Records, cell_text
from hf_mlmt.data.readers.table import Rows
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known

ID, TEXT = "id", "text"


def has_id_and_text(records: Records) -> bool:
    """Return whether the first record is a numbered sentence, with no translation beside it."""
    first = next((record for _, record in records()), None)
    if not isinstance(first, dict) or not first.keys() >= {ID, TEXT}:
        return False
    return not any(
        is_label(name) or is_known(column_language(name) or "") for name in first.keys() - {ID, TEXT, "lang"}
    )


def rows_by_id(sides: Mapping[str, tuple[str, Records]]) -> Callable[[Sequence[str]], Rows]:
    """Return the rows of a table. `sides` has each language's place and records. An id may be missing from some."""

    def rows(languages: Sequence[str]) -> Rows:
        texts = [_texts(*sides[language]) for language in languages]
        # The order is the same whichever languages are read, so that all pairs of a table have the same.
        ids = sorted(set().union(*texts), key=lambda name: (len(name), name))
        for number, name in enumerate(ids, 1):
            yield number, [own.get(name) for own in texts]

    return rows


def _texts(place: str, records: Records) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    for number, record in records():
        here = f"{place}, row {number}"
        if not isinstance(record, dict) or record.get(ID) is None:
            raise UserError(f"{here} has no '{ID}', by which it would be joined with its translations.")
        if (name := str(record[ID])) in texts:
            raise UserError(f"{here} has the {ID} {name} a second time.")
        texts[name] = cell_text(record.get(TEXT), TEXT, here)
    return texts
