"""A quick look at whether a model translates at all: a few of its translations, and their chrF beside a copy's."""

import warnings
from dataclasses import dataclass

from sacrebleu import corpus_chrf

from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.model.text.segments import base_language
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator

ALL_SENTENCES, FEWEST_SENTENCES, LONGEST_SOURCE = 60, 10, 300  # over all pairs, for each pair, and tokens
EXAMPLES = 4
# Rules of thumb. Below these, a translation has little more than some right words. chrF is lower in dense scripts.
LEAST_CHRF, LEAST_CHRF_IN_DENSE_SCRIPTS = 25, 12
_DENSE_SCRIPTS = ("zh", "yue", "ja", "ko")


@dataclass(frozen=True)
class Sample:
    pair: Pair
    sentences: int
    chrf: float
    copy_chrf: float  # of the sources, as if they were the translations
    examples: list[tuple[str, str]]  # sources of a middling length, with their translations

    @property
    def is_usable(self) -> bool:
        least = LEAST_CHRF_IN_DENSE_SCRIPTS if base_language(self.pair.tgt) in _DENSE_SCRIPTS else LEAST_CHRF
        return self.chrf >= least and self.chrf > self.copy_chrf


def sample_translations(translator: Translator, split: Split) -> list[Sample]:
    """Translate and score some sentences of each pair, spread evenly over the split."""
    config = translator.checkpoint.config
    longest = min(LONGEST_SOURCE, config.max_position_embeddings // 2)
    samples = []
    for pair in split.pairs:
        part = split.of(pair)
        count = min(len(part), max(FEWEST_SENTENCES, ALL_SENTENCES // len(split.pairs)))
        sources, references = part.texts(spread(len(part), count))
        kept = [n for n, source in enumerate(translator.sources(pair, sources)) if len(source.ids) <= longest]
        if not kept:
            continue
        sources, references = ([side[n] for n in kept] for side in (sources, references))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TranslationWarning)  # the score says it
            translations = translator.translate(pair, sources, DEFAULT_BEAMS)
        chrf, copy_chrf = (round(corpus_chrf(texts, [references]).score, 1) for texts in (translations, sources))
        by_length = sorted(zip(sources, translations, strict=True), key=lambda texts: len(texts[0]))
        samples.append(Sample(pair, len(kept), chrf, copy_chrf, by_length[len(kept) // 3 :][:EXAMPLES]))
    return samples


def why_unusable(samples: list[Sample]) -> str | None:
    """Return a sentence that says for which pairs a model is not usable yet, if there are any."""
    if not (unusable := [sample for sample in samples if not sample.is_usable]):
        return None
    listed = "; ".join(f"{one.pair} (chrF {one.chrf:.0f}, and {one.copy_chrf:.0f} for a copy)" for one in unusable[:6])
    more = f"; and {len(unusable) - 6} more" if len(unusable) > 6 else ""
    return f"This model is not yet usable for {listed}{more}."
