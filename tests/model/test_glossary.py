from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import pipeline
from hf_mlmt.errors import UserError
from hf_mlmt.model.checking.glossary import Glossary, Term
from hf_mlmt.model.decoding.hypotheses import Hypothesis
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.parts import parse
from hf_mlmt.model.text.segments import Segment
from tests import made_up

TERMS = {"disk": "Platte", "hard disk": "Festplatte", "disk drive bay": "Schacht", "IT": "EDV", "key": "clé"}


def translate(text, terms=TERMS, write=str, seen=None):
    engine = replace(made_up.engine(write, seen), glossary=Glossary(terms))
    return next(engine.translate([Segment(text, "de", Place("Line", 1), "en")]))[0].text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the disk is full", "the Platte is full"),
        ("a hard  Disk and a disk", "a Festplatte and a Platte"),
        ("a hard disk drive bay", "a hard Schacht"),
        ("a diskette, disks and a disk-like key", "a diskette, disks and a disk-like clé"),
        ("it is for IT", "it is for EDV"),
        ("the disk's size", "the Platte's size"),
        ("a <b>hard</b> disk here", "a <b>Festplatte</b> here"),
        ("a hard&nbsp;disk here", "a Festplatte here"),
        ("use `disk` or {disk} at www.disk.com", "use `disk` or {disk} at www.disk.com"),
        ("Key not found", "Clé not found"),
        ("Key", "Clé"),
        ("- <i>key</i>", "- <i>clé</i>"),
        ("disk key", "Platte clé"),
        ("THE KEY IS LOST", "THE CLÉ IS LOST"),
    ],
)
def test_whole_words_and_the_longest_phrases_get_their_translations(text, expected):
    assert translate(text) == expected


def test_a_term_is_found_in_a_script_without_spaces():
    assert translate("这个硬盘坏了", {"硬盘": "HDD", "盘": "plate"}) == "这个HDD坏了"


@pytest.mark.parametrize(
    ("wanted", "written", "is_respected"),
    [
        ("Festplatte", "zwei Festplatten", True),
        ("Buch", "die Bücher", True),
        ("city", "Cities grow", True),
        ("жёсткий диск", "на жёстком диске", True),
        ("Drucker", "der Drucker-Treiber", True),
        ("iPhone", "MEIN IPHONE", True),
        ("iPhone", "mein Iphone", False),
        ("colour", "the color", False),
        ("Muñoz", "Herr Munoz", False),
        ("Haus", "die Haut", False),
        ("Platte", "die Festplatte", False),
        ("Rad", "der Radfahrer", False),
        ("Model 3", "Model 30", False),
        ("hard disk", "disk is hard", False),
    ],
)
def test_an_inflected_form_counts_and_another_word_does_not(wanted, written, is_respected):
    assert Term(0, 1, (wanted,)).is_respected_in(written) == is_respected


def test_a_translation_that_has_the_term_or_a_line_without_one_is_translated_once_and_left_alone():
    for text, expected in {"two disk": "two Platten", "no term": "no term"}.items():
        seen = []
        assert translate(text, write=lambda source: source.replace("disk", "Platten"), seen=seen) == expected
        assert seen == [text]


def test_any_of_several_translations_will_do_and_the_first_is_put_in():
    terms = [("car", "Wagen"), ("car", "Auto")]
    assert translate("my car", terms, lambda source: source.replace("car", "Auto")) == "my Auto"
    assert translate("my car", terms) == "my Wagen"


def test_a_lower_beam_that_has_the_term_is_taken_before_a_stand_in():
    ids = [made_up.BYTES(text)["input_ids"] for text in ("die Scheibe", "die Platten")]
    beams = [Hypothesis(ids[0], -1.0), Hypothesis(ids[1], -2.0, is_spare=True)]
    engine = replace(made_up.engine(str), search=lambda _: [beams], glossary=Glossary(TERMS))
    [[translation]] = engine.translate([Segment("the disk", "de", Place("Line", 1))])
    assert (translation.text, translation.score) == ("die Platten", -2.0)


@given(st.lists(st.sampled_from([*TERMS, "a", "word", "{x}", "12345", "<b>big</b>", ",", "<br>"]), min_size=1))
@pytest.mark.parametrize("write", [made_up.backwards, made_up.forgetful, lambda _: "nichts"])
def test_every_term_is_respected_whatever_the_model_writes(write, words):
    text = " ".join(words)
    translation = translate(text, write=write)
    for term in Glossary(TERMS).terms_in(parse(text)):
        assert term.translations[0].lower() in translation.lower()
    assert translation.count("{x}") == words.count("{x}")


def test_the_pipeline_takes_a_mapping(trained):
    translator = pipeline(model=trained, src_lang="en", tgt_lang="de")
    plain = translator(["two six one", "three four"])
    with_term, without = translator(["two six one", "three four"], glossary={"six": "Halbdutzend"})
    assert "Halbdutzend" in with_term["translation_text"] and "sechs" not in with_term["translation_text"]
    assert without == plain[1]
    for options, message in [
        ({"glossary": "terms.tsv"}, "not a mapping"),
        ({"glossary": {"six": ""}}, "maps 'six' to ''"),
        ({"glossary": {"six": "6"}, "protect": False}, "protection cannot be off"),
    ]:
        with pytest.raises(UserError, match=message):
            translator("six", **options)
