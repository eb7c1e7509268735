"""Peak memory of one pass from a text encoder's stored states, on a corpus and on ten times that corpus."""

import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from benchmarks.common.measuring import Result, status_mib
from benchmarks.common.timed_run import MLMT
from benchmarks.common.workload import write_lines
from hf_mlmt.storage.versions import read_json

STRIDES = {"a tenth": 10, "all": 1}  # Every so many lines of the corpus are trained on.
NARROW_ENCODER = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 4}
# Nothing that follows the corpus's size by default may differ between the two runs.
SETTINGS = [
    "model.encoder_layers=1",
    "model.d_model=32",
    "model.decoder_layers=1",
    "model.decoder_ffn_dim=64",
    "model.decoder_attention_heads=2",
    "model.vocab_size=2000",
    "training.frozen_layers=1",
    "training.cache_states=true",
    "training.batch_tokens=2048",
    "training.epochs=1",
    "training.eval_sentences=20",
    "training.selection_sentences=0",
    "training.tuning_sentences=0",
]
POLL_SECONDS = 0.02


def measure(corpus: Path, encoder: str, runs: Path) -> Result:
    """Train into English on the pairs' folders in `corpus`, from random weights under this encoder's tokenizer."""
    runs.mkdir(parents=True, exist_ok=True)
    result = {}
    with TemporaryDirectory(dir=runs) as name:
        folder = Path(name).resolve()
        _write_narrow_encoder(encoder, folder / "encoder")
        for label, stride in STRIDES.items():
            pairs = _write_corpus(corpus, folder / label / "corpus", stride)
            result[label] = {"sentence pairs": pairs, **_train(folder / label, folder / "encoder")}
    return result


def _write_narrow_encoder(encoder: str, folder: Path) -> None:
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.from_pretrained(encoder, **NARROW_ENCODER)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)


def _write_corpus(corpus: Path, folder: Path, stride: int) -> int:
    """Copy a corpus with only some of its training lines, and return the number of training pairs."""
    pairs = 0
    for file in corpus.glob("*/*"):
        copy = folder / file.relative_to(corpus)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.stem != "train":
            shutil.copyfile(file, copy)
            continue
        lines = file.read_text(encoding="utf-8").removesuffix("\n").split("\n")[::stride]
        write_lines(copy, lines)
        if file.suffix == ".en":
            pairs += len(lines)
    return pairs


def _train(folder: Path, encoder: Path) -> Result:
    """Return the run's anonymous memory. The pages of mapped files do not count, since the system can drop them."""
    out = folder / "model"
    cache = folder / "cache"
    command = ["train", f"--data={folder / 'corpus'}", "--pairs=all:en", f"--out={out}"]
    command += [f"training.init_from={encoder}", *SETTINGS]
    peak = 0
    with subprocess.Popen([*MLMT, *command], env=os.environ | {"HF_DATASETS_CACHE": str(cache)}) as process:
        while process.poll() is None:
            peak = max(peak, status_mib("RssAnon", process.pid))
            sleep(POLL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {
        "steps": read_json(out / "summary.json")["steps"],
        "MiB of states": round(states_bytes(cache) / 2**20),
        "peak MiB": peak,
    }


def states_bytes(cache: Path) -> int:
    """Return the size of all the stored states in a cache."""
    return sum(file.stat().st_size for file in cache.glob("hf_mlmt/*/states-*/*"))
