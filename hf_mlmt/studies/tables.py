"""A study's results as tables, in Markdown and LaTeX."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from hf_mlmt.analysis.report.markdown import markdown_table

Results = dict[str, Any]  # as results.json holds them
Row = dict[str, Any]  # one of their `rows`, or of their `agreement`

SIGNIFICANCE_LEVEL = 0.05
METRICS = {"bleu": "BLEU", "chrf": "chrF"}
AGREEMENT_MEASURES = {"spearman": "Spearman", "f1": "F1 of the top ten heads"}
_LATEX_SYMBOLS = str.maketrans({"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "<": "$<$"})


@dataclass(frozen=True)
class Table:
    title: str
    cells: list[list[str]]  # The first row is the header.
    legend: str


def grouped(rows: list[Row], *keys: str) -> dict[Any, list[Row]]:
    """Group rows by the value of one key, or by the tuple of the values of several."""
    groups = defaultdict(list)
    for row in rows:
        values = tuple(row[key] for key in keys)
        groups[values[0] if len(keys) == 1 else values].append(row)
    return dict(groups)


def all_tables(results: Results) -> list[Table]:
    """Return a study's tables of BLEU, of chrF and of agreement."""
    tables = []
    for title, rows in grouped(results["rows"], "table").items():
        for metric in METRICS:
            tables.append(_score_table(title, rows, metric, results["comparable"]))
    if results["agreement"]:
        for measure in AGREEMENT_MEASURES:
            tables.append(_agreement_table(results["agreement"], measure))
    return tables


def to_markdown(tables: list[Table], notes: list[str]) -> str:
    """Return the tables and the notes as Markdown."""
    paragraphs = []
    for table in tables:
        header, *body = table.cells
        paragraphs += [f"## {table.title}", markdown_table(header, body), table.legend]
    return "\n\n".join([*paragraphs, *notes]) + "\n"


def to_latex(tables: list[Table]) -> str:
    """Return the tables as LaTeX."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        header, *body = [_latex_row(cells) for cells in table.cells]
        alignment = "l" + "r" * (len(table.cells[0]) - 1)
        caption = _latex_text(f"{table.title}. {table.legend}")
        lines += [r"\begin{table}", r"\centering", r"\begin{tabular}{" + alignment + "}"]
        lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\caption{" + caption + "}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _score_table(title: str, rows: list[Row], metric: str, is_comparable: bool) -> Table:
    pairs = list(grouped(rows, "pair"))
    has_mean = len(pairs) > 1
    header = ["condition", *pairs, "mean", "weights"] if has_mean else ["condition", *pairs, "weights"]
    by_condition_and_pair = grouped(rows, "condition", "pair")

    body = []
    for condition, condition_rows in grouped(rows, "condition").items():
        cells = [condition]
        for pair in pairs:
            seeds = by_condition_and_pair.get((condition, pair), [])
            baseline_seeds = by_condition_and_pair.get((condition_rows[0]["baseline"], pair), [])
            cells.append(_score_cell(seeds, baseline_seeds, metric))
        if has_mean:
            cells.append(_mean_cell(condition_rows, len(pairs), metric))
        weights = max(row["parameters"] for row in condition_rows)
        body.append([*cells, f"{weights / 1e6:.2f}M"])
    return Table(f"{title}: {METRICS[metric]}", [header, *body], _score_legend(rows, metric, is_comparable))


def _score_cell(seeds: list[Row], baseline_seeds: list[Row], metric: str) -> str:
    """Return one condition's score for one pair, from a row for each seed."""
    if not seeds:
        return ""
    cell = _over_seeds([row[metric] for row in seeds])
    arrows = {_arrow(row, baseline_seeds, metric) for row in seeds}
    if len(arrows) == 1:
        cell += arrows.pop()
    published = seeds[0]["published"]
    if metric == "bleu" and published is not None:
        cell += f" [{published:.1f}]"
    return cell


def _arrow(row: Row, baseline_seeds: list[Row], metric: str) -> str:
    """Return the mark for a score that differs significantly from its baseline, or nothing."""
    if row.get(f"{metric}_p", 1) >= SIGNIFICANCE_LEVEL:
        return ""
    # A row that has no seed in common with the baseline is significant only if it is above or below all its seeds.
    same_seed = [baseline for baseline in baseline_seeds if baseline["seed"] == row["seed"]]
    baseline = (same_seed or baseline_seeds)[0]
    return " ↑" if row[metric] > baseline[metric] else " ↓"


def _mean_cell(condition_rows: list[Row], pair_count: int, metric: str) -> str:
    """Return a condition's mean over the pairs, unless it lacks some of them."""
    if len(grouped(condition_rows, "pair")) < pair_count:
        return ""
    means = [fmean(row[metric] for row in seed_rows) for seed_rows in grouped(condition_rows, "seed").values()]
    return _over_seeds(means)


def _over_seeds(scores: list[float]) -> str:
    if len(scores) == 1:
        return f"{scores[0]:.1f}"
    return f"{fmean(scores):.1f} ± {stdev(scores):.1f}"


def _score_legend(rows: list[Row], metric: str, is_comparable: bool) -> str:
    legend = f"{METRICS[metric]}, with ± the standard deviation over seeds if there are several."
    tested = [row for row in rows if "gain" in row]
    if tested:
        baselines = " or ".join(grouped(tested, "baseline"))
        legend += f" An arrow marks a difference from {baselines} with p < {SIGNIFICANCE_LEVEL} in every seed's"
        legend += " paired bootstrap, corrected for the number of pairs."
    elif len(grouped(rows, "condition")) > 1:
        baselines = " or ".join(grouped(rows, "baseline"))
        legend += f" No difference is tested, since the baseline, {baselines}, is not among the conditions."
    if metric == "bleu" and any(row["published"] is not None for row in rows):
        legend += " In brackets, the published figure" + ("." if is_comparable else ", which is not comparable.")
    return legend


def _agreement_table(rows: list[Row], measure: str) -> Table:
    header = ["condition", "pairs", *grouped(rows, "component")]
    body = []
    for (condition, scope), scope_rows in grouped(rows, "condition", "scope").items():
        cells = [_agreement_cell(seeds, measure) for seeds in grouped(scope_rows, "component").values()]
        body.append([condition, scope, *cells])

    legend = "The mean over comparisons, with their standard deviation."
    if _untrained_levels(rows, measure):
        legend += " After the slash, the level of an untrained model of the same shape."
    if any(row[f"published_{measure}"] is not None for row in rows):
        legend += " In brackets, the published mean, which is not comparable: it depends on the model's shape and text."
    return Table(f"Agreement between pairs: {AGREEMENT_MEASURES[measure]}", [header, *body], legend)


def _agreement_cell(seeds: list[Row], measure: str) -> str:
    mean = fmean(row[measure] for row in seeds)
    deviation = fmean(row[f"{measure}_std"] for row in seeds)
    cell = f"{mean:.3f} ({deviation:.3f})"
    untrained = _untrained_levels(seeds, measure)
    if untrained:
        cell += f" / {fmean(untrained):.3f}"
    published = seeds[0][f"published_{measure}"]
    if published is not None:
        cell += f" [{published:.3f}]"
    return cell


def _untrained_levels(rows: list[Row], measure: str) -> list[float]:
    levels = [row.get(f"untrained_{measure}") for row in rows]
    return [level for level in levels if level is not None]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(_latex_text(cell) for cell in cells) + r" \\"


def _latex_text(text: str) -> str:
    return re.sub(r"([_%&#])", r"\\\1", text).translate(_LATEX_SYMBOLS)
