"""How the time to protect markup grows with its amount. A model that copies its source leaves only that time."""

import gc
from collections.abc import Callable
from functools import partial

from benchmarks.common.measuring import Options, Result, measure_speeds, ratio
from benchmarks.common.stock import T5_SMALL
from hf_mlmt import MlmtConfig, load_model
from hf_mlmt.model.decoding.hypotheses import Hypothesis, Source
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.model.text.sentences import by_sentence

TAGS = 32_000
# Each function makes one line with the given number of tags.
SHAPES: dict[str, Callable[[int], str]] = {
    "nested": lambda tags: f"A {'<b>' * (tags // 2)}red{'</b>' * (tags // 2)} house.",
    "side by side": lambda tags: f"A red{'<br/>' * tags} house.",
    "never closed": lambda tags: f"A {'<b>' * tags}red house.",
    "in many sentences": lambda tags: "A <b>red</b> house is <i>here</i>. " * (tags // 4),
}


def run(options: Options) -> Result:
    engine = Engine(MlmtConfig(), load_model(T5_SMALL).tokenizer, _copy, None)

    # Otherwise a long line would also pay for one or two garbage collections of all that torch has imported.
    gc.freeze()

    def translate_line(text: str) -> float:
        segment = Segment(text, "de", Place("Line", 1), "en")
        next(by_sentence(engine.translate)([segment]))
        return 1.0

    result: Result = {"tags": TAGS}
    for shape, make_line in SHAPES.items():
        turns = {
            "a tenth": partial(translate_line, make_line(TAGS // 10)),
            "all": partial(translate_line, make_line(TAGS)),
        }
        lines_per_second = measure_speeds(turns, options.repeats)
        result[shape] = {
            "seconds": round(1 / max(lines_per_second["all"]), 2),
            "times as long as a tenth": ratio(lines_per_second["a tenth"], lines_per_second["all"]),
        }
    return result


def _copy(sources: list[Source]) -> list[list[Hypothesis]]:
    return [[Hypothesis(list(source.ids), 0.0)] for source in sources]
