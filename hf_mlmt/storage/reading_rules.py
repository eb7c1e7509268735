"""How each format version read a corpus. A stored run keeps the sentences and the splits that it began with."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hf_mlmt.storage.migrations import DATA_IN_VERSION_1


@dataclass(frozen=True)
class ReadingRules:
    """The behaviours of `data/` that an earlier format version lacked. The defaults are today's.

    A field that holds a function replaces today's way of deciding the same thing.
    """

    # The run's `data.reader_version`. It is part of cache keys, since other rules give other sentences.
    reader_version: int | None = None

    # Which files are read.
    skips_file: Callable[[str], bool] | None = None  # It takes a name without the ending of a compression.
    reads_archives_in_folders: bool = True
    reads_xliff_and_wmt_xml: bool = True  # Otherwise a file that ends in .xml is read only if it is TMX.
    reads_bible_names: bool = True
    reads_smol_rows: bool = True
    joins_records_by_id: bool = True
    reads_one_hub_config_per_pair: bool = True  # Otherwise the config of each direction is read.

    # Which split and which languages a table has.
    split_from_labels: Callable[[Sequence[str]], str | None] | None = None
    takes_split_from_outer_folder: bool = True
    closest_language: Callable[[str, Collection[str]], str | None] | None = None
    drops_usual_regions: bool = True  # One file may say de, and the next de-DE.
    falls_back_on_other_regions: bool = True  # One row may have en-GB, and the next en-US.

    # Which sentences a table gives.
    takes_labels_for_header: bool = True  # A first row of "source" and "target" is no pair of sentences.
    joins_merged_verses: bool = True
    is_tokenized: Callable[[Sequence[str]], bool] | None = None  # It judges a whole column, and not each line.
    undoes_penn_tokenization: bool = True

    # What is refused or dropped.
    refuses_columns_of_codes: bool = True
    refuses_repeated_text: bool = True
    drops_slipped_rows: bool = True
    spares_dictionaries: bool = True  # The lengths of headwords are no evidence of noise or of a slip.

    # How dev is held out.
    # This takes the rows of a bitext and the size of its table, and marks the rows that become dev.
    choose_dev_rows: Callable[[np.ndarray, int], np.ndarray] | None = None
    needs_dev_for_each_source: bool = True  # Otherwise the dev split of one source is enough for a pair.
    keeps_explicit_train_whole: bool = True  # A source with `split: train` gives up dev only as a last resort.
    drops_overlap_with_held_out: bool = True


_SKIPPED_FILE = re.compile(r"(?i)(readme|licen[cs]e|citation|cache-).*|.*\.(sgml?|po|xlf|\w*xliff|zip|tar|tgz)")
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "val", "valid", "validation", "newsdev"], "dev"),
    **dict.fromkeys(["test", "tst", "devtest", "newstest"], "test"),
}
_STOPS = ".,!?)\u060c\u061f\u0964\u3002\uff0c\uff01\uff1f\uff09"
_DETACHED_PUNCTUATION = re.compile(rf" [{_STOPS}](?= |$)|(?:^| )&(?:quot|amp|#9[13]);(?= |$)| &apos;")
_ATTACHED_PUNCTUATION = re.compile(rf"[^\W\d_]{{2}}[{_STOPS}]")


def _version_1_skips_file(name: str) -> bool:
    """Return whether a file of this name was left unread."""
    return _SKIPPED_FILE.fullmatch(name) is not None


def _version_1_split(labels: Sequence[str]) -> str | None:
    """Return the split that is named last in the labels, wherever the word stands."""
    split = None
    for label in labels:
        for word in re.split(r"[\W_]+", label):
            split = _SPLIT_WORDS.get(word.lower().rstrip("0123456789"), split)
    return split


def _version_1_closest_language(asked: str, present: Collection[str]) -> str | None:
    """Return the source's only code for a language, with or without a region. Twi was read as Akan."""
    pattern = rf"{asked}(-(..|\d+))?"
    matches = [code for code in present if re.fullmatch(pattern, "ak" if code == "tw" else code)]
    return matches[0] if len(matches) == 1 else None


def _version_1_is_tokenized(lines: Sequence[str]) -> bool:
    """Return whether a column's punctuation stands apart more often than it touches a word."""
    text = " ".join(lines)
    return len(_DETACHED_PUNCTUATION.findall(text)) > len(_ATTACHED_PUNCTUATION.findall(text))


def _version_1_dev_rows(rows: np.ndarray, table_size: int) -> np.ndarray:
    """Mark the rows that are held out as dev: 5% of them and at most 1,000, chosen by their numbers alone."""
    is_held_out = np.zeros(len(rows), dtype=bool)
    if len(rows) > 1:
        count = min(1000, max(1, round(len(rows) * 0.05)))
        draws = np.random.RandomState(0).random_sample(table_size)[rows]
        is_held_out[np.argsort(draws)[:count]] = True
    return is_held_out


def dev_depends_on_other_sources(held_out_by: str | None) -> bool:
    """Return whether a source's held-out dev is the same only beside the same sources.

    Version 1 held nothing out of a source if another source had dev files.
    """
    return held_out_by == "row"


CURRENT_RULES = ReadingRules()
_VERSION_2 = replace(
    CURRENT_RULES,
    reader_version=2,
    reads_bible_names=False,
    reads_smol_rows=False,
    joins_records_by_id=False,
    falls_back_on_other_regions=False,
    joins_merged_verses=False,
    refuses_columns_of_codes=False,
    spares_dictionaries=False,
    keeps_explicit_train_whole=False,
)
_VERSION_1 = replace(
    _VERSION_2,
    reader_version=1,
    skips_file=_version_1_skips_file,
    reads_archives_in_folders=False,
    reads_xliff_and_wmt_xml=False,
    reads_one_hub_config_per_pair=False,
    split_from_labels=_version_1_split,
    takes_split_from_outer_folder=False,
    closest_language=_version_1_closest_language,
    drops_usual_regions=False,
    takes_labels_for_header=False,
    is_tokenized=_version_1_is_tokenized,
    undoes_penn_tokenization=False,
    refuses_repeated_text=False,
    drops_slipped_rows=False,
    drops_overlap_with_held_out=False,
)
_RULES = {rules.reader_version: rules for rules in (CURRENT_RULES, _VERSION_2, _VERSION_1)}


def reading_rules(reader_version: int | None, held_out_by: str | None = None) -> ReadingRules:
    """Return the rules for a run's `data.reader_version` and `data.held_out_by`, which are None in a new run.

    They are two settings, since a run that reads as today still holds out the rows that its parent model did.
    """
    rules = _RULES[reader_version]
    if held_out_by == "row":
        return replace(rules, choose_dev_rows=_version_1_dev_rows, needs_dev_for_each_source=False)
    return rules


def settings_to_read_as(format_version: int) -> dict[str, object]:
    """Return the `data` settings under which a corpus is read as a run of an earlier format version read it."""
    if format_version == 1:
        return dict(DATA_IN_VERSION_1)
    return {"reader_version": format_version}
