"""The commands. Each imports its workflow when it runs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hf_mlmt import __version__
from hf_mlmt.cli import options, printing
from hf_mlmt.errors import UserError
from hf_mlmt.settings.loading import dump_recipe, find_recipe, load_recipe
from hf_mlmt.settings.recipe import DataSettings, Recipe

app = typer.Typer(
    help="Which languages should share which parameters? Train a translation model, measure it, and act on it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    pass


def _data_settings(data: list[str] | None, pairs: str | None, settings: list[str] | None) -> DataSettings:
    for setting in settings or []:
        if setting.startswith(("model.", "training.")):
            raise UserError(f"This command takes only data settings, not {setting}.")
    return load_recipe(None, settings or [], source=data, pairs=pairs).data


def _trained(workflow: Any, recipe: Recipe, out: Path) -> Any:
    from hf_mlmt.training.interruption import Interrupted

    try:
        return workflow(recipe, out)
    except Interrupted as stop:
        printing.notice(str(stop))
        raise typer.Exit(stop.exit_code) from None


@app.command()
def train(
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A YAML recipe to start from.")] = None,
    settings: options.Settings = None,
) -> None:
    """Train a model. The same command again resumes."""
    recipe = load_recipe(find_recipe(config) if config else None, settings or [], source=data, pairs=pairs)
    from hf_mlmt.workflows.train import train

    printing.training_summary(_trained(train, recipe, out), out)


@app.command()
def data(
    data: options.Data = None,
    pairs: options.Pairs = None,
    split: Annotated[str | None, Option(help="train, dev or test. By default all; with --dump, train.")] = None,
    dump: Annotated[bool, Option("--dump", help="Print the cleaned text, one JSON object a line.")] = False,
    settings: options.DataSettings = None,
) -> None:
    """Show what is read from a corpus, and what is dropped."""
    from hf_mlmt.workflows.data import count_sentences, open_corpus

    corpus = open_corpus(_data_settings(data, pairs, settings))
    if dump:
        for example in corpus[split or corpus.splits[0]]:
            print(json.dumps(example, ensure_ascii=False))
    else:
        printing.counts(count_sentences(corpus, split))


@app.command()
def translate(
    model: options.Model,
    to: Annotated[str | None, Option(metavar="LANG", help="The target language, if the model has several.")] = None,
    beams: options.Beams = 5,
    encoding: Annotated[str | None, Option(help="Of the input, if it is not UTF-8 or UTF-16.")] = None,
) -> None:
    """Translate standard input to standard output, line for line."""
    from hf_mlmt.workflows.translate import translate

    for line in translate(model, sys.stdin.buffer, to, beams, encoding):
        print(line, flush=True)
