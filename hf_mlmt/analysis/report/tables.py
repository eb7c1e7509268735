"""The findings as rows, for the figures and for CSV."""

import csv
import io
from dataclasses import asdict
from itertools import combinations, product
from typing import Any

import numpy as np

from hf_mlmt.analysis.agreement import COMPONENTS
from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.masking import Curve
from hf_mlmt.analysis.report.wording import pair_name
from hf_mlmt.settings.languages import language_name

Rows = list[dict[str, Any]]  # each by the names of the columns

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def all_tables(findings: Findings, interference: Interference | None, curve: Curve | None) -> dict[str, Rows]:
    """Return every table by its name. One that the findings do not allow is empty."""
    return {
        "interference": interference_rows(interference) if interference else [],
        "help": help_rows(interference) if interference else [],
        "summary": [asdict(summary) for summary in findings.summaries],
        "untrained": [asdict(summary) for summary in findings.untrained],
        "agreement": agreement_rows(findings),
        "pairs": pair_rows(findings),
        "languages": language_rows(findings),
        "together": together_rows(findings),
        "importance": importance_rows(findings),
        "masking": curve["rows"] if curve else [],
    }


def agreement_rows(findings: Findings) -> Rows:
    """List the agreement of each two pairs, with its interval."""
    pairs = findings.pairs
    rows = []
    for component, agreement in findings.agreement.items():
        for first, second in combinations(range(len(pairs)), 2):
            names = {"pair_a": str(pairs[first]), "pair_b": str(pairs[second]), "component": component}
            values = {name: float(matrix[first, second]) for name, matrix in vars(agreement).items()}
            rows.append(names | values)
    return rows


def pair_rows(findings: Findings) -> Rows:
    """List each pair with the size of its sample, its reliability and its closest pairs."""
    rows = []
    for pair, measurement in findings.measurements.items():
        row: dict[str, object] = {"pair": str(pair), "name": pair_name(pair), "sentences": measurement.sentences}
        for component in COMPONENTS:
            row[f"reliability_{component}"] = measurement.reliability(component)
        closest = findings.closest.get(pair)
        row["closest"] = " ".join(closest.correlations) if closest else ""
        row["closest_above_threshold"] = closest.above_threshold if closest else None
        rows.append(row)
    return rows


def language_rows(findings: Findings) -> Rows:
    """List each target language with its cluster and its place on the map."""
    if findings.clusters is None or findings.language_map is None:
        return []
    rows = []
    for index, language in enumerate(findings.languages):
        x, y = findings.language_map.places[index].tolist()
        row = {
            "language": language,
            "name": language_name(language),
            "cluster": int(findings.clusters.labels[index]) + 1,
            "x": x,
            "y": y,
            "cluster_recommended": findings.recommended_groups is not None,
        }
        rows.append(row)
    return rows


def interference_rows(interference: Interference) -> Rows:
    """List what each language gains in dev loss from weights of its own in each part."""
    rows = []
    for part, gains in interference.parts.items():
        for language, gain in gains.items():
            rows.append({"part": part, "language": language, "name": language_name(language), "gain": gain})
    return rows


def help_rows(interference: Interference) -> Rows:
    """List how much each language is helped by what each language has learned."""
    rows = []
    for receiver, giver in product(interference.slopes, repeat=2):
        amount = interference.help_from(receiver, giver)
        rows.append({"receiver": language_name(receiver), "giver": language_name(giver), "help": amount})
    return rows


def together_rows(findings: Findings) -> Rows:
    """List how often each two languages land in one cluster."""
    if findings.clusters is None:
        return []
    names = [language_name(language) for language in findings.languages]
    rows = []
    for (first, second), share in np.ndenumerate(findings.clusters.together):
        rows.append({"language_a": names[first], "language_b": names[second], "share": float(share)})
    return rows


def importance_rows(findings: Findings) -> Rows:
    """List every head's score for every pair. Layers and heads are counted from 1."""
    rows = []
    for pair, measurement in findings.measurements.items():
        for kind, scores in measurement.scores().items():
            for (layer, head), score in np.ndenumerate(scores):
                head_name = {"pair": str(pair), "attention": kind, "layer": layer + 1, "head": head + 1}
                rows.append(head_name | {"importance": float(score)})
    return rows


def to_csv(rows: Rows) -> str:
    """Return rows as the text of a CSV file."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0].keys())
    for row in rows:
        writer.writerow([_csv_cell(value) for value in row.values()])
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would otherwise run it as a formula.
    if isinstance(value, float):
        return round(value, 6)
    return value
