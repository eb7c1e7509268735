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

# By language, not by exact code as in sacrebleu, where zh-cn silently gets the tokenizer for English.
TOKENIZERS = {"zh": "zh", "cmn": "zh", "yue": "zh", "ja": "ja-mecab", "ko": "ko-mecab"} | dict.fromkeys(
    ["th", "my", "km", "lo", "bo", "dz"],
    "char",  # written without spaces, and sacrebleu has no segmenter for them
)
OFFLINE_TOKENIZERS = ("13a", "none", "intl", "char", "zh", "ja-mecab", "ko-mecab")


def none_if_tokenized(language: str, references: Sequence[str]) -> str | None:
    """Return `none` for tokenised text, in which 13a would count `&apos;s` as four words, unless its script needs
    more.
    """
    return "none" if language.partition("-")[0] not in TOKENIZERS and looks_tokenized(references) else None


@cache
def bleu_for(language: str, tokenize: str | None = None) -> BLEU:
    """Return sacrebleu's BLEU with this tokenizer, or the one that suits the language."""
    tokenize = tokenize or TOKENIZERS.get(language.partition("-")[0], "13a")
    if tokenize not in OFFLINE_TOKENIZERS:
        raise unknown("BLEU tokenizer", tokenize, OFFLINE_TOKENIZERS)
    try:
        return BLEU(tokenize=tokenize, force=True)
    except RuntimeError:
        extra = tokenize[:2]
        raise UserError(f"BLEU for '{language}' needs MeCab: pip install 'sacrebleu[{extra}]'") from None


class TranslationMetric(evaluate.Metric):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"keep_in_memory": True, "experiment_id": uuid.uuid4().hex} | options)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Corpus BLEU and chrF, with their sacrebleu signatures.",
            citation="Post (2018), A Call for Clarity in Reporting BLEU Scores",
            inputs_description="predictions, references: one string a sentence. language: the target's code.",
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
        )

    def _compute(
        self, predictions: list[str], references: list[str], language: str, tokenize: str | None = None
    ) -> dict[str, Any]:
        bleu, chrf, texts = bleu_for(language, tokenize), CHRF(), (list(predictions), [list(references)])
        return {
            "bleu": bleu.corpus_score(*texts).score,
            "chrf": chrf.corpus_score(*texts).score,
            "sentences": len(predictions),
            "signature": str(bleu.get_signature()),
            "chrf_signature": str(chrf.get_signature()),
        }


def score(
    translations: Sequence[str], references: Sequence[str], language: str, tokenize: str | None = None
) -> dict[str, Any]:
    """Return BLEU and chrF with their signatures."""
    metric = TranslationMetric()
    return metric.compute(predictions=translations, references=references, language=language, tokenize=tokenize)
