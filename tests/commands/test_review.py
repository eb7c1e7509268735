"""A localisation team's round: a glossary, a table to review, and its corrections as a memory and as data."""

import csv
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_mlmt import load_corpus
from hf_mlmt.data.entries import read_entries
from hf_mlmt.documents.review import Review
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment, Translation
from hf_mlmt.settings.pairs import Pair

EN_DE = Pair("en", "de")
LINES = "two six one\n\nxyzzy qwerty plugh\n42\nthree four\n"


@pytest.fixture
def translate(mlmt, trained):
    return lambda *options, **how: mlmt("translate", trained, "--from", "en", "--to", "de", *options, **how)


def rows_of(file):
    if file.suffix == ".xlsx":
        return [["" if cell is None else cell for cell in row] for row in openpyxl.load_workbook(file).active.values]
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text, delimiter="\t" if file.suffix == ".tsv" else ","))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.tsv", "en\tde\nfour\tQuartett\n"),
        ("terms.tsv", "four\tQuartett\nnine\tneun\n"),
        ("terms.csv", "Our terms\n\nGerman;English;Note\nQuartett;four;music\n;five;\n"),
        ("terms.jsonl", '{"en": "four", "de": "Quartett"}\n'),
    ],
)
def test_a_glossary_is_read_as_data_is(translate, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    first, second = translate("--glossary", tmp_path / name, stdin="two six\nthree four").out.splitlines()
    assert first == "zwei sechs" and "Quartett" in second


def test_a_glossary_that_cannot_be_used_is_an_error(translate, mlmt, trained, tmp_path):
    (tmp_path / "terms.tsv").write_text("en\tfr\nfour\tquatre\n")
    assert "terms.tsv" in translate("--glossary", tmp_path / "terms.tsv", stdin="four", code=2).err
    assert "No such file" in translate("--memory", tmp_path / "absent.tsv", stdin="four", code=2).err


def test_evaluate_counts_the_respected_terms_of_a_model_and_of_given_lines(mlmt, trained, corpus, tmp_path):
    (tmp_path / "terms.tsv").write_text("en\tde\nfour\tQuartett\nsix\tsechs\n")
    counts = {word: (corpus / "test.en").read_text().split().count(word) for word in ("four", "six")}
    options = ["--data", corpus, "--glossary", tmp_path / "terms.tsv", "--include-trained"]
    scores = json.loads(mlmt("evaluate", trained, *options, "--pairs", "en:de,en:nl", "--json").out)["pairs"]
    assert scores["en:de"]["terms"] == dict.fromkeys(["count", "respected"], sum(counts.values()))
    assert "terms" not in scores["en:nl"]
    printed = mlmt("evaluate", corpus / "test.de", *options, "--pairs", "en:de").out
    assert f"{counts['six']} of {sum(counts.values())} terms are respected" in printed


def test_a_memory_gives_lines_and_sentences_exactly_their_latest_translation(translate, tmp_path):
    memory = tmp_path / "memory.csv"
    memory.write_text('en,de\ntwo six,alt\ntwo six,"Zwei,\n  &amp; 6"\nOne. Two.,Beide.\nFive?,Fünf?!\n')
    done = translate("--memory", memory, stdin="  two  six\nOne. Two.\nFive? three four\nthree four\n")
    assert done.out.splitlines() == ["  Zwei,   &amp; 6", "Beide.", "Fünf?! drei vier", "drei vier"]


@pytest.mark.parametrize("suffix", [".tsv", ".csv", ".xlsx"])
def test_a_review_lists_the_most_doubtful_first_and_once_corrected_is_a_memory_and_data(translate, tmp_path, suffix):
    review = tmp_path / f"review{suffix}"
    output = translate("--review", review, stdin=LINES).out
    assert output == translate(stdin=LINES).out
    header, *rows = rows_of(review)
    assert header == ["place", "confidence", "faults", "en", "de"]
    assert (rows[0][0], rows[-1][:2]) == ("Input line 3", ["Input line 4", ""])
    confidences = [float(row[1]) for row in rows[:-1]]
    assert len(confidences) == 3 and confidences == sorted(confidences)

    if suffix == ".xlsx":
        workbook = openpyxl.load_workbook(review)
        workbook.active["E2"] = "Zauberworte"
        workbook.save(review)
    else:
        lines = review.read_text().split("\n")
        lines[1] = lines[1][: lines[1].index("plugh") + 6] + "Zauberworte"
        review.write_text("\n".join(lines))
    corrected = review.read_bytes()
    assert translate("--memory", review, "--review", review, stdin=LINES).out.split("\n")[2] == "Zauberworte"
    kept = tmp_path / f"review.1{suffix}"
    assert kept.read_bytes() == corrected
    corpus = load_corpus(kept, "en:de")
    assert not corpus.inventory.describe_unread()
    assert corpus.from_files("train")[0].texts([0]) == (["xyzzy qwerty plugh"], ["Zauberworte"])


def test_a_review_never_replaces_the_input_or_the_output(translate, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("text\ntwo six\n")
    for options in (["--input", table, "--columns", "text"], ["--output", table]):
        assert "--review" in translate(*options, "--review", table, stdin="two", code=2).err
    assert ".tsv, .csv, .xlsx" in translate("--review", tmp_path / "review.txt", stdin="two", code=2).err
    assert table.read_text() == "text\ntwo six\n"


CELL = st.text("=+-@'\",;|\t\n\r\x07 aé1", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from([".tsv", ".csv", ".xlsx"]))
def test_any_text_stays_text_in_a_spreadsheet_and_is_read_back_as_it_was(tmp_path_factory, entries, suffix):
    entries = [("Good day.", "Guten Tag."), *entries]
    review = Review(tmp_path_factory.mktemp("review") / f"review{suffix}")
    targets = iter([Translation(target, confidence=0.5)] for _, target in entries)
    segments = [Segment(source, "de", Place("=cmd.txt, line", 1)) for source, _ in entries]
    list(review.watching(lambda given: (next(targets) for _ in given))(segments))
    review.write(EN_DE)
    assert read_entries(str(review.file), [EN_DE]) == {EN_DE: entries}
    if suffix == ".xlsx":
        assert all(cell.data_type != "f" for row in openpyxl.load_workbook(review.file).active for cell in row)
    else:
        assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows_of(review.file) for cell in row)
