"""The command that cuts a small model out of a large one, and its table."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hf_mlmt.cli import options
from hf_mlmt.cli.interruption import interruptible
from hf_mlmt.cli.printing import say, table
from hf_mlmt.settings.model import DEFAULT_KEEP

# The table's rows: a figure's name in the comparison, its label and its format.
_ROWS = (
    ("weights", "weights", ",.0f"),
    ("layer_weights", "  in the layers", ",.0f"),
    ("megabytes", "MB on disk", ",.1f"),
    ("sentences_per_second", "sentences per second", ",.1f"),
    ("bleu", "BLEU", ".1f"),
    ("chrf", "chrF", ".1f"),
)
_SCORES = ("bleu", "chrf")


def shrink(
    model: options.Model,
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    keep: Annotated[
        float, Option(metavar="SHARE", callback=options.in_range, help="The share of the layers' weights that stays.")
    ] = DEFAULT_KEEP,
    settings: options.Settings = None,
) -> None:
    """Cut a small, fast model out of a large one, and heal it. Repeat the command to resume.

    Settings give the budget, as in training.minutes=30. The large model translates any source text in data.monolingual
    for the small one to learn from, and --data may then be left out.
    """
    recipe = options.recipe_from(data, pairs, [f"training.init_from={model}", f"model.keep={keep}", *(settings or [])])
    from hf_mlmt.commands.shrink import shrink

    summary = interruptible(shrink, recipe, out)
    if summary:
        _print_cut(summary["cut"], out)
        _print_comparison(summary["comparison"])


def _print_cut(cut: dict[str, Any], out: Path) -> None:
    for side, stack in cut["stacks"].items():
        layers = ", ".join(map(str, stack["layers"]))
        say(
            f"Of its {stack['of_layers']} layers, the {side} keeps {layers}, with {stack['heads']} of "
            f"{stack['of_heads']} heads and on average {stack['units']:,} of {stack['of_units']:,} feed-forward units."
        )
    if cut["alone"]:
        shares = ", ".join(f"{share:.0%} for {pair}" for pair, share in cut["alone"].items())
        say(
            f"The pairs share {cut['kept']:.0%} of the layers' weights. To keep as much of what it needs, "
            f"a model per pair would take {shares}."
        )
    say(f"The model is in {out}")


def _print_comparison(comparison: dict[str, Any]) -> None:
    rows = []
    for name, label, form in _ROWS:
        before = comparison["before"][name]
        after = comparison["after"][name]
        change = f"{after - before:+.1f}" if name in _SCORES else f"{after / before:.2f}x"
        rows.append([label, format(before, form), format(after, form), change])
    headers = ["", "before", "after", "change"]
    say()
    say(f"On {comparison['sentences']:,} dev sentences, with beam search")
    table(headers, rows, numbers=headers[1:])
    if comparison["has_own_references"]:
        say(
            "The data has no dev text for some pairs. Their references are the whole model's own greedy translations, "
            "so those scores show only how closely it is followed."
        )
