"""The language in the name of one side of an aligned text: `train.de`, `train.en-de.de`, `de.train`, `dev_de.txt`."""

import re
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.data.discovery.split_names import split_word
from hf_mlmt.data.files import plain_name
from hf_mlmt.data.readers.columns import SOURCE_WORDS, TARGET_WORDS, is_role
from hf_mlmt.data.readers.sides.segments import SUFFIXES
from hf_mlmt.data.readers.table import ReadOptions
from hf_mlmt.settings.languages import is_known, language_code

# File endings that have the form of a language code.
_NOT_LANGUAGES = re.compile(
    r"(?i)md|py|sh|log|bak|tmp|pdf|doc|yml|ids|idx|url|out|hyp|zip|tgz|bin|png|jpg|svg|dtd|xls|ods|gz|xz|zst|pot|pth"
    r"|pyc|npy|cfg|ini|rst|tex|css|htm|spm|sfm|vrs|sty|ssf|lds|usx|dic|aff|srt|vtt|rtf|odt|gif|wav|exe|dll|dat|db|js"
)
_BIBLE = re.compile(r"([a-z]{3})-\1[\w-]*\.txt")  # the eBible corpus names the language, and then the translation
_FORMAT = re.compile(r"(?i)\.(txt|jsonl|ndjson|parquet)$")
_STEPS = re.compile(r"(?i)bpe|sp|spm|tok|detok|lc|tc|true|clean|cleaned|norm|raw|filtered|shuf|dedup")
_ROLES = re.compile(rf"(?i)(?<![a-z])(({SOURCE_WORDS})s?|({TARGET_WORDS})s?([._-]?[a-d\d](?![a-z\d]))?)(?![a-z])")


class SideName(NamedTuple):
    stem: str  # the name without the language, which the sides have in common
    language: str


def parse_side(path: Path, options: ReadOptions) -> SideName | None:
    """Return the language in a file's name, if any. An ending such as `.bin` is one only if it was asked for."""
    name = plain_name(path)
    if (bible := _BIBLE.fullmatch(name)) and options.rules.reads_bible_names:
        return SideName("bible", str(language_code(bible[1])))
    is_markup = name.lower().endswith(SUFFIXES)
    words = (name.rpartition(".")[0] if is_markup else _FORMAT.sub("", name)).split(".")
    last = len(words) - (2 if len(words) > 1 and split_word(words[-1]) else 1)
    before_steps = last
    while before_steps > 1 and _STEPS.fullmatch(words[before_steps]):  # train.de.bpe
        before_steps -= 1
    for position in dict.fromkeys([before_steps, last]):
        word, stem = words[position], ""
        head, *tail = re.split("[_-]", word, maxsplit=1)
        if tail and split_word(head):
            stem, word = head, tail[0]
        elif (parts := re.fullmatch(r"(.+)[_-](.+)", word)) and split_word(parts[2]):
            word, stem = parts.groups()
        is_ending = _NOT_LANGUAGES.fullmatch(word) and not any(language_code(word) in pair for pair in options.pairs)
        is_other = is_ending or split_word(word) or (is_role(word) and not options.takes_roles)
        language = None if is_other else language_code(word)
        if language and (is_known(language) or stem or len(words) > 1):
            return SideName(".".join([*words[:position], stem, *words[position + 1 :], *["xml"] * is_markup]), language)
    return None


def without_roles(name: str) -> str:
    """Return a path without the words that only say which side it is, as `sources/` and `.ref.A` do."""
    return _ROLES.sub("", name)


def role_of(path: Path) -> str | None:
    """Return `source` or `target`, if the file's name says so."""
    found = _ROLES.search(plain_name(path))
    return found and ("source" if found[2] else "target")
