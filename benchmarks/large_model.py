"""Fine-tuning at the shape of NLLB-600M, with random weights: tokens per second and peak memory against stock.

The pieces are XLM-R's 250,002, a real vocabulary for 100 languages of nearly NLLB's size, with NLLB's language tokens.
Each contestant runs in a process of its own, on batches of the same size, bucketed by length.
"""

from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, M2M100Config, TrainerCallback
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

from benchmarks.measuring import DEVICE, PRECISIONS, Options, clock, peak_mib
from benchmarks.workload import target_tokens
from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, load_model
from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.commands.importing import import_model
from hf_mlmt.data.batching.batches import BatchPlan
from hf_mlmt.data.batching.encoded import collate, encode_split
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.loading import data_settings
from hf_mlmt.training.memory import needed_bytes

PAIRS, LANGUAGES = "en:de,en:fr", ["en", "de", "fr"]
BATCH_TOKENS, TIMED_STEPS = 1024, 2 if DEVICE.type == "cpu" else 20
# The rest is as in M2M-100.
SHAPE: dict[str, Any] = {"vocab_size": 256_206, "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}


def run(options: Options) -> dict[str, Any]:
    data = options.data / "multi30k"
    options.runs.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.runs) as name:
        stock, trimmed = Path(name, "stock"), Path(name, "trimmed")
        _alone(_write_stock, stock)
        pieces = _alone(import_model, str(stock), trimmed, LANGUAGES, data_settings(source=data)).vocab_size
        found = {
            "stock": _alone(_train_stock, stock, data),
            "ours": _alone(_train_ours, stock, data),
            "ours, trimmed": _alone(_train_ours, trimmed, data),
        }
    ratios = {
        name: {key: round(found[name][key] / value, 2) for key, value in found["stock"].items()}
        for name in ("ours", "ours, trimmed")
    }
    return {"pieces after trimming": pieces, **found, "over stock": ratios}


def _alone(function: Any, *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _write_stock(folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.add_tokens(FAIRSEQ_LANGUAGE_CODES, special_tokens=True)
    tokenizer.save_pretrained(folder)
    AutoModelForSeq2SeqLM.from_config(M2M100Config(**SHAPE)).save_pretrained(folder)


def _train_stock(folder: Path, data: Path) -> dict[str, float]:
    """A step as `Seq2SeqTrainer` makes it with its defaults: fused AdamW, and clipping."""
    model, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(folder).to(DEVICE).train(),
        AutoTokenizer.from_pretrained(folder),
    )
    tags: Any = dict(
        zip(LANGUAGES, map(tokenizer.convert_tokens_to_ids, ["eng_Latn", "deu_Latn", "fra_Latn"]), strict=True)
    )
    naming = MlmtConfig(vocab_size=model.config.vocab_size, naming="first_token", language_tags=tags, eos_token_id=2)
    encoded = encode_split(load_corpus(data, PAIRS)["train"], tokenizer, naming, 256)[0]
    plan, optimizer = (
        BatchPlan(encoded, BATCH_TOKENS, 2.0, False, 42),
        torch.optim.AdamW(model.parameters(), 1e-5, fused=True),
    )
    moments, tokens = [], []
    for rows in islice(plan, 1 + TIMED_STEPS):
        batch = {name: x.to(DEVICE) for name, x in collate(plan.examples(rows), 1).items() if name != "language_ids"}
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled="bfloat16" in PRECISIONS):
            loss = model(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        model.zero_grad()
        moments.append(clock())
        tokens.append(target_tokens(batch))
    return _measured(sum(tokens[1:]), moments)


class _EnoughSteps(Exception):
    pass


def _train_ours(folder: Path, data: Path) -> dict[str, float]:
    keep_freed_memory()  # as `mlmt` does
    moments: list[float] = []

    class Timer(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            moments.append(clock())
            if len(moments) > TIMED_STEPS:
                raise _EnoughSteps

    model, tokenizer = load_model(folder)
    with TemporaryDirectory() as out, suppress(_EnoughSteps):
        args, train = (
            MlmtTrainingArguments(out, max_steps=1000, batch_tokens=BATCH_TOKENS),
            load_corpus(data, PAIRS)["train"],
        )
        trainer = MlmtTrainer(model, args, train_dataset=train, processing_class=tokenizer, callbacks=[Timer()])
        trainer.train()
    plan = trainer.setup.batch_plan()
    tokens = sum(len(one.target) for rows in islice(plan, 1, 1 + TIMED_STEPS) for one in plan.examples(rows))
    estimate = (sum(needed_bytes(model, trainer.args).values()) + 4 * model.num_parameters()) / 2**20
    return _measured(tokens, moments) | {"estimated MiB": round(estimate)}


def _measured(tokens: int, moments: list[float]) -> dict[str, float]:
    peak = peak_mib() if DEVICE.type == "cpu" else torch.accelerator.max_memory_allocated() >> 20
    return {"tokens per second": round(tokens / (moments[-1] - moments[0]), 1), "peak MiB": peak}
