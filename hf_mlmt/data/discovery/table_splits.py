"""Giving each table of a source its split: the one that the entry spells out, or the one that its names show."""

from dataclasses import replace
from pathlib import Path

from hf_mlmt.data.discovery.folder import Findings
from hf_mlmt.data.discovery.proposals import MAX_LISTED, distinct_entries
from hf_mlmt.data.discovery.split_names import UNNAMED, SplitGuess, guess_split
from hf_mlmt.data.readers.archive import is_archive
from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.errors import UserError
from hf_mlmt.settings.sources import Source, as_options


def with_splits(tables: list[Table], source: Source, options: ReadOptions, is_on_hub: bool) -> Findings:
    """Return the tables with their splits, and those that are left out. A split that stays unsure is an error."""
    guesses = _guess_splits(tables, source, options)
    if source.split:
        return _in_spelled_out_split(tables, guesses, source.split)

    found = Findings()
    unclear_words: dict[Table, str] = {}
    for table, guess in zip(tables, guesses, strict=True):
        if is_on_hub and not guess.is_sure and len(tables) > 1:
            found.unread.append(Unread(table.name, "is neither train, dev nor test"))
            continue
        table = replace(table, split=guess.split)
        found.tables.append(table)
        if guess.unclear_word and len(table.languages) > 1:
            unclear_words[table] = guess.unclear_word
    if unclear_words:
        raise _unsure_splits(unclear_words, found.tables, source)
    return found


def _guess_splits(tables: list[Table], source: Source, options: ReadOptions) -> list[SplitGuess]:
    split_from_labels = options.rules.split_from_labels
    if split_from_labels is None:
        has_train = any(guess_split(table.labels) == SplitGuess("train") for table in tables)
        return [guess_split(table.labels, beside_train=has_train) for table in tables]
    # A rule that replaces the guessing gets only the labels inside the source, and not the name of its archive.
    first_label = 1 if is_archive(Path(source.paths()[0])) else 0
    splits = [split_from_labels(table.labels[first_label:]) for table in tables]
    return [SplitGuess(split) if split else UNNAMED for split in splits]


def _in_spelled_out_split(tables: list[Table], guesses: list[SplitGuess], split: str) -> Findings:
    """Put all tables into the split. But if some are named as that split, leave out those named as another."""
    has_split_by_name = SplitGuess(split) in guesses
    found = Findings()
    for table, guess in zip(tables, guesses, strict=True):
        if has_split_by_name and guess.is_sure and guess.split != split:
            reason = f"is named as {guess.split}, and its source's split is {split}"
            found.unread.append(Unread(table.name, reason, is_routine=True))
        else:
            found.tables.append(replace(table, split=split))
    return found


def _unsure_splits(unclear_words: dict[Table, str], tables: list[Table], source: Source) -> UserError:
    """Return the error for tables whose names are unclear, with the entries that would confirm their splits."""
    doubts = [f"{table.name} ('{word}')" for table, word in unclear_words.items()]
    unsure_paths = {path for table in unclear_words if table.entry for path in table.entry.paths()}
    spelled_out = source.model_dump(include={"columns", "header", "encoding"}, exclude_none=True)
    entries = []
    for table in tables:
        # An entry claims its whole file, so the other sheets of a workbook need entries too.
        if table.entry and unsure_paths.intersection(table.entry.paths()):
            entries.append(table.entry.model_copy(update=spelled_out | {"split": table.split}))
    return UserError(
        f"The name does not say for sure whether this is held-out text: {'; '.join(doubts[:MAX_LISTED])}. Set each "
        f"split to train, dev or test, and add this to the command:{as_options(distinct_entries(entries))}"
    )
