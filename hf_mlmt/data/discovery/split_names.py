"""The split that the names of a file and its folders stand for. A name that may mean held-out text is never train."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.settings.languages import is_known, language_code

_ENDING = r"(sets?|data|corpus|split)?([a-z]?\d+[a-z]?)?"
_WORDS = {
    "train": re.compile(rf"train(ing)?{_ENDING}"),
    "dev": re.compile(rf"(dev|devel|development|val|valid|validation){_ENDING}|[a-z]+dev[a-z]?\d\d+"),
    "test": re.compile(rf"(test|tst|devtest|newstest){_ENDING}|[a-z]+test[a-z]?\d\d+"),
}
# These may mean held-out text, or not. Words such as "latest" and "testament" do not.
_UNCLEAR = re.compile(
    r"(eval|evaluation|heldout|holdout|held|gold|blind|unseen|hidden|bench|benchmark|challenge|tune|tuning|flores|ntrex)"
    rf"{_ENDING}|(?!(la|con|pro|grea|at|de|fas|shor|ho?t)test|testa|testim|intest)[a-z]*test[a-z]*\d*|[a-z]+dev(set)?"
)
# These may follow a split's name without making it part of a title.
_NEUTRAL = re.compile(
    r"v?\d+[a-z]?|[a-z]|of|to|sets?|data|dataset|corpus|split|part\d*|shard\d*|final|full|all|clean|cleaned|raw|tok"
    r"|text|pairs|parallel|sentences|src|source|orig|tgt|trg|target|ref|reference|copy"
)


class Guess(NamedTuple):
    split: str
    doubt: str | None = None  # the word that leaves it unsure
    is_named: bool = True


def split_word(word: str) -> str | None:
    """Return the split that one word plainly names, as `valid` and `newstest2014` do."""
    return next((split for split, pattern in _WORDS.items() if pattern.fullmatch(word.lower())), None)


def guess_split(labels: Sequence[str], beside_train: bool = False) -> Guess:
    """Return the split of the innermost label that says anything, or else train.

    Args:
        labels: The names of the folders, the file and the sheet, from the outside in.
        beside_train: Whether another file is named as train, so that `test_news` needs no confirming.
    """
    guesses = [guess for label in reversed(labels) if (guess := _guess(label, beside_train))]
    sure = [guess for guess in guesses if not guess.doubt]
    return (sure or guesses or [Guess("train", is_named=False)])[0]


def outer_label(source: Path) -> tuple[str, ...]:
    """Return the name of the source's own folder, or of one above it, if that says which split the source holds."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    for above in [folder, *folder.parents[:2]]:
        if split_word(above.name) and _has_other_splits_beside(above):
            return (above.name,)
    # A folder that the user did not type, such as the working folder ~/dev, says nothing.
    name = source.name if source.is_dir() else source.parent.name
    guess, words = _guess(name, False), _words(name)
    is_title = len(words) > 1 and split_word(words[0]) and not all(map(_is_neutral, words[1:]))
    return (name,) if guess and not is_title else ()


def _has_other_splits_beside(folder: Path) -> bool:
    names = ("train", "training", "dev", "val", "valid", "validation", "test")
    return any((folder.parent / name).is_dir() for name in names if split_word(name) != split_word(folder.name))


def _guess(label: str, beside_train: bool) -> Guess | None:
    sure, unsure = {}, []
    for field in label.replace("hold-out", "holdout").replace("hold_out", "holdout").split("."):
        words = _words(field)
        for position, word in enumerate(words):
            rest, split = words[position + 1 :], split_word(word)
            # A year marks a test set's name, as in test_2016_flickr.
            is_plain = all(map(_is_neutral, rest)) or (position == 0 and (beside_train or rest[0].isdigit()))
            if split == "train" or (split and (is_plain or word[-1].isdigit())):
                sure[split] = word
            elif split or _UNCLEAR.fullmatch(word):
                unsure.append(Guess(split or "test", word))
    if len(sure) > 1:
        return Guess(list(sure)[-1], " and ".join(sure.values()))
    return Guess(next(iter(sure))) if sure else next(iter(unsure), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower())


def _is_neutral(word: str) -> bool:
    codes = [language_code(part) for part in ([word[:2], word[2:]] if len(word) == 4 else [])]
    is_pair = bool(codes) and all(code and is_known(code) for code in codes)  # as in ende
    # Three letters are too often a word, as in "car", unless they spell a language that has a shorter code.
    code = language_code(word)
    is_language = code is not None and is_known(code) and (len(word) != 3 or len(code) == 2)
    return bool(_NEUTRAL.fullmatch(word)) or is_language or is_pair or is_known(f"en-{word}")
