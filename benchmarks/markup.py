"""How the time to protect markup grows with its amount. A model that copies its source leaves only that time."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.fine_tuning import MODEL
from benchmarks.measuring import Options, rates, ratio
from hf_mlmt import MlmtConfig, load_model
from hf_mlmt.model.decoding.batches import Source
from hf_mlmt.model.decoding.search import Hypothesis
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.model.text.sentences import by_sentence

TAGS = 32_000
# Each makes one line with so many tags.
SHAPES: dict[str, Callable[[int], str]] = {
    "nested": lambda tags: f"A {'<b>' * (tags // 2)}red{'</b>' * (tags // 2)} house.",
    "side by side": lambda tags: f"A red{'<br/>' * tags} house.",
    "never closed": lambda tags: f"A {'<b>' * tags}red house.",
    "in many sentences": lambda tags: "A <b>red</b> house is <i>here</i>. " * (tags // 4),
}


def run(options: Options) -> dict[str, Any]:
    engine = Engine(MlmtConfig(), load_model(MODEL).tokenizer, _copy, None)

    # Otherwise a long line would also pay for one or two garbage collections of all that torch has imported.
    gc.freeze()

    def turn(text: str) -> float:
        next(by_sentence(engine.translate)([Segment(text, "de", Place("Line", 1), "en")]))
        return 1.0

    found = {}
    for name, line_with in SHAPES.items():
        turns = {"a tenth": partial(turn, line_with(TAGS // 10)), "all": partial(turn, line_with(TAGS))}
        per_second = rates({**turns}, options.repeats)
        found[name] = {
            "seconds": round(1 / max(per_second["all"]), 2),
            "times as long as a tenth": ratio(per_second["a tenth"], per_second["all"]),
        }
    return {"tags": TAGS, **found}


def _copy(sources: list[Source]) -> list[list[Hypothesis]]:
    return [[Hypothesis(list(source.ids), 0.0)] for source in sources]
