"""BLEU and chrF from sacrebleu, as an `evaluate` metric that needs no network."""

import uuid
from collections.abc import Sequence
from functools import cache
from typing import Any

import datasets
import evaluate
from sacrebleu import BLEU, CHRF

from hf_mlmt.data.tokenization import looks_tokenized
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.text.segments import base_language

# The keys are base languages. sacrebleu goes by the exact code, so zh-cn would silently get the tokenizer for English.
TOKENIZERS = {
    "zh": "zh",
    "cmn": "zh",
    "yue": "zh",
    "ja": "ja-mecab",
    "ko": "ko-mecab",
    # These languages are written without spaces, and sacrebleu has no word segmenter for them.
    "th": "char",
    "my": "char",
    "km": "char",
    "lo": "char",
    "bo": "char",
    "dz": "char",
}
OFFLINE_TOKENIZERS = ("13a", "none", "intl", "char", "zh", "ja-mecab", "ko-mecab")


def none_if_tokenized(language: str, references: Sequence[str]) -> str | None:
    """Return the name of the tokenizer "none" for tokenized text, in which 13a would count `&apos;s` as four words.

    The result is None for other text, and for a language that needs a tokenizer of its own.
    """
    if base_language(language) not in TOKENIZERS and looks_tokenized(references):
        return "none"
    return None


@cache
def bleu_for(language: str, tokenize: str | None = None) -> BLEU:
    """Return sacrebleu's BLEU with this tokenizer, or the one that suits the language."""
    tokenize = tokenize or TOKENIZERS.get(base_language(language), "13a")
    if tokenize not in OFFLINE_TOKENIZERS:
        raise unknown("BLEU tokenizer", tokenize, OFFLINE_TOKENIZERS)
    try:
        return BLEU(tokenize=tokenize, force=True)
    except RuntimeError:
        extra = tokenize.removesuffix("-mecab")
        raise UserError(f"BLEU for '{language}' needs MeCab: pip install 'sacrebleu[{extra}]'") from None


class TranslationMetric(evaluate.Metric):
    """Corpus BLEU and chrF. `compute` takes `predictions`, `references`, `language` and, if wanted, `tokenize`."""

    def __init__(self, **options: Any) -> None:
        # With these defaults, metrics that run at the same time share no cache file.
        defaults = {"keep_in_memory": True, "experiment_id": uuid.uuid4().hex}
        super().__init__(**(defaults | options))

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Corpus BLEU and chrF, with their sacrebleu signatures.",
            citation="Post (2018), A Call for Clarity in Reporting BLEU Scores",
            inputs_description="predictions, references: one string per sentence. language: the target's code.",
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
        )

    def _compute(
        self, predictions: list[str], references: list[str], language: str, tokenize: str | None = None
    ) -> dict[str, Any]:
        bleu = bleu_for(language, tokenize)
        chrf = CHRF()
        hypotheses = list(predictions)
        reference_sets = [list(references)]
        return {
            "bleu": bleu.corpus_score(hypotheses, reference_sets).score,
            "chrf": chrf.corpus_score(hypotheses, reference_sets).score,
            "sentences": len(predictions),
            "signature": str(bleu.get_signature()),
            "chrf_signature": str(chrf.get_signature()),
        }


def score(
    translations: Sequence[str], references: Sequence[str], language: str, tokenize: str | None = None
) -> dict[str, Any]:
    """Return `bleu`, `chrf`, the number of `sentences`, BLEU's `signature` and `chrf_signature`."""
    metric = TranslationMetric()
    return metric.compute(predictions=translations, references=references, language=language, tokenize=tokenize)
