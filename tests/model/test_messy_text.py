"""Symbols, names, entities and tags come through a tokenizer that cannot carry them, and a model that damages them."""

import re
import string
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2
from transformers import AutoTokenizer, T5Tokenizer

from hf_mlmt import load_model, pipeline
from hf_mlmt.model.text.faults import Place, TranslationWarning
from hf_mlmt.model.text.segments import Segment
from tests.made_up import backwards, engine, forgetful, translate

T5_SMALL = "google-t5/t5-small"


def like_t5():
    """It normalises as SentencePiece does, and has only ASCII, without the characters that T5 lacks."""
    characters = sorted(set(string.ascii_letters + string.digits + string.punctuation + "▁") - set("<\\^`{}~"))
    rules = SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_normalizer_spec()
    return T5Tokenizer(
        vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *((character, -1.0) for character in characters)],
        extra_ids=0,
        _spm_precompiled_charsmap=sentencepiece_model_pb2.NormalizerSpec.FromString(rules).precompiled_charsmap,
    )


LOSSY = like_t5()
PLAIN_WORDS = {"house": "Haus", "red": "rot", "and": "und", "friend": "Freund", "my": "mein", "Home": "Start"}


def german(text):
    return re.sub(r"[A-Za-z]+", lambda word: PLAIN_WORDS.get(word[0], word[0]), text)


@pytest.mark.parametrize(
    "text",
    [
        "Take 7 µg and 2¾ cups.",
        "It is −12 or 3⁴ and ¥900 or ₩1500.",
        "Keep it < 8 mg and 4 ± 1.",
        r"The red file is D:\Data\new\notes.txt",
        "Señora Núñez and Dvořák left Kraków.",
        "The house 犬 and κύων.",
        "About 2<sup>10</sup> and CO<sub>2</sub> in 1848<sup>3</sup>.",
        "It costs &pound;40 and {unit}75 in 1914&ndash;1918.",
        "Call 300<br>400 and 1<b>000</b>.",
        'See <a title="1 > 0">my house</a> and press <Esc>.',
        "Tools → Options",
        "key9\tThe house is red.\\nMy friend.",
        "~~~ruby",
        "R&amp;D and 5&nbsp;km &lt;b&gt; red",
    ],
)
@pytest.mark.parametrize("write", [german, lambda text: forgetful(german(text))])
def test_only_the_words_change(text, write):
    found, expected = translate(write, text, tokenizer=LOSSY), german(text)
    assert found == expected if write is german else sorted(found.replace(" ", "")) == sorted(expected.replace(" ", ""))


@pytest.mark.parametrize(
    ("text", "shown", "expected"),
    [
        ("I can&#39;t see my caf&eacute;", "I can't see my café", "I can&#39;t see mein caf&eacute;"),
        ("my&nbsp;red&nbsp;house", "my red house", "mein&nbsp;rot&nbsp;Haus"),
        ("&rlm;my house", "my house", "&rlm;mein Haus"),
        ("He said &quot;red&quot;.", 'He said "red".', "He said &quot;rot&quot;."),
        ("<b>H</b>ome", "Home", "<b>Start</b>"),
        ("<i>red</i><b>house</b>", "red house", "<i>rot</i> <b>Haus</b>"),
        ("X<b>1</b> and {a}", "X X2 and X3", "X<b>1</b> und {a}"),
    ],
)
def test_the_model_reads_what_a_reader_would(text, shown, expected):
    assert translate(german, text, seen := []) == expected
    assert re.sub(r"X\d", "X0", seen[0]) == re.sub(r"X\d", "X0", shown)


def test_links_side_by_side_are_translated_apart():
    assert translate(german, '<a href="/">Home</a><a href="/f">friend</a>', seen := []) == (
        '<a href="/">Start</a><a href="/f">Freund</a>'
    )
    assert seen == ["Home", "friend"]


def test_punctuation_that_would_be_lost_becomes_plain():
    assert translate(german, "“my house” isn’t red…", tokenizer=LOSSY) == '"mein Haus" isn\'t rot...'


@pytest.mark.parametrize(
    ("text", "damaged"),
    [
        ("It is -40 here", "It is 40 here"),
        ("We lost –3,500 euros", "We lost 3 500 euros"),
        ("It costs £70", "It costs 70 $"),
        ("Take 5 mg now", "Take 5 g now"),
        ("Take 5 mg now", "Take 5 now"),
        ("Pay 2,340.75 now", "Pay 2,340,75 now"),
        ("It is 1.5 long", "It is 15 long"),
        ("It rose 8% today", "It rose 8 today"),
        ("Set a = b", "Set a b"),
    ],
)
def test_a_number_keeps_its_sign_its_unit_and_its_currency(text, damaged):
    assert translate(lambda source: damaged if source == text else source, text) == text


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("It costs $70", "Es kostet 70 Dollar"),
        ("It is -40", "Es hat minus 40"),
        ("Walk 5 km", "Geh 5 Kilometer"),
        ("Walk 5 km", "Иди 5 км"),
        ("From 1990-1995", "Von 1990 bis 1995"),
        ("It rose 8%", "Es stieg um 8 Prozent"),
    ],
)
def test_a_right_translation_may_write_those_out(text, written):
    assert translate(lambda _: written, text) == written


def test_warnings_name_their_lines():
    def write(text):
        return {"apples": "Äpfel", "nothing": ""}.get(text, text)

    texts = ["apples", "fine", "apples", "apples", "apples", "nothing", "Это совсем другой язык", "東京"]
    with pytest.warns(TranslationWarning) as caught:
        segments = [Segment(text, "de", Place("a.txt, line", number)) for number, text in enumerate(texts, 1)]
        found = list(engine(write, tokenizer=LOSSY).translate(segments))
    assert [str(warning.message).partition(": ")[0] for warning in caught] == [
        "a.txt, lines 1, 3-5",
        "a.txt, line 6",
        "a.txt, line 7",
    ]
    assert [one[0].text for one in found[6:]] == texts[6:]


def test_tags_may_be_nested_to_any_depth():
    text = f"my {'<b><i>' * 2000}red{'</i></b>' * 2000} house"
    assert translate(german, text) == german(text)


VALUES = ["½", "²", "µg", "−", "¥", "₹", "±", "≥", "猫", "Łódź", "&euro;", "&nbsp;", "&lt;", "&amp;", "&copy;", "😀"]
VALUES += ["{name}", "%(n)d", "`a b`", "<br/>", "4731", "60952"]
ATOMS = st.sampled_from([*VALUES, "house", "red", "Home", ",", ".", "7", "&#39;", "&eacute;"])
TEXTS = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(st.tuples(inner, st.sampled_from(["", " "])).map("".join), min_size=2, max_size=6).map("".join)
        | st.tuples(inner, st.sampled_from(["b", "i", "sup"])).map(lambda both: f"<{both[1]}>{both[0]}</{both[1]}>")
    ),
    max_leaves=14,
)
WRITERS = st.sampled_from([german, backwards, forgetful, lambda text: f"{text} {text}", lambda _: "Haus"])


def check_every_value_once(tokenizer, text, write):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TranslationWarning)
        found = translate(write, text, tokenizer=tokenizer)
    carried = [value for value in VALUES if value not in ("猫", "Łódź", "µg") or value in lost_by(tokenizer)]
    assert {value: found.count(value) for value in carried} == {value: text.count(value) for value in carried}
    assert Counter(re.findall(r"</?\w+>", found)) == Counter(re.findall(r"</?\w+>", text))
    etree.fromstring(f"<root>{re.sub('&[a-z]+;', '', found)}</root>")
    assert not re.search(r"X ?\d", found)
    assert sorted(re.findall(r"\d{4,}", found)) == sorted(re.findall(r"\d{4,}", text))


def lost_by(tokenizer):
    """A word that the tokenizer carries is the model's to translate."""
    return [word for word in VALUES if tokenizer.unk_token_id in tokenizer(word)["input_ids"]]


@pytest.fixture(scope="module", params=["ours", "like T5's", pytest.param(T5_SMALL, marks=pytest.mark.slow)])
def tokenizer(request):
    if request.param == "ours":
        return load_model(request.getfixturevalue("trained")).tokenizer
    return AutoTokenizer.from_pretrained(T5_SMALL) if request.param == T5_SMALL else LOSSY


@settings(max_examples=400)
@given(TEXTS, WRITERS)
def test_every_value_comes_out_exactly_once_and_no_stand_in_leaks(tokenizer, text, write):
    check_every_value_once(tokenizer, text, write)


@pytest.mark.slow
def test_t5_small_itself():
    translator = pipeline(model=T5_SMALL, tgt_lang="de")
    cases = {
        "Add 2½ cups of water.": "2½",
        "The loss was −3,400 dollars.": "−3,400",
        "It costs &euro;35 now.": "&euro;35",
        "Mr Peña lives in Gdańsk.": "Peña",
        "The dose is 20 µg.": "20 µg",
    }
    for (text, value), found in zip(cases.items(), translator(list(cases)), strict=True):
        assert found["translation_text"].count(value) == 1 and found["translation_text"] != text
    with pytest.warns(TranslationWarning, match="Input line 2: the translation lacks a character"):
        translator(["I like pears.", "Austria is small."])
