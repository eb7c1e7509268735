"""A GPU against the CPU. Each command runs in a process of its own, since a process keeps its first device."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import TrainerCallback

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from hf_mlmt.analysis.folder import AnalysisFolder
from tests.toy import SETTINGS, random_model, training_batch

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
TRAINING = [*SETTINGS, "model.dropout=0", "training.max_steps=100", "training.save_steps=50"]


def command(device, *arguments, stdin=""):
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    words = [sys.executable, "-m", "hf_mlmt", *map(str, arguments)]
    done = subprocess.run(words, input=stdin, env=os.environ | hidden, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def data(corpus):
    return ["--data", corpus, "--pairs", "en:de,en:ru"]


@pytest.fixture(scope="module")
def cpu_loss(data, tmp_path_factory):
    command("cpu", "train", *data, "--out", out := tmp_path_factory.mktemp("cpu"), *TRAINING)
    return summary(out)["dev_loss"]


@pytest.mark.parametrize("precision", ["float32", "auto", "float16"])
def test_training_and_resuming_reach_the_cpus_loss(data, cpu_loss, tmp_path, precision):
    train = ["train", *data, "--out", tmp_path, *TRAINING, f"training.precision={precision}"]
    command("cuda", *train)
    whole = summary(tmp_path)["dev_loss"]
    assert whole == pytest.approx(cpu_loss, rel=0.1)
    (tmp_path / "summary.json").unlink()
    shutil.rmtree(tmp_path / "checkpoints/checkpoint-100")
    command("cuda", *train)
    assert summary(tmp_path)["resumed_from_step"] == 50
    assert summary(tmp_path)["dev_loss"] == pytest.approx(whole, rel=0.02)  # a GPU's sums are in no fixed order


def test_gnmt_trains_and_loads_its_result(data, tmp_path):
    command("cuda", "train", *data, "--out", tmp_path, *TRAINING, "model.architecture=gnmt")
    assert command("cuda", "translate", tmp_path, "--to", "de", stdin="two six").stdout.strip()


def test_head_importance_and_specializing_give_the_cpus_results(trained, data, tmp_path):
    importance, losses = [], []
    for device in ("cpu", "cuda"):
        command(device, "analyze", trained, *data, "--out", tmp_path / device, "--sentences", 50, "--budget", 0)
        scores = AnalysisFolder(tmp_path / device).importance().values()
        importance.append(torch.cat([torch.as_tensor(heads).flatten() for kinds in scores for heads in kinds.values()]))
        settings = ["--budget", 0.25, "training.max_steps=20", "training.precision=float32"]
        command(device, "specialize", trained, *data, "--out", tmp_path / f"split-{device}", *settings)
        losses.append(summary(tmp_path / f"split-{device}")["dev_loss"])
    torch.testing.assert_close(*importance, atol=1e-3, rtol=0)
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_both_engines_give_the_cpus_text(trained, corpus, engine):
    text = (corpus / "test.en").read_text() + "two <b>six</b> one\n"
    cpu, gpu = (
        command(on, "translate", trained, "--to", "de", "--engine", engine, stdin=text) for on in ("cpu", "cuda")
    )
    assert gpu.stdout == cpu.stdout
    if "no cuBLAS 12" in gpu.stderr:
        pytest.skip("CTranslate2 ran on the CPU, as cuBLAS 12 is not installed")


@pytest.mark.parametrize("bfloat16", [False, True])
def test_fused_attention_gives_the_cpus_loss_and_gradients(bfloat16):
    found = []
    for device in ("cpu", "cuda"):
        model = random_model("key_query").to(device)
        with (
            torch.autocast(device, torch.bfloat16, enabled=bfloat16 and device == "cuda"),
            sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]),
        ):
            loss = model(**model.packed_inputs(**training_batch())).loss
        loss.backward()
        found.append((loss.item(), torch.cat([weight.grad.flatten().cpu() for weight in model.parameters()])))
    assert found[1][0] == pytest.approx(found[0][0], rel=0.02 if bfloat16 else 1e-4)
    assert torch.cosine_similarity(found[0][1], found[1][1], dim=0) > (0.98 if bfloat16 else 0.9999)


def test_the_trainer_waits_for_the_gpu_only_to_report(corpus, tmp_path):
    class Strict(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            torch.cuda.set_sync_debug_mode("error" if 3 <= state.global_step < 8 else "default")

    data = load_corpus(corpus, "en:de,en:ru")
    tokenizer, args = data.train_tokenizer(400), MlmtTrainingArguments(tmp_path, max_steps=10, batch_tokens=100)
    model = random_model("key_query", vocab_size=len(tokenizer), language_tags={"de": 4, "ru": 5})
    trainer = MlmtTrainer(model, args, train_dataset=data["train"], processing_class=tokenizer, callbacks=[Strict()])
    try:
        assert trainer.train().global_step == 10
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (model.device.type, args.bf16) == ("cuda", torch.cuda.is_bf16_supported(including_emulation=False))


def test_the_gpu_translates(trained):
    found = pipeline(model=trained, device="cuda")(["two six one", "four"], tgt_lang=["de", "nl"])
    assert [result["translation_text"] for result in found] == ["zwei sechs eins", "vier"]


def test_a_signal_in_a_step_rewinds_the_gpus_dropout(corpus, tmp_path):
    states = {}

    class Stopping(TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            states[state.global_step] = torch.cuda.get_rng_state()

        def on_substep_end(self, args, state, control, **_):
            if state.global_step == 3:
                os.kill(os.getpid(), signal.SIGTERM)

    data = load_corpus(corpus, "en:de,en:ru")
    tokenizer = data.train_tokenizer(400)
    args = MlmtTrainingArguments(tmp_path, max_steps=10, batch_tokens=100, gradient_accumulation_steps=2)
    model = random_model(vocab_size=len(tokenizer), language_tags={"de": 4, "ru": 5}, dropout=0.3)
    trainer = MlmtTrainer(model, args, train_dataset=data["train"], processing_class=tokenizer, callbacks=[Stopping()])
    with pytest.raises(KeyboardInterrupt, match="saved at step 3"):
        trainer.train()
    saved = torch.load(tmp_path / "checkpoints/checkpoint-3/rng_state.pth", weights_only=False)
    assert torch.equal(saved["cuda"], states[3])
