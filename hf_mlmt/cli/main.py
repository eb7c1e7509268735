"""The `mlmt` program: where messages go, and how it exits."""

import logging
import os
import sys
import warnings

from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.cli.commands import app
from hf_mlmt.cli.printing import is_first_process
from hf_mlmt.errors import UserError
from hf_mlmt.launcher import refuse_sharding

log = logging.getLogger("hf_mlmt")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        return f"Warning: {message}" if record.levelno == logging.WARNING else message


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Show a Python warning as a line of the log, without its file and source line."""
    log.warning(message)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    previous_level = log.level
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    try:
        refuse_sharding()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="mlmt")
    except SystemExit as stop:
        return int(stop.code or 0)
    except UserError as error:
        log.error(f"Error: {error}")
        return 2
    except OSError as error:
        log.error(f"Error: {error}")
        is_users_mistake = isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError)
        return 2 if is_users_mistake else 1
    finally:
        log.removeHandler(handler)
        log.setLevel(previous_level)
    return 0


def main() -> None:
    """Run the command in `sys.argv` as a program, and exit."""
    # The libraries read these variables when they are imported. Their bar for each saved file would bury ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    keep_freed_memory()
    exit_code = run(sys.argv[1:])
    if exit_code == 0:
        _leave_process_group()
    sys.exit(exit_code)


def _leave_process_group() -> None:
    """Wait for the other processes, if there are any. A command that has not imported torch does not import it now."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
