"""`mlmt translate --input` with documents and folders."""

import csv

import pytest

from benchmarks.common.documents import document_of
from tests.documents.readers import texts_in


@pytest.fixture
def translate(mlmt, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site/deep").mkdir(parents=True)
    (tmp_path / "site/a.MD").write_text("# two six\n\none\nfour\n")
    (tmp_path / "site/deep/b.docx").write_bytes(document_of("a.docx", ["five three"]))
    return lambda *options, code=0: mlmt("translate", trained, "--from", "en", "--to", "de", *options, code=code)


def test_a_folder_is_translated_and_a_correction_holds(translate, tmp_path):
    (tmp_path / "site/logo.png").write_bytes(b"\x89PNG")
    assert "logo.png" in translate("--input", "site", "--output", "site/de", "--review", "review.csv").err
    assert (tmp_path / "site/de/a.MD").read_text() == "# zwei sechs\n\neins vier\n"
    assert texts_in("a.docx", (tmp_path / "site/de/deep/b.docx").read_bytes()) == ["fünf drei"]

    review = (tmp_path / "review.csv").read_text(encoding="utf-8-sig")
    places = {row["place"] for row in csv.DictReader(review.splitlines())}
    assert places == {"site/a.MD, line 1", "site/a.MD, line 3", "site/deep/b.docx, paragraph 1"}
    (tmp_path / "review.csv").write_text(review.replace("eins vier", "*vierzehn*"))
    translate("--input", "site", "--output", "site/de", "--memory", "review.csv")
    assert (tmp_path / "site/de/a.MD").read_text() == "# zwei sechs\n\n\\*vierzehn\\*\n"
    assert not (tmp_path / "site/de/de").exists()


def test_one_bad_file_stops_a_folder_before_anything_is_written(translate, tmp_path):
    (tmp_path / "site/z.json").write_text("{")
    assert "z.json, line 1" in translate("--input", "site", "--output", "de", code=2).err
    assert not (tmp_path / "de").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input site", "name a folder"),
        ("--input site --output site", "would replace their sources"),
        ("--input site/a.MD --output site/a.MD", "would replace its source"),
        ("--input site/a.MD --output a.html", "has the format of the input"),
        ("--input site/a.MD --columns text", "--columns is for tables"),
        ("--input site/deep/b.docx", "name its translation in --output"),
    ],
)
def test_a_mistake_is_named(translate, options, message):
    assert message in translate(*options.split(), code=2).err
