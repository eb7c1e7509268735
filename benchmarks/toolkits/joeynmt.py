"""JoeyNMT."""

import re
from pathlib import Path

from benchmarks.common.workload import write_lines
from benchmarks.toolkits.toolkit import Report, Setup, Toolkit, read_reports

_START = re.compile(r"(\S+ \S+) - INFO - .* EPOCH 1\n")
_STEP = re.compile(r"(\S+ \S+) - INFO - .* Step: +(\d+),.*Tokens per Sec: +(\d+)")


class JoeyNmt(Toolkit):
    name = "joeynmt"
    version = "2.3.0"
    undeclared_dependencies = ("importlib_metadata",)

    def train(self, setup: Setup, steps: int, snapshots: int, out: Path) -> list[Report]:
        out.mkdir(parents=True, exist_ok=True)
        for side in ("src", "tgt"):
            files = [self.text / f"{pair.src}.{side}" for pair in self.workload.corpus.pairs]
            lines = [line for file in files for line in file.read_text(encoding="utf-8").split("\n")[:-1]]
            write_lines(out / f"train.{side}", lines)
            write_lines(out / f"dev.{side}", lines[:1])  # JoeyNMT requires a dev set.
        text = {"level": "word", "max_length": 256, "voc_file": str(self.text / "vocabulary")}
        stack = {
            "type": "transformer",
            "num_heads": 8,
            "embeddings": {"embedding_dim": setup.width, "scale": True},
            "hidden_size": setup.width,
            "ff_size": setup.ffn,
            "dropout": setup.dropout,
            "layer_norm": "pre",
        }
        config = {
            "name": "baseline",
            "model_dir": str(out / "model"),
            "use_cuda": False,
            "data": {
                "train": str(out / "train"),
                "dev": str(out / "dev"),
                "src": {"lang": "src", **text},
                "trg": {"lang": "tgt", **text},
            },
            "testing": {"eval_metrics": ["bleu"], "max_output_length": 5},
            "training": {
                "overwrite": True,
                "updates": steps,
                "epochs": steps,
                "batch_type": "token",
                "batch_size": setup.batch_tokens,
                "normalization": "tokens",
                "scheduling": "warmupinversesquareroot",
                "learning_rate": setup.learning_rate,
                "learning_rate_min": 0.0,
                "learning_rate_warmup": steps // 10,
                "label_smoothing": 0.1,
                "logging_freq": 10,
                "validation_freq": steps // snapshots,
                "print_valid_sents": [],
            },
            "model": {
                "tied_embeddings": True,
                "tied_softmax": True,
                "encoder": {"num_layers": setup.encoder_layers, **stack},
                "decoder": {"num_layers": setup.decoder_layers, **stack},
            },
        }
        log = self.call("-m", "joeynmt", "--skip-test", "train", config=config, folder=out)
        return read_reports(log, _START, _STEP)
