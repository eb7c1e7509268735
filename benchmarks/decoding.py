"""Sentences per second at beam 5: plain `generate`, the torch engine, and CTranslate2."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import DEVICE, Options, rates, ratio, spread
from benchmarks.quality import Contest
from benchmarks.stock import translate_sorted
from benchmarks.workload import SCORED
from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.conversion import from_stock
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.evaluation.metric import score
from hf_mlmt.model.sentences import Segment
from hf_mlmt.translation.ctranslate2_engine import Exported
from hf_mlmt.translation.ctranslate2_format import QUANTIZATIONS, write_export
from hf_mlmt.translation.torch_engine import pipeline

Engine = Callable[[list[str], int], list[str]]  # sources, beams
BATCH_SIZES = (16, 32, 64, 128)  # plain generate gets the quickest


def run(options: Options) -> dict[str, Any]:
    """Stock Marian's trained weights in both classes compare like with like; our model is what users run."""
    contest = Contest(options)
    stock, tokenizer = contest.stock_best(), contest.workload.tokenizer
    twin = from_stock(stock, tokenizer)
    ours, own_tokenizer = open_model(contest.our_model(4))  # about as good as that stock Marian
    with TemporaryDirectory() as folder:
        engines = {"stock generate": _quickest_generate(stock, tokenizer, contest.workload.texts("dev")[0][:256])}
        engines |= _engines(twin, tokenizer, Path(folder, "stock"))
        return {
            "stock Marian's weights": _compare(engines, contest, min(3, options.repeats)),
            "our model": _compare(_engines(ours, own_tokenizer, Path(folder, "ours")), contest, 2),
        }


def _quickest_generate(stock: Any, tokenizer: Any, texts: list[str]) -> Engine:
    engines = {str(size): partial(translate_sorted, stock, tokenizer, size=size) for size in BATCH_SIZES}
    found = rates({size: partial(lambda run: len(run(texts, 5)), engine) for size, engine in engines.items()}, 1)
    return engines[max(found, key=found.__getitem__)]


def _engines(model: Any, tokenizer: Any, folder: Path) -> dict[str, Engine]:
    translator = pipeline(model=model, tokenizer=tokenizer, device=DEVICE)
    engines: dict[str, Engine] = {
        "torch": lambda texts, beams: [
            found[0]["translation_text"] for found in translator(iter(texts), num_beams=beams)
        ]
    }
    for name in QUANTIZATIONS:
        write_export(Checkpoint(model, tokenizer), folder / name, name, "benchmark")
        engines[f"ctranslate2 {name}"] = partial(_exported, Exported(folder / name))
    return engines


def _exported(exported: Exported, texts: list[str], beams: int) -> list[str]:
    return [found[0] for found in exported.translate((Segment(text, None, "") for text in texts), None, beams)]


def _compare(engines: dict[str, Engine], contest: Contest, repeats: int) -> dict[str, Any]:
    (sources, references), outputs = contest.workload.texts("test"), {}

    def turn(name: str) -> float:
        outputs[name] = engines[name](sources, 5)
        return len(sources)

    greedy = [engines[name](sources, 1) for name in ("torch", "ctranslate2 float32")]
    found = rates({name: partial(turn, name) for name in engines}, repeats)
    first, *others = engines
    return {
        "sentences per second": {name: spread(values) for name, values in found.items()},
        f"over {first}": {name: ratio(found[name], found[first]) for name in others},
        "BLEU": {name: round(score(lines, references, SCORED.tgt)["bleu"], 2) for name, lines in outputs.items()},
        "greedy lines that float32 shares with torch": sum(a == b for a, b in zip(*greedy, strict=True)) / len(sources),
    }
