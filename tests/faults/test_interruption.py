"""A signal stops a run within one batch, wherever it comes, and the resumed run ends as an unbroken one does."""

import json
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.distributed import HashStore
from transformers import TrainerCallback

from hf_mlmt import MlmtConfig, MlmtForConditionalGeneration, MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.signals import Agreement
from hf_mlmt.training.dev import scores, search_tuning
from tests.toy import SHAPE

SLOW = pytest.mark.slow
RUN = {"batch_tokens": 60, "precision": "float32", "max_steps": 6, "eval_steps": 2, "save_steps": 100}
RUN |= {"ema_decay": 0.9, "logging_steps": 2, "eval_sentences": 4, "tuning_sentences": 0, "selection_sentences": 0}
# Nothing improves, so both models translate at step 4, and then the run ends.
STALLED = {"learning_rate": 1e-30, "ema_decay": None, "patience": 1, "selection_sentences": 2}


@pytest.fixture(scope="module")
def data(corpus):
    loaded = load_corpus(corpus, "en:de,en:ru")
    return loaded, loaded.train_tokenizer(400)


@pytest.fixture
def build(data, tmp_path):
    def trainer(name, compute_metrics=None, **arguments):
        corpus, tokenizer = data
        torch.manual_seed(0)
        config = MlmtConfig(**SHAPE, vocab_size=len(tokenizer), language_tags={"de": 4, "ru": 5}, dropout=0.3)
        return MlmtTrainer(
            MlmtForConditionalGeneration(config),
            MlmtTrainingArguments(tmp_path / name, **RUN | arguments),
            train_dataset=corpus["train"],
            eval_dataset=corpus["dev"],
            processing_class=tokenizer,
            compute_metrics=compute_metrics,
        )

    return trainer


def signal_in(monkeypatch, owner, name, trainer, step):
    """Send SIGTERM from a function's first call at a step. The list that is returned gets its calls from then on."""
    function = getattr(owner, name)
    calls = []

    def signalling(*arguments, **options):
        if calls or trainer.state.global_step == step:
            calls.append(name)
        if len(calls) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, signalling)
    return calls


def ending(trainer):
    """What a run leaves: its result, its last checkpoint's weights, its scores and its count of tokens."""
    last = trainer.setup.out / f"checkpoints/checkpoint-{trainer.state.global_step}"
    manifest = json.loads((last / "manifest.json").read_text())
    return {
        "weights": [(folder / "model.safetensors").read_bytes() for folder in (trainer.setup.out, last)],
        "scores": [(entry["step"], entry["eval_loss"]) for entry in trainer.state.log_history if "eval_loss" in entry],
        "manifest": (manifest["step"], manifest["finished"], manifest["tally"]["target_tokens"]),
    }


@pytest.mark.parametrize(
    ("owner", "function", "step", "arguments"),
    [
        pytest.param(MlmtTrainer, "training_step", 3, {"gradient_accumulation_steps": 3}, id="in a step"),
        pytest.param(scores, "collate", 4, {}, id="in an evaluation"),
        pytest.param(scores, "collate", 6, {}, id="in the last evaluation", marks=SLOW),
        pytest.param(scores, "collate", 0, {"eval_on_start": True}, id="in the first evaluation", marks=SLOW),
        pytest.param(scores, "decode", 4, STALLED, id="in the translations before an early stop"),
        pytest.param(
            MlmtTrainer,
            "prediction_step",
            2,
            {"compute_metrics": lambda _: {"one": 1.0}, "eval_sentences": 10},
            id="in a user's metrics",
            marks=SLOW,
        ),
    ],
)
def test_long_work_is_given_up_and_done_again(build, monkeypatch, owner, function, step, arguments):
    whole = build("whole", **arguments)
    whole.train()
    stopped = build("run", **arguments)
    message = f"saved at step {step}" if step else "before the first step"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match=message):
        calls = signal_in(patch, owner, function, stopped, step)
        stopped.train()
    assert calls == [function]
    resumed = build("run", **arguments)
    assert resumed.train(resume_from_checkpoint=True).metrics["resumed_from_step"] == step
    assert ending(resumed) == ending(whole)
    assert resumed.state.global_step == (4 if arguments is STALLED else 6)


def test_a_signal_in_the_last_save_does_not_wait_for_the_tuning(build, monkeypatch):
    class SignalAtTheEnd(TrainerCallback):
        def on_train_end(self, *_, **__):
            os.kill(os.getpid(), signal.SIGTERM)

    searches = []
    monkeypatch.setattr(search_tuning, "translation_quality", lambda *_, tuned_search: searches.append(1) or 0.0)
    stopped = build("run", tuning_sentences=2)
    stopped.add_callback(SignalAtTheEnd())
    with pytest.raises(KeyboardInterrupt, match="saved at step 6"):
        stopped.train()
    assert not searches
    assert build("run", tuning_sentences=2).train(resume_from_checkpoint=True).global_step == 6
    assert searches


@pytest.mark.parametrize("seed", range(20))
def test_processes_in_any_order_stop_at_the_first_check_that_none_has_passed(seed):
    rng = random.Random(seed)
    store = HashStore()
    agreements = [Agreement(store, 3) for _ in range(3)]
    checks = [0, 0, 0]
    running = [0, 1, 2]
    signalled_at = rng.randrange(10)
    expected = None
    while running:
        rank = rng.choice(running)
        has_signal = rank == 2 and checks[2] >= signalled_at
        if has_signal and expected is None:
            expected = max(checks) + 1
        checks[rank] += 1
        stop = agreements[rank].check(signal.SIGTERM if has_signal else 0)
        if stop:
            assert stop == signal.SIGTERM
            running.remove(rank)
    assert checks == [expected] * 3


def test_a_process_that_waits_for_another_passes_its_signal_on():
    store = HashStore()
    waiting = Agreement(store, 2)
    working = Agreement(store, 2)
    signals = iter([0, 0])
    with ThreadPoolExecutor(1) as pool:
        meeting = pool.submit(waiting.meet, lambda: next(signals, signal.SIGTERM))
        while not working.announced():
            assert not meeting.done()
        working.meet(lambda: 0)
    assert working.check(0) == waiting.check(signal.SIGTERM) == signal.SIGTERM
