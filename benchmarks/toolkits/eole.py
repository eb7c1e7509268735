"""eole, the successor of OpenNMT-py."""

import re
from pathlib import Path

from benchmarks.common.workload import write_lines
from benchmarks.toolkits.toolkit import Report, Setup, Toolkit, read_reports

_START = re.compile(r"\[(\S+ \S+) INFO\] Start training loop")
_STEP = re.compile(r"\[(\S+ \S+) INFO\] Step +(\d+)/.*/ *(\d+) tok/s")


class Eole(Toolkit):
    name = "eole"
    version = "0.6.4"
    undeclared_dependencies = ("aiohttp",)

    def train(self, setup: Setup, steps: int, snapshots: int, out: Path) -> list[Report]:
        train = self.workload.corpus["train"]
        corpora = {
            pair.src: {
                "path_src": str(self.text / f"{pair.src}.src"),
                "path_tgt": str(self.text / f"{pair.src}.tgt"),
                "weight": round(len(train.of(pair)) ** 0.5 / 10),  # temperature 2
            }
            for pair in train.pairs
        }
        model = {
            "architecture": "transformer",
            "hidden_size": setup.width,
            "transformer_ff": setup.ffn,
            "heads": 8,
            "encoder": {"layers": setup.encoder_layers},
            "decoder": {"layers": setup.decoder_layers},
            # hf_mlmt's model has rotary positions and scaled embeddings too.
            "embeddings": {"word_vec_size": setup.width, "position_encoding_type": "Rotary", "normalize": True},
            "rope_config": {"rotary_theta": 1000},
            "share_embeddings": True,
            "share_decoder_embeddings": True,
        }
        training = {
            "model_path": str(out / "model"),
            "train_steps": steps,
            "save_checkpoint_steps": steps // snapshots,
            "batch_type": "tokens",
            "batch_size": setup.batch_tokens,
            "bucket_size": 8192,
            "num_workers": 0,
            "normalization": "tokens",
            "optim": "adamw",
            "adam_beta2": 0.98,
            "weight_decay": 0.1,
            "learning_rate": setup.learning_rate,
            "decay_method": "cosine",
            "warmup_steps": steps // 10,
            "max_grad_norm": 1.0,
            "label_smoothing": 0.1,
            "dropout": [setup.dropout],
            "attention_dropout": [0.0],
            "param_init_method": "xavier_uniform",
            "log_attention_entropy": False,
            "self_attn_backend": "pytorch",
            "compute_dtype": "bf16" if setup.bfloat16 else "fp32",
        }
        config = {
            "seed": 1,
            "report_every": 10,
            "src_vocab": str(self.text / "vocabulary"),
            "share_vocab": True,
            "data": corpora,
            "model": model,
            "training": training,
        }
        log = self.call("-m", "eole.bin.main", "train", "--config", config=config, folder=out)
        return read_reports(log, _START, _STEP)

    def translate(self, out: Path, step: int, texts: list[str]) -> list[str]:
        folder = out / f"translate-{step}"
        folder.mkdir(exist_ok=True)
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        write_lines(folder / "source", self.tokenize([texts[index] for index in order]))
        config = {
            "model_path": str(out / "model" / f"step_{step}"),
            "src": str(folder / "source"),
            "output": str(folder / "output"),
            "transforms": [],
            "beam_size": 5,
            "max_length_ratio": 3,
            "self_attn_backend": "pytorch",
            "compute_dtype": "fp32",
        }
        self.call("-m", "eole.bin.main", "predict", "--config", config=config, folder=folder)
        lines = (folder / "output").read_text(encoding="utf-8").removesuffix("\n").split("\n")
        translations = [""] * len(texts)
        for index, line in zip(order, lines, strict=True):
            translations[index] = self.workload.tokenizer.convert_tokens_to_string(line.split(" "))
        return translations
