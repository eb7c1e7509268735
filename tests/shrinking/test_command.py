"""`mlmt shrink` on the toy corpus, and what can be done with its result."""

import json
import re
import shlex
import shutil

import pytest
import sacrebleu
import torch
from safetensors.torch import load_file

from hf_mlmt import MlmtTrainer, load_model
from hf_mlmt.cli.main import run
from hf_mlmt.shrinking import run as shrinking_run
from hf_mlmt.shrinking import source_text
from tests import families, toy

QUICK = ["training.batch_tokens=192", "training.precision=float32", "training.copy_share=0"]
HEALING = [*QUICK, "training.max_steps=120"]


def matrix_weights(folder):
    weights = load_file(folder / "model.safetensors")
    return sum(weight.numel() for name, weight in weights.items() if ".layers." in name and weight.dim() == 2)


def lines(file):
    return file.read_text().splitlines()


def arguments(model, corpus, out, pairs="en:de,en:nl"):
    return ["shrink", str(model), "--data", str(corpus), "--pairs", pairs, "--keep", "0.6", "--out", str(out)]


def chrf_of(mlmt, model, corpus, source, target, *options, split="test"):
    text = (corpus / f"{split}.{source}").read_text()
    translations = mlmt("translate", model, "--from", source, "--to", target, *options, stdin=text).out.splitlines()
    return sacrebleu.corpus_chrf(translations, [lines(corpus / f"{split}.{target}")]).score


@pytest.fixture(scope="module")
def shrunk(trained, corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("shrunk")
    assert run([*arguments(trained, corpus, out), *HEALING]) == 0
    return out


def test_the_table_has_both_models_real_figures(shrunk, trained, corpus, mlmt):
    printed = mlmt(*arguments(trained, corpus, shrunk), *HEALING)
    assert "is done already" in printed.err
    assert "is done already" in mlmt("train", "--config", shrunk / "recipe.yaml", "--out", shrunk).err
    assert re.search(r"a model per pair would take \d+% for en:de, \d+% for en:nl", printed.out)
    assert 0.5 < matrix_weights(shrunk) / matrix_weights(trained) <= 0.6
    assert re.search(rf"in the layers +{matrix_weights(trained):,} +{matrix_weights(shrunk):,}", printed.out)

    after = json.loads((shrunk / "shrinking/comparison.json").read_text())["after"]
    assert after["megabytes"] * 1e6 == pytest.approx((shrunk / "model.safetensors").stat().st_size, rel=0.1)
    scores = [chrf_of(mlmt, shrunk, corpus, "en", target, split="dev") for target in ("de", "nl")]
    assert after["chrf"] == pytest.approx(sum(scores) / 2)
    assert after["chrf"] > 80


def test_it_offers_only_its_pairs_and_has_no_other_subwords(shrunk, trained, mlmt):
    assert "Unknown target language 'ru'" in mlmt("translate", shrunk, "--to", "ru", stdin="one", code=2).err
    small = load_model(shrunk)
    assert small.config.trained_pairs == ["en:de", "en:nl"]
    assert "▁один" in load_model(trained).tokenizer.get_vocab().keys() - small.tokenizer.get_vocab().keys()


def test_it_is_an_ordinary_checkpoint(shrunk, corpus, mlmt, hub, tmp_path):
    mlmt("export", shrunk, "--quantization", "int8", "--out", tmp_path / "int8")
    assert chrf_of(mlmt, tmp_path / "int8", corpus, "en", "de") > 80
    settings = [f"training.init_from={shrunk}", "training.max_steps=2", *QUICK]
    mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "tuned", *settings)
    assert matrix_weights(tmp_path / "tuned") == matrix_weights(shrunk)
    mlmt("push", shrunk, "me/small")
    assert b"**Shrunk** to 60%" in hub.repos["me/small"]["README.md"]
    assert not any("shrinking" in name for name in hub.repos["me/small"])


def test_a_stopped_run_ends_as_an_unbroken_one_without_cutting_again(
    shrunk, trained, corpus, mlmt, tmp_path, monkeypatch
):
    step = MlmtTrainer.training_step

    def failing(trainer, *inputs):
        if trainer.state.global_step == 110:
            raise OSError("The power is off.")
        return step(trainer, *inputs)

    with monkeypatch.context() as patch:
        patch.setattr(MlmtTrainer, "training_step", failing)
        mlmt(*arguments(trained, corpus, tmp_path), *HEALING, code=1)
    monkeypatch.delattr(shrinking_run, "pruned")
    assert "Resuming from step 100" in mlmt(*arguments(trained, corpus, tmp_path), *HEALING).err
    torch.testing.assert_close(*(load_file(out / "model.safetensors") for out in (tmp_path, shrunk)), atol=0, rtol=0)
    refused = mlmt(*arguments(trained, corpus, tmp_path), *HEALING, "model.keep=0.5", code=2)
    assert "model.keep was 0.6, and now is 0.5" in refused.err


def test_source_text_alone_is_enough(trained, corpus, mlmt, tmp_path, monkeypatch):
    text = shutil.copy(corpus / "train.en", tmp_path / "text.txt")
    command = ["shrink", trained, "--pairs", "en:de,en:nl", "--keep", "0.6", "--out", tmp_path / "out"]
    command += [*HEALING, f"data.monolingual={text}"]
    assert "the whole model's own greedy translations" in mlmt(*command).out
    assert chrf_of(mlmt, tmp_path / "out", corpus, "en", "nl") > 75

    monkeypatch.delattr(source_text, "source_texts")
    assert "is done already" in mlmt(*command).err
    text.write_text("one two\n")
    assert "its monolingual sentences were not the same" in mlmt(*command, code=2).err


def test_no_held_out_sentence_is_translated_and_learned(trained, corpus, mlmt, tmp_path):
    held_out = {*lines(corpus / "dev.en"), *lines(corpus / "test.en")}
    (tmp_path / "more.en").write_text("\n".join(["eight eight one", *held_out]))
    settings = [*QUICK, "training.epochs=0.05", f"data.monolingual={tmp_path / 'more.en'}"]
    printed = mlmt(*arguments(trained, corpus, tmp_path / "out", "en:de"), *settings)
    translated = {*lines(tmp_path / "out/shrinking/en_de.en")}
    assert translated == {"eight eight one", *lines(corpus / "train.en")} - held_out
    assert f"on {400 + len(translated)} sentence pairs" in printed.err
    assert "own greedy translations" not in printed.out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.keep=1", "model.keep cannot be 1.0: it should be from 0.001 to 0.999"),
        ("model.keep=0.01", "A share of 0.01 is too small for this model"),
        ("data.pairs=en:fr", "does not translate into fr. Fine-tune it"),
        ("data.monolingual={corpus}/train.de", "is taken to be in de, and shrinking needs text in a source language"),
        ("training.lora_rank=4", "training.lora_rank cannot go with shrinking"),
    ],
)
def test_what_cannot_be_done_is_refused(change, message, trained, corpus, mlmt, tmp_path):
    assert message in mlmt(*arguments(trained, corpus, tmp_path), change.format(corpus=corpus), code=2).err


def test_a_folder_with_another_run_is_left_alone(trained, corpus, mlmt):
    before = sorted(trained.rglob("*"))
    for more in ([], [f"data.monolingual={corpus / 'train.en'}"]):
        assert "holds a different run" in mlmt(*arguments(trained, corpus, trained), *more, code=2).err
    assert sorted(trained.rglob("*")) == before


@pytest.mark.parametrize("pairs", ["en:de", "en:de,en:nl"])
def test_languages_keep_their_own_weights_and_a_single_one_needs_none(pairs, trained, corpus, mlmt, tmp_path):
    mlmt("specialize", trained, "--out", tmp_path / "split")
    mlmt(*arguments(tmp_path / "split", corpus, tmp_path / "out", pairs), *QUICK, "training.max_steps=2")
    config = load_model(tmp_path / "out").config
    assert config.sharing == ("full" if pairs == "en:de" else "key_query")
    assert sorted(config.offered_targets()) == [pair[3:] for pair in pairs.split(",")]


@pytest.mark.slow
def test_a_model_on_a_text_encoder_is_shrunk_and_all_its_layers_heal(on_encoder, corpus, mlmt, tmp_path):
    mlmt(*arguments(on_encoder, corpus, tmp_path, "de:en"), *QUICK, "training.max_steps=200")
    assert "frozen_layers: 0" in (tmp_path / "recipe.yaml").read_text()
    assert matrix_weights(tmp_path) <= 0.6 * matrix_weights(on_encoder)
    assert load_model(tmp_path).config.source_vocab_size < load_model(on_encoder).config.source_vocab_size
    assert chrf_of(mlmt, tmp_path, corpus, "de", "en", "--engine", "ctranslate2", "--quantization", "int8") > 70


@pytest.mark.slow
@pytest.mark.parametrize("family", families.NAMES)
def test_every_family_is_shrunk_and_exported(family, corpus, mlmt, tmp_path):
    families.write(family, tmp_path / "whole")
    settings = [*QUICK, "training.max_steps=2", "training.eval_sentences=2"]
    mlmt(*arguments(tmp_path / "whole", corpus, tmp_path / "out", "en:de"), *settings)
    mlmt("export", tmp_path / "out", "--quantization", "int8")
    mlmt("export", tmp_path / "out", "--to", "transformers")
    assert load_model(tmp_path / "out").model.num_parameters() < load_model(tmp_path / "whole").model.num_parameters()


@pytest.mark.slow
def test_two_processes_shrink_together(trained, corpus, two_processes, mlmt, tmp_path):
    two_processes(*arguments(trained, corpus, tmp_path), *HEALING, f"data.monolingual={corpus / 'train.en'}")
    assert chrf_of(mlmt, tmp_path, corpus, "en", "de") > 75


def test_the_command_in_an_analysis_runs(trained, corpus, mlmt, tmp_path):
    options = ["--data", corpus, "--pairs", "en:de,en:nl", "--sentences", "40", "--budget", "0"]
    printed = mlmt("analyze", trained, *options, "--out", tmp_path / "analysis").out
    shares = json.loads((tmp_path / "analysis/needs.json").read_text())["shares"]
    assert 0 < shares["of_all"] < min(shares["of_pair"].values()) < shares["of_any"] < 1
    [command] = re.findall(r"mlmt (shrink .*)", printed)
    assert command in (tmp_path / "analysis/report.html").read_text()
    words = shlex.split(command)
    words[words.index("--out") + 1] = tmp_path / "small"
    mlmt(*words, *QUICK, "training.max_steps=1")
    assert matrix_weights(tmp_path / "small") / matrix_weights(trained) == pytest.approx(shares["of_any"], abs=0.06)


@pytest.mark.slow
def test_the_study_compares_cuts_of_one_shape(corpus, mlmt, tmp_path):
    settings = [f"data.source={corpus}", "data.pairs=en:de", *toy.SETTINGS, "study.keep=0.6", "training.max_steps=60"]
    (tmp_path / "study.yaml").write_text("study: {name: shrink, tuning: {max_steps: 20}}")
    mlmt("run", tmp_path / "study.yaml", "--out", tmp_path / "study", *settings)
    rows = {row["condition"]: row for row in json.loads((tmp_path / "study/results.json").read_text())["rows"]}
    steps = {condition: row["steps"] for condition, row in rows.items()}
    assert steps == {"parent": 60} | dict.fromkeys(["importance", "magnitude", "random", "from_nothing", "whole"], 20)
    folders = {condition: tmp_path / "study-runs" / row["run"] for condition, row in rows.items()}
    sizes = {condition: matrix_weights(folder) for condition, folder in folders.items()}
    assert sizes["importance"] == sizes["magnitude"] == sizes["random"] < sizes["whole"] == sizes["parent"]
    assert sizes["from_nothing"] < sizes["whole"]
    assert len({(folder / "model.safetensors").read_bytes() for folder in folders.values()}) == 6
