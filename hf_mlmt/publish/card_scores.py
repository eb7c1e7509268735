"""Putting scores into a model card. Only lines that this module wrote are replaced, and the user's own stay."""

import re
from pathlib import Path
from typing import Any

import yaml

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.errors import UserError
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.storage.atomic import write_text

_HEADING, _HEADER = (
    "## Scores\n",
    "| Pair | BLEU | chrF | Sentences | BLEU signature |\n| --- | --- | --- | --- | --- |\n",
)
_OURS = re.compile(
    r"(?m)^(?:Label-smoothed loss (?:a|per) token on dev: (?:\S+ [\d.]+,? ?)+\.$\n?"
    rf"|On the \w+ split of .*\.\n\n{re.escape(_HEADER)}(?:\| \S+:\S+ \| [\d.]+ \| [\d.]+ \| \d+ \| `.*` \|$\n?)*)"
)
_FRONT_MATTER = re.compile(r"(?s)\A(?:\s*---\n(.*?)^---[ \t]*\n)?(.*)", re.MULTILINE)
_MODEL_INDEX = re.compile(r"(?m)^model-index:.*\n(?:[ \t-].*\n)*")
_METRICS = {"loss", "bleu", "chrf"}


def record_losses(folder: Path, data: list[str], losses: dict[str, float]) -> None:
    """Put each pair's dev loss into the card in `folder`. `data` has the public names of the sources."""
    listed = ", ".join(f"{pair} {loss:.3f}" for pair, loss in losses.items())
    results = [_result(data, "dev", pair, {"loss": loss}) for pair, loss in losses.items()]
    _replace(folder / CARD, f"Label-smoothed loss per token on dev: {listed}.\n" if losses else "", results)


def record_scores(folder: Path, data: list[str], split: str, pairs: dict[str, dict[str, Any]]) -> None:
    """Put BLEU and chrF into the card in `folder`. `pairs` is as `mlmt evaluate --json` prints it."""
    text = f"On the {split} split of {', '.join(data)}.\n\n{_HEADER}"
    for pair, found in pairs.items():
        signature = found["signature"].replace("|", "\\|")
        text += f"| {pair} | {found['bleu']:.1f} | {found['chrf']:.1f} | {found['sentences']} | `{signature}` |\n"
    scores = {pair: {name: found[name] for name in ("bleu", "chrf")} for pair, found in pairs.items()}
    _replace(folder / CARD, text, [_result(data, split, pair, metrics) for pair, metrics in scores.items()])


def _result(data: list[str], split: str, pair: str, metrics: dict[str, float]) -> dict[str, Any]:
    name = ", ".join(data) or "unknown"
    return {
        "task": {"type": "translation"},
        "dataset": {"name": name, "type": name, "config": pair.replace(":", "-"), "split": split},
        "metrics": [{"type": metric, "value": round(value, 3)} for metric, value in metrics.items()],
    }


def _replace(card: Path, scores: str, results: list[dict[str, Any]]) -> None:
    # Bytes that are not UTF-8 are written back as they came.
    found = _FRONT_MATTER.match(card.read_text(encoding="utf-8-sig", errors="surrogateescape"))
    assert found is not None
    metadata, text = found[1] or "", found[2]
    if ours := _OURS.search(text):
        text = text[: ours.start()] + scores + text[ours.end() :]
    elif scores and _HEADING in text:
        text = text.replace(_HEADING, f"{_HEADING}\n{scores}", 1)
    elif scores:
        before, later, after = text.partition("## Data and terms\n")
        text = f"{before.rstrip()}\n\n{_HEADING}\n{scores}" + (f"\n{later}{after}" if later else "")
    metadata = _with_results(metadata, results, card)
    write_text(card, (f"---\n{metadata}---\n{text}" if metadata else text).encode(errors="surrogateescape"))


def _with_results(metadata: str, results: list[dict[str, Any]], card: Path) -> str:
    old = _MODEL_INDEX.search(metadata)
    try:
        first, *others = (old and yaml.safe_load(old[0])["model-index"]) or [{"name": UNNAMED}]
        kept = [own for result in first.get("results", []) if (own := _users_part(result))]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise UserError(f"The model-index in {card} is not valid, so the scores were not added. Mend it.") from None
    index = {"model-index": [first | {"results": results + kept}, *others]}
    block = yaml.safe_dump(index, sort_keys=False, allow_unicode=True) if results or kept or others else ""
    return metadata[: old.start()] + block + metadata[old.end() :] if old else metadata + block


def _users_part(result: dict[str, Any]) -> dict[str, Any] | None:
    """A result without our metrics, if any are left. Ours have a config, and a dataset named as its type."""
    dataset = result["dataset"]
    if "config" not in dataset or dataset.get("name") != dataset.get("type"):
        return result
    metrics = [metric for metric in result["metrics"] if metric["type"] not in _METRICS]
    return result | {"metrics": metrics} if metrics else None
