"""Timing repeated work once it is warm, from inside a loop that may be someone else's."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NoReturn

from torch._dynamo.utils import counters

from benchmarks.common.measuring import clock


class Timed(Exception):
    """Leaves the loop, with the work per second."""

    def __init__(self, speed: float) -> None:
        self.speed = speed


@dataclass(frozen=True)
class Work:
    """What a row times."""

    run: Callable[["Stopwatch"], object]  # goes on until the stopwatch raises `Timed`
    unit: str
    flops_per_unit: float
    details: dict[str, Any]


class Stopwatch:
    def __init__(self, seconds: float, wait_for_turn: Callable[[], None]) -> None:
        self.seconds = seconds
        self.wait_for_turn = wait_for_turn
        self.compiled_while_timed = False
        self._graphs = 0
        self._warm_laps = 0
        self._has_turn = False
        self._start: tuple[float, float] | None = None  # the time, and the work until then

    def lap(self, work_done: Callable[[], float], warm_up_laps: int) -> None:
        """Take note of one more step or pass.

        Args:
            work_done: Gives the work of all laps so far. It is called twice in all, so it may wait for the GPU.
            warm_up_laps: The laps in a row that must pass with no compiling before the timing begins.
        """
        graphs = counters["stats"]["unique_graphs"]
        has_compiled = graphs != self._graphs
        self._graphs = graphs
        if not self._has_turn:
            self._warm_laps = 0 if has_compiled else self._warm_laps + 1
            if self._warm_laps >= warm_up_laps:
                clock()
                self.wait_for_turn()
                self._has_turn = True
        elif self._start is None:  # One lap is left out, in which the GPU ends the other rows' work.
            self._start = (clock(), work_done())
        else:
            self.compiled_while_timed |= has_compiled
            started, work_before = self._start
            if perf_counter() - started >= self.seconds:
                raise Timed((work_done() - work_before) / (clock() - started))

    def repeat(self, lap: Callable[[], float], warm_up_laps: int) -> NoReturn:
        """Time a function that does some work and returns how much."""
        work = 0.0

        def work_done() -> float:
            return work

        while True:
            work += lap()
            self.lap(work_done, warm_up_laps)
