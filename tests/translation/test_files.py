import json

import pytest

from hf_mlmt import pipeline
from hf_mlmt.documents.subtitles.cues import Cue, cue_lines, passages, text_of

SRT = """7
00:00:01,000 --> 00:00:02,000
<i>two six</i>

8
00:00:02,100 --> 00:00:03,000 X1:10 X2:20
one four

12
00:00:09,000 --> 00:00:10,500
- five three
- eight seven

13
00:00:20,000 --> 00:00:21,000
♪

"""
VTT = """WEBVTT - a title

NOTE two six

intro
00:00:01.000 --> 00:00:02.000 line:0 align:start
<v Ann>two six

00:00:02.100 --> 00:00:03.000
one four
"""
GERMAN = {"two": "zwei", "six": "sechs", "one": "eins", "four": "vier", "five": "fünf", "three": "drei"}
GERMAN |= {"eight": "acht", "seven": "sieben"}


def in_german(text):
    for word, other in GERMAN.items():
        text = text.replace(word, other)
    return text.replace("NOTE zwei sechs", "NOTE two six")


@pytest.fixture
def translate(mlmt, trained, tmp_path):
    def run(name, content, *options, code=0):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return mlmt("translate", trained, "--to", "de", "--input", tmp_path / name, *options, code=code)

    return run


@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.VTT", VTT), ("a.txt", "two six\n\n  one four\n")])
def test_only_the_words_of_a_file_change(translate, tmp_path, name, text):
    assert translate(name, text).out == in_german(text)
    saved = ("\r\n" * name.startswith("a.s") + text.replace("\n", " \r\n")).encode("utf-16")
    assert translate(name, saved, "--output", tmp_path / f"de/{name}").out == ""
    [written] = (tmp_path / "de").iterdir()
    assert written.read_text().replace(" \n", "\n").lstrip("\n") == in_german(text)


def cues(*texts, pause=0.1):
    return [Cue(n * (1 + pause), n * (1 + pause) + 1, text.split("\n"), n) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (cues("When it\nrains,", "<i>we stay.</i>", "Do you"), ["When it rains, we stay.", "Do you"]),
        (cues("I think...", "...it is.", "Well...", "No."), ["I think it is.", "Well...", "No."]),
        (cues("- Go\n- Why should", "I go?", "PART TWO", "Later"), ["- Go", "- Why should I go?", "PART TWO", "Later"]),
        (cues("No end", "in sight", pause=5), ["No end", "in sight"]),
        (cues("[wind]", "", "Hello"), ["[wind]", "Hello"]),
    ],
)
def test_a_sentence_is_translated_whole(given, expected):
    assert list(map(text_of, passages(given, "en"))) == expected


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("Wenn es heute regnet, bleiben wir hier.", [["Wenn es heute", "regnet,"], ["<i>bleiben wir hier.</i>"]]),
        ("Wenn <b>es heute so regnet</b> ja", [["Wenn", "<b>es heute so regnet</b>"], ["<i>ja</i>"]]),
        ("下雨的话，不走。", [["下雨", "的话，"], ["<i>不走。</i>"]]),
        ("Nein.", [["Nein."], ["<i>Nein.</i>"]]),
    ],
)
def test_a_translation_is_divided_between_its_cues(translation, expected):
    given = cues("When it\nrains,", "<i>we stay.</i>")
    assert cue_lines(given, passages(given, "en"), [translation]) == expected


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.srt", SRT.replace("09,000 -->", "09,000 to"), [], "a.srt, line 9 is not part of a cue"),
        ("a.srt", "A title\n\n" + SRT, [], "a.srt, line 1 is not part of a cue"),
        ("a.vtt", VTT.replace("02.100 -->", "02.100 to"), [], "a.vtt, line 9 is not part of a cue"),
        ("a.vtt", SRT, [], "does not begin with WEBVTT"),
        ("a.srt", SRT.replace("♪", "é").encode("cp1252"), [], "line 16 is not valid utf-8"),
        ("a.srt", SRT, ["--nbest", 2], "only for text"),
        ("a.srt", SRT, ["--output", "b.vtt"], "name a .vtt file"),
        ("a.txt", "one", ["--output", "a.txt"], "would replace its source"),
        ("a.txt", b"one\n\xe9", ["--output", "b.txt"], "line 2 is not valid utf-8"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(translate, tmp_path, monkeypatch, name, content, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in translate(name, content, *options, code=2).err
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_an_error_keeps_the_old_output_and_the_lines_before_it(translate, tmp_path):
    (out := tmp_path / "b.txt").write_text("old")
    assert "b.txt.partial" in translate("a.txt", "two six\n" + "two " * 2000, "--output", out, code=2).err
    assert (out.read_text(), (tmp_path / "b.txt.partial").read_text()) == ("old", "zwei sechs\n")


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_alternatives_come_with_the_scores_of_generate(translate, trained, engine):
    lines = translate("a.txt", "two six one\n\n", "--nbest", 3, "--engine", engine).out.splitlines()
    found, translator = json.loads(lines[0]), pipeline(model=trained)
    inputs = translator.tokenizer(["two six one"], return_tensors="pt")
    options = {"num_return_sequences": 5, "return_dict_in_generate": True, "output_scores": True}
    expected = translator.model.generate(**inputs, tgt_lang="de", **options)
    texts = translator.tokenizer.batch_decode(expected.sequences, skip_special_tokens=True)
    same = 3 if engine == "torch" else 1  # CTranslate2 searches for longer, and may find other alternatives
    distinct = list(dict.fromkeys(texts))[:same]  # several beams may spell one text
    scores = [float(expected.sequences_scores[texts.index(text)]) for text in distinct]
    assert len(found) == len({one["text"] for one in found}) == 3
    assert [one["text"] for one in found[:same]] == distinct
    assert [one["score"] for one in found[:same]] == pytest.approx(scores, abs=1e-3)
    assert json.loads(lines[1]) == [{"text": "", "score": None}]
    assert translator("two six one", tgt_lang="de", output_scores=True)[0]["score"] == pytest.approx(
        found[0]["score"], abs=1e-3
    )
