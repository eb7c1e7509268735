"""What users of `Seq2SeqTrainer` expect: their own data, metrics, optimizer and adapters."""

import json

import numpy as np
import pytest
import torch
from datasets import Dataset, DatasetDict
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import (
    DataCollatorForSeq2Seq,
    EarlyStoppingCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TrainerCallback,
)

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model, pipeline, specialize
from tests import families, toy

ROWS = [("two six", "de", "zwei sechs"), ("one", "ru", "один"), ("five four eight", "de", "fünf vier acht")]
DIRECTED = [{"src_lang": "en", "tgt_lang": language, "src": src, "tgt": tgt} for src, language, tgt in ROWS]


@pytest.fixture
def build(trained, tmp_path):
    def trainer(data, model=None, arguments=(), **others):
        loaded = load_model(trained)
        args = MlmtTrainingArguments(tmp_path / "run", **{"max_steps": 2, "batch_tokens": 100, **dict(arguments)})
        model = loaded.model if model is None else model
        return MlmtTrainer(
            model, args, train_dataset=data, eval_dataset=data, processing_class=loaded.tokenizer, **others
        )

    return trainer


def as_ids(trained):
    model, tokenizer = load_model(trained)
    tags = model.config.language_tags
    return [
        {"input_ids": [tags[name], *tokenizer.encode(src)], "labels": tokenizer.encode(tgt)} for src, name, tgt in ROWS
    ]


@pytest.mark.parametrize("form", ["text", "ids"])
def test_a_dataset_is_trained_on_and_predicted_in_its_own_order(form, build, trained):
    dataset = Dataset.from_list(DIRECTED if form == "text" else as_ids(trained))
    trainer = build(dataset, arguments={"predict_with_generate": True, "learning_rate": 1e-5})
    assert trainer.train().metrics["target_tokens"] > 0
    found = trainer.predict(dataset)
    for ids in (found.predictions, found.label_ids):
        texts = trainer.processing_class.batch_decode(np.maximum(ids, 0), skip_special_tokens=True)
        assert texts == [tgt for *_, tgt in ROWS]


def test_a_translation_column_is_read_in_the_models_direction(build):
    assert "eval_en:ru_loss" in build(Dataset.from_list([{"translation": {"ru": "один", "en": "one"}}])).evaluate()
    with pytest.raises(ValueError, match="which way to translate"):
        build(Dataset.from_list([{"translation": {"de": "eins", "en": "one"}}]))


def test_a_corpus_can_be_a_dataset_dict():
    splits = {
        name: Dataset.from_list([{"en": row["src"], "de": row["tgt"]}])
        for name, row in zip(["train", "validation"], DIRECTED[::2], strict=True)
    }
    corpus = load_corpus(DatasetDict(splits), "en:de")
    assert [*corpus["train"], *corpus["dev"]] == DIRECTED[::2]


def test_own_metrics_choose_the_best_model_and_a_callback_can_stop_on_them(build):
    scores, seen = iter([1, 3, 2, 2, 2]), []

    def metrics(prediction):
        counted = prediction.label_ids >= 0
        seen.append((prediction.predictions.argmax(2) == prediction.label_ids)[counted].mean())
        return {"mine": next(scores)}

    arguments = {"max_steps": 9, "eval_steps": 1, "metric_for_best_model": "mine", "learning_rate": 1e-5}
    trainer = build(
        Dataset.from_list(DIRECTED), None, arguments, compute_metrics=metrics, callbacks=[EarlyStoppingCallback(2)]
    )
    trainer.train()
    assert (trainer.state.best_global_step, trainer.state.global_step, seen[0]) == (1, 3, 1.0)


def test_own_optimizer_and_schedule_are_used(build, trained):
    model = load_model(trained).model
    bias, before = model.output_biases()[0], {name: x.clone() for name, x in model.state_dict().items()}
    optimizer = torch.optim.SGD([bias], lr=1.0)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    build(Dataset.from_list(DIRECTED), model, {"eval_on_start": False}, optimizers=(optimizer, schedule)).train()
    assert [name for name, x in model.state_dict().items() if not torch.equal(x, before[name])] == [
        "decoder.output.0.bias"
    ]
    assert schedule.get_last_lr() == [0.25]


@pytest.mark.parametrize("budget", [{"max_steps": 30}, {"minutes": 0.02, "max_steps": 30}])
def test_a_teacher_can_run_in_compute_loss(budget, trained, tmp_path):
    """The labels are spoiled, so only the teacher, which is the model itself without its adapter, knows the task."""

    class Distilling(MlmtTrainer):
        def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
            batch = {name: inputs[name] for name in ("input_ids", "attention_mask", "labels")}
            with torch.no_grad(), model.disable_adapter():
                teacher = model(**batch).logits.softmax(-1)
            unused = model.get_input_embeddings()(batch["input_ids"][0])
            losses = -(teacher * model(**batch).logits.log_softmax(-1)).sum(-1)
            calls.append(len(unused))
            return losses[batch["labels"] >= 0].sum() / num_items_in_batch

    calls = []
    model, tokenizer = load_model(trained)
    model = get_peft_model(model, LoraConfig(task_type="SEQ_2_SEQ_LM", r=4, target_modules="all-linear"))
    model.get_input_embeddings().requires_grad_(True)
    spoiled = Dataset.from_list([row | {"tgt": " ".join(row["tgt"].split()[::-1])} for row in DIRECTED])
    args = MlmtTrainingArguments(tmp_path, learning_rate=0.001, weight_decay=0, **budget)
    steps = Distilling(model, args, train_dataset=spoiled, processing_class=tokenizer).train().global_step
    assert (len(calls) > steps) == ("minutes" in budget)  # the timed steps include the teacher
    ids = model.generate(**tokenizer(["two six"], return_tensors="pt"), tgt_lang="de")
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == ["zwei sechs"]


def test_what_a_callback_scores_beside_dev_does_not_choose_the_model(build):
    class ScoreOther(TrainerCallback):
        def on_step_begin(self, *_, **__):
            trainer.evaluate(Dataset.from_list(DIRECTED))

    spoiled = Dataset.from_list([row | {"tgt": " ".join(row["tgt"].split()[::-1])} for row in DIRECTED])
    trainer = build(spoiled, None, {"max_steps": 6, "learning_rate": 0.003}, callbacks=[ScoreOther()])
    trainer.train()
    assert trainer.state.best_global_step == 6


def test_lora_trains_resumes_saves_and_merges(build, trained, tmp_path):
    """It has to learn something that the model does not do, in a batch of two languages with modules of their own."""

    def adapted():
        torch.manual_seed(0)
        lora = LoraConfig(task_type="SEQ_2_SEQ_LM", r=4, lora_alpha=16, target_modules="all-linear")
        return get_peft_model(specialize(load_model(trained).model), lora)

    rows = [row | {"tgt": " ".join(row["tgt"].split()[::-1])} for row in DIRECTED]
    arguments = {"max_steps": 60, "save_steps": 30, "learning_rate": 0.01, "eval_on_start": False}
    (trainer := build(Dataset.from_list(rows), adapted(), arguments)).train()
    assert trainer.args.subword_dropout == trainer.args.reversed_share == trainer.args.last_focus_share == 0
    weights, tokenizer = load_file(tmp_path / "run/adapter_model.safetensors"), trainer.processing_class
    (tmp_path / "run/checkpoints/checkpoint-60/manifest.json").unlink()
    build(Dataset.from_list(rows), adapted(), arguments).train(resume_from_checkpoint=True)
    torch.testing.assert_close(load_file(tmp_path / "run/adapter_model.safetensors"), weights, atol=0, rtol=0)
    loaded = PeftModel.from_pretrained(specialize(load_model(trained).model), tmp_path / "run")
    ids = loaded.generate(**tokenizer(["two six"], return_tensors="pt"), tgt_lang="de")
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == ["sechs zwei"]
    loaded.merge_and_unload().save_pretrained(tmp_path / "merged")
    tokenizer.save_pretrained(tmp_path / "merged")
    found = pipeline(model=tmp_path / "merged")([{"text": row["src"], "tgt_lang": row["tgt_lang"]} for row in rows])
    assert [one["translation_text"] for one in found] == [row["tgt"] for row in rows]


def test_a_stock_model_is_made_ready_for_a_corpus_or_refused(corpus, tmp_path):
    stock = families.write("t5", tmp_path / "t5")[0]
    data, args = load_corpus(corpus, "en:ru"), MlmtTrainingArguments(tmp_path / "run", max_steps=1)
    model, tokenizer = load_model(tmp_path / "t5")
    with pytest.raises(ValueError, match="Open it with hf_mlmt.load_model"):
        MlmtTrainer(stock, args, train_dataset=data["train"], processing_class=tokenizer)
    model, tokenizer = load_model(tmp_path / "t5", data)
    trainer = MlmtTrainer(model, args, train_dataset=data["train"], processing_class=tokenizer)
    trainer.train()
    assert (trainer.args.optimizer, model.config.offered_targets()) == ("scaled_adamw", ["ru"])
    assert args.optimizer is None


def test_frozen_embeddings_in_bfloat16_with_checkpointing_train_and_are_saved_in_float32(
    mlmt, trained, corpus, tmp_path
):
    settings = [
        "training.freeze=embeddings",
        "training.frozen_precision=bfloat16",
        "training.activation_checkpointing=true",
    ]
    settings += [f"training.init_from={trained}", "training.max_steps=3", "training.eval_on_start=false"]
    mlmt("train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *settings)
    before, after = (load_file(folder / "model.safetensors") for folder in (trained, tmp_path))
    name = "encoder.embedding.0.weight"
    torch.testing.assert_close(after[name], before[name].bfloat16().float(), atol=0, rtol=0)
    assert [key for key in before if torch.equal(before[key], after[key])] == []
    assert json.loads((tmp_path / "config.json").read_text())["dtype"] == "float32"


def test_a_run_that_would_not_fit_is_refused_before_it_starts(mlmt, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_mlmt.training.memory.check.free_memory", lambda device: 10_000)
    command = ["train", "--data", corpus, "--pairs", "en:de", "--out", tmp_path, *toy.SETTINGS]
    err = mlmt(*command, code=2).err
    assert "training.activation_checkpointing=true" in err and "training.optimizer=adafactor" in err
    monkeypatch.undo()
    mlmt(*command, "training.optimizer=adafactor", "training.max_steps=1")


def test_transformers_own_trainer_gets_the_loss(trained, tmp_path):
    model, tokenizer = load_model(trained)
    args, collator = Seq2SeqTrainingArguments(tmp_path, use_cpu=True), DataCollatorForSeq2Seq(tokenizer)
    found = Seq2SeqTrainer(model, args, collator).evaluate(Dataset.from_list(as_ids(trained)))
    assert found["eval_loss"] == pytest.approx(model(**collator(as_ids(trained))).loss.item(), rel=1e-4)
