"""The `mlmt` program: where messages go, and how it exits."""

import logging
import os
import sys
import warnings

from hf_mlmt.allocator import keep_freed_memory
from hf_mlmt.cli.commands import app
from hf_mlmt.cli.printing import is_first_process
from hf_mlmt.errors import UserError

log = logging.getLogger("hf_mlmt")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno == logging.WARNING else "") + record.getMessage()


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    log.warning(message)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit code."""
    handler, level = logging.StreamHandler(sys.stderr), log.level
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    try:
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
        return 2 if isinstance(error, FileNotFoundError | PermissionError | NotADirectoryError) else 1
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0


def main() -> None:
    """Run the command in `sys.argv` as a program, and exit."""
    # Read when the libraries are imported. Their bars, one for each file saved, would bury ours.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    keep_freed_memory()
    code = run(sys.argv[1:])
    if code == 0 and (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
    sys.exit(code)
