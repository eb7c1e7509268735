"""How the time for a document grows with its length, in each format."""

from functools import partial

from benchmarks.common.documents import NAMES, document_of
from benchmarks.common.measuring import Options, Result, measure_speeds, median_and_range, ratio
from benchmarks.common.multi30k import PAIR, tiny_model, training_lines
from hf_mlmt.documents.formats import Reading, read_document
from hf_mlmt.model.text.segments import Translate
from hf_mlmt.translation.opened import OpenedModel, Translating

GROWTH = 10
# The segments of the shorter document. A model takes nearly all the time, so the formats are also timed without one.
SEGMENTS = {"with a model": 100, "without a model": 1000}


def run(options: Options) -> Result:
    lines = training_lines(options, PAIR.src)
    translate = OpenedModel(str(tiny_model(options)), Translating(beams=1)).for_pair(*PAIR).translate
    result: Result = {}
    for name in filter(lambda name: name.startswith("a."), NAMES):
        result[name.removeprefix("a.")] = {
            "with a model": _growth(name, lines, SEGMENTS["with a model"], translate, options.repeats),
            "without a model": _growth(name, lines, SEGMENTS["without a model"], None, options.repeats),
        }
    return result


def _growth(name: str, lines: list[str], segments: int, translate: Translate | None, repeats: int) -> Result:
    def turn(contents: list[bytes]) -> float:
        for content in contents:
            document = read_document(name, content, Reading(*PAIR))
            if translate:
                document.with_translations([best.text for best, *_ in translate(document.segments)])
            else:
                document.with_translations([segment.text.upper() for segment in document.segments])
        return len(contents)

    # The short documents together have the text of the long one.
    texts = lines[: GROWTH * segments]
    short = [document_of(name, texts[start::GROWTH]) for start in range(GROWTH)]
    turn(short[:1])  # The first call imports the format's libraries.
    speeds = measure_speeds({"short": partial(turn, short), "long": partial(turn, [document_of(name, texts)])}, repeats)
    return {
        "segments of the long document": len(texts),
        "segments per second": median_and_range([len(texts) * speed for speed in speeds["long"]]),
        "times as long": ratio(speeds["short"], speeds["long"]),
    }
