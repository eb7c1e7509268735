"""Results as text for a terminal."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.recipe import RECIPE

if TYPE_CHECKING:
    from hf_mlmt.analysis.advice import HelperAdvice
    from hf_mlmt.analysis.folder import Analysis
    from hf_mlmt.commands.run import Outcome
    from hf_mlmt.data.inspection import Profile
    from hf_mlmt.data.inventory import Inventory

EXAMPLES = 4  # of a finished run's translations


def is_first_process() -> bool:
    """Return whether this is the one process that prints."""
    return os.environ.get("RANK", "0") == "0"


def say(text: str = "") -> None:
    """Print a result."""
    if is_first_process():
        print(text)


def notice(text: str) -> None:
    """Print a line to standard error."""
    if is_first_process():
        print(text, file=sys.stderr)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], numbers: Sequence[str] = ()) -> None:
    """Print a table. `numbers` are the headers of the columns to align on the right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(Text(header), justify="right" if header in numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    if is_first_process():
        Console(width=None if sys.stdout.isatty() else 200).print(grid)


def profiles(found: Sequence["Profile"], warnings: Sequence[str]) -> None:
    """Print what each pair and split holds, and then the warnings."""
    from hf_mlmt.data.split import describe_dropped

    kinds, rows = {"duplicates": "duplicates", "copies": "copies", "in_train": "in train"}, []
    for one in found:
        lengths = [f"{median} ({most})" for median, most in zip(one.medians, one.longest, strict=True)]
        counts = [one.findings[kind].count if kind in one.findings else "" for kind in kinds]
        part = one.split
        rows.append([part.pairs[0], part.name, len(part), describe_dropped(part.dropped()), *lengths, *counts])
    numbers = ["source", "target", *kinds.values()]
    table(["pair", "split", "sentences", "dropped", *numbers], rows, ["sentences", *numbers])
    say("Source and target: the median and (greatest) length, in characters.")
    for warning in warnings:
        notice(f"Warning: {warning}")


def inventory(found: "Inventory") -> None:
    """Print every file and column, with what it was taken for or why it is unread."""
    say("Files and columns")
    for _, one in found.tables:
        used = {language for pair in found.served(one) for language in pair}
        say(f"    {one.name}: {one.split}" + ("" if used else ", but not read, as it has none of the pairs asked for"))
        for language, origin in one.origins.items():
            name = "may be no language" if language in one.doubtful - used else language_name(language)
            notes = [*[name] * (name != language), *["not asked for"] * bool(used and language not in used)]
            say(f"        {origin}: {language}" + (f" ({'; '.join(notes)})" if notes else ""))
    if found.unread:
        say("Not read")
        for part in found.unread:
            say(f"    {part}.")
    say()


def helpers(advice: "HelperAdvice", out: Path | None) -> None:
    """Print the ranking of helper pairs, the trials, and what to do."""
    from hf_mlmt.analysis.report import helpers as wording

    table(wording.RANKING, wording.ranking_rows(advice), ["score", "sentences"])
    say(f"{wording.LEGEND}\n")
    if advice.trials:
        table(wording.TRIALS, wording.trial_rows(advice.trials), wording.TRIALS[2:])
        say()
    say(wording.verdict(advice))
    if out:
        say(f"    mlmt train --config {shlex.quote(str(out / RECIPE))} --out runs/{'-'.join(advice.focus)}")


def training_summary(summary: dict[str, Any], out: Path) -> None:
    """Print how a run went, and where its model is."""
    speed = summary["target_tokens"] / summary["train_seconds"]
    best = (
        f" Step {summary['best_step']} was best, with a dev loss of {summary['dev_loss']:.3f}."
        if summary["dev"]
        else ""
    )
    say(f"Trained for {summary['steps']:,} steps at {speed:,.0f} target tokens per second.{best} The model is in {out}")
    if samples := summary.get("samples"):
        _samples(samples)
    if summary.get("unusable"):
        say(summary["unusable"])
    if "advice" in summary:
        say(f"{summary['advice']} The learning curves are in {out / 'curves.svg'}")


def _samples(samples: Sequence[dict[str, Any]]) -> None:
    headers = ["pair", "chrF", "chrF of copying the source", "dev sentences"]
    say()
    table(headers, ([one["pair"], one["chrf"], one["copy_chrf"], one["sentences"]] for one in samples), headers[1:])
    examples = [
        (one["pair"], *texts) for row in range(EXAMPLES) for one in samples for texts in one["examples"][row : row + 1]
    ]
    for pair, source, translation in examples[:EXAMPLES]:
        say(f"\n{pair}  {_shortened(source)}\n{'':{len(pair)}}  {_shortened(translation)}")
    say()


def _shortened(text: str) -> str:
    return f"{text[:150]}{'…' * (len(text) > 150)}"


def scores(pairs: dict[str, dict[str, Any]]) -> None:
    """Print each pair's BLEU and chrF, with their signatures."""
    headers = ["pair", "BLEU", "chrF", "sentences"]
    rows = [[pair, f"{found['bleu']:.1f}", f"{found['chrf']:.1f}", found["sentences"]] for pair, found in pairs.items()]
    if all("against" in found for found in pairs.values()):
        headers += ["BLEU gain", "chrF gain"]
        for row, found in zip(rows, pairs.values(), strict=True):
            other = found["against"]
            row += [f"{found[name] - other[name]:+.1f} (p = {other[f'{name}_p']:.3f})" for name in ("bleu", "chrf")]
    if len(pairs) > 1:
        rows.append(["mean", *(f"{fmean(found[name] for found in pairs.values()):.1f}" for name in ("bleu", "chrf"))])
    table(headers, rows, headers[1:])
    for name, key in [("BLEU", "signature"), ("chrF", "chrf_signature")]:
        signatures = list(dict.fromkeys(found[key] for found in pairs.values()))
        for signature in signatures:
            users = [pair for pair, found in pairs.items() if found[key] == signature]
            say(f"{name}: {signature}" + (f" ({', '.join(users)})" if len(signatures) > 1 else ""))


def faults(pairs: dict[str, dict[str, Any]]) -> None:
    """Print each pair's length ratio and shares of faulty lines, and an example of each fault."""
    from hf_mlmt.evaluation.checks import FAULTS

    checks, titles = {pair: found["checks"] for pair, found in pairs.items()}, [one.replace("_", " ") for one in FAULTS]
    rows = [
        [pair, f"{one['length_ratio']:.2f}", *(f"{one[fault]:.1%}" for fault in FAULTS)] for pair, one in checks.items()
    ]
    say()
    table(["pair", "length ratio", *titles], rows, ["length ratio", *titles])
    for fault, title in zip(FAULTS, titles, strict=True):
        pair = max(checks, key=lambda pair: checks[pair][fault])
        for worst in checks[pair]["worst"].get(fault, [])[:1]:
            say(f"The worst that is {title.replace('wrong', 'in the wrong')}: {pair}, sentence {worst['line']}")
            for text in (worst["source"], worst["translation"]):
                say(f"    {_shortened(text)}")


def curve(rows: list[dict[str, Any]], folder: Path) -> None:
    """Print a masking curve as a table."""
    from hf_mlmt.analysis.masking import mean_curve

    points: dict[float, dict[str, str]] = {}
    for point in mean_curve(rows):
        points.setdefault(point["fraction"], {})[point["order"]] = f"{point['bleu']:.1f} / {point['chrf']:.1f}"
    orders = list(points[0])
    say("Mean BLEU / chrF")
    table(["heads masked", *orders], [[f"{masked:.0%}", *found.values()] for masked, found in points.items()], orders)
    say(f"The curve is in {folder / 'report.html'}")


def analysis(result: "Analysis", folder: Path) -> None:
    """Print the findings of an analysis."""
    from hf_mlmt.analysis.report import next_step, wording

    findings, analyzed = result.findings, result.scope
    components, rows = list(findings.agreement), []
    for scope in findings.directions.scopes():
        found = [summary for summary in findings.summaries if summary.scope == scope]
        rows.append([scope, "Spearman", *(f"{one.spearman:.3f} ({one.spearman_std:.3f})" for one in found)])
        if untrained := [summary for summary in findings.untrained if summary.scope == scope]:
            rows.append(
                ["", "  untrained model", *(f"{one.spearman:.3f} ({one.spearman_std:.3f})" for one in untrained)]
            )
        rows.append(["", f"top-{findings.criteria.top} F1", *(f"{one.f1:.3f} ({one.f1_std:.3f})" for one in found)])
        if untrained:
            rows.append(["", "  untrained model", *(f"{one.f1:.3f} ({one.f1_std:.3f})" for one in untrained)])
    if rows:
        say("Agreement between pairs: mean (standard deviation)")
        table(["pairs", "", *components], rows, components)
        say()
    for sentence in filter(None, [*wording.sentences(findings, analyzed), wording.caveat(findings, analyzed)]):
        say(sentence)
    text, command = next_step.next_step(result)
    say(f"\n{text}" + (f"\n    {command}" if command else ""))
    say(f"The report is {folder / 'report.html'}")


def outcome(result: "Outcome", out: Path, demonstration: bool) -> None:
    """Print all that `mlmt run` found, and what to try next."""
    training_summary(result.summary, out)
    say(f"\nScores on the {result.split} split")
    scores(result.scores)
    say()
    analysis(result.analysis, out / "analysis")
    say()
    table(["pair", "source", "translation"], result.examples)
    if demonstration:
        say(
            "\nThis is a demonstration. The phrasebook holds only dates, times, quantities and lists, so the model "
            "cannot translate sentences, and its groups say little about the languages."
        )
    pair, source, _ = result.examples[0]
    command = shlex.join(["mlmt", "translate", str(out), "--from", pair.src, "--to", pair.tgt])
    say(f"\nNext, try:\n    echo {shlex.quote(source)} | {command}")
    if demonstration:
        say("    mlmt train --data ted --pairs gl:en,pt:en,es:en,it:en --out runs/romance training.minutes=20")
