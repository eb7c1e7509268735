"""A run owns a folder. One comparison with the folder's record says whether it is new, resumed, extended or done."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.settings.recipe import Settings
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage import resume_points
from hf_mlmt.storage.run_folder import SUMMARY, RunFolder
from hf_mlmt.storage.run_record import RunRecord
from hf_mlmt.storage.versions import write_json

BUDGET_KEYS = [f"training.{name}" for name in BUDGETS]


class Status(Enum):
    NEW = auto()
    RESUME = auto()
    EXTEND = auto()  # The run has ended, and is asked for again with another budget.
    DONE = auto()


@dataclass(frozen=True)
class Request:
    """What a run is asked to do."""

    settings: Settings  # those that the user chose
    inputs: Mapping[str, str]  # fingerprints of the data and the parent model
    batches_per_step: int
    may_extend: bool = True  # whether a finished run goes on if it is given a larger budget


@dataclass(frozen=True)
class Origin:
    """What a run goes on from."""

    folder: Path
    record: RunRecord | None
    resume_point: Path | None
    is_finished: bool = False

    @staticmethod
    def of(folder: RunFolder) -> "Origin":
        """Return what a folder has of an earlier start."""
        resume_point = resume_points.latest(folder.path, warns=True)
        return Origin(folder.path, folder.record(), resume_point, folder.is_finished())


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    request: Request
    origin: Origin
    status: Status

    @staticmethod
    @contextmanager
    def open(
        folder: RunFolder, request: Request, origin: Origin | None = None, refuses_progress: bool = False
    ) -> Iterator["Run"]:
        """Lock a folder for a run. It is refused if it holds other files, or a run that was asked for differently.

        Args:
            origin: What the run goes on from, if that is not the latest checkpoint in its own folder.
            refuses_progress: Whether a folder with any earlier run is refused.
        """
        with claimed(folder, refuses_progress):
            origin = origin or Origin.of(folder)
            status = _status(request, origin)
            translated_for = folder.back_translation_record()
            if status is Status.NEW and translated_for:
                _refuse_changes(folder.path, translated_for, request)
            processes().wait_for_everyone()  # No process writes before all have read.
            yield Run(folder, request, origin, status)

    @property
    def path(self) -> Path:
        return self.folder.path

    def record(self, resolved: Settings, reasons: Mapping[str, str] | None = None) -> None:
        """Mark the run as under way, with the settings that it has."""
        asked = self.request.settings
        earlier = self.origin.record
        if earlier and earlier.known is None and self.status is not Status.EXTEND:
            asked = earlier.request  # This request may be no more than the resolved recipe.
        if processes().is_main_process:
            (self.path / SUMMARY).unlink(missing_ok=True)
            record = RunRecord(asked, resolved, self.request.inputs, self.request.batches_per_step, reasons or {})
            self.folder.write(record)

    def finish(self, summary: dict[str, Any] | None = None) -> None:
        """Mark the run as done: the command does so with its summary, and the trainer in its record."""
        if processes().is_main_process:
            if summary is not None:
                write_json(self.path / SUMMARY, summary)
            else:
                record = self.folder.record()
                self.folder.write(record and replace(record, finished=True))
        processes().wait_for_everyone()


@contextmanager
def claimed(folder: RunFolder, refuses_progress: bool) -> Iterator[None]:
    """Lock a folder, which must be new, empty, or that of an earlier run of the same kind."""
    with claim_for_all(folder.path, folder.proof_of_ownership()):
        processes().wait_for_everyone()
        if refuses_progress and folder.has_progress():
            raise UserError(
                f"{folder.path} holds an earlier run, which training would overwrite. Go on with "
                "train(resume_from_checkpoint=True), or use a new output_dir."
            )
        yield


def different_run(folder: Path, reason: str) -> UserError:
    """Return the error for a folder that another request has used."""
    return UserError(f"{folder} holds a different run: {reason}. Repeat its command, or use a new folder.")


def _status(request: Request, origin: Origin) -> Status:
    record = origin.record
    if record is None:
        return Status.NEW
    has_ended = origin.resume_point is not None and resume_points.is_final(origin.resume_point)
    may_change_budget = request.may_extend and has_ended
    _refuse_changes(origin.folder, record, request, ignored=BUDGET_KEYS if may_change_budget else [])
    has_other_budget = record.changed_setting(request.settings) is not None
    if origin.is_finished and not has_other_budget:
        return Status.DONE
    if record.batches_per_step not in (None, request.batches_per_step):
        raise different_run(origin.folder, "it started with another number of processes")
    return Status.EXTEND if has_other_budget else Status.RESUME


def _refuse_changes(folder: Path, record: RunRecord, request: Request, ignored: list[str] | None = None) -> None:
    change = record.changed_setting(request.settings, ignored or []) or record.changed_input(request.inputs)
    if change:
        raise different_run(folder, change)
