"""IWSLT's training files, such as `train.tags.de-en.de`, in which lines of markup stand between the talks."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.sides.aligned import Sides, sides_table
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table
from hf_mlmt.errors import UserError

TAGGED = "train.tags"
_MARKUP = re.compile(r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)\b")


def read_tagged(files: Sides, options: ReadOptions) -> Table:
    """Read IWSLT's training text. Each talk must have as many sentences on all sides."""

    def rows(languages: Sequence[str]) -> Rows:
        paths = [files[language] for language in languages]
        for lines in zip_longest(*(_sentences(path, options) for path in paths), fillvalue=(0, None, "")):
            if len({begins for _, begins, _ in lines}) > 1:
                places = [f"{p}, {f'line {n}' if n else 'the end'}" for p, (n, _, _) in zip(paths, lines, strict=True)]
                raise UserError(f"A talk has more sentences on one side than on another: see {' and '.join(places)}.")
            yield lines[0][0], [text for _, _, text in lines]

    return sides_table(files, rows, "tagged")


def _sentences(path: Path, options: ReadOptions) -> Iterator[tuple[int, bool | None, str]]:
    """Each with its line, and whether it begins a talk. Blank lines at a talk's end are none."""
    begins, blank = True, 0
    for number, line in enumerate(file_lines(path, options.encoding), 1):
        if _MARKUP.match(line):
            begins, blank = True, 0
        elif not line.strip():
            blank += 1
        else:
            for before in range(blank, -1, -1):
                yield number - before, begins, "" if before else line
                begins = False
            blank = 0
