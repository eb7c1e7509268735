"""How much faster a shrunk model translates than the whole one."""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from transformers import AutoModelForSeq2SeqLM

from benchmarks.common.measuring import DEVICE, Result, measure_speeds, median_and_range, ratio
from benchmarks.common.stock import BEAMS, translate_sorted
from benchmarks.common.timed_run import MLMT
from hf_mlmt.checkpoints.opening import open_model
from hf_mlmt.commands.export import export
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.opened import OpenedModel, Translating
from hf_mlmt.translation.translator import Translator, segments_of

STOCK_BATCH = 32
FIXED_LENGTH = 20  # A model with random weights would never end its translations.
Translate = Callable[[list[str]], list[str]]


def on_each_engine(whole: Path, small: Path, pair: Pair, sources: list[str], rounds: int) -> Result:
    """Return both models' sentences per second at beam 5."""
    result = {}
    for engine in ("torch", "ctranslate2"):
        options = Translating(beams=BEAMS, engine=engine)
        systems = {"whole": _opened(whole, pair, options), "shrunk": _opened(small, pair, options)}
        result[engine] = _compared(systems, sources, rounds, len)
    return result


def against_stock(whole: Path, small: Path, pair: Pair, sources: list[str], rounds: int) -> Result:
    """Return greedy words per second: of stock `generate` on the whole model, and of the shrunk one in int8."""
    with TemporaryDirectory() as scratch:
        stock_folder = Path(scratch, "stock")
        int8_folder = Path(scratch, "int8")
        export(str(whole), "transformers", stock_folder, None, pair.tgt)
        export(str(small), "ctranslate2", int8_folder, "int8", None)
        stock = AutoModelForSeq2SeqLM.from_pretrained(stock_folder).to(DEVICE)
        checkpoint = open_model(whole)
        prefix = checkpoint.config.marks(*pair).before_source
        systems: dict[str, Translate] = {
            "whole": partial(translate_sorted, stock, checkpoint.tokenizer, prefix, STOCK_BATCH, beams=1),
            "shrunk": _opened(int8_folder, pair, Translating(beams=1)),
        }
        result = _compared(systems, sources, rounds, lambda lines: sum(len(line.split()) for line in lines))
        waits = [_seconds_to_first_line(int8_folder, pair, sources[0]) for _ in range(rounds)]
    return result | {"seconds to the first line": median_and_range(waits)}


def at_fixed_length(whole: Path, small: Path, pair: Pair, sources: list[str], rounds: int) -> Result:
    """Return both models' sentences per second in torch at beam 5, if every translation has equally many tokens."""

    def system(folder: Path) -> Translate:
        lengths = {"min_new_tokens": FIXED_LENGTH, "max_new_tokens": FIXED_LENGTH}
        translator = Translator.load(str(folder), DEVICE)
        search = translator.engine(num_beams=BEAMS, **lengths).search
        return lambda texts: [str(found[0].ids) for found in search(translator.sources(pair, texts))]

    return _compared({"whole": system(whole), "shrunk": system(small)}, sources, rounds, len)


def _opened(model: Path, pair: Pair, options: Translating) -> Translate:
    translate = OpenedModel(str(model), options).for_pair(*pair).translate
    return lambda texts: [translations[0].text for translations in translate(segments_of(pair, texts))]


def _compared(
    systems: dict[str, Translate], sources: list[str], rounds: int, work: Callable[[list[str]], int]
) -> Result:
    for system in systems.values():
        system(sources[:1])  # The first call loads the system, and is not timed.

    def turn(name: str) -> float:
        return work(systems[name](sources))

    speeds = measure_speeds({name: partial(turn, name) for name in systems}, rounds)
    result: Result = {name: median_and_range(speeds[name]) for name in systems}
    return result | {"ratio": ratio(speeds["shrunk"], speeds["whole"]), "sentences": len(sources)}


def _seconds_to_first_line(model: Path, pair: Pair, source: str) -> float:
    command = [*MLMT, "translate", str(model), "--from", pair.src, "--to", pair.tgt, "--beams", "1"]
    started = perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(f"{source}\n")
        process.stdin.close()
        if not process.stdout.readline():
            raise RuntimeError("mlmt translate wrote nothing.")
        return perf_counter() - started
