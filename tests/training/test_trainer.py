import copy
import os
import signal

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional as F
from transformers import Seq2SeqTrainer, TrainerCallback

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.data.batching.encoded import Example
from hf_mlmt.training import planning
from hf_mlmt.training.start import start_from_frequencies
from tests.toy import SHAPE


@pytest.fixture(scope="module")
def data(corpus):
    loaded = load_corpus(corpus, "en:de,en:ru")
    return loaded, loaded.train_tokenizer(400)


@pytest.fixture
def build(data, tmp_path):
    def trainer(name="run", callbacks=None, dev=True, **arguments):
        corpus, tokenizer = data
        torch.manual_seed(0)
        config = MlmtConfig(**SHAPE, vocab_size=len(tokenizer), language_tags={"de": 4, "ru": 5}, sharing="key_query")
        args = MlmtTrainingArguments(tmp_path / name, **{"batch_tokens": 100, "precision": "float32"} | arguments)
        splits = {"train_dataset": corpus["train"], "eval_dataset": corpus["dev"] if dev else None}
        model = MlmtForConditionalGeneration(config)
        return MlmtTrainer(model, args, **splits, processing_class=tokenizer, callbacks=callbacks)

    return trainer


class Each(TrainerCallback):
    def __init__(self, action):
        self.action = action

    def on_step_end(self, args, state, control, model, **_):
        self.action(state.global_step, model)


def same_weights(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_dev_loss_is_each_pairs_own(build, data):
    trainer, (corpus, tokenizer) = build(max_steps=1), data
    assert isinstance(trainer, Seq2SeqTrainer)
    metrics = trainer.evaluate()
    for pair, tag in zip(corpus.pairs, (4, 5), strict=True):
        losses = []
        for row in corpus["dev"].of(pair):
            source, labels = (
                torch.tensor([[tag, *tokenizer.encode(row["src"])]]),
                torch.tensor([tokenizer.encode(row["tgt"])]),
            )
            logits = trainer.model(source, labels=labels).logits
            losses += F.cross_entropy(logits[0], labels[0], label_smoothing=0.1, reduction="none").tolist()
        assert metrics[f"eval_{pair}_loss"] == pytest.approx(sum(losses) / len(losses), rel=1e-5)
    assert metrics["eval_loss"] == pytest.approx((metrics["eval_en:de_loss"] + metrics["eval_en:ru_loss"]) / 2)


@pytest.mark.parametrize(("stop", "samples"), [(signal.SIGTERM, 0), (signal.SIGINT, 20)])
def test_a_signal_saves_and_the_resumed_run_ends_as_an_unbroken_one(build, stop, samples):
    arguments = {"max_steps": 12, "eval_steps": 4, "save_steps": 5, "ema_decay": 0.9, "gradient_accumulation_steps": 2}
    arguments["softmax_samples"] = samples
    whole = build("whole", **arguments)
    tokens = whole.train().metrics["target_tokens"]
    with pytest.raises(KeyboardInterrupt, match="saved at step 7"):
        build(callbacks=[Each(lambda step, _: step == 7 and os.kill(os.getpid(), stop))], **arguments).train()
    resumed = build(**arguments)
    metrics = resumed.train(resume_from_checkpoint=True).metrics
    assert (metrics["resumed_from_step"], metrics["target_tokens"]) == (7, tokens)
    same_weights(resumed.model.state_dict(), whole.model.state_dict())
    finished = build(**arguments)
    assert finished.train(resume_from_checkpoint=True).global_step == 12
    same_weights(finished.model.state_dict(), whole.model.state_dict())


def test_the_best_model_is_kept_and_a_run_that_gets_worse_stops(build, tmp_path):
    seen = {}

    def spoil(step, model):
        if step > 6:
            model.decoder.output[0].bias.data[0] += 5
        seen[step] = copy.deepcopy(model.state_dict())

    trainer = build(callbacks=[Each(spoil)], max_steps=50, eval_steps=3, save_steps=4, patience=2)
    assert trainer.train().global_step == 12
    same_weights(load_file(tmp_path / "run/model.safetensors"), seen[6])
    same_weights(trainer.model.state_dict(), seen[6])
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == ["checkpoint-12", "checkpoint-8"]


def test_the_result_is_the_moving_average(build):
    seen = []
    trainer = build(
        callbacks=[Each(lambda _, model: seen.append(model.decoder.norm[0].bias.clone()))],
        dev=False,
        max_steps=6,
        ema_decay=0.3,
    )
    trainer.train()
    average = torch.zeros(32)
    for step, weight in enumerate(seen, 1):
        decay = min(0.3, (1 + step) / (10 + step))
        average = decay * average + (1 - decay) * weight
    torch.testing.assert_close(trainer.model.decoder.norm[0].bias, average)


def test_the_noam_schedule(build):
    trainer = build(max_steps=8, optimizer="adamw", noam_factor=2, warmup_steps=4, logging_steps=1)
    trainer.train()
    rates = [entry["learning_rate"] for entry in trainer.state.log_history if "learning_rate" in entry]
    assert rates == pytest.approx([2 * 32**-0.5 * min(n**-0.5, n * 4**-1.5) for n in range(1, 9)])


def test_an_epoch_sees_every_target_token_once(build, data):
    corpus, tokenizer = data
    tokens = sum(len(tokenizer.encode(row["tgt"])) for row in corpus["train"])
    assert build(epochs=1, batch_tokens=500).train().metrics["target_tokens"] == tokens


def test_minutes_become_steps_and_the_timing_leaves_no_trace(build, monkeypatch):
    clock, real_step = [0.0], planning._step

    def one_second_step(*arguments):
        real_step(*arguments)
        clock[0] += 1

    monkeypatch.setattr(planning, "_step", one_second_step)
    monkeypatch.setattr(planning, "perf_counter", lambda: clock[0])
    varied = {"subword_dropout": 0.1, "reversed_share": 0.3}
    timed = build("timed", minutes=0.25, **varied)
    assert timed.train().global_step == 8  # 15 seconds, less 6 for the throwaway steps, less the margin
    counted = build("counted", max_steps=8, **varied)
    counted.train()
    same_weights(timed.model.state_dict(), counted.model.state_dict())


def test_a_loss_that_is_not_finite_stops_the_run_and_spoils_nothing(build, tmp_path):
    def spoil(step, model):
        if step == 5:
            model.encoder.norm[0].weight.data[0] = torch.nan

    with pytest.raises(ValueError, match="diverged by step 6"):
        build(callbacks=[Each(spoil)], max_steps=20, save_steps=2, eval_steps=2).train()
    files = list((tmp_path / "run").rglob("model.safetensors"))
    assert len(files) == 3
    assert all(weight.isfinite().all() for file in files for weight in load_file(file).values())


def test_bfloat16_and_bleu_on_dev(build):
    options = {"predict_with_generate": True, "generation_max_length": 5, "metric_for_best_model": "chrf"}
    trainer = build(max_steps=3, save_total_limit=1, precision="bfloat16", **options)
    trainer.train()
    logged = next(entry for entry in trainer.state.log_history if "eval_loss" in entry)
    assert trainer.state.best_metric == logged["eval_chrf"]
    assert "eval_en:ru_bleu" in logged
    assert trainer.model.dtype == torch.float32


def test_an_argument_that_would_be_ignored_is_refused(tmp_path):
    with pytest.raises(ValueError, match="training.batch_tokens"):
        MlmtTrainingArguments(tmp_path, per_device_train_batch_size=64)


def test_the_default_schedule_rises_stays_level_and_falls(build):
    trainer = build(max_steps=10, learning_rate=0.006, warmup_steps=2, logging_steps=1)
    trainer.train()
    rates = [1000 * entry["learning_rate"] for entry in trainer.state.log_history if "learning_rate" in entry]
    assert rates == pytest.approx([3, 6, 6, 6, 6, 5, 4, 3, 2, 1])


@pytest.mark.parametrize(("steps", "every"), [(30, 50), (1000, 1000), (3000, 1000), (100_000, 10_000)])
def test_a_short_run_is_evaluated_less_often(tmp_path, steps, every):
    dev = {"en:de": [Example([4], [7] * 100)] * 1000}
    assert planning.intervals(MlmtTrainingArguments(tmp_path, batch_tokens=1000), steps, dev)[0] == every


def test_a_new_decoder_expects_each_groups_own_pieces(build, data):
    trainer, (corpus, tokenizer) = build(max_steps=1), data
    start_from_frequencies(trainer.model, trainer.setup.batch_plan())
    for output, pair in zip(trainer.model.decoder.output, corpus.pairs, strict=True):
        pieces = [piece for row in corpus["train"].of(pair) for piece in tokenizer.encode(row["tgt"])]
        shares = torch.bincount(torch.tensor(pieces), minlength=len(tokenizer)) / len(pieces)
        torch.testing.assert_close(output.bias.softmax(0), 0.9 * shares + 0.1 / len(shares), atol=0.01, rtol=0)


def test_tensorboard_gets_the_losses(build, tmp_path):
    trainer = build(max_steps=4, logging_steps=2, report_to="tensorboard")
    trainer.train()
    events = EventAccumulator(str(next(tmp_path.rglob("events.out.*")))).Reload()
    logged = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(logged)
    assert "eval/en:ru_loss" in events.Tags()["scalars"]
