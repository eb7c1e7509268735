"""Tables of `benchmarks.quality.text_encoder`. A part that has no result gives no rows."""

from collections.abc import Callable
from typing import Any

from benchmarks.tables.formatting import Table, read_result

RESULT = "encoder/text_encoder"
INTO_ENGLISH = ("az:en", "be:en", "gl:en")
INTO_ENGLISH_HEADER = ["Start", "Minutes", *INTO_ENGLISH]
OUT_OF_ENGLISH = ("en:az", "en:be", "en:gl")
# BLEU on tokenised text for each of INTO_ENGLISH. Chiang et al. (2022) have two parents, of which the better counts.
PUBLISHED = {
    "Chiang et al., 58 languages and fine-tuned": (11.5, 19.4, 31.8),
    "Aharoni et al., 58 languages": (12.8, 21.7, 30.7),
}
LANGUAGES_PER_ROW = 4


def _parts() -> dict[str, Any]:
    try:
        return read_result(RESULT)
    except FileNotFoundError:
        return {}


def _measured(names: list[str]) -> list[dict[str, Any]]:
    parts = _parts()
    return [parts[name] for name in names if name in parts]


def _rows_into_english(names: list[str], text: str) -> Table:
    """Return each part's start, its minutes, and its BLEU on natural or tokenized text."""
    rows = []
    for part in _measured(names):
        scores = [f"{part[text]['pairs'][pair]['bleu']:.1f}" for pair in INTO_ENGLISH]
        rows.append([_start(part), f"{part['minutes of the command']:.0f}", *scores])
    return rows


def _start(part: dict[str, Any]) -> str:
    return "XLM-R" if "init_from" in part["training"] else "Nothing"


def into_english() -> Table:
    names = ["into_english_from_nothing", "into_english", "long"]
    return [INTO_ENGLISH_HEADER, *_rows_into_english(names, "natural")]


def against_papers() -> Table:
    published = [[label, "", *(f"{score:.1f}" for score in scores)] for label, scores in PUBLISHED.items()]
    return [INTO_ENGLISH_HEADER, *published, *_rows_into_english(["into_english", "long"], "tokenized")]


def out_of_english() -> Table:
    table = [["BLEU / chrF", "Minutes of training", *OUT_OF_ENGLISH]]
    for part in _measured(["out_of_english_from_nothing", "out_of_english"]):
        scores = [part["natural"]["pairs"][pair] for pair in OUT_OF_ENGLISH]
        cells = [f"{score['bleu']:.1f} / {score['chrf']:.1f}" for score in scores]
        table.append([_start(part), f"{part['train_seconds'] / 60:.1f}", *cells])
    return table


def unread() -> Table:
    parts = _parts()
    table = [["chrF into English", "From nothing", "From XLM-R", "Difference", "p"]]
    if "unread_significance" not in parts:
        return table
    control = parts["unread_from_nothing"]["natural"]
    scores = parts["unread"]["natural"]

    def cells(before: dict[str, float], after: dict[str, float]) -> list[str]:
        return [f"{before['chrf']:.1f}", f"{after['chrf']:.1f}", f"{after['chrf'] - before['chrf']:+.1f}"]

    for pair, test in parts["unread_significance"].items():
        source = pair.partition(":")[0]
        table.append([source, *cells(control["pairs"][pair], scores["pairs"][pair]), f"{test['chrf_p']:.3f}"])
    return [*table, ["Mean", *cells(control, scores), ""]]


def unseen_sources() -> Table:
    """Return the languages with the best first, several to a row."""
    part = _parts().get("unseen_sources")
    scores = part["natural"]["pairs"] if part else {}
    cells = []
    for pair in sorted(scores, key=lambda pair: -scores[pair]["bleu"]):
        cells += [pair.partition(":")[0], f"{scores[pair]['bleu']:.1f}"]
    header = ["From", "BLEU"] * LANGUAGES_PER_ROW
    cells += [""] * (-len(cells) % len(header))
    return [header, *(cells[start : start + len(header)] for start in range(0, len(cells), len(header)))]


def memory() -> Table:
    table = [["Sentence pairs", "Stored states, MiB", "Peak memory, MiB"]]
    for run in _parts().get("memory", {}).get("corpora", {}).values():
        table.append([f"{run[key]:,}" for key in ("sentence pairs", "MiB of states", "peak MiB")])
    return table


TABLES: dict[str, Callable[[], Table]] = {
    "encoder_into_english": into_english,
    "encoder_against_papers": against_papers,
    "encoder_out_of_english": out_of_english,
    "encoder_unread": unread,
    "encoder_unseen_sources": unseen_sources,
    "encoder_memory": memory,
}
