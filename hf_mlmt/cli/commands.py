"""The list of commands. Each imports its implementation only when it runs, so that `--help` loads no torch."""

from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from hf_mlmt import __version__
from hf_mlmt.cli import advice, converting, serving, shrinking, training, translating
from hf_mlmt.cli.repeated_options import StrictCommand

# `mlmt --help` lists the commands in this order.
COMMANDS: dict[str, Callable[..., None]] = {
    "run": training.run,
    "train": training.train,
    "data": training.data,
    "translate": translating.translate,
    "serve": serving.serve,
    "evaluate": translating.evaluate,
    "helpers": advice.helpers,
    "analyze": advice.analyze,
    "specialize": advice.specialize,
    "shrink": shrinking.shrink,
    "export": converting.export,
    "add-language": training.add_language,
    "import": converting.import_,
    "push": converting.push,
}

app = typer.Typer(
    help="Train multilingual translation models, and find out which languages should share which parameters.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, function in COMMANDS.items():
    app.command(name, cls=StrictCommand)(function)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options_before_command(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
