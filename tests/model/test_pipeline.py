import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from transformers.pipelines.pt_utils import KeyDataset

import hf_mlmt
from hf_mlmt.model.decoding.batches import decode
from hf_mlmt.model.decoding.hypotheses import Source
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.model.text.sentences import by_sentence
from tests.toy import random_model


@pytest.fixture(scope="module")
def translator(trained):
    return hf_mlmt.pipeline("translation", model=trained)


def texts(results):
    return [result["translation_text"] for result in results]


def test_strings_lists_generators_and_dataset_columns(translator):
    sources, expected = ["five one seven two", " ", "two six"], ["fünf eins sieben zwei", "", "zwei sechs"]
    assert translator(sources[0], src_lang="en-gb", tgt_lang="de") == [{"translation_text": expected[0]}]
    assert texts(translator(sources, tgt_lang="de", batch_size=1, num_beams=1)) == expected
    assert translator([], tgt_lang="de") == []
    dataset = Dataset.from_dict({"sentence": sources})
    for stream in (iter(sources), dataset["sentence"], KeyDataset(dataset, "sentence"), dataset):
        assert texts(result[0] for result in translator(stream, tgt_lang="de")) == expected


def test_a_stream_is_read_one_window_at_a_time_and_keeps_its_order(translator, monkeypatch):
    monkeypatch.setattr("hf_mlmt.model.engine.WINDOW", 3)
    sources = iter(["two six", "five one seven two"] * 4)
    results = translator(sources, tgt_lang="de")
    assert texts(next(results)[0] for _ in range(4)) == ["zwei sechs", "fünf eins sieben zwei"] * 2
    assert len(list(sources)) == 2


@pytest.mark.parametrize("spelling", ["DE", "de-DE", "de_AT", "deu", "deu_Latn", "German"])
def test_a_language_may_be_written_in_any_usual_way(translator, spelling):
    assert texts(translator("two six", src_lang="eng_Latn", tgt_lang=spelling)) == ["zwei sechs"]


def test_each_input_may_have_its_own_target(translator):
    assert texts(translator(["two six"] * 2, tgt_lang=["ru", "nl"])) == ["два шесть", "twee zes"]
    rows = Dataset.from_dict({"text": ["two six"] * 2, "tgt_lang": ["ru", None]})
    assert texts(result[0] for result in translator(rows, tgt_lang="nl")) == ["два шесть", "twee zes"]


def test_a_document_keeps_its_layout(translator, trained, mlmt):
    document = "\n  two six\r\n\r\n\tfour one  \n"
    found = translator([document, "", "two six"], tgt_lang=["de", "de", "nl"], split_sentences=True)
    assert texts(found) == ["\n  zwei sechs\r\n\r\n\tvier eins  \n", "", "twee zes"]
    for engine in ("torch", "ctranslate2"):
        command = ["translate", trained, "--to", "de", "--split-sentences", "--engine", engine, "--beams", 1]
        lines = mlmt(*command, stdin="  two six\n\n" + "Two six one. " * 200).out.split("\n")
        assert lines[:2] == ["  zwei sechs", ""]
        assert lines[2] == " ".join([mlmt(*command, stdin="Two six one.").out.strip()] * 200)


def test_a_paragraph_is_translated_sentence_by_sentence_by_default(translator, trained, mlmt):
    sentences = ["Two six one.", "Four eight.", "Five seven three two!"] * 3
    expected = " ".join(texts(translator(sentences, tgt_lang="de")))
    assert texts(translator(" ".join(sentences), tgt_lang="de")) == [expected]
    assert mlmt("translate", trained, "--to", "de", stdin=" ".join(sentences)).out == expected + "\n"
    assert texts(translator(" ".join(sentences), tgt_lang="de", split_sentences=False)) != [expected]


def test_a_stream_gives_its_good_inputs_before_the_error(translator):
    results = translator(iter(["two six", None, "one"]), tgt_lang="de")
    assert texts(next(results)) == ["zwei sechs"]
    with pytest.raises(ValueError, match="line 2 is a NoneType"):
        next(results)


@pytest.mark.parametrize(
    ("text", "source", "target", "expected"),
    [
        ("Ask Dr. Lee.  Is he in? Yes.", "en", "de", "<Ask Dr. Lee.>  <Is he in?> <Yes.>"),
        ("1. Run `a. B` now. See b.org/A.", "en", "de", "<1. Run `a. B` now.> <See b.org/A.>"),
        ("<li>One</li><li><b>Two.</b> Six</li>", "en", "de", "<<li>One</li>><<li><b>Two.</b>> <Six</li>>"),
        ("你好。再见。", "zh-cn", "en", "<你好。> <再见。>"),
        ("你好。再见。", "zh-cn", "ja", "<你好。><再见。>"),
    ],
)
def test_sentences_are_translated_one_by_one(text, source, target, expected):
    bracketed = by_sentence(lambda segments: ([Translation(f"<{segment.text}>")] for segment in segments))
    assert list(bracketed([Segment(text, target, "", source)])) == [[Translation(expected)]]


@given(st.lists(st.text('Ab. ?\n\r\t\u2028。é"</p>`-', max_size=30), max_size=4))
def test_splitting_loses_nothing(documents):
    copied = by_sentence(lambda segments: ([Translation(segment.text)] for segment in segments))
    assert list(copied(Segment(text, "ja", "") for text in documents)) == [[Translation(text)] for text in documents]


def test_defaults_and_generation_arguments(trained):
    translator = hf_mlmt.pipeline("translation", model=trained, tgt_lang="de", max_new_tokens=1)
    assert texts(translator("two six")) == ["zwei"]
    assert len(set(texts(translator("two six", num_return_sequences=3, max_new_tokens=5)))) == 3


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("one", {"tgt_lang": "rus_Latn"}, "Unknown target language 'rus_Latn'"),
        ("one", {}, "tgt_lang. The choices are: de, nl, ru, en"),
        ("one", {"tgt_lang": "fr"}, "Unknown target language 'fr'.*de, nl, ru, en"),
        (["one", "one " * 2000], {"tgt_lang": "de"}, "line 2 has 2002 tokens, and the model takes 1024"),
        ("one", {"tgt_lang": "de", "src_lang": "fr"}, "Unknown source language 'fr'.*de, en"),
        (["one", None], {"tgt_lang": "de"}, "line 2 is a NoneType"),
        (["one"], {"tgt_lang": ["de", "nl"]}, "same length"),
    ],
)
def test_bad_input_is_named(translator, inputs, options, message):
    with pytest.raises(ValueError, match=message):
        translator(inputs, **options)


@pytest.mark.parametrize("beams", [1, 3])
def test_the_length_limit_follows_each_source_and_is_reported(beams):
    model = random_model()
    model.decoder.output[0].bias.data[3] = -100  # never ends by itself
    short, long = decode(model, [Source([4, 9, 3]), Source([4, *[9] * 8, 3])], num_beams=beams)
    assert (len(short[0].ids), len(long[0].ids)) == (29, 50)
    assert short[0].was_stopped and long[0].was_stopped
