"""Subtitles as people have them, files that are no plain text, and where the output goes."""

import os
import subprocess
import sys

import pytest
import srt

from hf_mlmt.documents.subtitles.srt_vtt import find_cues
from hf_mlmt.storage.locks import claim_file
from tests.documents.translating import texts, translated


@pytest.fixture
def shouted():
    """Translates a file into capitals, and returns it with the passages that the model would get."""

    def run(name, text):
        return translated(name, text, str.upper).decode(), texts(name, text)

    return run


@pytest.mark.parametrize(
    "timing", ["02:05,000 --> 02:07,000", "0:00:03,5 --> 0:00:04,25", "00:00:03.500-->00:00:04.250  X1:5 X2:9"]
)
def test_a_timing_line_stays_as_typed(shouted, timing):
    assert shouted("a.srt", f"4\n{timing}\nIt was 2:03.15, not 2:04.10.\n")[0] == (
        f"4\n{timing}\nIT WAS 2:03.15, NOT 2:04.10.\n"
    )


def test_the_times_are_those_that_another_reader_finds():
    text = "1\n01:02:03,450 --> 01:02:05,000\nOne\n\nmore\n\n2\n10:00:00,001 --> 10:00:01,000\n42\n"
    ours = [(cue.start, cue.end, "\n".join(cue.lines)) for cue in find_cues("a.srt", text.splitlines(), False)]
    assert ours == [
        (one.start.total_seconds(), one.end.total_seconds(), one.content.strip()) for one in srt.parse(text)
    ]


def test_a_cue_without_times_is_named(shouted):
    with pytest.raises(ValueError, match="line 5 is not part of a cue"):
        shouted("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nOne.\n\n2\nTwo.\n")


def test_a_line_that_rolls_on_is_translated_once(shouted):
    times = ["00:01.000 --> 00:03.000", "00:03.000 --> 00:03.010", "00:03.010 --> 00:05.000"]
    lines = [" \nwe<00:00:01.500><c> start.</c>", "we start.\n ", "we start.\nThen<00:00:04.000><c> stop.</c>"]
    found, texts = shouted("a.vtt", "WEBVTT\n" + "".join(f"\n{a}\n{b}\n" for a, b in zip(times, lines, strict=True)))
    expected = [" \nWE START.", "WE START.\n ", "WE START.\nTHEN STOP."]
    assert found == "WEBVTT\n" + "".join(f"\n{a}\n{b}\n" for a, b in zip(times, expected, strict=True))
    assert texts == ["we start.", "Then stop."]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["ANN: Who is it\nDR. LEE: A friend", "of mine"], ["Who is it", "A friend of mine"]),
        (
            ["♪ Row the boat ♪\n♪ Down the stream ♪", "Stop that"],
            ["♪ Row the boat ♪", "♪ Down the stream ♪", "Stop that"],
        ),
        (["♪ Row the\nboat gently ♪"], ["♪ Row the boat gently ♪"]),
        (["Ask Dr.", "Lee about it.", "Now."], ["Ask Dr. Lee about it.", "Now."]),
        (["{\\i1}Very{\\i0} well."], ["{\\i1}Very{\\i0} well."]),
    ],
)
def test_speakers_songs_and_abbreviations(shouted, lines, expected):
    text = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},800\n{line}\n\n" for n, line in enumerate(lines, 1))
    found, texts = shouted("a.srt", text)
    assert (found, texts) == (text.upper().replace("\\I", "\\i"), expected)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.TEX", "two six", "LaTeX"),
        ("a.pptx", "PK\3\4", "PowerPoint"),
        ("a.txt", "<!DOCTYPE html>\n<p>two</p>", "HTML"),
        ("a", 'msgid "two"\nmsgstr ""', "gettext"),
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,000\ntwo", "subtitles"),
        (None, '<?xml version="1.0"?>\n<xliff>', "XLIFF"),
    ],
)
def test_a_structured_file_is_refused_by_name(name, content, named, mlmt, trained, tmp_path):
    if name:
        (tmp_path / name).write_text(content)
    given = ["--input", tmp_path / name] if name else []
    refused = mlmt("translate", trained, "--to", "de", *given, stdin=content + "\n", code=2)
    assert named in refused.err and not refused.out


def test_two_commands_do_not_write_one_output(mlmt, trained, tmp_path):
    command = ["translate", trained, "--to", "de", "--output", out := tmp_path / "b.txt"]
    with claim_file(out):
        (partial := tmp_path / "b.txt.partial").write_text("the first command's")
        assert "by another mlmt command" in mlmt(*command, stdin="two", code=2).err
        assert partial.read_text() == "the first command's"
    mlmt(*command, stdin="two six")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("b.txt", "zwei sechs\n")]


@pytest.mark.parametrize("form", ["partial", "link", "standard input", "standard output"])
def test_no_form_of_the_command_replaces_its_input(form, mlmt, trained, tmp_path):
    (file := tmp_path / "a.txt.partial").write_text("two six\n")
    command = ["translate", trained, "--to", "de"]
    os.link(file, tmp_path / "link")
    if form in ("partial", "link"):
        out = tmp_path / ("a.txt" if form == "partial" else "link")
        err = mlmt(*command, "--input", file, "--output", out, code=2).err
    else:
        with file.open("r+") as stream:
            option, streams = ("--output", {"stdin": stream}) if "input" in form else ("--input", {"stdout": stream})
            program = [sys.executable, "-m", "hf_mlmt", *command, option, file]
            err = subprocess.run(program, stderr=subprocess.PIPE, text=True, **streams).stderr
    assert "would replace its source" in err and file.read_text() == "two six\n"
