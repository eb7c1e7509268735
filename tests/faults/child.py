"""Runs `mlmt` in a process that can be killed or capped. It is forked from one that has the imports behind it."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["hf_mlmt.cli.main", "hf_mlmt.studies.running", "tests.faults.child"])
_WRITES = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir")


def mlmt(*arguments, seconds=120, **faults):
    """Returns the exit `code`, `err`, and the `moments` that the command passed: its steps and its file operations."""
    with TemporaryDirectory() as folder:
        child = _CONTEXT.Process(target=_main, args=(list(map(str, arguments)), Path(folder)), kwargs=faults)
        child.start()
        child.join(seconds)
        if child.is_alive():
            child.kill()
            raise TimeoutError(f"Still running after {seconds} s: {arguments}")
        err, moments = (Path(folder, name).read_text() for name in ("err", "moments"))
        return SimpleNamespace(code=child.exitcode, err=err, moments=moments.splitlines())


def _main(arguments, logs, kill_at=None, delay=0.0, number=signal.SIGKILL, file_bytes=None, more_memory=None):
    """At moment `kill_at`, or `delay` seconds after it, the process gets the signal."""
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    from hf_mlmt.cli.main import run

    sys.stdout, sys.stderr, moments = ((logs / name).open("w", buffering=1) for name in ("out", "err", "moments"))
    home = str(Path(arguments[arguments.index("--out") + 1]).parent) if "--out" in arguments else None
    passed = 0

    def reach(moment):
        nonlocal passed
        print(moment, file=moments)
        if passed == kill_at and delay:
            threading.Timer(delay, os.kill, (os.getpid(), number)).start()
        elif passed == kill_at:
            os.kill(os.getpid(), number)
        passed += 1

    def audit(event, details):
        reads = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        if event in _WRITES and not reads and home and str(details[0]).startswith(home):
            reach(f"{event} {details[0]}")

    register_optimizer_step_pre_hook(lambda *_: reach("step"))
    sys.addaudithook(audit)
    if file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    if more_memory:
        used = int(Path("/proc/self/status").read_text().partition("VmData:")[2].split()[0]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + more_memory, used + more_memory))
    sys.exit(run(arguments))
