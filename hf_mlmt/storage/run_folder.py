"""The files with which a run marks its folder, whether `mlmt train` or `MlmtTrainer` has started it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.settings.recipe import Recipe, without_defaults
from hf_mlmt.storage import resume_points
from hf_mlmt.storage.old_runs import TRAINER_RUN_OF_VERSION_1, manifest_of_unmarked_run
from hf_mlmt.storage.run_record import PARENT, SENTENCES, RunRecord
from hf_mlmt.storage.versions import is_ours, read_json, write_json

COMMAND_MARKER = "request.json"
TRAINER_MARKER = "trainer.json"
BACK_TRANSLATION = "back-translation"  # a subfolder, which is marked before the run itself begins
SHRINKING = "shrinking"  # another such subfolder
SUMMARY = "summary.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    marker: str = COMMAND_MARKER  # the file that holds the run's record

    @staticmethod
    def found_at(path: Path) -> "RunFolder":
        """Return a folder with the marker that it has. Only a trainer's folder may have none."""
        return RunFolder(path, COMMAND_MARKER if is_ours(path / COMMAND_MARKER) else TRAINER_MARKER)

    def record(self) -> RunRecord | None:
        """Return the record of this folder's run. A run that has left nothing to keep does not count."""
        if self._unmarked_manifest():
            return TRAINER_RUN_OF_VERSION_1
        record = _read_record(self.path / self.marker)
        has_model = any(self.path.glob("*config.json"))  # An adapter has its own name for it.
        return record if has_model or self.has_progress() else None

    def write(self, record: RunRecord | None) -> None:
        """Mark the folder with a record, or with none if it only holds a model that was saved untrained."""
        write_json(self.path / self.marker, asdict(record) if record else {})

    def back_translation_record(self) -> RunRecord | None:
        """Return the record of the request for which monolingual text was translated here."""
        return _read_record(self.path / BACK_TRANSLATION / COMMAND_MARKER)

    def shrinking_record(self) -> RunRecord | None:
        """Return the record of the request for which a model was to be shrunk here."""
        return _read_record(self.path / SHRINKING / COMMAND_MARKER)

    def proof_of_ownership(self) -> str:
        """Return the name of the file which shows that such a run has written the folder's other files."""
        unmarked = self._unmarked_manifest()
        if unmarked:
            return str(unmarked.relative_to(self.path))
        if self.marker == COMMAND_MARKER and not (self.path / self.marker).exists():
            early_markers = [f"{subfolder}/{COMMAND_MARKER}" for subfolder in (BACK_TRANSLATION, SHRINKING)]
            return next((marker for marker in early_markers if (self.path / marker).exists()), self.marker)
        return self.marker

    def has_progress(self) -> bool:
        """Return whether a run here got as far as a checkpoint, or to its end."""
        return self.is_finished() or bool(resume_points.by_step(self.path))

    def is_finished(self) -> bool:
        """Return whether the run has done all that it had to."""
        if self.marker == COMMAND_MARKER:
            return (self.path / SUMMARY).exists()
        record = _read_record(self.path / self.marker)
        return record is not None and record.finished

    def inputs(self) -> dict[str, str]:
        """Return the fingerprints that the run has recorded, if there is a run."""
        record = self.record()
        return dict(record.inputs) if record else {}

    def answers(self, request: Recipe, sentences: str) -> bool:
        """Return whether the folder has the run for these settings and sentences, from a parent of the same name."""
        record = self.record()
        if record is None or record.inputs[SENTENCES] != sentences:
            return False
        recorded_parent = Path(record.resolved.get("training.init_from", "")).name
        asked_parent = Path(request.training.init_from or "").name
        return recorded_parent == asked_parent and not record.changed_setting(without_defaults(request.flat()))

    def chosen_search(self) -> dict[str, Any] | None:
        """Return the search that a finished run has tuned: empty if it has none, and None if that is unknown."""
        if not is_ours(self.path / SUMMARY):
            return None
        may_have_inherited = PARENT in self.inputs()
        return read_json(self.path / SUMMARY).get("search", None if may_have_inherited else {})

    def _unmarked_manifest(self) -> Path | None:
        is_marked = (self.path / COMMAND_MARKER).exists() or (self.path / TRAINER_MARKER).exists()
        if is_marked or self.marker != TRAINER_MARKER:
            return None
        return manifest_of_unmarked_run(self.path)


def _read_record(marker: Path) -> RunRecord | None:
    content = read_json(marker) if is_ours(marker) else None
    return RunRecord(**content) if content else None
