"""The findings as rows, for the figures and for CSV."""

import csv
import io
from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np

from hf_mlmt.analysis.agreement import COMPONENTS
from hf_mlmt.analysis.findings import Findings
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.report.wording import pair_name
from hf_mlmt.settings.languages import language_name

Rows = list[dict[str, Any]]


def all_tables(findings: Findings, found: Interference | None, curve: dict[str, Any] | None) -> dict[str, Rows]:
    """Return every table that the findings allow, by its name."""
    return {
        "interference": interference_rows(found) if found else [],
        "help": help_rows(found) if found else [],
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
    return [
        {"pair_a": str(pairs[a]), "pair_b": str(pairs[b]), "component": component}
        | {name: float(matrix[a, b]) for name, matrix in vars(agreement).items()}
        for component, agreement in findings.agreement.items()
        for a, b in combinations(range(len(pairs)), 2)
    ]


def pair_rows(findings: Findings) -> Rows:
    """List each pair with its sample and its reliability."""
    rows = []
    for pair, measurement in findings.measurements.items():
        closest = findings.closest.get(pair)
        rows.append(
            {"pair": str(pair), "name": pair_name(pair), "sentences": measurement.sentences}
            | {f"reliability_{component}": measurement.reliability(component) for component in COMPONENTS}
            | {"closest": " ".join(closest.correlations) if closest else ""}
            | {"closest_above_threshold": closest.above_threshold if closest else None}
        )
    return rows


def language_rows(findings: Findings) -> Rows:
    """List each target language with its cluster."""
    if findings.clusters is None or findings.places is None:
        return []
    placed = zip(findings.languages, findings.clusters.labels.tolist(), findings.places.tolist(), strict=True)
    return [
        {"language": language, "name": language_name(language), "cluster": label + 1, "x": x, "y": y}
        | {"cluster_recommended": findings.recommended_groups is not None}
        for language, label, (x, y) in placed
    ]


def interference_rows(found: Interference) -> Rows:
    """List what each language gains in dev loss from weights of its own in each part."""
    return [
        {"part": part, "language": language, "name": language_name(language), "gain": gain}
        for part, own in found.parts.items()
        for language, gain in own.items()
    ]


def help_rows(found: Interference) -> Rows:
    """List how much what each language has learned helps each other one."""
    return [
        {"receiver": language_name(receiver), "giver": language_name(giver), "help": found.help_from(receiver, giver)}
        for receiver in found.slopes
        for giver in found.slopes
    ]


def together_rows(findings: Findings) -> Rows:
    """List how often each two languages land in one cluster."""
    names = [language_name(language) for language in findings.languages]
    shares: Any = [] if findings.clusters is None else np.ndenumerate(findings.clusters.together)
    return [{"language_a": names[a], "language_b": names[b], "share": float(share)} for (a, b), share in shares]


def importance_rows(findings: Findings) -> Rows:
    """List every head's score for every pair."""
    return [
        {"pair": str(pair), "attention": kind, "layer": layer + 1, "head": head + 1, "importance": float(value)}
        for pair, measurement in findings.measurements.items()
        for kind, scores in measurement.scores().items()
        for (layer, head), value in np.ndenumerate(scores)
    ]


def to_csv(rows: Rows) -> str:
    """Return rows as the text of a CSV file."""

    def cell(value: object) -> object:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
            return f"'{value}"  # a spreadsheet would run it as a formula
        return round(value, 6) if isinstance(value, float) else value

    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(cell, row.values()) for row in rows)])
    return text.getvalue()
