"""What must not be translated, around made-up models whose output and attention are known."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from hf_mlmt import MlmtConfig, pipeline
from hf_mlmt.model.decoding.hypotheses import Hypothesis
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.text.capitals import in_capitals, in_usual_case
from hf_mlmt.model.text.quantities import quantities
from hf_mlmt.model.text.segments import Segment
from tests.made_up import BYTES, backwards, engine, forgetful, translate

VALUES = [
    "{name}",
    "%(count)d",
    "${x}",
    "%1$s",
    "%.2f",
    "{{ a.b }}",
    "{}",
    "`a  <b>`",
    "<code>f(x). Y</code>",
    "&euro;",
    "<Enter>",
    r"C:\Program Files\a.txt",
    "/usr/bin/env",
]
VALUES += ["https://a.org/B_(c)?d=1&e=%20", "www.a.de/x", "a.com/X1", "jo.x+y@a-b.org", "<https://a.org>", "{d}/{m}"]
MARKS = ["😀", "👨‍👩‍👧", "🇩🇪", "1️⃣", "❤️", "<br>", '<img src="a.png"/>', "<a><i></i></a>", "{\\an8}"]


@pytest.mark.parametrize("span", VALUES + MARKS + ["4731", "12,345.60"])
@pytest.mark.parametrize("write", [str, forgetful, lambda text: re.sub(r"(X\d|4731)", r"\1 \1", text)])
def test_a_span_comes_through_once_and_in_its_place(span, write):
    for text in (f"ask {span} for it", f"{span} is here", f"it is {span}", f"Look at {span}, please. Now."):
        assert translate(write, text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one <b>two three</b> four five", "five four <b>three two</b> one"),
        ("<a href='x'>one <i>two</i></a> six", "six <a href='x'><i>two</i> one</a>"),
        ("<b>one</b> two <i>six</i>", "<i>six</i> two <b>one</b>"),
        ("<p>one <b>{x}</b> two</p>", "<p>two <b>{x}</b> one</p>"),
        ("see [the docs](a/b.md) or **ask us** now", "now **us ask** or [docs the](a/b.md) see"),
        ("  - [x] one two 😀", "  - [x] two one 😀"),
        ("\t12) one %s two %d", "\t12) %d two %s one"),
        ("## X1 and {a}", "## {a} and X1"),
    ],
)
def test_markup_follows_its_words(text, expected):
    assert translate(backwards, text) == expected


@pytest.mark.parametrize("text", ["<b>The table</b> has the rank", "see [Marian](a.md)'s code", "<i>U</i>NDER IT"])
def test_markup_stays_exactly_where_it_was_in_a_sentence_that_the_model_copies(text):
    assert translate(str, text) == text


@pytest.mark.parametrize(
    "text", ["", "12", "00:01:02,500 --> 00:01:04,000", "---", " {a} %s", "😀 <br>", "https://a.org"]
)
def test_a_line_with_no_words_is_copied(text):
    assert translate(lambda _: "nonsense", text, seen := []) == text
    assert seen == []


@pytest.mark.parametrize("text", ["50% of it is $5 < 6 > 4", "It &apos;s 3. März 2021 e.g. a*b", "3. März 2021"])
def test_ordinary_text_reaches_the_model_as_it_is(text):
    list(engine(str, seen := []).translate([Segment(text, "de", "")]))
    assert seen == [text]


@pytest.mark.parametrize("written", ["12.345,6", "12 345,6", "12345.6", "۱۲٬۳۴۵٫۶"])
def test_a_number_may_change_its_separators(written):
    assert translate(lambda _: f"nur {written} hier", "only 12,345.6 here") == f"nur {written} hier"


def test_a_number_may_not_change_its_value():
    assert translate(lambda text: text.replace("4731", "47,31"), "pay 4731 now") == "pay 4731 now"
    assert [one.digits for one in quantities("14.03.2021, 1,000 or 1984 300 and 10.0.0.1") if one.is_checked] == [
        "2021",
        "1000",
        "1984",
    ]


def test_capitals_are_translated_as_ordinary_text_and_come_back():
    assert translate(lambda text: f"{text} weiß", "I SEE <b>{name}</b> AT a.org/b", seen := []) == (
        "I SEE <b>{name}</b> AT a.org/b WEISS"
    )
    assert seen == ["I see X1 at X2"]
    assert translate(str, "这是 DNA", seen) == "这是 DNA" == seen[-1]


def test_each_word_gets_the_case_that_the_vocabulary_knows():
    def count(words):
        return [1 if word in ("der", "Hund", "NASA", "ılık") else 2 for word in words]

    assert in_usual_case("DER HUND DER NASA'S", "de", count) == "Der Hund der NASA's"
    assert in_usual_case("İYİ ILIK", "tr", count) == "İyi ılık"
    assert in_capitals("iyi ılık", "tr") == "İYİ ILIK"


ELEMENTS = st.recursive(
    st.sampled_from(["one", "two", "six", ".", "{a}", "<br/>", "😀", "4731"]),
    lambda inner: (
        st.lists(inner, max_size=4).map(" ".join) | inner.map("<b>{}</b>".format) | inner.map("<i>{}</i>".format)
    ),
)


@given(ELEMENTS, st.sampled_from([backwards, forgetful, lambda _: "", lambda _: "ein wort X7"]))
def test_whatever_a_model_writes_the_markup_is_complete_and_well_formed(text, write):
    found = translate(write, text)
    etree.fromstring(f"<root>{found}</root>")
    for span in ("<b>", "</b>", "<i>", "</i>", "{a}", "<br/>", "😀", "4731"):
        assert found.count(span) == text.count(span)


@pytest.mark.parametrize("engine_name", ["torch", "ctranslate2"])
def test_a_real_model_and_the_command(mlmt, trained, engine_name):
    lines = "  * two <b>six</b> one 😀\nFOUR EIGHT\n17\n"
    found = mlmt("translate", trained, "--to", "de", "--engine", engine_name, stdin=lines + "two six one {x}").out
    assert found.startswith("  * zwei <b>sechs</b> eins 😀\n") and found.split("\n")[1].isupper()
    assert found.split("\n")[2] == "17" and found.count("{x}") == 1


def test_protection_can_be_turned_off(mlmt, trained):
    assert "17" not in mlmt("translate", trained, "--to", "de", "--no-protect", stdin="17").out
    translator = pipeline(model=trained, tgt_lang="de")
    assert ["😀" in translator("two 😀", protect=on)[0]["translation_text"] for on in (True, False)] == [True, False]


def test_the_best_hypothesis_that_is_intact_is_taken():
    texts = ["X1 und X1", "nur X1", "auch X1"]
    found = [Hypothesis(BYTES(text)["input_ids"], -rank, is_spare=rank > 0) for rank, text in enumerate(texts)]
    translations = Engine(MlmtConfig(), BYTES, lambda _: [found], None).translate([Segment("only {a}", "de", "")])
    assert [found[:3] for found in next(translations)] == [("nur {a}", -1, ())]
