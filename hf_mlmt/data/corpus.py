"""A corpus: sources, pairs and splits."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from datasets import Dataset, DatasetDict

from hf_mlmt.data import in_memory
from hf_mlmt.data.filters import held_out
from hf_mlmt.data.filters.repeated_text import refuse_copies
from hf_mlmt.data.filters.slipped_rows import refuse_if_mostly_slipped, without_slipped
from hf_mlmt.data.inventory import Inventory, no_other_side
from hf_mlmt.data.sentences import Detokenize, Sentences, prepare
from hf_mlmt.data.split import Bitext, Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import SPLITS, Source, as_source, parse_split
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.reading_rules import reading_rules

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

log = logging.getLogger(__name__)

SourceLike: TypeAlias = str | PathLike[str] | Mapping[str, object] | Source | Dataset | DatasetDict


class Corpus:
    """`corpus["train"]`, `corpus["dev"]` and `corpus["test"]` are each read on first use."""

    def __init__(self, settings: DataSettings) -> None:
        self.settings, self.inventory = settings, Inventory.of(settings)
        self.pairs = self.inventory.pairs
        self._rules = reading_rules(settings.reader_version)
        self._read: dict[str, list[Bitext]] = {}
        self._splits: dict[str, Split] = {}

    @property
    def targets(self) -> list[str]:
        return list(dict.fromkeys(pair.tgt for pair in self.pairs))

    @property
    def splits(self) -> list[str]:
        """Those that the files have for some pair, and dev if it can be held out."""
        found = {table.split for _, table in self.inventory.tables if self.inventory.served(table)}
        return [split for split in SPLITS if split in found or (split == "dev" and "train" in found)]

    def __getitem__(self, name: str) -> Split:
        """A split that has every pair."""
        split = self.available(name)
        refuse_if_mostly_slipped(split)
        for pair in self.pairs:
            if not len(part := split.of(pair)):
                others = [other for other in SPLITS if other != split.name and self._sources_with(other, pair)]
                if self._sources_with(split.name, pair):
                    dropped = describe_dropped(part.dropped())
                    raise UserError(f"No {split.name} sentence of {pair} has text on both sides ({dropped}).")
                found = f"It has: {', '.join(others)}. {self.inventory.describe_unread()}".rstrip()
                raise UserError(f"The data has no {split.name} split for {pair}. {found}")
        return split

    def available(self, name: str) -> Split:
        """Return a split, with whichever pairs it has."""
        if (name := parse_split(name)) not in self._splits:
            bitexts = sorted(self._bitexts(name), key=lambda bitext: self.pairs.index(bitext.pair))
            if self._rules.drops_slipped_rows and not self.settings.keep_slipped:
                bitexts = [without_slipped(bitext) for bitext in bitexts]
            self._splits[name] = Split(name, tuple(bitexts), lambda version: self.in_version(version)[name])
        return self._splits[name]

    def add_to_train(self, bitexts: Sequence[Bitext]) -> None:
        """Add pairs that no source has, apart from those with a sentence of dev or of test."""
        scored = list(self["dev"].bitexts)
        with suppress(UserError):  # training needs no test split
            scored += self.from_files("test")
        added = held_out.without_sentences_of(bitexts, scored)
        self._splits["train"] = Split("train", (*self["train"].bitexts, *added))

    def fingerprint(self) -> str:
        """Return a hash of the sentences of train and dev, which is the same on any machine."""
        return digest(self["train"].fingerprint(), self["dev"].fingerprint())

    def train_tokenizer(self, vocab_size: int = 8000, temperature: float = 2.0) -> "PreTrainedTokenizerBase":
        """Learn a joint vocabulary from the train split, with a `>>xx<<` tag for each target language."""
        from hf_mlmt.data.vocabulary import (
            train_tokenizer,
        )  # here, since it loads torch, which `mlmt data` does not need

        return train_tokenizer(self["train"], vocab_size, temperature)

    def in_version(self, version: int) -> "Corpus":
        """Return the same sources as an earlier format version read them."""
        held_out_by = reading_rules(version).held_out_by or self.settings.held_out_by
        return Corpus(self.settings.model_copy(update={"reader_version": version, "held_out_by": held_out_by}))

    def _bitexts(self, split: str) -> list[Bitext]:
        if split == "test":
            return self.from_files("test")
        train, dev = self._divided if self._lacking_dev or split == "train" else ([], [])
        if split == "dev":
            replaced = {bitext.pair for bitext in dev}
            return [*(b for b in self.from_files("dev") if len(b.rows) or b.pair not in replaced), *dev]
        for pair in self.pairs:
            if count := sum(len(bitext.rows) for bitext in dev if bitext.pair == pair):
                log.warning(
                    f"{pair} has a source with no dev split, so {count} of its training sentences are held out."
                )
        if not self._rules.drops_overlap_with_held_out:
            return train
        given = list(self.from_files("dev"))
        with suppress(UserError):  # training needs no test split
            given += self.from_files("test")
        return held_out.without_leaks_into(held_out.without_sentences_of(train, dev), given)

    @cached_property
    def _lacking_dev(self) -> set[tuple[int, Pair]]:
        """The sources, each with a pair, whose training text gives up some dev.

        A source's own dev counts, and so does a source that has only dev, which must be meant for the others.
        A source that is spelled out as train gives up nothing if the pair has dev from anywhere else.
        """
        lacking = set()
        for pair in self.pairs:
            with_train = self._sources_with("train", pair)
            with_dev = {b.source for b in self.from_files("dev") if b.pair == pair and len(b.rows)}
            if not (with_dev if self.settings.held_out_by == "row" else with_dev - with_train):
                givers = with_train - with_dev
                unmarked = {source for source in givers if as_source(self.settings.source[source]).split != "train"}
                if (with_dev or unmarked) and self._rules.keeps_explicit_train_whole:
                    givers = unmarked
                lacking |= {(source, pair) for source in givers}
        return lacking

    @cached_property
    def _divided(self) -> tuple[list[Bitext], list[Bitext]]:
        hold_out = held_out.hold_out_by_row if self.settings.held_out_by == "row" else held_out.hold_out_by_content
        train, dev = [], []
        for bitext in self.from_files("train"):
            if (bitext.source, bitext.pair) in self._lacking_dev:
                bitext, held = hold_out(bitext)
                dev.append(held)
            train.append(bitext)
        return train, dev

    def _sources_with(self, split: str, pair: Pair) -> set[int]:
        return {source for source, table in self.inventory.tables if table.split == split and table.serves(pair)}

    def from_files(self, split: str) -> list[Bitext]:
        """Return a split as the files have it, before any dev is held out."""
        if split in self._read:
            return self._read[split]
        settings, bitexts = self.settings, []
        for source, table in self.inventory.tables:
            if table.split != split:
                continue
            if len(table.languages) == 1 and any(table.languages[0] in pair for pair in self.pairs):
                raise no_other_side(table)
            if pairs := self.inventory.served(table):
                languages = sorted({language for pair in pairs for language in pair})
                sentences = prepare(table, languages, settings.detokenize, self._rules)
                weight = settings.weights[source] if settings.weights else 1.0
                bitexts += [_bitext(pair, sentences, source, weight) for pair in pairs]
        if self._rules.refuses_repeated_text:
            refuse_copies(bitexts)
        if settings.detokenize == "auto":
            _report_tokenized(split, list(dict.fromkeys(bitext.sentences for bitext in bitexts)))
        return self._read.setdefault(split, bitexts)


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
        pairs: As in `gl:en,en:all`. By default each language into English, or else into the data's last language.
    """
    listed = pairs if pairs is None or isinstance(pairs, str) else list(pairs)
    reading = {"detokenize": detokenize, "encoding": encoding, "columns": columns, "keep_slipped": keep_slipped}
    given = source if isinstance(source, list | tuple) else [source]
    sources = [in_memory.stored(one) if isinstance(one, Dataset | DatasetDict) else one for one in given]
    corpus = Corpus(data_settings(source=sources, pairs=listed, weights=weights and list(weights), **reading))
    corpus.inventory.report_unread()
    return corpus


def _bitext(pair: Pair, sentences: Sentences, source: int, weight: float) -> Bitext:
    shorter = np.minimum(sentences.lengths(pair.src), sentences.lengths(pair.tgt))
    dropped = +Counter(untranslated=int((shorter < 0).sum()), empty=int((shorter == 0).sum()))
    return Bitext(pair, sentences, np.flatnonzero(shorter > 0).astype(np.uint32), source, weight, dropped)


def _report_tokenized(split: str, tables: list[Sentences]) -> None:
    tokenized = [table for table in tables if table.detokenized]
    if tokenized:
        languages = sorted({language for table in tokenized for language in table.detokenized})
        places = tokenized[0].name + (f" and {len(tokenized) - 1} more" if len(tokenized) > 1 else "")
        log.info(
            f"The {split} text in {', '.join(languages)} is tokenised ({places}), and is turned into natural text. "
            "data.detokenize=false keeps it as it is."
        )
