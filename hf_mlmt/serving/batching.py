"""Translating the segments of concurrent requests together, in rounds, so that no request waits for all of another."""

import asyncio
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from time import monotonic

from hf_mlmt.model.text.segments import Segment, Translate, Translation

# A round has as much text as the model translates in about this time. Longer rounds are more efficient.
ROUND_SECONDS = 2
FEWEST_CHARACTERS_PER_ROUND = 1000
MOST_CHARACTERS_PER_ROUND = 100_000
CHARACTERS_PER_SEGMENT = 10  # A segment costs this much beside its text.
# The clients that were just answered may take this long to ask again, before a round starts without them.
LONGEST_PAUSE_SECONDS = 0.1
PAUSE_AS_SHARE_OF_ROUND = 0.5

Results = list[list[Translation]]  # Each segment has a list of translations.


@dataclass(eq=False)
class _Job:
    """A request's segments, and the translations of those that are done."""

    kind: Hashable
    translate: Translate
    segments: Sequence[Segment]
    results: Results = field(default_factory=list)
    error: Exception | None = None
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)

    def next_segments(self, characters: float) -> list[Segment]:
        """Return the next segment, and those after it that are within a number of characters."""
        taken: list[Segment] = []
        for index in range(len(self.results), len(self.segments)):
            characters -= _cost(self.segments[index])
            if taken and characters < 0:
                break
            taken.append(self.segments[index])
        return taken


class Batcher:
    """Shares a model between requests. All its methods belong to the event loop, and only `model_thread` translates."""

    def __init__(self, model_thread: Executor) -> None:
        self._model_thread = model_thread
        self._jobs: list[_Job] = []  # The job that has waited longest for a turn is first.
        self._has_new_job = asyncio.Event()
        self._rounds: asyncio.Task[None] | None = None
        self._characters_per_round: float = FEWEST_CHARACTERS_PER_ROUND

    async def translate(self, kind: Hashable, translate: Translate, segments: Sequence[Segment]) -> Results:
        """Return the segments' translations, or raise the error of one. If this is cancelled, the rest is dropped.

        Args:
            kind: Requests of one kind share their batches, so their functions must do the same.
            translate: The function that translates the segments.
            segments: The request's segments.
        """
        if not segments:
            return []
        job = _Job(kind, translate, segments)
        self._jobs.append(job)
        self._has_new_job.set()
        if self._rounds is None or self._rounds.done():
            self._rounds = asyncio.create_task(self._run_rounds())
        try:
            await job.has_ended.wait()
        finally:
            if job in self._jobs:
                self._jobs.remove(job)
        if job.error:
            raise job.error
        return job.results

    async def _run_rounds(self) -> None:
        while self._jobs:
            started = monotonic()
            answered = await self._run_round()
            pause = min(PAUSE_AS_SHARE_OF_ROUND * (monotonic() - started), LONGEST_PAUSE_SECONDS)
            await self._wait_for_jobs(len(self._jobs) + answered, pause)

    async def _run_round(self) -> int:
        """Give an equal turn to each job of the first one's kind, and return how many of them have ended."""
        jobs = [job for job in self._jobs if job.kind == self._jobs[0].kind]
        turns = [job.next_segments(self._characters_per_round / len(jobs)) for job in jobs]
        started = monotonic()
        loop = asyncio.get_running_loop()
        outcomes = await loop.run_in_executor(self._model_thread, _translate_turns, jobs[0].translate, turns)
        if not any(isinstance(outcome, Exception) for outcome in outcomes):
            self._fit_round_to_speed(sum(map(_cost, chain.from_iterable(turns))), monotonic() - started)

        for job, outcome in zip(jobs, outcomes, strict=True):
            if job not in self._jobs:  # Its client has gone.
                continue
            self._jobs.remove(job)
            if isinstance(outcome, Exception):
                job.error = outcome
            else:
                job.results += outcome
            if job.error or len(job.results) == len(job.segments):
                job.has_ended.set()
            else:
                self._jobs.append(job)
        return sum(job.has_ended.is_set() for job in jobs)

    def _fit_round_to_speed(self, characters: int, seconds: float) -> None:
        fitting = characters * ROUND_SECONDS / max(seconds, 1e-3)
        # A round may have been quick only because it needed no model, as blank lines do not.
        most = min(2 * self._characters_per_round, MOST_CHARACTERS_PER_ROUND)
        self._characters_per_round = max(min(fitting, most), FEWEST_CHARACTERS_PER_ROUND)

    async def _wait_for_jobs(self, count: int, seconds: float) -> None:
        """Wait for the clients that were just answered, who would otherwise fall into two batches that alternate."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(self._jobs) < count:
                    self._has_new_job.clear()
                    await self._has_new_job.wait()


def _cost(segment: Segment) -> int:
    return len(segment.text) + CHARACTERS_PER_SEGMENT


def _translate_turns(translate: Translate, turns: list[list[Segment]]) -> list[Results | Exception]:
    """Return each turn's translations or its error. A turn gets an error only if it fails by itself."""
    outcomes: list[Results | Exception] = []
    try:
        results = translate(chain.from_iterable(turns))
        for turn in turns:
            outcomes.append([next(results) for _ in turn])
        return outcomes
    except Exception as error:
        if len(turns) == 1:
            return [error]
    # An error does not always come at the segment that has caused it, so that one is found by halving.
    remaining = turns[len(outcomes) :]
    middle = len(remaining) // 2
    for half in (remaining[:middle], remaining[middle:]):
        if half:
            outcomes += _translate_turns(translate, half)
    return outcomes
