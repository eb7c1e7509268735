"""The table for reviewing a translation: every segment, the most doubtful first."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, tee
from pathlib import Path

from hf_mlmt.data.readers.grids.review_cells import REVIEW_COLUMNS, to_cell
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.segments import Segment, Translate, Translation
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.storage.atomic import atomic

log = logging.getLogger(__name__)

REVIEW_SUFFIXES = (".tsv", ".csv", ".xlsx")
COLUMN_WIDTHS = (28, 11, 14, 70, 70)

_Cell = str | float | None


class Review:
    """Collects the segments that a translator is given, with their translations."""

    def __init__(self, file: Path) -> None:
        if file.suffix.lower() not in REVIEW_SUFFIXES or file.is_dir():
            raise UserError(f"--review writes a table, so {file} must end in one of: {', '.join(REVIEW_SUFFIXES)}.")
        self.file = file
        self._translated: list[tuple[Segment, Translation]] = []

    def watching(self, translate: Translate) -> Translate:
        """Return the same translator, whose work goes into the table."""

        def translate_and_note(segments: Iterable[Segment]) -> Iterator[list[Translation]]:
            to_send, to_note = tee(segments)
            for translations in translate(to_send):
                segment = next(to_note)
                if segment.text.strip():
                    self._translated.append((segment._replace(parts=None), translations[0]))
                yield translations

        return translate_and_note

    def write(self, pair: Pair) -> None:
        """Write the table. One that is there already may hold corrections, and is kept under another name."""
        rows: list[Sequence[_Cell]] = [[*REVIEW_COLUMNS, *pair]]
        for segment, translation in sorted(self._translated, key=_doubt):
            confidence = None if translation.confidence is None else round(translation.confidence, 3)
            faults = ", ".join(fault.label for fault in translation.faults)
            rows.append([str(segment.place), confidence, faults, segment.text.strip(), translation.text.strip()])
        suffix = self.file.suffix.lower()
        content = _as_workbook(rows) if suffix == ".xlsx" else _as_delimited(rows, "\t" if suffix == ".tsv" else ",")

        with atomic(self.file) as staging:
            staging.write_bytes(content)
            if self.file.exists() and self.file.read_bytes() != content:
                names = (self.file.with_stem(f"{self.file.stem}.{number}") for number in count(1))
                kept = self.file.rename(next(name for name in names if not name.exists()))
                log.info(f"The earlier {self.file} is kept as {kept}.")
        doubtful = sum(translation.is_doubtful for _, translation in self._translated)
        log.info(f"{self.file} lists {len(self._translated):,} segments, of which {doubtful:,} are doubtful.")


def _doubt(translated: tuple[Segment, Translation]) -> float:
    """Order by confidence. A segment without words is copied, and leaves nothing to doubt."""
    confidence = translated[1].confidence
    return 2.0 if confidence is None else confidence


def _as_delimited(rows: Sequence[Sequence[_Cell]], separator: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    for row in rows:
        writer.writerow(to_cell(cell, is_in_sheet=False) if isinstance(cell, str) else cell for cell in row)
    # Excel takes a CSV file for UTF-8 only if it has a byte-order mark.
    return text.getvalue().encode("utf-8-sig" if separator == "," else "utf-8")


def _as_workbook(rows: Sequence[Sequence[_Cell]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("review")
    sheet.freeze_panes = "A2"
    for letter, width in zip("ABCDE", COLUMN_WIDTHS, strict=True):
        sheet.column_dimensions[letter].width = width
    wrapped = Alignment(vertical="top", wrap_text=True)
    for row in rows:
        cells = []
        for value in row:
            cell = WriteOnlyCell(sheet, to_cell(value, is_in_sheet=True) if isinstance(value, str) else value)
            if isinstance(value, str):
                cell.data_type = "s"  # Otherwise a text that begins with = would be a formula.
            cell.alignment = wrapped
            cells.append(cell)
        sheet.append(cells)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()
