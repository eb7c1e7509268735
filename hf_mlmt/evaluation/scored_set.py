"""The sentences to score, and the systems that translate them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.entries import read_entries
from hf_mlmt.data.filters.held_out import are_among, pair_keys
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.checks import LanguageGuesser, check
from hf_mlmt.evaluation.given import are_translations, given_translations
from hf_mlmt.evaluation.metric import bleu_for, none_if_tokenized, score
from hf_mlmt.hardware import processes
from hf_mlmt.model.checking.confidence import calibration_of
from hf_mlmt.model.checking.glossary import Glossary
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.decoding.lengths import check_batch_size
from hf_mlmt.model.text.parts import parse
from hf_mlmt.model.text.segments import Translation
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.precision import asked_dtype
from hf_mlmt.translation.translator import Gates, Translator, head_masks, segments_of

log = logging.getLogger(__name__)

NO_KEYS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Scoring:
    """What is scored, and how it is translated.

    Attributes:
        split: The split to score.
        beams: The beam size.
        sentences: The number of sentences of each pair, spread evenly over the split. By default all are scored.
        tokenize: The name of sacrebleu's tokenizer. By default it suits the language and the text.
        prefix: A template for text that replaces the model's own tag or prefix.
        engine: "torch" or "ctranslate2". CTranslate2 cannot mask heads.
        includes_trained: Whether the lines that a model was trained on are scored too.
        precision: The type in which a model runs. `auto` is half precision on a GPU, where that is safe.
        batch_size: The sentences in a batch. By default a batch is filled up to a number of tokens.
        glossary: A source of terms, as `--data` takes it, for the model that is scored and not for its baseline.
        pivot: Whether a direction that a model has learned only through a third language goes through that one.
        ranks_confidence: Whether to measure how well the model's confidence ranks its translations.
    """

    split: str = "test"
    beams: int = DEFAULT_BEAMS
    sentences: int | None = None
    tokenize: str | None = None
    prefix: str | None = None
    engine: str = "torch"
    includes_trained: bool = False
    precision: str = "auto"
    batch_size: int | None = None
    glossary: str | None = None
    pivot: bool = True
    ranks_confidence: bool = False

    def __post_init__(self) -> None:
        # A wrong value fails before any data is read.
        asked_dtype(self.precision)
        check_batch_size(self.batch_size)


def default_tokenizer(data: DataSettings, language: str, references: list[str]) -> str | None:
    """Return BLEU's tokenizer for text that is not detokenized, which is scored as it is, as in the papers."""
    return none_if_tokenized(language, references) if data.detokenize is False else None


class ScoredSet:
    """The sentences of a split that are scored.

    Attributes:
        pairs: All pairs.
        pairs_of_process: The pairs that this process translates, since several processes share the work.
        glossaries: The glossary of each pair that has one.
        positions: For each pair, the positions of the scored sentences in its part of the split.
        texts: For each pair, the sources and the references.
        tokenizers: For each pair, the name of BLEU's tokenizer, or None for the one that suits the language.
        left_out: For each pair, the number of sentences that are not scored because a model was trained on them.
        left_out_keys: The keys of all those sentences.
    """

    def __init__(self, data: DataSettings, scoring: Scoring, trained: np.ndarray = NO_KEYS) -> None:
        """Read the split, and leave out the sentence pairs whose keys are in `trained`."""
        self.scoring = scoring
        self.encoding = data.encoding
        state = processes()
        with state.main_process_first():
            corpus = Corpus(data)
            corpus.inventory.report_unread()
            self.split = corpus[scoring.split]
        self.pairs = corpus.pairs
        self.pairs_of_process = self.pairs[state.process_index :: state.num_processes]

        entries = read_entries(scoring.glossary, self.pairs) if scoring.glossary else {}
        self.glossaries = {pair: Glossary(its_entries) for pair, its_entries in entries.items()}

        self.positions: dict[Pair, np.ndarray] = {}
        self.texts: dict[Pair, tuple[list[str], list[str]]] = {}
        self.tokenizers: dict[Pair, str | None] = {}
        self.left_out: dict[Pair, int] = {}
        for pair in self.pairs:
            self._choose_sentences(pair, trained)
            self.tokenizers[pair] = scoring.tokenize or default_tokenizer(data, pair.tgt, self.references(pair))
            bleu_for(pair.tgt, self.tokenizers[pair])  # A missing tokenizer fails now, and not after translating.

        self.left_out_keys: list[int] = []
        for bitext in self.split.bitexts:
            self.left_out_keys += np.intersect1d(pair_keys(bitext), trained).tolist()

    def _choose_sentences(self, pair: Pair, trained: np.ndarray) -> None:
        part = self.split.of(pair)
        dropped = part.dropped()
        if dropped:
            log.warning(f"{pair} {part.name}: not scored: {describe_dropped(dropped)}.")
        unseen = _unseen_positions(part, trained)
        count = min(len(unseen), self.scoring.sentences or len(unseen))
        self.left_out[pair] = len(part) - len(unseen)
        self.positions[pair] = unseen[spread(len(unseen), count)]
        self.texts[pair] = part.texts(self.positions[pair])

    def sources(self, pair: Pair) -> list[str]:
        """Return a pair's sentences to translate."""
        return self.texts[pair][0]

    def references(self, pair: Pair) -> list[str]:
        """Return a pair's reference translations."""
        return self.texts[pair][1]

    def system(self, name: str, prefix: str | None = None) -> "System":
        """Open a model, or read translations that were made elsewhere. Either fails now if it lacks a pair."""
        if are_translations(name):
            given = {}
            for pair in self.pairs:
                given[pair] = given_translations(name, self.split, pair, self.positions[pair], self.encoding)
            return System(self, given=given)
        with processes().main_process_first():
            translator = Translator.load(name, processes().device, prefix, self.scoring.precision)
            translator.prepare_for(self.pairs)
            exported = find_export(name, "float32") if self.scoring.engine == "ctranslate2" else None
        return System(self, translator, exported)

    def score(self, pair: Pair, translations: list[str]) -> dict[str, Any]:
        """Return the BLEU and chrF of a pair's translations."""
        return score(translations, self.references(pair), pair.tgt, self.tokenizers[pair])

    def check(self, pair: Pair, translations: list[str]) -> dict[str, Any]:
        """Return the faults of a pair's translations."""
        leads = self._guesser.leads(translations, pair.tgt)
        return check(self.sources(pair), translations, self.references(pair), leads)

    def respected_terms(self, pair: Pair, translations: list[str]) -> dict[str, int]:
        """Return the `count` of the glossary's terms in a pair's sources, and how many of them are `respected`."""
        outcomes = []
        for source, translation in zip(self.sources(pair), translations, strict=True):
            seen = "".join(part.typed for part in parse(translation) if not part.is_markup)
            outcomes += [term.is_respected_in(seen) for term in self.glossaries[pair].terms_in(parse(source))]
        return {"count": len(outcomes), "respected": sum(outcomes)}

    @cached_property
    def _guesser(self) -> LanguageGuesser:
        return LanguageGuesser(self.texts)


def _unseen_positions(part: Split, trained: np.ndarray) -> np.ndarray:
    """Return the positions of a pair's sentences that were not trained on. At least half of them must be such."""
    is_trained = are_among(part, trained)
    count = int(is_trained.sum())
    overlap = f"the model was trained on {count:,} of its {len(part):,} lines"
    if count > len(part) / 2:
        raise UserError(
            f"The {part.name} split of {part.pairs[0]} is no held-out text: {overlap}. Score other text, or add "
            "--include-trained."
        )
    if count:
        log.warning(f"{part.pairs[0]} {part.name}: {overlap}, which are left out. --include-trained scores them too.")
    return np.flatnonzero(~is_trained)


@dataclass(frozen=True)
class System:
    """What gives the translations of a scored set: a model's export, or else the model, or else given lines."""

    scored_set: ScoredSet
    translator: Translator | None = None
    exported: Exported | None = None
    given: Mapping[Pair, list[str]] = field(default_factory=dict)

    def translate(self, pair: Pair, gates: Gates | None = None) -> list[str]:
        """Return the plain translations of a pair's sentences."""
        return [translation.text for translation in self.translations(pair, gates)]

    def translations(
        self, pair: Pair, gates: Gates | None = None, glossary: Glossary | None = None, with_confidence: bool = False
    ) -> list[Translation]:
        """Return the translations of a pair's sentences, with what else is known of them."""
        scoring = self.scored_set.scoring
        if self.translator is None:
            return list(map(Translation, self.given[pair]))
        if self.exported:
            engine = self.exported.engine(scoring.beams, 1, scoring.precision, scoring.batch_size)
        else:
            engine = self.translator.engine(num_beams=scoring.beams, batch_size=scoring.batch_size, **head_masks(gates))
        calibration = calibration_of(self.translator.checkpoint.model) if with_confidence else None
        engine = replace(engine, glossary=glossary, calibration=calibration, pivots=scoring.pivot)
        return [best for best, *_ in engine.translate(segments_of(pair, self.scored_set.sources(pair)))]
