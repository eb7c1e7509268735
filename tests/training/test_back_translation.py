import json
import random
import shutil

import pytest

from hf_mlmt import MlmtTrainer
from hf_mlmt.publish.provenance import public_recipe
from hf_mlmt.settings.loading import dump_recipe, load_recipe
from hf_mlmt.training.corpora.back_translation import TAG, BackTranslation
from tests.opus import write_opus
from tests.toy import SETTINGS, WORDS


@pytest.fixture
def train(mlmt, corpus, tmp_path):
    def run(monolingual, *settings, pairs="en:de", code=0):
        data = ["--data", corpus, "--pairs", pairs, "--out", tmp_path / "run", f"data.monolingual={monolingual}"]
        return mlmt("train", *data, *SETTINGS, "training.max_steps=40", *settings, code=code)

    return run


@pytest.fixture
def text(corpus, tmp_path):
    """New sentences, which are longer than any of the corpus, and then those of dev and test."""
    lines = [" ".join(random.Random(row).sample(WORDS["de"], 6)) for row in range(30)]
    scored = "".join((corpus / f"{split}.de").read_text() for split in ("dev", "test"))
    (file := tmp_path / "secret.DE.txt").write_text("\n".join([*lines, "", lines[0], scored]))
    return file, set(lines)


def test_synthetic_pairs_are_tagged_resumable_and_free_of_dev_and_test(train, text, tmp_path, monkeypatch):
    (file, new), out, seen, fit = text, tmp_path / "run", [], MlmtTrainer.fit
    with monkeypatch.context() as patch:
        patch.setattr(BackTranslation, "_translate", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(file, pairs="en:de,en:nl")
    assert "training.seed was" in train(file, "training.seed=1", pairs="en:de,en:nl", code=2).err
    monkeypatch.setattr(MlmtTrainer, "fit", lambda self, *arguments: seen.append(self) or fit(self, *arguments))
    assert "model is done already" in train(file, pairs="en:de,en:nl").err
    synthetic = [row for row in seen[-1].train_dataset if row["src"].startswith(TAG)]
    assert {row["tgt"] for row in synthetic} <= new and len(synthetic) > 20
    assert not any(TAG in row["src"] for row in seen[-1].eval_dataset)
    assert json.loads((out / "back-translation/model/summary.json").read_text())["dev"].keys() == {"de:en"}
    assert (
        "secret" not in dump_recipe(public_recipe(load_recipe(out / "recipe.yaml"))) + (out / "README.md").read_text()
    )

    moved = shutil.copy(file, tmp_path / "moved.de")
    assert "done already" in train(moved, pairs="en:de,en:nl").err
    moved.write_text("eins")
    assert "monolingual sentences were not the same" in train(moved, pairs="en:de,en:nl", code=2).err


@pytest.mark.parametrize(
    ("name", "content", "pairs", "message"),
    [
        ("text.en", b"one", "en:de", "is taken to be in en"),
        ("text.txt", b"eins", "en:de,en:nl", "does not say its language"),
        ("text.txt", b"\n", "en:de", "has no text"),
        ("text.de", b"eins\nf\xfcnf", "en:de", "line 2 is not valid utf-8"),
    ],
)
def test_a_mistake_is_named_before_any_training(train, tmp_path, name, content, pairs, message):
    (tmp_path / name).write_bytes(content)
    assert message in train(tmp_path / name, pairs=pairs, code=2).err
    assert not (tmp_path / "run/back-translation").exists()


def test_text_in_the_source_language_is_refused(train, tmp_path):
    (tmp_path / "news.txt").write_text("seven three one eight\nfour five two six\n")
    assert "seems to be in en" in train(tmp_path / "news.txt", code=2).err


def test_a_kill_at_the_start_does_not_block_the_folder(train, text, tmp_path):
    (tmp_path / "run/back-translation").mkdir(parents=True)
    (tmp_path / "run/back-translation/.mlmt-partial-1").write_text("{")
    assert "Back-translated" in train(text[0]).err


def test_a_one_way_parent_is_not_run_backwards(text, corpus, mlmt, tmp_path):
    data = ["--data", corpus, "--pairs", "en:de", f"data.monolingual={text[0]}", "--out", tmp_path / "run"]
    parent = [f"training.init_from={write_opus(tmp_path / 'opus')}", "training.freeze=encoder"]
    assert "starts from nothing" in mlmt("train", *data, *parent, "training.max_steps=4").err
    assert json.loads((tmp_path / "run/back-translation/model/config.json").read_text())["family"] is None


def test_the_user_may_name_the_model_that_translates_back(train, text, trained, tmp_path):
    opus = write_opus(tmp_path / "opus")
    assert "does not translate de:en" in train(text[0], f"training.back_translator={opus}", code=2).err
    train(text[0], f"training.back_translator={trained}")
    folder = tmp_path / "run/back-translation"
    assert not (folder / "model").exists() and str(trained) not in (tmp_path / "run/README.md").read_text()
    assert set((folder / "en_de.en").read_text().split()) <= {TAG.strip(), *WORDS["en"]}
