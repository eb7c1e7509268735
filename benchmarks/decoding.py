"""Sentences per second at beam 5 on the same weights: stock `generate`, ours, the engines and the command."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from transformers import AutoModelForSeq2SeqLM

from benchmarks.fine_tuning import MODEL
from benchmarks.measuring import DEVICE, Options, rates, ratio, spread
from benchmarks.stock import marian_like, translate_sorted
from benchmarks.workload import ROMANCE, SCORED, Workload
from hf_mlmt import MlmtTrainer, MlmtTrainingArguments, load_corpus, pipeline
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.checkpoints.stock.conversion import from_stock
from hf_mlmt.checkpoints.stock.export import write_stock
from hf_mlmt.commands.translate import Translating, translate
from hf_mlmt.evaluation.metric import score
from hf_mlmt.settings.defaults.size import shape_of
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.ctranslate2_export import find_export
from hf_mlmt.translation.ctranslate2_format import QUANTIZATIONS
from hf_mlmt.translation.translator import segments_of

Engine = Callable[[list[str]], list[str]]
BEAMS, STEPS, T5_SENTENCES = 5, 2500, 96
STOCK, LOOP, PIPELINE, COMMAND = "stock generate", "our generate", "torch engine", "mlmt translate"


def run(options: Options) -> dict[str, Any]:
    workload, english = Workload(options.data / "ted", ROMANCE, 4000), Pair("en", "de")
    captions = load_corpus(options.data / "multi30k", str(english))["test"].texts(range(T5_SENTENCES))
    marian = str(narrow_marian(workload, options.runs / "decoding"))
    return {
        "128-wide Marian": _compare(marian, SCORED, *workload.texts("test"), (16, 32, 64), min(2, options.repeats)),
        "t5-small": _compare(MODEL, english, *captions, (32,), min(2, options.repeats)),
    }


def narrow_marian(workload: Workload, folder: Path) -> Path:
    """A stock Marian checkpoint. Our trainer gets it to a fair score in a fraction of the time."""
    if not (folder / "stock/config.json").exists():
        model = from_stock(marian_like(workload.config(**shape_of("tiny"), dropout=0.0)), workload.tokenizer)
        settings: dict[str, Any] = {
            "max_steps": STEPS,
            "batch_tokens": 1536,
            "optimizer": "muon",
            "learning_rate": 0.004,
        }
        args = MlmtTrainingArguments(output_dir=str(folder / "run"), **settings)
        splits: dict[str, Any] = {"train_dataset": workload.corpus["train"], "eval_dataset": workload.corpus["dev"]}
        trainer = MlmtTrainer(model, args, processing_class=workload.tokenizer, **splits)
        trainer.train(resume_from_checkpoint=True)
        write_stock(open_model(folder / "run"), None, folder / "stock")
    return folder / "stock"


def _compare(
    model: str, pair: Pair, sources: list[str], references: list[str], sizes: tuple[int, ...], repeats: int
) -> dict[str, Any]:
    engines, outputs = _engines(model, pair, sources[:256], sizes), {}

    def turn(name: str, texts: list[str]) -> float:
        outputs[name] = engines[name](texts)
        return len(texts)

    rates({name: partial(turn, name, sources[:2]) for name in engines}, 1)  # which loads each
    found = rates({name: partial(turn, name, sources) for name in engines}, repeats)
    return {
        "sentences per second": {name: spread(values) for name, values in found.items()},
        "over stock": {name: ratio(values, found[STOCK]) for name, values in found.items()},
        "the pipeline over our generate": ratio(found[PIPELINE], found[LOOP]),
        "share of lines as stock's": {
            name: round(sum(map(str.__eq__, lines, outputs[STOCK])) / len(lines), 4) for name, lines in outputs.items()
        },
        "BLEU": {name: round(score(lines, references, pair.tgt)["bleu"], 2) for name, lines in outputs.items()},
    }


def _engines(model: str, pair: Pair, sample: list[str], sizes: tuple[int, ...]) -> dict[str, Engine]:
    """All but the command give the model each line as it is. The command also opens the model each time."""
    translator = pipeline(model=model, device=DEVICE, src_lang=pair.src, tgt_lang=pair.tgt)
    plain = {"split_sentences": False, "protect": False, "num_beams": BEAMS}

    def quickest(network: Any) -> Engine:
        before = translator.config.marks(*pair).before_source
        loops = {str(size): partial(translate_sorted, network, translator.tokenizer, before, size) for size in sizes}
        found = rates(
            {size: partial(lambda run: len(run(sample)), loop) for size, loop in loops.items()}, len(sizes) > 1
        )
        return loops[max(found, key=found.__getitem__)]

    def command(texts: list[str]) -> list[str]:
        return list(translate(model, io.BytesIO("\n".join(texts).encode()), Translating(pair.tgt, pair.src)))

    def exported(quantization: str) -> Engine:
        engine = replace(find_export(model, quantization).engine(pair.tgt, BEAMS), protects=False)
        return lambda texts: [found[0].text for found in engine.translate(segments_of(pair, texts))]

    return {
        STOCK: quickest(AutoModelForSeq2SeqLM.from_pretrained(model).to(DEVICE)),
        LOOP: quickest(translator.model),
        PIPELINE: lambda texts: [one["translation_text"] for one in translator(texts, **plain)],
        **{f"CTranslate2 {name}": exported(name) for name in QUANTIZATIONS},
        COMMAND: command,
    }
