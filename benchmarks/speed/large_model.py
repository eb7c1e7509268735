"""Fine-tuning at the shape of NLLB-600M, with random weights: tokens per second and peak memory against stock.

The vocabulary is XLM-R's, a real one for 100 languages of nearly NLLB's size, with NLLB's language tokens. Each system
runs in a process of its own, on batches of the same size that are bucketed by length.
"""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, M2M100Config, TrainerCallback
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

from benchmarks.common.learner import stock_inputs
from benchmarks.common.measuring import DEVICE, FAST_BFLOAT16, Options, Result, clock, in_own_process, peak_mib
from benchmarks.common.workload import target_tokens
from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.commands.importing import import_model
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import collate, encode_split
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.training.memory.estimate import needed_bytes

PAIRS = "en:de,en:fr"
LANGUAGE_TOKENS = {"en": "eng_Latn", "de": "deu_Latn", "fr": "fra_Latn"}
BATCH_TOKENS = 1024
TIMED_STEPS = 2 if DEVICE.type == "cpu" else 20  # One untimed step comes before them.
# NLLB-600M differs from M2M-100's default config only in these.
NLLB_SHAPE: dict[str, Any] = {"vocab_size": 256_206, "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}


def run(options: Options) -> Result:
    data = options.data / "multi30k"
    options.runs.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.runs) as folder:
        whole = Path(folder, "stock")
        trimmed = Path(folder, "trimmed")
        in_own_process(write_nllb_shape, whole)
        config = in_own_process(import_model, str(whole), trimmed, list(LANGUAGE_TOKENS), data_settings(source=data))
        figures = {
            "stock": in_own_process(_train_stock, whole, data),
            "ours": in_own_process(_train_with_mlmt, whole, data),
            "ours, trimmed": in_own_process(_train_with_mlmt, trimmed, data),
        }
    over_stock = {}
    for system in ("ours", "ours, trimmed"):
        over_stock[system] = {name: round(figures[system][name] / stock, 2) for name, stock in figures["stock"].items()}
    return {"pieces after trimming": config.vocab_size, **figures, "over stock": over_stock}


def write_nllb_shape(folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.add_tokens(FAIRSEQ_LANGUAGE_CODES, special_tokens=True)
    tokenizer.save_pretrained(folder)
    AutoModelForSeq2SeqLM.from_config(M2M100Config(**NLLB_SHAPE)).save_pretrained(folder)


def _train_stock(folder: Path, data: Path) -> dict[str, float]:
    """Make steps as `Seq2SeqTrainer` does by default, with fused AdamW and clipping."""
    model = AutoModelForSeq2SeqLM.from_pretrained(folder).to(DEVICE).train()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tags: Any = {language: tokenizer.convert_tokens_to_ids(token) for language, token in LANGUAGE_TOKENS.items()}
    config = MlmtConfig(vocab_size=model.config.vocab_size, naming="first_token", language_tags=tags, eos_token_id=2)
    encoded = encode_split(load_corpus(data, PAIRS)["train"], tokenizer, config, max_length=256)[0]
    plan = BatchPlan(encoded, BATCH_TOKENS, temperature=2.0, balanced=False, seed=42)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    step_ends = []
    tokens = []
    for rows in islice(plan, 1 + TIMED_STEPS):
        batch = stock_inputs(collate(plan.examples(rows), model.config.pad_token_id))
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=FAST_BFLOAT16):
            loss = model(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        model.zero_grad()
        step_ends.append(clock())
        tokens.append(target_tokens(batch))
    return _figures(sum(tokens[1:]), step_ends)


class _EnoughSteps(Exception):
    """Ends the training without the evaluation and the save that would follow."""


class _Timer(TrainerCallback):
    def __init__(self) -> None:
        self.step_ends: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.step_ends.append(clock())
        if len(self.step_ends) > TIMED_STEPS:
            raise _EnoughSteps


def _train_with_mlmt(folder: Path, data: Path) -> dict[str, float]:
    keep_freed_memory()  # `mlmt` does this too.
    model, tokenizer = load_model(folder)
    train_split = load_corpus(data, PAIRS)["train"]
    timer = _Timer()
    with TemporaryDirectory() as out, suppress(_EnoughSteps):
        args = MlmtTrainingArguments(out, max_steps=1000, batch_tokens=BATCH_TOKENS)
        trainer = MlmtTrainer(model, args, train_dataset=train_split, processing_class=tokenizer, callbacks=[timer])
        trainer.train()
    plan = trainer.setup.batch_plan()
    timed_batches = islice(plan, 1, 1 + TIMED_STEPS)
    tokens = sum(len(example.target) for rows in timed_batches for example in plan.examples(rows))
    weight_bytes = 4 * model.num_parameters()
    estimated_bytes = weight_bytes + sum(needed_bytes(model, trainer.args).values())
    return _figures(tokens, timer.step_ends) | {"estimated MiB": round(estimated_bytes / 2**20)}


def _figures(tokens: int, step_ends: list[float]) -> dict[str, float]:
    seconds = step_ends[-1] - step_ends[0]
    peak = peak_mib() if DEVICE.type == "cpu" else torch.accelerator.max_memory_allocated() // 2**20
    return {"tokens per second": round(tokens / seconds, 1), "peak MiB": peak}
