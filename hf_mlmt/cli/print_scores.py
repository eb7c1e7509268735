"""Printing what `mlmt evaluate` finds."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from hf_mlmt.cli.printing import say, shortened, table

if TYPE_CHECKING:
    from hf_mlmt.commands.evaluate import PairScores

_METRICS = ("bleu", "chrf")


def scores(pairs: dict[str, "PairScores"]) -> None:
    """Print each pair's BLEU and chrF, their gains over a baseline if there is one, and their signatures."""
    has_baseline = all("against" in pair_scores for pair_scores in pairs.values())
    headers = ["pair", "BLEU", "chrF", "sentences"]
    if has_baseline:
        headers += ["BLEU gain", "chrF gain"]
    rows = []
    for pair, pair_scores in pairs.items():
        row = [pair, f"{pair_scores['bleu']:.1f}", f"{pair_scores['chrf']:.1f}", pair_scores["sentences"]]
        if has_baseline:
            row += [_gain(pair_scores, metric) for metric in _METRICS]
        rows.append(row)
    if len(pairs) > 1:
        means = [fmean(pair_scores[metric] for pair_scores in pairs.values()) for metric in _METRICS]
        rows.append(["mean", *(f"{mean:.1f}" for mean in means)])
    table(headers, rows, numbers=headers[1:])
    _signatures("BLEU", {pair: pair_scores["signature"] for pair, pair_scores in pairs.items()})
    _signatures("chrF", {pair: pair_scores["chrf_signature"] for pair, pair_scores in pairs.items()})


def _gain(pair_scores: "PairScores", metric: str) -> str:
    baseline = pair_scores["against"]
    gain = pair_scores[metric] - baseline[metric]
    p_value = baseline[f"{metric}_p"]
    return f"{gain:+.1f} (p = {p_value:.3f})"


def _signatures(metric: str, signature_of_pair: dict[str, str]) -> None:
    """Print each distinct signature once. If there are several, each names its pairs."""
    pairs_by_signature: dict[str, list[str]] = {}
    for pair, signature in signature_of_pair.items():
        pairs_by_signature.setdefault(signature, []).append(pair)
    for signature, pairs in pairs_by_signature.items():
        named = f" ({', '.join(pairs)})" if len(pairs_by_signature) > 1 else ""
        say(f"{metric}: {signature}{named}")


def faults(pairs: dict[str, "PairScores"]) -> None:
    """Print each pair's length ratio and shares of faulty lines, and an example of each fault."""
    from hf_mlmt.evaluation.checks import FAULTS

    checks_by_pair = {pair: pair_scores["checks"] for pair, pair_scores in pairs.items()}
    headers = ["pair", "length ratio", *(fault.replace("_", " ") for fault in FAULTS)]
    rows = []
    for pair, checks in checks_by_pair.items():
        shares = [f"{checks[fault]:.1%}" for fault in FAULTS]
        rows.append([pair, f"{checks['length_ratio']:.2f}", *shares])
    say()
    table(headers, rows, numbers=headers[1:])

    for fault in FAULTS:
        worst_pair = max(checks_by_pair, key=lambda pair: checks_by_pair[pair][fault])
        examples = checks_by_pair[worst_pair]["worst"].get(fault)
        if not examples:
            continue
        description = "in the wrong language" if fault == "wrong_language" else fault.replace("_", " ")
        say(f"The worst translation that is {description}: {worst_pair}, sentence {examples[0]['line']}")
        say(f"    {shortened(examples[0]['source'])}")
        say(f"    {shortened(examples[0]['translation'])}")


def terms(pairs: dict[str, "PairScores"]) -> None:
    """Print how many of the glossary's terms were respected, for the pairs that have a glossary."""
    for pair, pair_scores in pairs.items():
        match pair_scores.get("terms"):
            case {"count": 0}:
                say(f"{pair}: no source has a term of the glossary.")
            case {"count": count, "respected": respected}:
                say(f"{pair}: {respected:,} of {count:,} terms are respected ({respected / count:.1%}).")


def confidence(pairs: dict[str, "PairScores"]) -> None:
    """Print how well the model's confidence ranks its translations, for the pairs where that was measured."""
    rows = []
    for pair, pair_scores in pairs.items():
        if ranking := pair_scores.get("confidence"):
            correlations = [f"{ranking[name]:.2f}" for name in ("spearman", "score_spearman")]
            rows.append([pair, *correlations, f"{ranking['worst_found']:.0%}"])
    if rows:
        headers = ["pair", "confidence", "search's score", "worst tenth in the most doubtful fifth"]
        say("\nRank correlation with each sentence's chrF")
        table(headers, rows, numbers=headers[1:])


def masking_curve(rows: list[dict[str, Any]], folder: Path) -> None:
    """Print a masking curve as a table, with a row for each fraction of the heads and a column for each order."""
    from hf_mlmt.analysis.masking import mean_curve

    cells_by_fraction: dict[float, dict[str, str]] = {}
    for point in mean_curve(rows):
        cells = cells_by_fraction.setdefault(point["fraction"], {})
        cells[point["order"]] = f"{point['bleu']:.1f} / {point['chrf']:.1f}"
    orders = list(cells_by_fraction[0.0])
    table_rows = [[f"{fraction:.0%}", *cells.values()] for fraction, cells in cells_by_fraction.items()]
    say("Mean BLEU / chrF")
    table(["heads masked", *orders], table_rows, numbers=orders)
    say(f"The curve is in {folder / 'report.html'}")
