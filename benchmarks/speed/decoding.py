"""Sentences per second at beam 5 on the same weights: stock `generate`, hf_mlmt's, the engines and the command."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoModelForSeq2SeqLM

from benchmarks.common.measuring import DEVICE, Options, Result, clock, measure_speeds, median_and_range, ratio
from benchmarks.common.multi30k import PAIR
from benchmarks.common.stock import BEAMS, T5_SMALL, marian_like, translate_sorted
from benchmarks.common.workload import ROMANCE_PAIRS, SCORED_PAIR, Workload, write_lines
from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.stock.conversion import from_stock
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.commands.translate import Files, translate
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.export_folder import QUANTIZATIONS
from hf_mlmt.translation.opened import Translating
from hf_mlmt.translation.translator import segments_of

MARIAN_STEPS = 2500
T5_SENTENCES = 96
MOST_ROUNDS = 2
STOCK_GENERATE = "stock generate"
MLMT_GENERATE = "our generate"
PIPELINE = "torch engine"
COMMAND = "mlmt translate"

Translate = Callable[[list[str]], list[str]]


def run(options: Options) -> Result:
    workload = Workload(options.data / "ted", ROMANCE_PAIRS, 4000)
    marian = _narrow_marian(workload, options.runs / "decoding")
    captions = load_corpus(options.data / "multi30k", str(PAIR))["test"].texts(range(T5_SENTENCES))
    rounds = min(MOST_ROUNDS, options.repeats)
    return {
        "128-wide Marian": compare(str(marian), SCORED_PAIR, *workload.texts("test"), [16, 32, 64], rounds),
        "t5-small": compare(T5_SMALL, PAIR, *captions, [32], rounds),
    }


def compare(
    model: str, pair: Pair, sources: list[str], references: list[str], batch_sizes: list[int], rounds: int
) -> Result:
    """Time every way to translate with one model. `generate` gets the fastest of the batch sizes."""
    systems = _systems(model, pair, sources[:256], batch_sizes)
    for system in systems.values():
        system(sources[:2])  # The first call loads the system, and is not timed.
    outputs = {}

    def turn(name: str) -> float:
        outputs[name] = systems[name](sources)
        return len(sources)

    speeds = measure_speeds({name: partial(turn, name) for name in systems}, rounds)
    stock_lines = outputs[STOCK_GENERATE]
    return {
        "sentences per second": {name: median_and_range(speeds[name]) for name in systems},
        "over stock": {name: ratio(speeds[name], speeds[STOCK_GENERATE]) for name in systems},
        "the pipeline over our generate": ratio(speeds[PIPELINE], speeds[MLMT_GENERATE]),
        "share of lines as stock's": {name: _share_equal(outputs[name], stock_lines) for name in systems},
        "BLEU": {name: round(score(outputs[name], references, pair.tgt)["bleu"], 2) for name in systems},
    }


def _narrow_marian(workload: Workload, folder: Path) -> Path:
    """Return a stock Marian checkpoint. hf_mlmt trains it, because that reaches a fair score much sooner."""
    checkpoint = folder / "stock"
    if (checkpoint / "config.json").exists():
        return checkpoint
    marian = marian_like(workload.config(**shape_of("tiny"), dropout=0.0))
    settings: dict[str, Any] = {
        "max_steps": MARIAN_STEPS,
        "batch_tokens": 1536,
        "optimizer": "muon",
        "learning_rate": 0.004,
    }
    trainer = MlmtTrainer(
        from_stock(marian, workload.tokenizer),
        MlmtTrainingArguments(output_dir=str(folder / "run"), **settings),
        train_dataset=workload.corpus["train"],
        eval_dataset=workload.corpus["dev"],
        processing_class=workload.tokenizer,
    )
    trainer.train(resume_from_checkpoint=True)
    write_stock(open_model(folder / "run"), None, checkpoint)
    return checkpoint


def _systems(model: str, pair: Pair, sample: list[str], batch_sizes: list[int]) -> dict[str, Translate]:
    """Return the ways to translate. All but the command give the model each line as it is."""
    translator = pipeline(model=model, device=DEVICE, src_lang=pair.src, tgt_lang=pair.tgt)
    prefix = translator.config.marks(*pair).before_source

    def with_generate(network: Any) -> Translate:
        candidates = [partial(translate_sorted, network, translator.tokenizer, prefix, size) for size in batch_sizes]
        return _fastest(list(candidates), sample)

    def with_pipeline(texts: list[str]) -> list[str]:
        outputs = translator(texts, split_sentences=False, protect=False, num_beams=BEAMS)
        return [output["translation_text"] for output in outputs]

    def with_ctranslate2(quantization: str) -> Translate:
        engine = replace(find_export(model, quantization).engine(BEAMS), protects=False)
        return lambda texts: [alternatives[0].text for alternatives in engine.translate(segments_of(pair, texts))]

    def with_command(texts: list[str]) -> list[str]:
        with TemporaryDirectory() as folder:
            files = Files(Path(folder, "input.txt"), Path(folder, "output.txt"))
            write_lines(Path(folder, "input.txt"), texts)
            translate(model, files, Translating(to=pair.tgt, source=pair.src))
            return Path(folder, "output.txt").read_text(encoding="utf-8").splitlines()

    systems = {
        STOCK_GENERATE: with_generate(AutoModelForSeq2SeqLM.from_pretrained(model).to(DEVICE)),
        MLMT_GENERATE: with_generate(translator.model),
        PIPELINE: with_pipeline,
    }
    for quantization in QUANTIZATIONS:
        systems[f"CTranslate2 {quantization}"] = with_ctranslate2(quantization)
    systems[COMMAND] = with_command
    return systems


def _fastest(candidates: list[Translate], sample: list[str]) -> Translate:
    if len(candidates) == 1:
        return candidates[0]

    def seconds(candidate: Translate) -> float:
        started = clock()
        candidate(sample)
        return clock() - started

    return min(candidates, key=seconds)


def _share_equal(lines: list[str], other_lines: list[str]) -> float:
    return round(fmean(line == other for line, other in zip(lines, other_lines, strict=True)), 4)
