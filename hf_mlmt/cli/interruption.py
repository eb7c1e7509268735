"""How a command that trains exits when it is interrupted."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import typer

from hf_mlmt.cli import printing

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def interruptible(command: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    """Run a command, and exit with a notice if a signal has stopped its training."""
    from hf_mlmt.training.callbacks.interruption import Interrupted

    try:
        return command(*arguments)
    except Interrupted as stop:
        printing.notice(str(stop))
        raise typer.Exit(stop.exit_code) from None
