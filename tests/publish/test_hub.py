import json
import re
import shutil
import subprocess

import pytest
import yaml
from huggingface_hub import ModelCard
from transformers import AutoTokenizer

from hf_mlmt import MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus
from tests import toy
from tests.plain import python_with

LINES = ["one two three", "eight five", "seven"]
PARAGRAPH = "Two six one. Four eight. Dr. Five seven! Two six one."
PLAIN_TRANSFORMERS = """
import importlib.util, json, sys
assert not any(map(importlib.util.find_spec, ["hf_mlmt", "sentencepiece", "datasets", "accelerate", "sentencex"]))
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
lines, snippet, paragraph = json.loads(sys.argv[2])
translator = pipeline("translation", model="me/numbers", trust_remote_code=True)
piped = translator(lines, tgt_lang="rus_Cyrl")
tokenizer = AutoTokenizer.from_pretrained("me/numbers", trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained("me/numbers", trust_remote_code=True)
ids = model.generate(**tokenizer(lines, return_tensors="pt", padding=True), tgt_lang="ru")
model.push_to_hub("again")
again = pipeline("translation", model="me/again", trust_remote_code=True)(lines, tgt_lang="ru")
found = [[one["translation_text"] for one in results] for results in (piped, again)]
print(json.dumps([*found, tokenizer.batch_decode(ids, skip_special_tokens=True)]))
print(translator(paragraph, tgt_lang="de")[0]["translation_text"])
exec(snippet)
"""
COMPLETE = {"README.md", "config.json", "generation_config.json", "model.safetensors", "tokenizer.json"}
COMPLETE |= {"tokenizer_config.json"}


def check_upload(files, *secrets):
    assert {name for name in files if not name.endswith(".py")} - {"recipe.yaml"} == COMPLETE
    assert [name for name in files if name.endswith(".py")] == ["modeling_mlmt.py"]
    assert [(name, word) for name in files for word in ("hf_test", *secrets) if str(word).encode() in files[name]] == []


def test_a_pushed_model_runs_with_only_torch_and_transformers(mlmt, trained, hub, tmp_path, tmp_path_factory):
    assert mlmt("push", trained, "numbers", "--private").out == f"{hub.url}/me/numbers\n"
    check_upload(hub.repos["me/numbers"], tmp_path_factory.getbasetemp())
    assert hub.private["me/numbers"]
    snippet = re.search(r"```python\n(.*?)```", hub.repos["me/numbers"]["README.md"].decode(), re.DOTALL)[1]
    python = python_with(tmp_path / "packages", "torch", "transformers")
    done = subprocess.run(
        [*python, PLAIN_TRANSFORMERS, json.dumps([LINES, snippet, PARAGRAPH])], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    translations, paragraph, from_card = done.stdout.splitlines()
    assert paragraph + "\n" == mlmt("translate", trained, "--to", "de", stdin=PARAGRAPH).out
    assert (
        json.loads(translations)
        == [mlmt("translate", trained, "--to", "ru", stdin="\n".join(LINES)).out.splitlines()] * 3
    )
    assert from_card.startswith("[{'translation_text': ")
    check_upload(hub.repos["me/again"], tmp_path_factory.getbasetemp())


def test_commands_take_a_hub_id_and_never_run_its_code(mlmt, trained, corpus, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlmt("push", trained, "me/numbers")
    hub.repos["me/numbers"] |= {
        name: b"raise SystemExit(7)" for name in hub.repos["me/numbers"] if name.endswith(".py")
    }
    for engine in ("torch", "ctranslate2"):
        assert mlmt("translate", "me/numbers", "--to", "de", "--engine", engine, stdin="two six").out == "zwei sechs\n"
    scores = json.loads(mlmt("evaluate", "me/numbers", "--data", corpus, "--json", "--against", "me/numbers").out)
    assert list(scores["pairs"]) == ["en:de", "en:nl", "en:ru", "de:en"]
    data = ["--data", corpus, "--pairs", "en:de"]
    mlmt("analyze", "me/numbers", *data, "--out", "analysis", "--sentences", 4)
    mlmt("export", "me/numbers", "--out", "export")
    mlmt("specialize", "me/numbers", *data, "--out", "split", "training.max_steps=1")
    assert ModelCard.load("split/README.md").data.base_model == "me/numbers"
    mlmt("push", "me/numbers", "me/copy")
    assert b"SystemExit(7)" not in hub.repos["me/copy"]["modeling_mlmt.py"]


def test_a_missing_token_is_found_first_and_a_failed_upload_can_be_repeated(mlmt, corpus, hub, tmp_path, monkeypatch):
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path / "run", *toy.SETTINGS]
    command += ["training.max_steps=2", "training.push_to_hub=true", "training.hub_model_id=team/de"]
    with monkeypatch.context() as patch:
        patch.delenv("HF_TOKEN")
        assert "hf auth login" in mlmt(*command, code=2).err
        with pytest.raises(ValueError, match="hf auth login"):
            MlmtTrainingArguments(tmp_path / "run", push_to_hub=True)
    assert not (tmp_path / "run").exists()
    hub.refuses_commits = True
    err = mlmt(*command, code=2).err
    assert "quota" in err and f"mlmt push {tmp_path / 'run'} team/de" in err
    hub.refuses_commits = False
    assert "done already" in mlmt(*command).err
    check_upload(hub.repos["team/de"], tmp_path.parent)


def test_the_trainer_and_the_model_push(trained, corpus, hub, tmp_path):
    model, tokenizer = MlmtForConditionalGeneration.from_pretrained(trained), AutoTokenizer.from_pretrained(trained)
    model.push_to_hub("same")
    args = MlmtTrainingArguments(tmp_path / "tuned", max_steps=2, save_steps=1, push_to_hub=True, hub_token="hf_test")
    MlmtTrainer(model, args, train_dataset=load_corpus(corpus, "en:de")["train"], processing_class=tokenizer).train()
    model.push_to_hub("changed")
    for name in ("same", "tuned", "changed"):
        check_upload(hub.repos[f"me/{name}"], tmp_path.parent)
    assert b"model-index" in hub.repos["me/same"]["README.md"]
    assert b"model-index" not in hub.repos["me/changed"]["README.md"]
    with pytest.raises(ValueError, match="Pass tokenizer="):
        toy.random_model().push_to_hub("bare")


def test_the_card_says_what_the_model_is(mlmt, corpus, trained, tmp_path):
    ted, out = shutil.copytree(corpus, tmp_path / "ted"), tmp_path / "run"
    mlmt(
        "specialize",
        trained,
        "--groups",
        "de+nl",
        "--data",
        ted,
        "--pairs",
        "en:de,en:nl,en:ru",
        "--out",
        out,
        "training.max_steps=2",
    )
    assert all((folder / "README.md").exists() for folder in out.glob("checkpoints/checkpoint-*"))
    losses = {
        result.dataset_config: result.metric_value for result in ModelCard.load(out / "README.md").data.eval_results
    }
    assert losses["en-ru"] == round(json.loads((out / "summary.json").read_text())["dev"]["en:ru"]["loss"], 3)
    scores = json.loads(mlmt("evaluate", out, "--data", ted, "--card", "--json").out)["pairs"]
    card = ModelCard.load(out / "README.md")
    assert (card.data.pipeline_tag, card.data.language) == ("translation", ["de", "en", "nl", "ru"])
    found = {(result.dataset_config, result.metric_type): result.metric_value for result in card.data.eval_results}
    assert found["en-de", "chrf"] == round(scores["en:de"]["chrf"], 3)
    for words in ("non-commercial", "- German (`de`), Dutch (`nl`)\n", "`self_attention.q`, `self_attention.k`"):
        assert words in card.text
    recipe = yaml.safe_load(re.search(r"```yaml\n(.*?)```", card.text, re.DOTALL)[1])
    assert (recipe["data"]["source"], recipe["training"]["init_from"]) == (["local-data"] * 2, "local-model")
