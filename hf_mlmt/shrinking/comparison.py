"""The whole model and the small one side by side: their size, their speed, and their scores on dev."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from time import perf_counter

import numpy as np

from hf_mlmt.checkpoints.cutting import layer_weights
from hf_mlmt.data.filters.held_out import are_among
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.evaluation.metric import none_if_tokenized, score
from hf_mlmt.hardware import processes
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator

SENTENCES = 500  # over all pairs
FEWEST_SENTENCES_PER_PAIR = 50
FLOAT32_BYTES = 4
Texts = Mapping[Pair, tuple[list[str], list[str]]]  # the sources and the references


@dataclass(frozen=True)
class Figures:
    """One model's line of the table. The scores are means over the pairs."""

    weights: int
    layer_weights: int
    megabytes: float  # of the weights, in float32
    sentences_per_second: float
    bleu: float
    chrf: float


def dev_texts(dev: Split, trained: np.ndarray, per_pair: int | None) -> Texts:
    """Return some of each pair's dev text. Sentences that the whole model was trained on come only if it has no others.

    Args:
        trained: The keys of those sentences.
    """
    per_pair = per_pair or max(FEWEST_SENTENCES_PER_PAIR, SENTENCES // len(dev.pairs))
    texts = {}
    for pair in dev.pairs:
        part = dev.of(pair)
        is_trained = are_among(part, trained)
        positions = np.flatnonzero(~is_trained | is_trained.all())
        texts[pair] = part.texts(positions[spread(len(positions), min(per_pair, len(positions)))])
    return texts


def within_length(texts: Texts, translator: Translator, longest: int) -> Texts:
    """Return the texts without the sentences whose source has more tokens than this."""
    kept = {}
    for pair, (sources, references) in texts.items():
        rows = [row for row, source in enumerate(translator.sources(pair, sources)) if len(source.ids) <= longest]
        if rows:
            kept[pair] = ([sources[row] for row in rows], [references[row] for row in rows])
    return kept


def opened(name: str, texts: Texts) -> Translator:
    """Open a model for these pairs, as `mlmt translate` would run it."""
    translator = Translator.load(name, processes().device, precision="auto")
    translator.prepare_for(list(texts))
    return translator


def figures_of(translator: Translator, texts: Texts) -> Figures:
    """Translate the texts with the usual beam, and time that."""
    seconds = 0.0
    scores = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranslationWarning)  # The scores show the faults.
        first_pair, (first_sources, _) = next(iter(texts.items()))
        translator.translate(first_pair, first_sources[:1], beams=1)  # The first call loads the weights' pages.
        for pair, (sources, references) in texts.items():
            started = perf_counter()
            translations = translator.translate(pair, sources, DEFAULT_BEAMS)
            seconds += perf_counter() - started
            scores.append(score(translations, references, pair.tgt, none_if_tokenized(pair.tgt, references)))
    weights = translator.checkpoint.model.num_parameters()
    return Figures(
        weights=weights,
        layer_weights=layer_weights(translator.checkpoint.config),
        megabytes=weights * FLOAT32_BYTES / 1e6,
        sentences_per_second=sum(len(sources) for sources, _ in texts.values()) / seconds,
        bleu=fmean(of_pair["bleu"] for of_pair in scores),
        chrf=fmean(of_pair["chrf"] for of_pair in scores),
    )
