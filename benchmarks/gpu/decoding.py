"""Translating text with 5 beams. Random weights never end a sentence, so every translation has the same length."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.common.measuring import DEVICE
from benchmarks.common.stock import BEAMS
from benchmarks.gpu.stopwatch import Stopwatch, Work
from benchmarks.gpu.workload import PRECISION, Workload, token_counts
from hf_mlmt import pipeline
from hf_mlmt.settings.languages import tag

NEW_TOKENS = 24
STOCK_BATCHES = 2  # The sentences make so many batches, or four times as many small ones.

Translate = Callable[[list[str]], list[str]]


def prepare(workload: Workload, folder: Path) -> Work:
    examples = workload.examples(workload.settings.batch_tokens // 4)
    sources = workload.texts([example.source for example in examples])
    precision = "float32" if workload.row.has("float32") else PRECISION
    translate = translate_with(workload, precision)
    source_tokens, _ = token_counts(examples)
    flops = workload.forward_flops(source_tokens / len(examples), BEAMS * NEW_TOKENS)
    run = partial(Stopwatch.repeat, lap=lambda: len(translate(sources)), warm_up_laps=1)
    return Work(run, "sentences", flops, {"precision": precision, "beams": BEAMS, "new tokens": NEW_TOKENS})


def translate_with(workload: Workload, precision: str) -> Translate:
    """Return the row's way from text to text. All rows have the same weights."""
    stock = workload.stock_model().eval()
    if workload.row.is_stock:
        stock.to(getattr(torch, precision))
        if workload.row.compiles:  # `generate` compiles its own step only for greedy search and sampling.
            stock.forward = torch.compile(stock.forward, dynamic=True, backend=workload.compile_backend)
        return partial(_generate, stock, workload)
    translator = pipeline(model=stock, tokenizer=workload.tokenizer, device=DEVICE, dtype=precision, tgt_lang="de")

    def translate(texts: list[str]) -> list[str]:
        outputs = translator(texts, split_sentences=False, protect=False, num_beams=BEAMS, max_new_tokens=NEW_TOKENS)
        return [output["translation_text"] for output in outputs]

    return translate


def _generate(model: Any, workload: Workload, texts: list[str]) -> list[str]:
    """Translate in batches that are sorted by length."""
    tokenizer = workload.tokenizer
    inputs = tokenizer([f"{tag('de')} {text}" for text in texts], padding=True, return_tensors="pt")
    lengths = inputs["attention_mask"].sum(1)
    translations = [""] * len(texts)
    for rows in lengths.argsort().chunk(STOCK_BATCHES * (4 if workload.row.has("small-batches") else 1)):
        width = int(lengths[rows].max())
        batch = {name: inputs[name][rows, :width].to(DEVICE) for name in ("input_ids", "attention_mask")}
        with torch.inference_mode(not workload.row.compiles):
            outputs = model.generate(**batch, num_beams=BEAMS, max_new_tokens=NEW_TOKENS)
        for row, text in zip(rows.tolist(), workload.texts(outputs.tolist()), strict=True):
            translations[row] = text
    return translations
