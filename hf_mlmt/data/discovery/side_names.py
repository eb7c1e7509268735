"""The language in the name of one side of an aligned text: `train.de`, `train.en-de.de`, `de.train`, `dev_de.txt`."""

import re
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.discovery.split_names import split_named_by
from hf_mlmt.data.files import uncompressed_name
from hf_mlmt.data.readers.columns import SOURCE_WORDS, TARGET_WORDS, is_role
from hf_mlmt.data.readers.sides.segments import SEGMENT_SUFFIXES
from hf_mlmt.data.readers.table import ReadOptions
from hf_mlmt.settings.languages import is_known, language_code

# These suffixes have the form of a language code, but are usually those of file formats.
_OTHER_SUFFIX = re.compile(
    r"(?i)md|py|sh|log|bak|tmp|pdf|doc|yml|ids|idx|url|out|hyp|zip|tgz|bin|png|jpg|svg|dtd|xls|ods|gz|xz|zst|pot|pth"
    r"|pyc|npy|cfg|ini|rst|tex|css|htm|spm|sfm|vrs|sty|ssf|lds|usx|dic|aff|srt|vtt|rtf|odt|gif|wav|exe|dll|dat|db|js"
)
_BIBLE_NAME = re.compile(r"([a-z]{3})-\1[\w-]*\.txt")  # The eBible corpus names the language, then the translation.
_FORMAT_SUFFIX = re.compile(r"(?i)\.(txt|jsonl|ndjson|parquet)$")
_PROCESSING_STEP = re.compile(r"(?i)bpe|sp|spm|tok|detok|lc|tc|true|clean|cleaned|norm|raw|filtered|shuf|dedup")
# A reference may have a letter or a number, as in ref.A.
_ROLE = re.compile(
    rf"(?i)(?<![a-z])((?P<source>{SOURCE_WORDS})s?|({TARGET_WORDS})s?([._-]?[a-d\d](?![a-z\d]))?)(?![a-z])"
)


class SideName(NamedTuple):
    """A file's name, divided into its language and what all sides of the text have in common."""

    stem: str
    language: str


def parse_side(path: Path, options: ReadOptions) -> SideName | None:
    """Return the language in a file's name and the rest of the name, or None if the name has no language."""
    name = uncompressed_name(path)
    bible = _BIBLE_NAME.fullmatch(name)
    if bible and options.rules.reads_bible_names:
        return SideName("bible", str(language_code(bible[1])))

    has_segments = name.lower().endswith(SEGMENT_SUFFIXES)
    name = name.rpartition(".")[0] if has_segments else _FORMAT_SUFFIX.sub("", name)
    parts = name.split(".")
    for position in _language_positions(parts):
        word, split_name = _without_split_name(parts[position])
        language = _language_of(word, options)
        # A whole name such as `foo` only looks like a code.
        if language and (is_known(language) or split_name or len(parts) > 1):
            stem_parts = [*parts[:position], split_name, *parts[position + 1 :]]
            if has_segments:  # A file of segments is never aligned with a file of lines.
                stem_parts.append("xml")
            return SideName(".".join(stem_parts), language)
    return None


def without_roles(name: str) -> str:
    """Return a path without the words that only say which side it is, as `sources/` and `.ref.A` do."""
    return _ROLE.sub("", name)


def role_of(path: Path) -> str | None:
    """Return `source` or `target`, if the file's name says which side it is."""
    match = _ROLE.search(uncompressed_name(path))
    if match is None:
        return None
    return "source" if match["source"] else "target"


def _language_positions(parts: list[str]) -> list[int]:
    """Return which of a name's parts may be its language, the likelier first."""
    last = len(parts) - 1
    if last > 0 and split_named_by(parts[last]):  # An example is de.train.
        last -= 1
    before_steps = last
    while before_steps > 1 and _PROCESSING_STEP.fullmatch(parts[before_steps]):  # An example is train.de.bpe.
        before_steps -= 1
    return [last] if before_steps == last else [before_steps, last]


def _without_split_name(part: str) -> tuple[str, str]:
    """Return `de` and `dev` for both `dev_de` and `de-dev`. The second is empty if the part names no split."""
    first_word, *rest = re.split("[_-]", part, maxsplit=1)
    if rest and split_named_by(first_word):
        return rest[0], first_word
    match = re.fullmatch(r"(?P<rest>.+)[_-](?P<last_word>.+)", part)
    if match and split_named_by(match["last_word"]):
        return match["rest"], match["last_word"]
    return part, ""


def _language_of(word: str, options: ReadOptions) -> str | None:
    """Return the language that a word of a name stands for. A suffix such as `bin` is one only if it is asked for."""
    if split_named_by(word) or (is_role(word) and not options.roles_are_languages):
        return None
    language = language_code(word)
    if _OTHER_SUFFIX.fullmatch(word) and language not in options.asked_languages:
        return None
    return language
