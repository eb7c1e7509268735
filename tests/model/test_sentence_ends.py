"""Where a line is cut into sentences."""

import pytest

from hf_mlmt.model.text import sentence_ends
from hf_mlmt.model.text.parts import as_typed
from hf_mlmt.model.text.sentences import split_line
from tests.made_up import translate


@pytest.fixture(autouse=True, params=["sentencex", "torch and transformers alone"])
def _splitter(request, monkeypatch):
    if request.param != "sentencex":
        monkeypatch.setattr(sentence_ends, "_splitter", lambda: sentence_ends._at_punctuation)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["She wrote: “We left early.", "It rained.", "Nobody came.”", "Then she slept."]),
        ("en", ['"We left.', 'It rained."']),
        ("en", ["(We left.", "It rained.)", "[Yes.", "No.]"]),
        ("en", ["'We didn't go.", "It rained.'"]),
        ("en", ['"Really?" he asked.']),
        ("en", ["The result (it was bad. Very bad) surprised us."]),
        ("fr", ["« Il pleut.", "Nous restons. »", "Bien."]),
        ("de", ["„Es regnet.", "Wir bleiben.“"]),
        ("de", ["Er wohnt im 12. Bezirk."]),
        ("de", ["Das war 1990.", "Dann ging er."]),
        ("cs", ["Bydlí ve 3. Patře."]),
        ("ja", ["「行きます。」と言った。", "雨だ。"]),
        ("km", ["ខ្ញុំអាន។", "គាត់ដេក។"]),
        ("km", ["ចេក ស្វាយ ។ល។ ឆ្ងាញ់។"]),
        ("bo", ["ང་འགྲོ་གི་ཡིན།", "ཁོང་ཡོང་གི་རེད།།"]),
        ("my", ["ကျွန်တော်၏ အိမ် ကြီးသည်။", "သူ လာသည်။"]),
        ("th", ["เมื่อวานนี้เราไปเที่ยวทะเลกันทั้งวัน", "พรุ่งนี้ฉันต้องไปทำงานแต่เช้าตรู่"]),
        ("th", ["เมื่อวานนี้เราไปเที่ยวทะเลกันทั้งวัน และซื้อปลากลับมาฝากคุณแม่ที่บ้าน"]),
        ("th", ["เขาชื่อ สมชาย ใจดี อายุ 30 ปี"]),
    ],
)
def test_a_line_is_cut_into_its_sentences(language, sentences):
    line = ("" if language == "ja" else " ").join(sentences)
    assert [as_typed(parts).strip() for parts in split_line(line, language)] == sentences


def test_the_marks_around_several_sentences_are_kept_from_the_model():
    text = "He said: “We left. It rained (a lot).”"
    assert translate(str.upper, text, seen := []) == text.upper()
    assert seen == ["He said: We left.", "It rained (a lot)."]
