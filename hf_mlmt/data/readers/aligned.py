"""One file a language, line for line: `train.de`, `train.en-de.de`, `corpus.de.txt.gz`, `de.train`."""

import re
from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path

from hf_mlmt.data.files import file_lines, plain_name
from hf_mlmt.data.readers.table import ReadOptions, Rows, Table, split_named
from hf_mlmt.errors import UserError
from hf_mlmt.settings.languages import is_known, language_code
from hf_mlmt.storage import file_digest

# File endings that have the form of a language code.
_NOT_LANGUAGES = re.compile(r"(?i)md|py|sh|log|bak|tmp|pdf|doc|yml|ids|zip|tar|tgz|bin|png|dtd|sgm|xls|gz|xz|zst")
Sides = dict[str, Path]  # by language


def parse_name(path: Path) -> tuple[str, str] | None:
    """The name without its language, which the sides have in common, and the language."""
    name = plain_name(path)
    words = re.sub(r"(?i)\.(txt|xml)$", "", name).split(".")
    position = len(words) - (2 if len(words) > 1 and split_named(words[-1]) else 1)
    word, stem = words[position], ""
    head, *tail = re.split("[_-]", word, maxsplit=1)
    if tail and split_named(head):  # train_de.txt
        stem, word = head, tail[0]
    language = None if _NOT_LANGUAGES.fullmatch(word) or split_named(word) else language_code(word)
    if language is None or (len(words) == 1 and not stem and not is_known(language)):
        return None
    ending = ["xml"] if name.lower().endswith(".xml") else []
    return ".".join([*words[:position], stem, *words[position + 1 :], *ending]), language


def read_aligned(files: Sides, split: str, options: ReadOptions) -> Table:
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

    return sides_table(files, split, rows)


def sides_table(files: Sides, split: str, rows: Callable[[Sequence[str]], Rows], *reading: str) -> Table:
    first = next(iter(files.values()))
    names = sorted(path.name for path in files.values())
    listed = names[0] if len(names) == 1 else "{" + ",".join(names if len(names) < 5 else [*names[:3], "..."]) + "}"
    return Table(
        name=str(first.parent / listed),
        split=split,
        languages=tuple(files),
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
