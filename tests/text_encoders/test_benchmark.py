"""`python -m benchmarks.quality.text_encoder`, on toy corpora under the real ones' names."""

import json
import shutil

import pytest
import sacrebleu

from benchmarks.quality import text_encoder as benchmark
from benchmarks.tables import text_encoder as tables
from hf_mlmt.settings.loading import find_recipe, load_recipe
from tests.text_encoders import tiny


def test_the_long_recipe_sets_nothing_but_the_encoder_the_pairs_the_focus_and_the_minutes():
    given = load_recipe(find_recipe(benchmark.LONG_RECIPE)).model_dump(exclude_unset=True)
    assert {key for section in given.values() for key in section} == {"init_from", "pairs", "focus", "minutes"}


def write_data(corpus, data):
    """Each language is toy German, and the English is tokenised as TED's is."""
    for split in ("train", "dev", "test"):
        english = (corpus / f"{split}.en").read_text().replace("\n", " .\n")
        for language in ("az", "be", "gl"):
            folder = data / f"ted/{language}-en"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{split}.en").write_text(english)
            shutil.copyfile(corpus / f"{split}.de", folder / f"{split}.{language}")
    shutil.copytree(data / "ted/gl-en", data / "ted_more/gl-en", ignore=shutil.ignore_patterns("dev.*", "test.*"))
    (data / "ntrex").mkdir()
    for language, text in {"en": "en", "gl": "de", "nl": "nl"}.items():
        shutil.copyfile(corpus / f"test.{text}", data / f"ntrex/test.{language}")


@pytest.mark.slow
def test_the_parts_are_merged_into_one_result_and_nothing_is_done_twice(encoder, corpus, tmp_path, monkeypatch):
    write_data(corpus, tmp_path / "data")
    settings = [*tiny.SETTINGS, "training.max_steps=150", "training.learning_rate=0.015"]

    def run(*parts):
        options = {"encoder": str(encoder), "setting": settings, "out": tmp_path, "runs": tmp_path / "runs"}
        benchmark.main(tmp_path / "data", list(parts), **options)
        return json.loads((tmp_path / "text_encoder.json").read_text())

    run("into_english", "unseen_sources")
    result = run("into_english_from_nothing", "memory")

    folder = tmp_path / "runs/into_english-20-minutes"
    translations = (folder / "test/gl_en.translation.txt").read_text().replace(".", " .").splitlines()
    released = (tmp_path / "data/ted/gl-en/test.en").read_text().splitlines()
    expected = sacrebleu.corpus_bleu(translations, [released], tokenize="none").score
    assert expected > 10
    assert result["into_english"]["tokenized"]["pairs"]["gl:en"]["bleu"] == round(expected, 2)
    assert result["into_english"]["steps"] == 150
    assert not (folder / "cache").exists()
    assert list(result["into_english_significance"]) == ["az:en", "be:en", "gl:en"]
    assert list(result["unseen_sources"]["natural"]["pairs"]) == ["nl:en"]
    assert [run["sentence pairs"] for run in result["memory"]["corpora"].values()] == [120, 1200]

    monkeypatch.setattr(tables, "read_result", lambda name: result)
    assert [row[0] for row in tables.into_english()[1:]] == ["Nothing", "XLM-R"]
    assert tables.against_papers()[-1][-1] == f"{round(expected, 2):.1f}"
    assert [len(table()) for table in (tables.out_of_english, tables.unseen_sources, tables.memory)] == [1, 2, 3]

    shutil.rmtree(folder / "model")
    assert run("into_english") == result
