"""Aligned text: a file for each language, with a sentence on each line."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.table import ReadOptions, Row, RowReader, Rows, Table
from hf_mlmt.errors import UserError
from hf_mlmt.storage.digests import file_digest

Sides = dict[str, Path]  # The keys are languages.
MERGED_VERSE = "<range>"  # In the eBible corpus, this marks a verse whose text is part of the line above.


def read_aligned(files: Sides, options: ReadOptions) -> Table:
    """Read a file for each language, with a sentence on each line."""

    def rows(languages: Sequence[str]) -> Rows:
        lines = _lines_side_by_side([files[language] for language in languages], options.encoding)
        return _with_verses_joined(lines) if options.rules.joins_merged_verses else lines

    return sides_table(files, rows)


def sides_table(files: Sides, rows: RowReader, *details: str) -> Table:
    """Return the table that these files make. `details` are whatever else decides which rows the same bytes give."""

    def fingerprint(languages: Sequence[str]) -> object:
        digests = [file_digest(files[language]) for language in languages]
        return [*digests, *details]

    origins = {language: path.name for language, path in files.items()}
    return Table(_joint_name(list(files.values())), origins, rows, fingerprint)


def _joint_name(paths: list[Path]) -> str:
    """Return one name for several files, as in `corpus/{train.de,train.en}`."""
    if len({path.parent for path in paths}) == 1:
        folder = paths[0].parent
        names = sorted(path.name for path in paths)
    else:
        folder = Path()
        names = sorted(str(path) for path in paths)
    if len(names) == 1:
        return str(folder / names[0])
    if len(names) > 4:
        names = [*names[:3], "..."]
    return str(folder / ("{" + ",".join(names) + "}"))


def _lines_side_by_side(paths: list[Path], encoding: str | None) -> Rows:
    line_counts = [0] * len(paths)
    last_text_lines = [0] * len(paths)  # This is the number of each file's last line that is not blank.
    for lines in zip_longest(*(file_lines(path, encoding) for path in paths)):
        for side, line in enumerate(lines):
            if line is not None:
                line_counts[side] += 1
                if line.strip():
                    last_text_lines[side] = line_counts[side]
        if None not in lines:
            yield line_counts[0], lines
    _check_lengths(paths, line_counts, last_text_lines)


def _check_lengths(paths: list[Path], line_counts: list[int], last_text_lines: list[int]) -> None:
    for path, last_text_line in zip(paths, last_text_lines, strict=True):
        if last_text_line == 0:
            raise UserError(f"{path} is empty.")
    # Blank lines at the end shift nothing, if all sides end their text on the same line.
    if len(set(last_text_lines)) == 1:
        return
    for path, line_count in zip(paths, line_counts, strict=True):
        if line_count != line_counts[0]:
            raise UserError(
                f"{paths[0]} has {line_counts[0]} lines, but {path} has {line_count}. "
                "Aligned files need one line for each sentence on both sides."
            )


def _with_verses_joined(rows: Rows) -> Rows:
    """Where one side has merged some verses, join them on the other sides too."""
    group: list[Row] = []
    first_number = 0
    for number, row in rows:
        if group and MERGED_VERSE not in row:
            yield first_number, _joined_row(group)
            group = []
        if not group:
            first_number = number
        group.append(row)
    if group:
        yield first_number, _joined_row(group)


def _joined_row(rows: list[Row]) -> Row:
    if len(rows) == 1 and MERGED_VERSE not in rows[0]:
        return rows[0]
    joined = []
    for verses in zip(*rows, strict=True):
        if all(verses) and verses[0] != MERGED_VERSE:
            joined.append(" ".join(verse for verse in verses if verse != MERGED_VERSE))
        else:  # A side that lacks one of the verses would be only part of a translation.
            joined.append("")
    return joined
