"""A file for each language, with a sentence on each line."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.table import ReadOptions, Row, Rows, Table
from hf_mlmt.errors import UserError
from hf_mlmt.storage.digests import file_digest

Sides = dict[str, Path]  # by language
MERGED_VERSE = "<range>"  # in the eBible corpus, a verse whose text is part of the line above


def read_aligned(files: Sides, options: ReadOptions) -> Table:
    """Read a file for each language, with a sentence on each line."""

    def rows(languages: Sequence[str]) -> Rows:
        paths = [files[language] for language in languages]
        counts, filled = [0] * len(paths), [0] * len(paths)
        for lines in zip_longest(*(file_lines(path, options.encoding) for path in paths)):
            for side, line in enumerate(lines):
                if line is not None:
                    counts[side] += 1
                    filled[side] = counts[side] if line.strip() else filled[side]
            if None not in lines:
                yield counts[0], lines
        _check_lengths(paths, counts, filled)

    return sides_table(
        files, (lambda languages: _with_verses_joined(rows(languages))) if options.rules.joins_merged_verses else rows
    )


def _with_verses_joined(rows: Rows) -> Rows:
    """Where one side has merged some verses, join them on the others too."""
    group: list[Row] = []
    first = 0
    for number, row in rows:
        if group and MERGED_VERSE not in row:
            yield first, _joined(group)
            group = []
        first = first if group else number
        group.append(row)
    if group:
        yield first, _joined(group)


def _joined(rows: list[Row]) -> Row:
    if len(rows) == 1 and MERGED_VERSE not in rows[0]:
        return rows[0]
    # A side that lacks one of the verses would be only part of a translation.
    return [
        " ".join(verse for verse in side if verse != MERGED_VERSE) if all(side) and side[0] != MERGED_VERSE else ""
        for side in zip(*rows, strict=True)
    ]


def sides_table(files: Sides, rows: Callable[[Sequence[str]], Rows], *reading: str) -> Table:
    """Return the table that these files make, whose rows are read by `rows`."""
    folders = {path.parent for path in files.values()}
    folder = folders.pop() if len(folders) == 1 else Path()
    names = sorted(str(path) if folders else path.name for path in files.values())
    listed = names[0] if len(names) == 1 else "{" + ",".join(names if len(names) < 5 else [*names[:3], "..."]) + "}"
    return Table(
        name=str(folder / listed),
        origins={language: path.name for language, path in files.items()},
        rows=rows,
        fingerprint=lambda languages: [*(file_digest(files[language]) for language in languages), *reading],
    )


def _check_lengths(paths: list[Path], counts: list[int], filled: list[int]) -> None:
    """`filled` is the number of each file's last line that is not blank."""
    for path, last in zip(paths, filled, strict=True):
        if last == 0:
            raise UserError(f"{path} is empty.")
    # Blank lines at the end shift nothing, if all sides end their text on the same line.
    if len(set(counts)) > 1 and len(set(filled)) > 1:
        other = next(side for side, count in enumerate(counts) if count != counts[0])
        raise UserError(
            f"{paths[0]} has {counts[0]} lines, but {paths[other]} has {counts[other]}. "
            "Aligned files need one line for each sentence on both sides."
        )
