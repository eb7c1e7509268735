"""Records in one language each, joined by their `id`, as FLORES+ has them."""

from collections.abc import Mapping, Sequence

from hf_mlmt.data.readers.columns import is_text_heading, names_known_language
from hf_mlmt.data.readers.records.fields import Records, cell_text
from hf_mlmt.data.readers.table import RowReader, Rows
from hf_mlmt.errors import UserError

ID = "id"
TEXT = "text"


def has_id_and_text(records: Records) -> bool:
    """Return whether the first record is a numbered sentence, with no translation beside it."""
    first = next((record for _, record in records()), None)
    if not isinstance(first, dict) or ID not in first or TEXT not in first:
        return False
    other_fields = first.keys() - {ID, TEXT, "lang"}
    return not any(is_text_heading(name) or names_known_language(name) for name in other_fields)


def rows_by_id(sides: Mapping[str, tuple[str, Records]]) -> RowReader:
    """Return the rows of a table. `sides` has each language's place and records. A side may lack some ids."""

    def rows(languages: Sequence[str]) -> Rows:
        texts_by_side = [_texts_by_id(*sides[language]) for language in languages]
        all_ids: set[str] = set().union(*texts_by_side)
        # The order does not depend on which languages are read, so all pairs of a table have the same.
        ordered_ids = sorted(all_ids, key=lambda sentence_id: (len(sentence_id), sentence_id))
        for number, sentence_id in enumerate(ordered_ids, 1):
            yield number, [texts.get(sentence_id) for texts in texts_by_side]

    return rows


def _texts_by_id(place: str, records: Records) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    for number, record in records():
        row_place = f"{place}, row {number}"
        if not isinstance(record, dict) or record.get(ID) is None:
            raise UserError(f"{row_place} has no '{ID}', by which it would be joined with its translations.")
        sentence_id = str(record[ID])
        if sentence_id in texts:
            raise UserError(f"{row_place} has the {ID} {sentence_id} a second time.")
        texts[sentence_id] = cell_text(record.get(TEXT), TEXT, row_place)
    return texts
