"""Printing what `mlmt helpers` and `mlmt analyze` find."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hf_mlmt.cli.printing import say, table
from hf_mlmt.settings.recipe import RECIPE

if TYPE_CHECKING:
    from hf_mlmt.analysis.advice import HelperAdvice
    from hf_mlmt.analysis.findings import Findings, Summary
    from hf_mlmt.analysis.folder import Analysis


def helpers(advice: "HelperAdvice", out: Path | None) -> None:
    """Print the ranking of helper pairs, the trials, and what to do next."""
    from hf_mlmt.analysis.report import helpers as wording

    table(wording.RANKING, wording.ranking_rows(advice), numbers=["score", "sentences"])
    say(wording.LEGEND)
    say()
    if advice.trials:
        table(wording.TRIALS, wording.trial_rows(advice.trials), numbers=wording.TRIALS[2:])
        say()
    say(wording.verdict(advice))
    if out:
        say(f"    mlmt train --config {shlex.quote(str(out / RECIPE))} --out {wording.run_folder(advice)}")
    if advice.on_encoder:
        say()
        say(advice.on_encoder)


def analysis(result: "Analysis", folder: Path) -> None:
    """Print the findings of an analysis, and what to do next."""
    from hf_mlmt.analysis.report import next_step, wording

    _agreement(result.findings)
    sentences = [*wording.sentences(result.findings, result.scope), wording.caveat(result.findings, result.scope)]
    for sentence in sentences:
        if sentence:
            say(sentence)
    for advice, command in filter(None, [next_step.next_step(result), next_step.shrinking_step(result)]):
        say()
        say(advice)
        if command:
            say(f"    {command}")
    say(f"The report is {folder / 'report.html'}")


def _agreement(findings: "Findings") -> None:
    """Print how far the pairs agree on the important heads, beside the agreement in an untrained model."""
    rows = []
    for scope in findings.directions.scopes():
        trained = [summary for summary in findings.summaries if summary.scope == scope]
        untrained = [summary for summary in findings.untrained if summary.scope == scope]
        rows.append([scope, "Spearman", *_spearman_cells(trained)])
        if untrained:
            rows.append(["", "  untrained model", *_spearman_cells(untrained)])
        rows.append(["", f"top-{findings.criteria.top} F1", *_f1_cells(trained)])
        if untrained:
            rows.append(["", "  untrained model", *_f1_cells(untrained)])
    if rows:
        components = list(findings.agreement)
        say("Agreement between pairs: mean (standard deviation)")
        table(["pairs", "", *components], rows, numbers=components)
        say()


def _spearman_cells(summaries: Sequence["Summary"]) -> list[str]:
    return [f"{summary.spearman:.3f} ({summary.spearman_std:.3f})" for summary in summaries]


def _f1_cells(summaries: Sequence["Summary"]) -> list[str]:
    return [f"{summary.f1:.3f} ({summary.f1_std:.3f})" for summary in summaries]
