"""The split that the names of a file and its folders stand for. A name that may mean held-out text is never train."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.settings.languages import is_known, known_language

_ENDING = r"(sets?|data|corpus|split)?([a-z]?\d+[a-z]?)?"  # Examples are testset, dev2010 and trainv2.
_SPLIT_WORDS = {
    "train": re.compile(rf"train(ing)?{_ENDING}"),
    "dev": re.compile(rf"(dev|devel|development|val|valid|validation){_ENDING}|[a-z]+dev[a-z]?\d\d+"),
    "test": re.compile(rf"(test|tst|devtest|newstest){_ENDING}|[a-z]+test[a-z]?\d\d+"),
}
# These words may or may not mean held-out text. Words such as "latest" and "testament" do not.
_UNCLEAR_WORD = re.compile(
    r"(eval|evaluation|heldout|holdout|held|gold|blind|unseen|hidden|bench|benchmark|challenge|tune|tuning|flores|ntrex)"
    rf"{_ENDING}|(?!(la|con|pro|grea|at|de|fas|shor|ho?t)test|testa|testim|intest)[a-z]*test[a-z]*\d*|[a-z]+dev(set)?"
)
# These words may follow a split's name without making it part of a title, such as "test drive".
_NEUTRAL_WORD = re.compile(
    r"v?\d+[a-z]?|[a-z]|of|to|sets?|data|dataset|corpus|split|part\d*|shard\d*|final|full|all|clean|cleaned|raw|tok"
    r"|text|pairs|parallel|sentences|src|source|orig|tgt|trg|target|ref|reference|copy"
)
_SPLIT_FOLDERS = ("train", "training", "dev", "val", "valid", "validation", "test")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


class SplitGuess(NamedTuple):
    """The split that a table seems to belong to."""

    split: str
    unclear_word: str | None = None  # If a word leaves the split unsure, the user has to confirm it.
    is_named: bool = True  # A table whose names say nothing is taken for train.

    @property
    def is_sure(self) -> bool:
        """Whether a name plainly says the split."""
        return self.is_named and not self.unclear_word


UNNAMED = SplitGuess("train", is_named=False)


def split_named_by(word: str) -> str | None:
    """Return the split that one word plainly names, as `valid` and `newstest2014` do."""
    for split, pattern in _SPLIT_WORDS.items():
        if pattern.fullmatch(word.lower()):
            return split
    return None


def guess_split(labels: Sequence[str], beside_train: bool = False) -> SplitGuess:
    """Return the split of the innermost label that is sure, or else of the innermost that says anything.

    Args:
        labels: The names of the folders, the file and the sheet, from the outside in.
        beside_train: Whether another file is named as train, so that `test_news` needs no confirming.
    """
    guesses = [_guess_from_label(label, beside_train) for label in reversed(labels)]
    for guess in guesses:
        if guess.is_sure:
            return guess
    return next((guess for guess in guesses if guess.is_named), UNNAMED)


def outer_label(source: Path) -> str | None:
    """Return the name of the source's own folder, or of one above it, if that says which split the source holds."""
    own_folder = source.resolve() if source.is_dir() else source.resolve().parent
    for folder in [own_folder, *own_folder.parents[:2]]:
        if split_named_by(folder.name) and _has_other_splits_beside(folder):
            return folder.name
    # Otherwise only a folder that the user typed counts. The working folder may be ~/dev.
    name = source.name if source.is_dir() else source.parent.name
    words = _words(name)
    is_title = len(words) > 1 and split_named_by(words[0]) is not None and not _are_neutral(words[1:])
    if _guess_from_label(name, beside_train=False).is_named and not is_title:
        return name
    return None


def _has_other_splits_beside(folder: Path) -> bool:
    own_split = split_named_by(folder.name)
    other_names = [name for name in _SPLIT_FOLDERS if split_named_by(name) != own_split]
    return any((folder.parent / name).is_dir() for name in other_names)


def _guess_from_label(label: str, beside_train: bool) -> SplitGuess:
    plain_words: dict[str, str] = {}  # For each split that is plainly named, this has the word.
    unclear_guesses = []
    label = label.replace("hold-out", "holdout").replace("hold_out", "holdout")
    for part in label.split("."):
        words = _words(part)
        for position, word in enumerate(words):
            split = split_named_by(word)
            if split == "train" or (split and _is_plainly_a_split(words, position, beside_train)):
                plain_words[split] = word
            elif split or _UNCLEAR_WORD.fullmatch(word):
                unclear_guesses.append(SplitGuess(split or "test", unclear_word=word))

    splits = list(plain_words)
    if len(splits) > 1:
        return SplitGuess(splits[-1], unclear_word=" and ".join(plain_words.values()))
    if splits:
        return SplitGuess(splits[0])
    return unclear_guesses[0] if unclear_guesses else UNNAMED


def _is_plainly_a_split(words: list[str], position: int, beside_train: bool) -> bool:
    """Return whether a word such as `test` names a split, and is not part of a title."""
    following = words[position + 1 :]
    if words[position][-1].isdigit() or _are_neutral(following):
        return True
    # A year marks the name of a test set, as in test_2016_flickr.
    return position == 0 and (beside_train or following[0].isdigit())


def _words(name: str) -> list[str]:
    spaced = _CAMEL_CASE_BOUNDARY.sub(" ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def _are_neutral(words: list[str]) -> bool:
    return all(_NEUTRAL_WORD.fullmatch(word) or _names_languages(word) for word in words)


def _names_languages(word: str) -> bool:
    """Return whether a word is a language, two languages as in `ende`, or a region or a script."""
    code = known_language(word)
    # Three letters are too often a word, as "car" is, unless they spell a language that has a shorter code.
    if code and (len(word) != 3 or len(code) == 2):
        return True
    if len(word) == 4 and known_language(word[:2]) and known_language(word[2:]):
        return True
    return is_known(f"en-{word}")
