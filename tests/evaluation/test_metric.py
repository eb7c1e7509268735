import evaluate
import pytest
import sacrebleu

from hf_mlmt.evaluation.metric import TranslationMetric, none_if_tokenized, score
from hf_mlmt.evaluation.significance import paired_bootstrap

TEXTS = {
    "en": ("The cat sat on a mat, again.", "The cat sat on the mat, again."),
    "zh": ("今天我们一起去公园散步。", "明天我们一起去公园跑步。"),
    "ja": ("今日は公園へ散歩に行きました。", "昨日は公園へ散歩に行きます。"),
    "ko": ("오늘은 공원에 산책을 갔습니다.", "어제는 공원에 산책을 갑니다."),
    "th": ("วันนี้อากาศดีมาก", "วันนี้อากาศร้อนมาก"),
}


@pytest.mark.parametrize(
    ("language", "tokenize"),
    [("en", "13a"), ("zh-cn", "zh"), ("zh-tw", "zh"), ("ja", "ja-mecab"), ("ko", "ko-mecab"), ("th", "char")],
)
def test_scores_equal_sacrebleus_with_the_languages_tokenizer(language, tokenize):
    translation, reference = TEXTS[language[:2]]
    found = score([translation], [reference], language)
    assert found["bleu"] == sacrebleu.corpus_bleu([translation], [[reference]], tokenize=tokenize).score > 0
    assert found["chrf"] == sacrebleu.corpus_chrf([translation], [[reference]]).score
    assert f"tok:{tokenize}" in found["signature"]


def test_it_is_an_evaluate_metric():
    metric = TranslationMetric()
    assert isinstance(metric, evaluate.Metric)
    for text in TEXTS["en"]:
        metric.add(prediction=text, reference=text)
    found = metric.compute(language="en", tokenize="none")
    assert (round(found["bleu"]), found["sentences"], "tok:none" in found["signature"]) == (100, 2, True)


def test_the_paired_bootstrap_tells_a_real_difference_from_none():
    references = [f"{TEXTS['en'][1]} {n}" for n in range(30)]
    worse = [f"{TEXTS['en'][0]} {n}" for n in range(30)]
    found = paired_bootstrap(references, worse, references, "en", None)
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(worse, [references]).score)
    assert found["bleu_p"] < 0.01
    assert paired_bootstrap(worse, worse, references, "en", None)["bleu_p"] == 1


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [("en", "It &apos;s mine .", "none"), ("en", "It's mine.", None), ("zh-cn", "这是我的 。", None)],
)
def test_only_tokenized_text_with_spaces_is_scored_as_it_is(language, text, expected):
    assert none_if_tokenized(language, [text]) == expected
