"""What an Accelerate config asks for is followed or refused, and two launchers work as two machines."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
import yaml
from accelerate.commands import launch
from accelerate.utils import launch as environments

from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus
from hf_mlmt.cli.commands import COMMANDS
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.training.setup import _suited_to
from tests.toy import SETTINGS, random_model

CONFIGS = Path(__file__).parents[2] / "recipes/accelerate"
TENSOR_PARALLEL = {
    "distributed_type": "FSDP",
    "fsdp_config": {"fsdp_version": 2},
    "parallelism_config": {"parallelism_config_tp_size": 2},
}


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """Gives this process the variables that Accelerate's own launcher makes of a shipped config with some changes."""

    def set_variables(name="one_machine", **changes):
        file = tmp_path / "config.yaml"
        file.write_text(yaml.safe_dump(yaml.safe_load((CONFIGS / f"{name}.yaml").read_text()) | changes))
        words = ["--config_file", str(file), "--machine_rank", "0", "script.py"]
        args, _, _ = launch._validate_launch_command(launch.launch_command_parser().parse_args(words))
        monkeypatch.setattr(environments, "is_port_in_use", lambda port: False)
        if args.use_deepspeed:
            args.deepspeed_fields_from_accelerate_config = ""
            _, variables = environments.prepare_deepspeed_cmd_env(args)
        else:
            variables = environments.prepare_multi_gpu_env(args)
        for variable, value in variables.items():
            if variable.startswith(("ACCELERATE_", "PARALLELISM_")):
                monkeypatch.setenv(variable, value)

    return set_variables


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("FSDP", {"distributed_type": "FSDP"}),
        ("DeepSpeed", {"distributed_type": "DEEPSPEED"}),
        ("Megatron-LM", {"distributed_type": "MEGATRON_LM"}),
        ("tensor parallelism", TENSOR_PARALLEL),
    ],
)
def test_a_sharded_launch_is_refused_by_name_before_any_group_is_joined(launched, mlmt, monkeypatch, name, config):
    launched(**config)
    monkeypatch.setattr("hf_mlmt.hardware.PartialState", lambda **_: pytest.fail("A group was joined."))
    for command in COMMANDS:
        assert name in mlmt(command, code=2).err
    for call in (MlmtTrainingArguments, processes):
        with pytest.raises(UserError, match=name):
            call()


@pytest.mark.parametrize(
    ("name", "config", "precision", "expected"),
    [
        ("one_machine", {"mixed_precision": "bf16"}, "auto", torch.bfloat16),
        ("one_machine", {"mixed_precision": "bf16"}, "bfloat16", torch.bfloat16),
        ("one_machine", {"mixed_precision": "no"}, "auto", torch.float32),
        ("one_machine", {}, "float32", torch.float32),
        ("two_machines", {}, "bfloat16", torch.bfloat16),
    ],
)
def test_the_step_has_the_precision_that_the_arguments_say(
    launched, corpus, monkeypatch, tmp_path, name, config, precision, expected
):
    launched(name, **config)
    monkeypatch.setattr("hf_mlmt.training.arguments.quickest_precision", lambda device: "float32")
    tokenizer = load_corpus(corpus, "en:de").train_tokenizer(400)
    args = MlmtTrainingArguments(tmp_path / "run", precision=precision, use_cpu=True)
    trainer = MlmtTrainer(random_model(vocab_size=len(tokenizer)), args, processing_class=tokenizer)
    with trainer.compute_loss_context_manager():
        assert (torch.eye(2) @ torch.eye(2)).dtype == expected
    assert args.bf16 == (expected == torch.bfloat16)


@pytest.mark.parametrize(
    ("mixed_precision", "precision", "message"),
    [
        ("bf16", "float32", "mixed_precision asks for bfloat16, and training.precision for float32"),
        ("fp16", "bfloat16", "mixed_precision asks for float16, and training.precision for bfloat16"),
        ("fp8", "auto", "mixed_precision: fp8"),
    ],
)
def test_two_precisions_are_refused_before_data_is_read(
    mlmt, monkeypatch, tmp_path, mixed_precision, precision, message
):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", mixed_precision)
    command = ["train", "--data", tmp_path / "missing", "--pairs", "en:de", "--out", tmp_path / "run"]
    assert message in mlmt(*command, f"training.precision={precision}", code=2).err
    with pytest.raises(UserError, match=message):
        MlmtTrainingArguments(precision=precision)


def test_a_configs_float16_is_refused_where_it_cannot_be_followed(launched):
    on_old_card = MlmtTrainingArguments().with_settings({"training.fp16": True})
    launched(mixed_precision="fp16")
    with pytest.raises(UserError, match="needs a GPU.*Accelerate config"):
        MlmtTrainingArguments(use_cpu=True)
    with pytest.raises(UserError, match="training.precision for bfloat16"):
        MlmtTrainingArguments(bf16=True)
    with pytest.raises(UserError, match="overflows in float16"):
        _suited_to(on_old_card, random_model(scale_attention=False).config, has_dev=False)


# `mlmt`, except that it says when it has come to the place in STALL, where it stays until it is stopped.
STALLING_MLMT = """
import os, sys, time
from pathlib import Path
from torch.optim.optimizer import register_optimizer_step_post_hook
from hf_mlmt.cli.main import main
from hf_mlmt.training.dev import scores

place = os.environ["STALL"]
marker = Path(sys.argv[0]).with_name(place)
collate = scores.collate
steps = []

def step(*_):
    steps.append(1)
    if place == "step" and len(steps) == 3 and os.environ["RANK"] == "1":
        marker.touch()
        while marker.exists():
            time.sleep(0.05)

def stalling_collate(*arguments):
    if place == "evaluation" and os.environ["RANK"] == "0":
        marker.touch()
        time.sleep(600)
    return collate(*arguments)

register_optimizer_step_post_hook(step)
scores.collate = stalling_collate
main()
"""


@contextmanager
def two_machines(script, stall, arguments):
    """Starts the two launchers that docs/training.md gives, both on this machine's loopback address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--config_file", CONFIGS / "two_machines.yaml", "--num_processes", 2]
    options += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "STALL": stall}
    environment["PET_LOCAL_ADDR"] = "127.0.0.1"
    launchers = []
    try:
        for rank in (0, 1):
            command = [sys.executable, "-m", launch.__name__, *options, "--machine_rank", rank, script, *arguments]
            with script.with_name(f"log-{rank}").open("w") as log:
                launchers.append(psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log))
        yield launchers
    finally:
        for launcher in launchers:
            if launcher.is_running():
                for process in [*launcher.children(recursive=True), launcher]:
                    process.kill()


def wait_until(condition, launchers, log):
    while not condition():
        assert all(launcher.poll() is None for launcher in launchers), log.read_text()
        time.sleep(0.05)


@pytest.mark.slow
def test_two_machines_are_stopped_by_sigterm_and_resume_to_the_same_bytes(corpus, tmp_path):
    script = tmp_path / "stalling_mlmt.py"
    script.write_text(STALLING_MLMT)
    settings = [*SETTINGS, "training.batch_tokens=12", "model.sharing=key_query", "model.dropout=0.3"]
    settings += ["training.max_steps=10", "training.eval_steps=7", "training.ema_decay=0.5"]
    settings += ["training.gradient_accumulation_steps=2", "training.optimizer=adamw"]
    training = ["train", "--data", corpus, "--pairs", "en:de,en:ru", *settings, "--out"]
    whole = tmp_path / "whole"
    broken = tmp_path / "broken"
    log = tmp_path / "log-0"

    # Only the second machine gets the signal: first in a step, and then while it waits for the first to score dev.
    for stall, step in [("step", 3), ("evaluation", 7)]:
        with two_machines(script, stall, [*training, broken]) as launchers:
            wait_until((tmp_path / stall).exists, launchers, log)
            launchers[1].send_signal(signal.SIGTERM)
            wait_until(lambda: "closing signal" in (tmp_path / "log-1").read_text(), launchers[:1], log)
            (tmp_path / stall).unlink()
            assert all(launcher.wait(60) for launcher in launchers)
        assert f"Stopped and saved at step {step}." in log.read_text()
        assert "SIGKILL" not in (tmp_path / "log-1").read_text()

    for out in (broken, whole):
        with two_machines(script, "none", [*training, out]) as launchers:
            assert [launcher.wait(200) for launcher in launchers] == [0, 0], log.read_text()
    assert "on 2 x cpu" in log.read_text()
    for name in ("model.safetensors", "checkpoints/checkpoint-10/model.safetensors", "recipe.yaml"):
        assert (broken / name).read_bytes() == (whole / name).read_bytes(), name
    resumed, expected = (json.loads((out / "summary.json").read_text()) for out in (broken, whole))
    assert resumed["resumed_from_step"] == 7
    assert (resumed["target_tokens"], resumed["dev_loss"]) == (expected["target_tokens"], expected["dev_loss"])
