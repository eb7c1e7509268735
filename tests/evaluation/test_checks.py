import json

import pytest
import sacrebleu

FAULTY = {
    "wrong_language": "fünf sechs sieben acht",
    "copied": "one two three four five",
    "repeating": "один два один два один два",
    "too_short": "",
    "too_long": "один два три четыре пять шесть семь восемь пять три один шесть два семь четыре",
}


@pytest.fixture
def files(tmp_path, corpus):
    """A test set of 20 lines, of which the third has no reference."""
    (data := tmp_path / "data").mkdir()
    lines = {language: (corpus / f"test.{language}").read_text().splitlines() for language in ("en", "de", "ru")}
    lines["en"][4], lines["ru"][2:8] = FAULTY["copied"], ["", *["один два три четыре пять"] * 5]
    for language, own in lines.items():
        (data / f"test.{language}").write_text("".join(f"{line}\n" for line in own))
    translations = [*lines["ru"][:2], "три", *FAULTY.values(), *lines["ru"][8:]]
    (tmp_path / "other.txt").write_text("\r\n".join([*translations, "", ""]), encoding="utf-8-sig")
    return data, tmp_path / "other.txt", translations, lines["ru"]


def test_a_file_of_translations_is_scored_as_by_sacrebleu(mlmt, files):
    data, file, translations, references = files
    found = json.loads(mlmt("evaluate", file, "--data", data, "--pairs", "en:ru", "--json").out)["pairs"]["en:ru"]
    del translations[2], references[2]
    assert found["bleu"] == pytest.approx(sacrebleu.corpus_bleu(translations, [references]).score)
    assert found["checks"]["length_ratio"] == pytest.approx(len("".join(translations)) / len("".join(references)))
    worst = {fault: [one["translation"] for one in lines] for fault, lines in found["checks"]["worst"].items()}
    assert worst == {fault: [text] for fault, text in FAULTY.items()}
    assert FAULTY["repeating"] in mlmt("evaluate", file, "--data", data, "--pairs", "en:ru").out


def test_a_model_is_tested_against_a_file_or_a_folder(mlmt, trained, files, tmp_path):
    data, file, _, _ = files
    command = ["evaluate", trained, "--data", data, "--json", "--pairs"]
    alone = json.loads(mlmt("evaluate", file, *command[2:], "en:ru").out)["pairs"]["en:ru"]
    whole = json.loads(mlmt(*command, "en:ru", "--against", file, "--include-trained").out)["pairs"]["en:ru"]
    assert whole["against"]["bleu"] == alone["bleu"]
    mlmt(*command, "en:de,en:ru", "--output", tmp_path / "own")
    found = json.loads(mlmt(*command, "en:de,en:ru", "--against", tmp_path / "own").out)["pairs"]
    assert [(one["against"]["bleu_p"], one["checks"]["wrong_language"]) for one in found.values()] == [(1, 0)] * 2
    saved = json.loads(mlmt("evaluate", tmp_path / "own", *command[2:], "en:de,en:ru").out)["pairs"]
    assert [(one["chrf"], one["left_out"]) for one in saved.values()] == [
        (one["chrf"], one["left_out"]) for one in found.values()
    ]
    assert all(one["left_out"] for one in saved.values())


def test_a_file_that_does_not_fit_is_refused(mlmt, files):
    data, file, _, _ = files
    assert "translations of one pair" in mlmt("evaluate", file, "--data", data, "--pairs", "en:all", code=2).err
    file.write_text("один\nдва\n")
    assert (
        "has 2 lines, and the test split of en:ru has 19"
        in mlmt("evaluate", file, "--data", data, "--pairs", "en:ru", code=2).err
    )
