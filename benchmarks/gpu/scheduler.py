"""Running each row in a process of its own, within a deadline.

Compiling the models one after another would take several times the five minutes. So rows prepare side by side, as far
as the cores and the GPU's memory allow. While one row is timed, the processes of all others are paused.

A row's process prints `READY` once it is warm, waits for a line on its input, and then prints its result as JSON.
"""

import json
import os
import select
import signal
import subprocess
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import IO, Any, cast

READY = "ready"
POLLING_SECONDS = 0.05

Outcome = dict[str, Any]  # a row's result, or only an `error`


@dataclass(frozen=True)
class Task:
    name: str
    command: list[str]
    gibibytes: float
    seconds: float  # that it may take to get ready, without those in which it is paused
    log: Path  # gets its standard error


@dataclass(frozen=True)
class Limits:
    deadline: float  # by `time.monotonic`
    processes: int
    gibibytes: float
    turn_seconds: float  # for which one task may keep the others paused


class _Process:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.started = monotonic()  # It is moved on by the time in which the process is paused.
        with task.log.open("w") as log:
            # In a group of its own, it is paused and ended together with the compilers that it starts.
            self.popen = subprocess.Popen(
                task.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0, process_group=0
            )
        self.input = cast(IO[bytes], self.popen.stdin)
        self.output = cast(IO[bytes], self.popen.stdout)

    def read(self, until: float) -> str | None:
        """Return the next line, an empty one if the process has ended, or None if none has come by that time."""
        while True:
            has_ended = self.popen.poll() is not None
            if select.select([self.output], [], [], max(0, min(POLLING_SECONDS, until - monotonic())))[0]:
                return self.output.readline().decode().strip()
            if has_ended:
                return ""
            if monotonic() >= until:
                return None

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def end(self) -> None:
        self.send_signal(signal.SIGKILL)
        self.popen.wait()
        self.input.close()
        self.output.close()

    def failure(self) -> Outcome:
        lines = self.task.log.read_text(errors="replace").strip().splitlines()
        return {"error": f"failed: {lines[-1][:200] if lines else 'with no message'} (see {self.task.log})"}


def run_all(tasks: Sequence[Task], limits: Limits) -> Generator[tuple[str, Outcome], None, None]:
    """Yield each task's name and outcome as soon as it has one. No process outlives the generator."""
    waiting = list(tasks)
    running: list[_Process] = []
    try:
        while (waiting or running) and monotonic() < limits.deadline:
            _start_what_fits(waiting, running, limits)
            for process in list(running):
                outcome = _outcome_of(process, running, limits)
                if outcome is not None:
                    running.remove(process)
                    process.end()
                    yield process.task.name, outcome
            sleep(POLLING_SECONDS)
    finally:
        for process in running:
            process.send_signal(signal.SIGKILL)  # All die at once, since freeing a GPU's memory takes a while.
        for process in running:
            process.end()
    for process in running:
        yield process.task.name, {"error": "out of time: not ready at the deadline"}
    for task in waiting:
        yield task.name, {"error": "out of time: not started"}


def _start_what_fits(waiting: list[Task], running: list[_Process], limits: Limits) -> None:
    """Start tasks in their order. If small ones could pass a large one, it might never get its memory."""
    while waiting and len(running) < limits.processes:
        gibibytes = waiting[0].gibibytes + sum(process.task.gibibytes for process in running)
        if running and gibibytes > limits.gibibytes:
            return
        running.append(_Process(waiting.pop(0)))


def _outcome_of(process: _Process, running: list[_Process], limits: Limits) -> Outcome | None:
    """Time a process if it is ready. Return None if it is still preparing."""
    line = process.read(until=0)
    seconds = monotonic() - process.started
    if line is None:
        is_late = seconds > process.task.seconds
        return {"error": f"out of time: not ready after {process.task.seconds:.0f} s"} if is_late else None
    if line != READY:
        return process.failure()
    line = _take_turn(process, [other for other in running if other is not process], limits)
    if line is None:
        return {"error": "out of time: its timing did not end"}
    return json.loads(line) | {"seconds to get ready": round(seconds)} if line else process.failure()


def _take_turn(process: _Process, others: list[_Process], limits: Limits) -> str | None:
    paused_at = monotonic()
    for other in others:
        other.send_signal(signal.SIGSTOP)
    try:
        with suppress(BrokenPipeError):
            process.input.write(b"\n")
        return process.read(until=min(limits.deadline, paused_at + limits.turn_seconds))
    finally:
        for other in others:
            other.send_signal(signal.SIGCONT)
            other.started += monotonic() - paused_at
