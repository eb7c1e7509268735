"""The sentences to score, and the systems that translate them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.filters.held_out import are_among, pair_keys
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.checks import LanguageGuesser, check
from hf_mlmt.evaluation.given import are_translations, given_translations
from hf_mlmt.evaluation.metric import bleu_for, none_if_tokenized, score
from hf_mlmt.hardware import processes
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.translator import Gates, Translator, segments_of

log = logging.getLogger(__name__)

NO_KEYS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Scoring:
    split: str = "test"
    beams: int = DEFAULT_BEAMS
    sentences: int | None = None  # of each pair, spread evenly; by default all
    tokenize: str | None = None
    prefix: str | None = None
    engine: str = "torch"  # ctranslate2 takes no masks
    includes_trained: bool = False  # whether lines that a model was trained on are scored too


def default_tokenizer(data: DataSettings, language: str, references: list[str]) -> str | None:
    """Return BLEU's tokenizer for text that keeps its tokenisation, which is scored as it is, as in the papers."""
    return none_if_tokenized(language, references) if data.detokenize is False else None


def _unseen(part: Split, trained: np.ndarray) -> np.ndarray:
    """Return the positions of a pair's sentences that are not among the trained ones. Most must not be."""
    is_trained = are_among(part, trained)
    count = int(is_trained.sum())
    seen = f"the model was trained on {count:,} of its {len(part):,} lines"
    if 2 * count > len(part):
        raise UserError(
            f"The {part.name} split of {part.pairs[0]} is no held-out text: {seen}. Score other text, or add "
            "--include-trained."
        )
    if count:
        log.warning(f"{part.pairs[0]} {part.name}: {seen}, which are left out. --include-trained scores them too.")
    return np.flatnonzero(~is_trained)


class ScoredSet:
    """The processes share the pairs: `mine` are this one's."""

    def __init__(self, data: DataSettings, scoring: Scoring, trained: np.ndarray = NO_KEYS) -> None:
        """`trained` has the keys of the pairs that are left out."""
        state, self.scoring, self.encoding = processes(), scoring, data.encoding
        with state.main_process_first():
            corpus = Corpus(data)
            corpus.inventory.report_unread()
            self.split = corpus[scoring.split]
        self.pairs, self.positions, self.texts, self.tokenizers = corpus.pairs, {}, {}, {}
        self.left_out: dict[Pair, int] = {}
        for pair in self.pairs:
            part = self.split.of(pair)
            if dropped := part.dropped():
                log.warning(f"{pair} {part.name}: not scored: {describe_dropped(dropped)}.")
            unseen = _unseen(part, trained)
            self.left_out[pair] = len(part) - len(unseen)
            self.positions[pair] = unseen[spread(len(unseen), min(len(unseen), scoring.sentences or len(unseen)))]
            self.texts[pair] = part.texts(self.positions[pair])
            self.tokenizers[pair] = scoring.tokenize or default_tokenizer(data, pair.tgt, self.texts[pair][1])
            bleu_for(pair.tgt, self.tokenizers[pair])  # a tokenizer that is missing fails now
        self.left_out_keys = [
            key for one in self.split.bitexts for key in np.intersect1d(pair_keys(one), trained).tolist()
        ]
        self.mine = self.pairs[state.process_index :: state.num_processes]

    def system(self, name: str, prefix: str | None = None) -> "System":
        """Open a model, or read translations that were made elsewhere. What does not fit the pairs fails now."""
        if are_translations(name):
            given = {p: given_translations(name, self.split, p, self.positions[p], self.encoding) for p in self.pairs}
            return System(self, given=given)
        with processes().main_process_first():
            translator = Translator.load(name, processes().device, prefix)
            translator.prepare_for(self.pairs)
            exported = find_export(name, "float32") if self.scoring.engine == "ctranslate2" else None
        return System(self, translator, exported)

    def score(self, pair: Pair, translations: list[str]) -> dict[str, Any]:
        """Return BLEU and chrF."""
        return score(translations, self.texts[pair][1], pair.tgt, self.tokenizers[pair])

    def check(self, pair: Pair, translations: list[str]) -> dict[str, Any]:
        """Return the faults of a pair's translations."""
        sources, references = self.texts[pair]
        return check(sources, translations, references, self._guesser.leads(translations, pair.tgt))

    @cached_property
    def _guesser(self) -> LanguageGuesser:
        return LanguageGuesser(self.texts)


@dataclass(frozen=True)
class System:
    """What gives the translations of a scored set."""

    test: ScoredSet
    translator: Translator | None = None
    exported: Exported | None = None
    given: Mapping[Pair, list[str]] = field(default_factory=dict)

    def translate(self, pair: Pair, gates: Gates | None = None) -> list[str]:
        """Return the translations of a pair's sentences."""
        sources, beams = self.test.texts[pair][0], self.test.scoring.beams
        if self.exported:
            found = self.exported.engine(pair.tgt, beams).translate(segments_of(pair, sources))
            return [translations[0].text for translations in found]
        return self.translator.translate(pair, sources, beams, gates) if self.translator else self.given[pair]
