"""After a kill, a full disk or a cut file, the same command ends with the same bytes as an unbroken one."""

import json
import random
import signal
from pathlib import Path

import pytest

from tests.faults import child
from tests.toy import SETTINGS

RUN = [*SETTINGS, "model.sharing=key_query", "model.dropout=0.1", "training.ema_decay=0.9"]
RUN += ["training.max_steps=24", "training.save_steps=5", "training.eval_steps=7"]
COMPARED = ("model.safetensors", "checkpoints/checkpoint-24/model.safetensors", "tokenizer.json", "recipe.yaml")


def training(corpus, out):
    return ["train", "--data", corpus, "--pairs", "en:de,en:ru", "--out", out, *RUN]


def unbroken(command, out):
    done = child.mlmt(*command(out))
    assert done.code == 0, done.err
    done.out = out
    return done


@pytest.fixture(scope="module")
def whole(corpus, tmp_path_factory):
    return unbroken(lambda out: training(corpus, out), tmp_path_factory.mktemp("whole") / "run")


def last_checkpoint(out):
    return max((int(path.name.partition("-")[2]) for path in out.glob("checkpoints/checkpoint-*")), default=0)


def assert_goes_on(corpus, out, whole):
    last, was_done = last_checkpoint(out), (out / "summary.json").exists()
    done = child.mlmt(*training(corpus, out))
    assert done.code == 0, done.err
    assert done.moments.count("step") == 24 - last
    summary, expected = (json.loads((folder / "summary.json").read_text()) for folder in (out, whole.out))
    assert was_done or summary["resumed_from_step"] == last
    assert summary | dict.fromkeys(["resumed_from_step", "train_seconds"]) == expected | dict.fromkeys(
        ["resumed_from_step", "train_seconds"]
    )
    for name in COMPARED:
        assert (out / name).read_bytes() == (whole.out / name).read_bytes(), name
    assert not list(out.rglob(".mlmt-partial*"))


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 20))])
def test_sigkill(seed, corpus, whole, tmp_path):
    """In turn: in a step, while a checkpoint is written, as one gets or loses its name, and anywhere else."""
    rng, kinds = random.Random(seed), {}
    for position, moment in enumerate(whole.moments):
        in_checkpoint = "/checkpoints/" in moment
        renames = moment.startswith("os.rename") and Path(moment).name.startswith("checkpoint-")
        kinds.setdefault(0 if moment == "step" else 2 if renames else 1 if in_checkpoint else 3, []).append(position)
    at, delay = rng.choice(kinds[seed % 4]), rng.random() / 200 if seed % 4 < 2 else 0
    assert child.mlmt(*training(corpus, tmp_path / "run"), kill_at=at, delay=delay).code == -signal.SIGKILL
    assert_goes_on(corpus, tmp_path / "run", whole)


@pytest.mark.slow
def test_one_run_killed_again_and_again(corpus, whole, tmp_path):
    rng, kills = random.Random(0), 0
    while child.mlmt(*training(corpus, tmp_path / "run"), kill_at=rng.randrange(len(whole.moments) // 3)).code:
        kills += 1
    assert kills >= 5
    assert (tmp_path / "run" / COMPARED[0]).read_bytes() == (whole.out / COMPARED[0]).read_bytes()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_a_save_stops_after_it(number, corpus, whole, tmp_path):
    at = next(position for position, moment in enumerate(whole.moments) if "checkpoint-10" in moment)
    stopped = child.mlmt(*training(corpus, tmp_path / "run"), kill_at=at, number=number)
    assert (stopped.code, last_checkpoint(tmp_path / "run")) == (128 + number, 10)
    assert_goes_on(corpus, tmp_path / "run", whole)


@pytest.mark.parametrize("too_large", ["modeling_mlmt.py", "model.safetensors", "optimizer.pt"])
def test_a_full_disk(too_large, corpus, whole, tmp_path, mlmt):
    out, steps = tmp_path / "run", [position for position, moment in enumerate(whole.moments) if moment == "step"]
    child.mlmt(*training(corpus, out), kill_at=steps[7])
    failed = child.mlmt(
        *training(corpus, out), file_bytes=(out / "checkpoints/checkpoint-5" / too_large).stat().st_size - 1
    )
    assert failed.code == 1
    assert "Error: Cannot write" in failed.err and "the disk is full" in failed.err and "Traceback" not in failed.err
    assert last_checkpoint(out) == 5
    assert not list(out.rglob(".mlmt-partial*"))
    for model in (out, out / "checkpoints/checkpoint-5"):
        assert mlmt("translate", model, "--to", "de", stdin="one").out.count("\n") == 1
    assert_goes_on(corpus, out, whole)


def test_a_cut_result_is_named(corpus, whole, tmp_path):
    child.mlmt(*training(corpus, out := tmp_path / "run"), kill_at=len(whole.moments) - 2)
    (out / "model.safetensors").write_bytes(b"cut")
    failed = child.mlmt(*training(corpus, out))
    assert failed.code == 2
    assert "its model is damaged or missing" in failed.err


def assert_survives(command, files, kills, tmp_path):
    whole = unbroken(command, tmp_path / "whole/out")
    expected = {path.relative_to(whole.out): path.read_bytes() for name in files for path in whole.out.glob(name)}
    assert len(expected) >= len(files)
    rng, writes = random.Random(0), [n for n, moment in enumerate(whole.moments) if moment.startswith("os.rename")]
    for number in range(kills):
        out, share = tmp_path / f"{number}/out", writes[number * len(writes) // kills :][: len(writes) // kills]
        assert child.mlmt(*command(out), kill_at=rng.choice(share)).code == -signal.SIGKILL
        if number % 2:
            assert "the disk is full" in child.mlmt(*command(out), file_bytes=20_000).err
        unbroken(command, out)
        assert {name: (out / name).read_bytes() for name in expected} == expected


@pytest.mark.slow
def test_an_analysis(trained, corpus, tmp_path):
    def command(out):
        return ["analyze", trained, "--data", corpus, "--out", out, "--sentences", 20]

    assert_survives(command, ["importance.json", "findings.json", "tables/*.csv", "figures/*.svg"], 5, tmp_path)


@pytest.mark.slow
def test_a_study(corpus, tmp_path):
    def command(out):
        settings = [*SETTINGS, "training.max_steps=30", "study.tuning.max_steps=4", "training.learning_rate=0.03"]
        settings += ["study.sentences=10", "study.languages=de", "study.conditions=with_related"]
        return ["run", "sample/related", "--out", out, f"data.source={corpus}", "data.pairs=de:en,nl:en", *settings]

    assert_survives(command, ["results.json", "results.md", "agreement/*.svg"], 5, tmp_path)
