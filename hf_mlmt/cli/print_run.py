"""Printing how a training run went."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_mlmt.cli import print_advice, print_scores
from hf_mlmt.cli.printing import say, shortened, table
from hf_mlmt.settings.recipe import Recipe

if TYPE_CHECKING:
    from hf_mlmt.commands.run import Outcome

# This many of a finished run's translations are shown.
EXAMPLES = 4


def training_summary(summary: dict[str, Any], out: Path) -> None:
    """Print the content of a run's `summary.json`, and where its model is."""
    speed = summary["target_tokens"] / summary["train_seconds"]
    sentences = [f"Trained for {summary['steps']:,} steps at {speed:,.0f} target tokens per second."]
    if summary["dev"]:
        sentences.append(f"Step {summary['best_step']} was best, with a dev loss of {summary['dev_loss']:.3f}.")
    sentences.append(f"The model is in {out}")
    say(" ".join(sentences))
    if summary.get("samples"):
        _samples(summary["samples"])
    if summary.get("unusable"):
        say(summary["unusable"])
    if "advice" in summary:
        say(f"{summary['advice']} The learning curves are in {out / 'curves.svg'}")


def encoder_advice(summary: dict[str, Any], request: Recipe, out: Path) -> None:
    """Print whether a run from nothing would do better from a text encoder, if its summary says."""
    from hf_mlmt.analysis.encoder_advice import EncoderAdvice, with_command

    if "encoder_advice" in summary:
        say()
        say(with_command(EncoderAdvice(**summary["encoder_advice"]), request, out))


def _samples(samples: Sequence[dict[str, Any]]) -> None:
    headers = ["pair", "chrF", "chrF of copying the source", "dev sentences"]
    rows = [[sample["pair"], sample["chrf"], sample["copy_chrf"], sample["sentences"]] for sample in samples]
    say()
    table(headers, rows, numbers=headers[1:])

    # The pairs take turns, so that the few examples come from as many pairs as possible.
    examples = []
    for turn in range(EXAMPLES):
        for sample in samples:
            if turn < len(sample["examples"]):
                examples.append((sample["pair"], *sample["examples"][turn]))
    for pair, source, translation in examples[:EXAMPLES]:
        indent = " " * len(pair)
        say()
        say(f"{pair}  {shortened(source)}")
        say(f"{indent}  {shortened(translation)}")
    say()


def outcome(result: "Outcome", out: Path, is_demonstration: bool) -> None:
    """Print all that `mlmt run` found, and what to try next."""
    training_summary(result.summary, out)
    say()
    say(f"Scores on the {result.split} split")
    print_scores.scores(result.scores)
    say()
    print_advice.analysis(result.analysis, out / "analysis")
    say()
    table(["pair", "source", "translation"], result.examples)
    if is_demonstration:
        say()
        say(
            "This is a demonstration. The phrasebook holds only dates, times, quantities and lists, so the model "
            "cannot translate sentences, and its groups say little about the languages."
        )

    pair, source, _ = result.examples[0]
    command = shlex.join(["mlmt", "translate", str(out), "--from", pair.src, "--to", pair.tgt])
    say()
    say("Next, try:")
    say(f"    echo {shlex.quote(source)} | {command}")
    if is_demonstration:
        say("    mlmt train --data ted --pairs gl:en,pt:en,es:en,it:en --out runs/romance training.minutes=20")
