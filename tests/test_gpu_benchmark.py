"""`python -m benchmarks.gpu` at a tiny size, on whatever device there is."""

import json
import subprocess
import sys
from pathlib import Path
from time import monotonic

import numpy as np
import psutil
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common.measuring import DEVICE
from benchmarks.gpu import decoding, importance, stopwatch
from benchmarks.gpu.__main__ import TINY
from benchmarks.gpu.peak import Peak, peak_of
from benchmarks.gpu.report import Report
from benchmarks.gpu.rows import ROWS, Row, Settings, in_starting_order
from benchmarks.gpu.scheduler import Limits, Task, run_all
from benchmarks.gpu.worker import measure
from benchmarks.gpu.workload import Workload

pytestmark = pytest.mark.filterwarnings("ignore::hf_mlmt.model.text.faults.TranslationWarning")
# At a tiny size, these do on a CPU what a row of another job does.
REPEATED = ("train-small", "train-base/stock+compiled", "fine-tune-600m/stock+compiled")


def workload(job, system):
    return Workload(Row(job, system, 1), TINY)


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(row, id=row.name, marks=[pytest.mark.slow] if row.compiles else [])
        for row in ROWS
        if not row.name.startswith(REPEATED)
    ],
)
def test_a_row_is_measured_after_its_turn_has_come(row, tmp_path):
    turns = []
    graphs = stopwatch.counters["stats"]["unique_graphs"]
    result = measure(row, TINY, tmp_path, lambda: turns.append(row))
    assert turns == [row]
    assert 0 < result["per second"] < result["flops"]
    assert (stopwatch.counters["stats"]["unique_graphs"] > graphs) == row.compiles
    assert "compiled while timed" not in result


def test_ours_and_stock_give_the_same_scores_and_translations():
    sides = workload("decode-base", "ours")
    examples = sides.examples(16)
    sources = sides.texts([example.source for example in examples])
    targets = sides.texts([example.target for example in examples])
    scores = {}
    translations = {}
    for system in ("ours", "stock"):
        scores[system] = importance.measure_with(workload("importance-base", system))(sources, targets)
        translations[system] = decoding.translate_with(workload("decode-base", system), "float32")(sources)
    for kind, expected in scores["stock"].items():
        np.testing.assert_allclose(scores["ours"][kind], expected, atol=1e-4)
    assert translations["ours"] == translations["stock"]
    assert {len(text.split()) for text in translations["ours"]} == {decoding.NEW_TOKENS}


@pytest.mark.parametrize("job", ["train-base", "fine-tune-600m"])
def test_the_operations_are_those_that_torch_counts(job):
    tiny = workload(job, "stock")
    ids = torch.full((1, 7), 9, device=DEVICE)
    model = tiny.stock_model().eval()
    with FlopCounterMode(display=False) as counter:
        model(ids, decoder_input_ids=ids[:, :5])
    counts = counter.get_flop_counts()["Global"]
    assert tiny.forward_flops(7, 5) == counts[torch.ops.aten.mm] + counts[torch.ops.aten.addmm]


def test_the_largest_model_has_the_weights_of_nllb_600m(monkeypatch):
    monkeypatch.setattr("benchmarks.gpu.workload.DEVICE", torch.device("meta"))
    model = Workload(Row("fine-tune-600m", "stock", 1), Settings()).stock_model()
    assert model.num_parameters() == 615_073_792


def test_only_the_work_after_the_warm_up_is_timed(monkeypatch):
    seconds = [0.0]
    for name in ("clock", "perf_counter"):
        monkeypatch.setattr(stopwatch, name, lambda: seconds[0])
    durations = iter([50, 9, 9, 3, *[0.5] * 4])

    def lap():
        seconds[0] += next(durations)
        return 100

    def wait_for_turn():
        seconds[0] += 70

    with pytest.raises(stopwatch.Timed) as timed:
        stopwatch.Stopwatch(2, wait_for_turn).repeat(lap, warm_up_laps=3)
    assert timed.value.speed == 200


@pytest.mark.parametrize(
    ("card", "teraflops"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H200 NVL", 835),
        ("NVIDIA A100-SXM4-40GB", 312),
        ("NVIDIA A100 80GB PCIe", 312),
        ("Tesla T4", 65),
        ("NVIDIA A10G", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ],
)
def test_a_known_card_has_its_makers_peak_and_any_other_is_measured(card, teraflops):
    peak = peak_of(card)
    assert peak.source.startswith("measured") == (teraflops is None)
    assert peak.flops == teraflops * 1e12 if teraflops else peak.flops > 0


def test_the_file_has_each_row_as_it_comes_with_its_ratios(tmp_path, capsys):
    report = Report(tmp_path / "gpu.json", {}, Peak(1000, "made up"))
    speeds = {"ours": 60, "stock": 20, "stock+compiled": 30}
    for count, (system, speed) in enumerate(speeds.items(), 1):
        outcome = {"per second": speed, "flops": 5 * speed, "unit": "tokens", "seconds to get ready": 1}
        report.add(Row("job", system, 1), outcome)
        assert f"{speed} tokens per second" in capsys.readouterr().out
        assert len(json.loads(report.file.read_text())["rows"]) == count
    report.add(Row("job", "stock+graphs", 1), {"error": "out of time"})
    ours = json.loads(report.file.read_text())["rows"]["job/ours"]
    assert (ours["share of peak"], ours["over eager stock"], ours["over the best stock"]) == (0.3, 3, 2)


def test_rows_that_compile_start_first_only_if_the_quick_ones_can_run_beside_them():
    for processes, first in [(1, "train-base/stock"), (8, "train-base/ours+compiled")]:
        ordered = in_starting_order(ROWS, processes)
        assert ordered[0].name == first
        assert len(ordered) == len(ROWS) == len(set(ordered))


SCRIPTS = {
    "hangs": "import time; time.sleep(600)",
    "fails": "raise SystemExit('no memory')",
    "fails in its turn": "print('ready', flush=True); input(); raise SystemExit('no luck')",
    "hangs in its turn": "import time; print('ready', flush=True); time.sleep(600)",
    "works": "print('ready', flush=True); input(); print('{\"speed\": 7}')",
    "sees the others": """
import json, psutil, time
print("ready", flush=True)
input()
others = [other for other in psutil.Process().parent().children() if "time.sleep(600)" in other.cmdline()[-1]]
others.remove(psutil.Process())
while any(other.status() != "stopped" for other in others):
    time.sleep(0.01)
print(json.dumps({"paused": len(others)}))
""",
}


def outcomes(tmp_path, seconds_by_name, limits):
    tasks = [
        Task(name, [sys.executable, "-c", SCRIPTS[name]], 6, seconds, tmp_path / name)
        for name, seconds in seconds_by_name.items()
    ]
    children = set(psutil.Process().children())
    found = dict(run_all(tasks, limits))
    assert set(psutil.Process().children()) <= children
    return found


def test_a_row_that_fails_or_hangs_says_so_and_the_others_go_on(tmp_path):
    tasks = {"hangs": 0.1, "fails": 60, "fails in its turn": 60, "works": 60}
    found = outcomes(tmp_path, tasks, Limits(monotonic() + 600, 4, gibibytes=10, turn_seconds=60))
    assert list(found) == list(tasks)  # The memory has room for one at a time.
    assert found["hangs"]["error"].startswith("out of time")
    assert found["fails"]["error"].startswith("failed: no memory")
    assert found["fails in its turn"]["error"].startswith("failed: no luck")
    assert found["works"]["speed"] == 7


def test_the_deadline_ends_every_row(tmp_path):
    found = outcomes(
        tmp_path, {"hangs in its turn": 600, "hangs": 600, "works": 600}, Limits(monotonic() + 1, 2, 99, 600)
    )
    assert all(outcome["error"].startswith("out of time") for outcome in found.values())
    assert found["works"]["error"] == "out of time: not started"


def test_the_others_are_paused_while_a_row_is_timed(tmp_path):
    tasks = [
        Task(name, [sys.executable, "-c", SCRIPTS[name]], 1, 600, tmp_path / name)
        for name in ("hangs", "sees the others")
    ]
    running = run_all(tasks, Limits(monotonic() + 600, 2, 99, 60))
    _, outcome = next(running)
    running.close()
    assert outcome["paused"] == 1


@pytest.mark.slow
def test_the_command_needs_no_network_and_neither_of_the_large_libraries(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(vl_convert=None, ctranslate2=None)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    names = ["decode-base/stock+small-batches", "decode-base/ours+float32"]
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--out", str(tmp_path), *names]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = json.loads((tmp_path / "gpu.json").read_text())["rows"]
    assert rows[names[1]]["over the best stock"] == rows[names[1]]["per second"] / rows[names[0]]["per second"]
    assert done.stdout.count("of peak") == 2
