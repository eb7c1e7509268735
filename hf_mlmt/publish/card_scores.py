"""Putting scores into a model card. Only lines that this module wrote are replaced, and the user's own stay."""

import re
from pathlib import Path
from typing import Any

import yaml

from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.errors import UserError
from hf_mlmt.publish.uploading import UNNAMED
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.old_uploads import OLD_LOSS_LABEL

_HEADING = "## Scores\n"
_NEXT_HEADING = "## Data and terms\n"
_LOSS_LABEL = "Label-smoothed loss per token on dev"
_TABLE_HEADER = "| Pair | BLEU | chrF | Sentences | BLEU signature |\n| --- | --- | --- | --- | --- |\n"

# These patterns match what `record_losses` and `record_scores` write.
_ANY_LOSS_LABEL = "|".join(map(re.escape, [_LOSS_LABEL, OLD_LOSS_LABEL]))
_LOSS_LINE = rf"(?:{_ANY_LOSS_LABEL}): (?:\S+ [\d.]+,? ?)+\.$\n?"
_TABLE_ROW = r"\| \S+:\S+ \| [\d.]+ \| [\d.]+ \| \d+ \| `.*` \|$\n?"
_TABLE = rf"On the \w+ split of .*\.\n\n{re.escape(_TABLE_HEADER)}(?:{_TABLE_ROW})*"
_OUR_SCORES = re.compile(rf"^(?:{_LOSS_LINE}|{_TABLE})", re.MULTILINE)

_FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)^---[ \t]*\n", re.MULTILINE | re.DOTALL)
_MODEL_INDEX = re.compile(r"^model-index:.*\n(?:[ \t-].*\n)*", re.MULTILINE)
_OUR_METRICS = {"loss", "bleu", "chrf"}

# One entry in the `results` of the Hub's `model-index`.
_Result = dict[str, Any]


def record_losses(folder: Path, data: list[str], losses: dict[str, float]) -> None:
    """Put each pair's dev loss into the card in `folder`. `data` has the public names of the sources."""
    listed = ", ".join(f"{pair} {loss:.3f}" for pair, loss in losses.items())
    text = f"{_LOSS_LABEL}: {listed}.\n" if losses else ""
    results = [_result(data, "dev", pair, {"loss": loss}) for pair, loss in losses.items()]
    _replace_scores(folder / CARD, text, results)


def record_scores(folder: Path, data: list[str], split: str, pairs: dict[str, dict[str, Any]]) -> None:
    """Put BLEU and chrF into the card in `folder`. `pairs` is as `mlmt evaluate --json` prints it."""
    text = f"On the {split} split of {', '.join(data)}.\n\n{_TABLE_HEADER}"
    results = []
    for pair, scores in pairs.items():
        signature = scores["signature"].replace("|", "\\|")
        text += f"| {pair} | {scores['bleu']:.1f} | {scores['chrf']:.1f} | {scores['sentences']} | `{signature}` |\n"
        results.append(_result(data, split, pair, {"bleu": scores["bleu"], "chrf": scores["chrf"]}))
    _replace_scores(folder / CARD, text, results)


def _result(data: list[str], split: str, pair: str, metrics: dict[str, float]) -> _Result:
    name = ", ".join(data) or "unknown"
    return {
        "task": {"type": "translation"},
        "dataset": {"name": name, "type": name, "config": pair.replace(":", "-"), "split": split},
        "metrics": [{"type": metric, "value": round(value, 3)} for metric, value in metrics.items()],
    }


def _replace_scores(card: Path, scores: str, results: list[_Result]) -> None:
    """Put `scores` into a card's body and `results` into its front matter, in place of our earlier ones."""
    # Bytes that are not UTF-8 are written back as they were.
    content = card.read_text(encoding="utf-8-sig", errors="surrogateescape")
    front_matter = _FRONT_MATTER.match(content)
    metadata = front_matter[1] if front_matter else ""
    body = content[front_matter.end() :] if front_matter else content

    metadata = _metadata_with(results, metadata, card)
    content = _body_with(scores, body)
    if metadata:
        content = f"---\n{metadata}---\n{content}"
    write_text(card, content.encode(errors="surrogateescape"))


def _body_with(scores: str, body: str) -> str:
    earlier = _OUR_SCORES.search(body)
    if earlier:
        return body[: earlier.start()] + scores + body[earlier.end() :]
    if not scores:
        return body
    if _HEADING in body:
        return body.replace(_HEADING, f"{_HEADING}\n{scores}", 1)
    before, next_heading, after = body.partition(_NEXT_HEADING)
    body = f"{before.rstrip()}\n\n{_HEADING}\n{scores}"
    if next_heading:
        body += f"\n{next_heading}{after}"
    return body


def _metadata_with(results: list[_Result], metadata: str, card: Path) -> str:
    """Rewrite only the `model-index` of the front matter, so that the user's comments and layout stay elsewhere."""
    earlier = _MODEL_INDEX.search(metadata)
    try:
        models = yaml.safe_load(earlier[0])["model-index"] if earlier else None
        this_model, *other_models = models or [{"name": UNNAMED}]
        remainders = [_without_our_metrics(result) for result in this_model.get("results", [])]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise UserError(f"The model-index in {card} is not valid, so the scores were not added. Correct it.") from None
    all_results = results + [result for result in remainders if result]

    block = ""
    if all_results or other_models:
        index = {"model-index": [this_model | {"results": all_results}, *other_models]}
        block = yaml.safe_dump(index, sort_keys=False, allow_unicode=True)
    if earlier:
        return metadata[: earlier.start()] + block + metadata[earlier.end() :]
    return metadata + block


def _without_our_metrics(result: _Result) -> _Result | None:
    """Return what the user has added to a result, if anything."""
    dataset = result["dataset"]
    is_ours = "config" in dataset and dataset.get("name") == dataset.get("type")  # That is how `_result` writes it.
    if not is_ours:
        return result
    metrics = [metric for metric in result["metrics"] if metric["type"] not in _OUR_METRICS]
    return result | {"metrics": metrics} if metrics else None
