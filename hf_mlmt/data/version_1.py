"""How format version 1 read a corpus. A run that was stored then keeps the sentences and the splits that it had."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from hf_mlmt.data.files import plain_name

_UNREAD = re.compile(r"(?i)(readme|licen[cs]e|citation|cache-).*|.*\.(sgml?|po|xlf|\w*xliff|zip|tar|tgz)")
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation", "newsdev"], "dev"),
    **dict.fromkeys(["test", "tst", "devtest", "newstest"], "test"),
}
_STOPS = ".,!?)\u060c\u061f\u0964\u3002\uff0c\uff01\uff1f\uff09"
_LOOSE = re.compile(rf" [{_STOPS}](?= |$)|(?:^| )&(?:quot|amp|#9[13]);(?= |$)| &apos;")
_TIGHT = re.compile(rf"[^\W\d_]{{2}}[{_STOPS}]")


def reads(file: Path) -> bool:
    """Return whether a file of this name was read at all."""
    return not _UNREAD.fullmatch(plain_name(file))


def split_of(labels: Sequence[str]) -> str | None:
    """Return the last word that names a split, wherever it stands."""
    words = [word.lower().rstrip("0123456789") for label in labels for word in re.split(r"[\W_]+", label)]
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def regional(asked: str, present: Collection[str]) -> str | None:
    """Return the source's only code for a language, with or without a region. Twi was read as Akan."""
    found = [code for code in present if re.fullmatch(rf"{asked}(-(..|\d+))?", "ak" if code == "tw" else code)]
    return found[0] if len(found) == 1 else None


def is_tokenized(lines: Iterable[str]) -> bool:
    """Return whether a column's punctuation stands apart more often than it touches a word."""
    text = " ".join(lines)
    return len(_LOOSE.findall(text)) > len(_TIGHT.findall(text))


def held_out_rows(rows: np.ndarray, table_size: int) -> np.ndarray:
    """Return which of a pair's rows became dev: 5% of them and at most 1,000, by their numbers alone."""
    count = min(1000, max(1, round(len(rows) * 0.05))) if len(rows) > 1 else 0
    luck = np.random.RandomState(0).random_sample(table_size)[rows]
    held = np.zeros(len(rows), dtype=bool)
    held[np.argsort(luck)[:count]] = True
    return held
