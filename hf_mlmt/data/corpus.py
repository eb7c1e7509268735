"""A corpus, which divides the text of its sources into train, dev and test."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

from datasets import Dataset, DatasetDict

from hf_mlmt.data import in_memory
from hf_mlmt.data.bitexts import read_bitexts
from hf_mlmt.data.filters.held_out import hold_out, without_leaks_into, without_sentences_of
from hf_mlmt.data.filters.slipped_rows import refuse_if_mostly_slipped, without_slipped
from hf_mlmt.data.inventory import Inventory
from hf_mlmt.data.sentences import Detokenize
from hf_mlmt.data.split import Bitext, Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import SPLITS, Source, as_source, parse_split
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.reading_rules import settings_to_read_as

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

log = logging.getLogger(__name__)

SourceLike: TypeAlias = str | PathLike[str] | Mapping[str, object] | Source | Dataset | DatasetDict


class Corpus:
    """Parallel text from one or more sources. `load_corpus` opens one.

    `corpus["train"]`, `corpus["dev"]` and `corpus["test"]` are each read when they are first used. If a source has no
    dev split, some of its training text is held out as dev.

    Attributes:
        settings: The `data` settings by which it is read.
        inventory: The tables of its sources, and the parts of them that are left unread.
        pairs: The language pairs, with any wildcard expanded.
    """

    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings
        self.inventory = Inventory.of(settings)
        self.pairs = self.inventory.pairs
        self._rules = self.inventory.rules
        self._bitexts_in_files: dict[str, list[Bitext]] = {}
        self._splits: dict[str, Split] = {}

    @property
    def targets(self) -> list[str]:
        """The target languages, in the order of the pairs."""
        return list(dict.fromkeys(pair.tgt for pair in self.pairs))

    @property
    def splits(self) -> list[str]:
        """The names of the splits that the files have for some pair, with dev if it can be held out of train."""
        names = {table.split for _, table in self.inventory.tables if self.inventory.served(table)}
        if "train" in names:
            names.add("dev")
        return [name for name in SPLITS if name in names]

    def __getitem__(self, name: str) -> Split:
        """Return a split that has sentences for every pair.

        Args:
            name: `train`, `dev` or `test`, or another usual name of one of them, such as `validation`.

        Returns:
            The split. Iterating over it gives dicts with `src_lang`, `tgt_lang`, `src` and `tgt`.

        Raises:
            UserError: If a pair has no sentences in the split, or a file is damaged or mostly misaligned.
        """
        split = self.available(name)
        refuse_if_mostly_slipped(split)
        for pair in self.pairs:
            if len(split.of(pair)) == 0:
                raise self._no_sentences(split, pair)
        return split

    def available(self, name: str) -> Split:
        """Return a split with whichever pairs it has. Unlike `corpus[name]`, it may lack some or be empty."""
        name = parse_split(name)
        if name not in self._splits:
            self._splits[name] = self._build_split(name)
        return self._splits[name]

    def from_files(self, split: str) -> list[Bitext]:
        """Return the bitexts of a split as its files have them, before any rows are held out or filtered."""
        if split not in self._bitexts_in_files:
            self._bitexts_in_files[split] = read_bitexts(self.inventory, split, self.settings)
        return self._bitexts_in_files[split]

    def add_to_train(self, bitexts: Sequence[Bitext]) -> None:
        """Add bitexts that no source has, such as back-translations, without any sentences of dev or test."""
        held_out = [*self["dev"].bitexts, *self._test_if_readable()]
        added = without_sentences_of(bitexts, held_out)
        self._splits["train"] = Split("train", (*self["train"].bitexts, *added))

    def fingerprint(self) -> str:
        """Return a hash of the sentences of train and dev, which is the same on any machine."""
        return digest(self["train"].fingerprint(), self["dev"].fingerprint())

    def train_tokenizer(self, vocab_size: int = 8000, temperature: float = 2.0) -> "PreTrainedTokenizerBase":
        """Learn one vocabulary of subwords for all languages of the train split.

        Args:
            vocab_size: The most tokens that it may have, including the special tokens, the 256 bytes and the tags.
            temperature: Each language is sampled in proportion to its size to the power 1 / temperature.

        Returns:
            A Transformers tokenizer, which has a `>>xx<<` tag for each target language.
        """
        from hf_mlmt.data import vocabulary  # It loads torch, which `mlmt data` does not need.

        return vocabulary.train_tokenizer(self["train"], vocab_size, temperature)

    def in_version(self, version: int) -> "Corpus":
        """Return the same sources as a stored run of that format version reads them."""
        return Corpus(self.settings.model_copy(update=settings_to_read_as(version)))

    def _build_split(self, name: str) -> Split:
        if name == "train":
            bitexts = self._train_bitexts()
        elif name == "dev":
            bitexts = self._dev_bitexts()
        else:
            bitexts = self.from_files(name)
        bitexts = sorted(bitexts, key=lambda bitext: self.pairs.index(bitext.pair))
        if self._rules.drops_slipped_rows and not self.settings.keep_slipped:
            bitexts = [without_slipped(bitext) for bitext in bitexts]
        return Split(name, tuple(bitexts), in_version=lambda version: self.in_version(version)[name])

    def _train_bitexts(self) -> list[Bitext]:
        train, held_out = self._train_and_held_out
        for pair in self.pairs:
            count = sum(len(bitext.rows) for bitext in held_out if bitext.pair == pair)
            if count > 0:
                log.warning(
                    f"{pair} has a source with no dev split, so {count} of its training sentences are held out."
                )
        if not self._rules.drops_overlap_with_held_out:
            return train
        users_held_out = [*self.from_files("dev"), *self._test_if_readable()]
        train = without_sentences_of(train, held_out)
        return without_leaks_into(train, users_held_out)

    def _dev_bitexts(self) -> list[Bitext]:
        in_files = self.from_files("dev")
        if not self._sources_giving_dev:  # Then the training text need not be read.
            return in_files
        _, held_out = self._train_and_held_out
        held_out_pairs = {bitext.pair for bitext in held_out}
        # Held-out text takes the place of a dev file that has no sentences for its pair.
        kept = [bitext for bitext in in_files if len(bitext.rows) > 0 or bitext.pair not in held_out_pairs]
        return [*kept, *held_out]

    def _test_if_readable(self) -> list[Bitext]:
        try:
            return self.from_files("test")
        except UserError:  # Training needs no test split.
            return []

    @cached_property
    def _train_and_held_out(self) -> tuple[list[Bitext], list[Bitext]]:
        """The bitexts of the training files, and the dev text that was taken out of them."""
        giving_dev = self._sources_giving_dev
        train = []
        held_out = []
        for bitext in self.from_files("train"):
            if (bitext.source, bitext.pair) in giving_dev:
                bitext, dev = hold_out(bitext, self._rules)
                held_out.append(dev)
            train.append(bitext)
        return train, held_out

    @cached_property
    def _sources_giving_dev(self) -> set[tuple[int, Pair]]:
        """The position of each source that has to give up some training text as dev, with the pair that needs it."""
        return {(source, pair) for pair in self.pairs for source in self._sources_lacking_dev(pair)}

    def _sources_lacking_dev(self, pair: Pair) -> set[int]:
        with_train = self.inventory.sources_with("train", pair)
        with_dev = {bitext.source for bitext in self.from_files("dev") if bitext.pair == pair and len(bitext.rows) > 0}
        if with_dev - with_train:  # A source that has only dev must be meant for the others.
            return set()
        if with_dev and not self._rules.needs_dev_for_each_source:
            return set()
        lacking = with_train - with_dev
        if not self._rules.keeps_explicit_train_whole:
            return lacking
        # A source that is spelled out as train gives up text only if the pair can get dev from nowhere else.
        not_spelled_out = {source for source in lacking if as_source(self.settings.source[source]).split != "train"}
        return not_spelled_out if with_dev or not_spelled_out else lacking

    def _no_sentences(self, split: Split, pair: Pair) -> UserError:
        if self.inventory.sources_with(split.name, pair):
            dropped = describe_dropped(split.of(pair).dropped())
            return UserError(f"No {split.name} sentence of {pair} has text on both sides ({dropped}).")
        other_splits = [name for name in SPLITS if self.inventory.sources_with(name, pair)]
        if other_splits == ["train"] and split.name != "dev":
            other_splits.append("dev (held out of train)")
        message = f"The data has no {split.name} split for {pair}. It has: {', '.join(other_splits)}."
        return UserError(f"{message} {self.inventory.describe_unread()}".rstrip())


def load_corpus(
    source: SourceLike | Sequence[SourceLike],
    pairs: str | Sequence[str] | None = None,
    *,
    detokenize: Detokenize = "auto",
    weights: Sequence[float] | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    keep_slipped: bool = False,
) -> Corpus:
    """Open parallel text. The arguments are the `data` settings of the same names.

    Args:
        source: One or several of: `phrasebook`, `ted`, a Hub dataset id, a folder, an archive, a file, a `Dataset`,
            a `DatasetDict`, or an entry such as `{"files": {"en": "a.src", "de": "a.trg"}, "split": "train"}`.
        pairs: The directions, as in `gl:en,en:all`. By default each language is translated into English, or into
            the data's last language if it has no English.
        detokenize: Whether tokenised text is turned into natural text. With `auto`, each column is judged by a sample.
        weights: For each source, how many times one of its sentence pairs counts in sampling.
        encoding: The encoding of text files that are not UTF-8 and have no byte-order mark.
        columns: The languages, in order, of a table whose header does not name them.
        keep_slipped: Whether to keep the lines in which one side seems to have slipped against the other.

    Returns:
        The corpus. Its splits are `corpus["train"]`, `corpus["dev"]` and `corpus["test"]`, and each is read when it
        is first used. Files and columns that are left unread are logged as a warning.

    Raises:
        UserError: If a source does not exist, has no parallel text, or lacks a language of the pairs.
    """
    sources = []
    for entry in source if isinstance(source, list | tuple) else [source]:
        is_in_memory = isinstance(entry, Dataset | DatasetDict)
        sources.append(in_memory.stored(entry) if is_in_memory else entry)
    settings = data_settings(
        source=sources,
        pairs=pairs if pairs is None or isinstance(pairs, str) else list(pairs),
        detokenize=detokenize,
        weights=None if weights is None else list(weights),
        encoding=encoding,
        columns=columns,
        keep_slipped=keep_slipped,
    )
    corpus = Corpus(settings)
    corpus.inventory.report_unread()
    return corpus
