"""A quick look at whether a model translates at all: a few translations, and their chrF beside that of a copy."""

import warnings
from dataclasses import dataclass

from sacrebleu import corpus_chrf

from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.model.text.segments import base_language
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator

SENTENCES_OVER_ALL_PAIRS = 60
FEWEST_SENTENCES_PER_PAIR = 10
MOST_SOURCE_TOKENS = 300
EXAMPLES_PER_PAIR = 4
MOST_PAIRS_IN_MESSAGE = 6
# These two are rules of thumb. Below them, a translation has little more than a few right words.
LEAST_CHRF = 25
LEAST_CHRF_IN_DENSE_SCRIPTS = 12
_LANGUAGES_WITH_DENSE_SCRIPTS = ("zh", "yue", "ja", "ko")


@dataclass(frozen=True)
class Sample:
    """How a model translates some sentences of one pair.

    Attributes:
        pair: The pair.
        sentences: The number of sentences that were scored.
        chrf: The chrF of the translations.
        copy_chrf: The chrF that a copy of the sources would get.
        examples: Some sources of medium length, each with its translation.
    """

    pair: Pair
    sentences: int
    chrf: float
    copy_chrf: float
    examples: list[tuple[str, str]]

    @property
    def is_usable(self) -> bool:
        """Whether the translations reach the least chrF for their script, and beat a copy."""
        has_dense_script = base_language(self.pair.tgt) in _LANGUAGES_WITH_DENSE_SCRIPTS
        least_chrf = LEAST_CHRF_IN_DENSE_SCRIPTS if has_dense_script else LEAST_CHRF
        return self.chrf >= least_chrf and self.chrf > self.copy_chrf


def sample_translations(translator: Translator, split: Split) -> list[Sample]:
    """Translate and score some sentences of each pair, spread evenly over the split."""
    samples = []
    for pair in split.pairs:
        count = max(FEWEST_SENTENCES_PER_PAIR, SENTENCES_OVER_ALL_PAIRS // len(split.pairs))
        sources, references = short_sample(translator, split.of(pair), count)
        if sources:
            samples.append(_sample(translator, pair, sources, references))
    return samples


def short_sample(translator: Translator, part: Split, count: int) -> tuple[list[str], list[str]]:
    """Return up to so many sources and references, spread evenly over one pair's text, without the very long ones."""
    [pair] = part.pairs
    sources, references = part.texts(spread(len(part), min(len(part), count)))
    most_tokens = min(MOST_SOURCE_TOKENS, translator.checkpoint.config.max_position_embeddings // 2)
    kept = [index for index, source in enumerate(translator.sources(pair, sources)) if len(source.ids) <= most_tokens]
    return [sources[index] for index in kept], [references[index] for index in kept]


def _sample(translator: Translator, pair: Pair, sources: list[str], references: list[str]) -> Sample:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranslationWarning)  # The score shows the faults already.
        translations = translator.translate(pair, sources, DEFAULT_BEAMS)

    chrf = round(corpus_chrf(translations, [references]).score, 1)
    copy_chrf = round(corpus_chrf(sources, [references]).score, 1)
    by_length = sorted(zip(sources, translations, strict=True), key=lambda example: len(example[0]))
    first_example = len(sources) // 3
    return Sample(pair, len(sources), chrf, copy_chrf, by_length[first_example : first_example + EXAMPLES_PER_PAIR])


def why_unusable(samples: list[Sample]) -> str | None:
    """Return a sentence that names the pairs for which a model is not yet usable, if there are any."""
    unusable = [sample for sample in samples if not sample.is_usable]
    if not unusable:
        return None
    items = []
    for sample in unusable[:MOST_PAIRS_IN_MESSAGE]:
        items.append(f"{sample.pair} (chrF {sample.chrf:.0f}, and {sample.copy_chrf:.0f} for a copy)")
    if len(unusable) > MOST_PAIRS_IN_MESSAGE:
        items.append(f"and {len(unusable) - MOST_PAIRS_IN_MESSAGE} more")
    return f"This model is not yet usable for {'; '.join(items)}."
