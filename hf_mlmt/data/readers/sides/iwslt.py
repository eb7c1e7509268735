"""IWSLT's training files, such as `train.tags.de-en.de`, in which lines of markup stand between the talks."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_mlmt.data.files import file_lines
from hf_mlmt.data.readers.sides.aligned import Sides, sides_table
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table
from hf_mlmt.errors import UserError

TAGGED_PREFIX = "train.tags"
_MARKUP = re.compile(r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|transcript)\b")

_Sentence = tuple[int, bool | None, str]  # It has the line's number, whether the line begins a talk, and the text.
_PAST_THE_END: _Sentence = (0, None, "")


def read_tagged(files: Sides, options: ReadOptions) -> Table:
    """Read IWSLT's training text. Each talk must have equally many sentences on all sides."""

    def rows(languages: Sequence[str]) -> Rows:
        paths = [files[language] for language in languages]
        sides = [_sentences(path, options.encoding) for path in paths]
        for sentences in zip_longest(*sides, fillvalue=_PAST_THE_END):
            numbers, begins_talk, texts = zip(*sentences, strict=True)
            if len(set(begins_talk)) > 1:
                raise _uneven_talk(paths, numbers)
            yield numbers[0], list(texts)

    return sides_table(files, rows, "tagged")


def _sentences(path: Path, encoding: str | None) -> Iterator[_Sentence]:
    """Yield the sentences of the talks. A blank line counts as an empty sentence, except at the end of a talk."""
    begins_talk = True
    blank_lines = 0
    for number, line in enumerate(file_lines(path, encoding), 1):
        if _MARKUP.match(line):
            begins_talk = True
            blank_lines = 0
        elif not line.strip():
            blank_lines += 1
        else:
            for blank_number in range(number - blank_lines, number):
                yield blank_number, begins_talk, ""
                begins_talk = False
            yield number, begins_talk, line
            begins_talk = False
            blank_lines = 0


def _uneven_talk(paths: Sequence[Path], numbers: Sequence[int]) -> UserError:
    places = []
    for path, number in zip(paths, numbers, strict=True):
        places.append(f"{path}, line {number}" if number else f"{path}, the end")
    return UserError(f"A talk has more sentences on one side than on another: see {' and '.join(places)}.")
