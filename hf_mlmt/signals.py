"""Hearing Ctrl-C and SIGTERM, and agreeing with the other processes on where to stop.

The processes agree through one key in their group's store. That takes one message to the store, and waits neither for
a GPU nor for another process. The key holds the number of the last check that any process has passed. A process that
has had a signal replaces it with the number of the next check and the signal's, and all stop at that check.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, TypeVar, cast
from uuid import uuid4

import torch.distributed as dist
from accelerate.utils import broadcast_object_list

POLLING_SECONDS = 0.2  # between two looks at the store during long work
WAITING_SECONDS = 0.002  # between two looks at whether the other processes have ended theirs
Result = TypeVar("Result")


class StopNow(BaseException):
    """All processes raise this at the same point. Like `KeyboardInterrupt`, it passes any `except Exception`."""


class _Abandoned(BaseException):
    """This process leaves its share of some work."""


class Agreement:
    """One process's part in agreeing on a stop. All processes must make the same series of checks."""

    def __init__(self, store: dist.Store, processes: int) -> None:
        self.store = store
        self.processes = processes
        self._checks = 0
        self._meetings = 0
        self._replace("", "0")

    def check(self, received: int) -> int:
        """Return the signal for which all processes stop here, or 0. `received` is this process's own, or 0."""
        self.announce(received)
        self._checks += 1
        last_check, _, number = self._replace(str(self._checks - 1), str(self._checks)).partition(" ")
        return int(number) if number and int(last_check) <= self._checks else 0

    def announce(self, received: int) -> None:
        """Make the first check that no process has passed yet the last one, if this process has had a signal."""
        value = str(self._checks)
        while received and " " not in value:
            value = self._replace(value, f"{int(value) + 1} {received}")

    def announced(self) -> int:
        """Return the signal that any process has announced, or 0."""
        return int(self.store.get("stop").partition(b" ")[2] or 0)

    def meet(self, received: Callable[[], int]) -> None:
        """Wait for all processes. Unlike a barrier, this passes on a signal that comes meanwhile."""
        self._meetings += 1
        self.announce(received())
        arrivals = self.store.add("arrivals", 1)
        while arrivals < self._meetings * self.processes:
            time.sleep(WAITING_SECONDS)
            self.announce(received())
            arrivals = self.store.add("arrivals", 0)

    def _replace(self, expected: str, value: str) -> str:
        """Store a value if the key still has the expected one, and return what the key has then."""
        return self.store.compare_set("stop", expected, value).decode()


class Listener:
    """Notes a signal, so that the processes can stop where their state can be saved. All of them make one at once."""

    active: ClassVar["Listener | None"] = None  # A process has one handler for each signal.

    def __init__(self, processes: int) -> None:
        self.agreed = 0  # the signal for which all processes stop
        self.may_abandon = False  # whether work that is given to `abandonable` can be done again later
        self._received = 0
        self._is_in_work = False
        self._agreement = None
        if processes > 1:
            [name] = broadcast_object_list([uuid4().hex])
            store = cast(dist.ProcessGroup, dist.group.WORLD).get_group_store()
            self._agreement = Agreement(dist.PrefixStore(name, store), processes)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Catch Ctrl-C and SIGTERM inside the block. Only the main thread can."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        earlier_handlers = {number: signal.signal(number, self._receive) for number in (signal.SIGINT, signal.SIGTERM)}
        earlier_listener = Listener.active
        Listener.active = self
        try:
            yield
        finally:
            Listener.active = earlier_listener
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)

    def check(self) -> bool:
        """Return whether all processes stop here. All of them call this."""
        if not self.agreed:
            self.agreed = self._agreement.check(self._received) if self._agreement else self._received
        return bool(self.agreed)

    def check_together(self) -> bool:
        """Wait for all processes, and return whether any of them has had a signal."""
        if self._agreement:
            self._agreement.meet(lambda: self._received)
        return self.check()

    def run(self, work: Callable[[], Result]) -> Result:
        """Return the result of this process's share of some work, or raise `StopNow` as soon as any has a signal."""
        result = None
        with self._hearing_others():
            try:
                try:
                    self._is_in_work = True
                    if not self._received and not self.agreed:
                        result = work()
                finally:
                    self._is_in_work = False
            except _Abandoned:
                pass
        if self.check_together():
            raise StopNow
        return cast(Result, result)

    def _receive(self, number: int, _: object) -> None:
        self._received = number
        if self._is_in_work:
            self._is_in_work = False
            raise _Abandoned

    @contextmanager
    def _hearing_others(self) -> Iterator[None]:
        """Inside the block, give this process the signal that another one announces."""
        agreement = self._agreement
        if agreement is None:
            yield
            return
        main_thread = threading.get_ident()
        has_ended = threading.Event()

        def poll() -> None:
            while not has_ended.wait(POLLING_SECONDS):
                number = agreement.announced()
                if number:
                    signal.pthread_kill(main_thread, number)
                    return

        poller = threading.Thread(target=poll, daemon=True)
        poller.start()
        try:
            yield
        finally:
            has_ended.set()
            poller.join()


def abandonable(work: Callable[[], Result]) -> Result:
    """Do this process's share of long work, which a signal may cut short at any point if a run can do it again later.

    All processes call this. The work must change no state, and must not wait for another process.
    """
    listener = Listener.active
    is_main_thread = threading.current_thread() is threading.main_thread()
    return listener.run(work) if listener and listener.may_abandon and is_main_thread else work()
