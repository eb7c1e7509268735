"""A study's results as tables, in Markdown and LaTeX."""

import re
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

Rows = list[dict[str, Any]]
LEVEL = 0.05


@dataclass(frozen=True)
class Table:
    title: str
    cells: list[list[str]]  # the first row is the header
    legend: str


def grouped(rows: Rows, *keys: str) -> dict[Any, Rows]:
    """Group rows by the values of these keys."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[keys[0]] if len(keys) == 1 else tuple(row[key] for key in keys)].append(row)
    return dict(groups)


def all_tables(results: dict[str, Any]) -> list[Table]:
    """Return a study's tables of BLEU and of agreement."""
    tables = [_bleu(title, rows, results["comparable"]) for title, rows in grouped(results["rows"], "table").items()]
    if results["agreement"]:
        tables.append(_agreement("Agreement between pairs: Spearman", results["agreement"], "spearman"))
        tables.append(_agreement("Agreement between pairs: F1 of the top ten heads", results["agreement"], "f1"))
    return tables


def _over_seeds(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


def _bleu(title: str, rows: Rows, comparable: bool) -> Table:
    def cell(found: Rows) -> str:
        if not found:
            return ""
        signs = {("+" if row["gain"] > 0 else "-") if row.get("bleu_p", 1) < LEVEL else "" for row in found}
        paper = found[0]["published"]
        mark = {"+": " ↑", "-": " ↓"}.get(signs.pop(), "") if len(signs) == 1 else ""
        return _over_seeds([row["bleu"] for row in found]) + mark + ("" if paper is None else f" [{paper:.1f}]")

    pairs, cells = list(grouped(rows, "pair")), []
    for condition, own in grouped(rows, "condition").items():
        by_pair = grouped(own, "pair")
        means = [fmean(row["bleu"] for row in seed) for seed in grouped(own, "seed").values()]
        mean = [_over_seeds(means) if len(by_pair) == len(pairs) else ""] if len(pairs) > 1 else []
        weights = f"{max(row['parameters'] for row in own) / 1e6:.2f}M"
        cells.append([condition, *(cell(by_pair.get(pair, [])) for pair in pairs), *mean, weights])
    legend = "BLEU, with ± the standard deviation over seeds if there are several."
    if baselines := list(dict.fromkeys(row["baseline"] for row in rows if "gain" in row)):
        legend += f" An arrow marks a difference from {' or '.join(baselines)}"
        legend += f" with p < {LEVEL} in every seed's paired bootstrap, corrected for the number of pairs."
    if any(row["published"] is not None for row in rows):
        legend += " In brackets, the published figure" + ("." if comparable else ", which is not comparable.")
    return Table(title, [["condition", *pairs, *(["mean"] if len(pairs) > 1 else []), "weights"], *cells], legend)


def _agreement(title: str, rows: Rows, measure: str) -> Table:
    def cell(found: Rows) -> str:
        mean, spread = (fmean(row[key] for row in found) for key in (measure, f"{measure}_std"))
        paper = found[0][f"published_{measure}"]
        levels = [level for row in found if (level := row.get(f"untrained_{measure}")) is not None]
        untrained = f" / {fmean(levels):.3f}" if levels else ""
        return f"{mean:.3f} ({spread:.3f}){untrained}" + ("" if paper is None else f" [{paper:.3f}]")

    scopes = grouped(rows, "condition", "scope")
    cells = [[*key, *map(cell, grouped(own, "component").values())] for key, own in scopes.items()]
    legend = "The mean over comparisons, with their standard deviation."
    if any(row.get(f"untrained_{measure}") is not None for row in rows):
        legend += " After the slash, the level of an untrained model of the same shape."
    if any(row[f"published_{measure}"] is not None for row in rows):
        legend += " In brackets, the published mean, which is not comparable: it depends on the model's shape and text."
    return Table(title, [["condition", "pairs", *grouped(rows, "component")], *cells], legend)


def to_markdown(tables: list[Table], notes: list[str]) -> str:
    """Return the tables and the notes as Markdown."""
    parts = []
    for table in tables:
        header, *body = table.cells
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
        parts += [f"## {table.title}", "\n".join(lines), table.legend]
    return "\n\n".join([*parts, *notes]) + "\n"


def to_latex(tables: list[Table]) -> str:
    """Return the tables as LaTeX."""

    def escaped(text: str) -> str:
        symbols = {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "<": "$<$"}
        return re.sub(r"([_%&#])", r"\\\1", text).translate(str.maketrans(symbols))

    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in table.cells)
        lines += [r"\begin{table}", r"\centering", rf"\begin{{tabular}}{{l{'r' * (len(table.cells[0]) - 1)}}}"]
        lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\caption{{{escaped(f'{table.title}. {table.legend}')}}}", r"\end{table}"]
    return "\n".join(lines) + "\n"
