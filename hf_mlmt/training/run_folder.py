"""What the folder of `mlmt train` records, so that the same request resumes and another is refused."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import DESTINATIONS, RECIPE, Recipe
from hf_mlmt.storage import digest, is_ours, read_json, read_versioned, write_json, write_text

REQUEST, SUMMARY = "request.json", "summary.json"
# These may change on the way: they say where things are or what is shown, not what is trained.
FREE = {
    "data.source",
    "data.pairs",
    *(f"training.{key}" for key in ("init_from", "use_cpu", "report_to", "disable_tqdm", "log_level", *DESTINATIONS)),
}
# What a run of format version 1 needs to keep its data. A run that has begun decides these, whatever is asked.
AS_IN_VERSION_1 = {"data.reader_version": 1, "data.held_out_by": "row"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def record(self, request: Recipe, inputs: dict[str, str], resolved: Recipe, batches_a_step: int) -> None:
        """`inputs` are fingerprints of the data and the parent model, which hold on any machine."""
        facts = {"request": request.flat(), "inputs": inputs, "resolved": resolved.flat()}
        write_json(self.path / REQUEST, facts | {"batches_a_step": batches_a_step})

    def write_recipe(self, resolved: Recipe) -> None:
        write_text(self.path / RECIPE, dump_recipe(resolved))

    def begun_with(self) -> Recipe | None:
        """The values that this folder's run started with, or None if it has none."""
        return _recipe(self._request()["resolved"]) if is_ours(self.path / REQUEST) else None

    def recorded(self, request: Recipe, inputs: dict[str, str], batches_a_step: int) -> Recipe | None:
        """As `begun_with`, but with the request's places. A request for anything else is refused."""
        if not (self.path / REQUEST).exists():
            return None
        before, asked = self._request(), request.flat()
        # A setting that is newer than the run had its default.
        check_same_run(
            self.path, before | {key: Recipe().flat() | before[key] for key in ("request", "resolved")}, asked, inputs
        )
        if before["batches_a_step"] != batches_a_step and self.summary() is None:
            raise different_run(self.path, "it started with another number of processes")
        kept = {key: value for key, value in before["resolved"].items() if key not in FREE}
        return _recipe(kept | {key: asked[key] for key in FREE & asked.keys()})

    def summary(self) -> dict[str, Any] | None:
        return read_json(self.path / SUMMARY) if (self.path / SUMMARY).exists() else None

    def finish(self, summary: dict[str, Any]) -> None:
        write_json(self.path / SUMMARY, summary)

    def _request(self) -> dict[str, Any]:
        version, facts = read_versioned(self.path / REQUEST)
        return facts | {"resolved": facts["resolved"] | AS_IN_VERSION_1} if version == 1 else facts


def data_fingerprints(train: Split, dev: Split | None) -> dict[str, str]:
    """The part of a run's inputs that is its data."""
    return {"pairs and sentences": digest(train.fingerprint(), dev and dev.fingerprint())}


def check_same_run(folder: Path, before: dict[str, Any], asked: dict[str, Any], inputs: dict[str, str]) -> None:
    """Refuse other inputs than `before` has, and settings that are neither its `request` nor its `resolved`."""
    if _difference(before["resolved"], asked) and (difference := _difference(before["request"], asked)):
        raise different_run(folder, difference)
    for name, fingerprint in (before["inputs"] | inputs).items():
        if not before["inputs"].get(name) == fingerprint == inputs.get(name):
            raise different_run(folder, f"its {name} were not the same")


def different_run(folder: Path, reason: str) -> UserError:
    return UserError(f"{folder} holds a different run: {reason}. Repeat its command, or use a new folder.")


def _difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    for key in sorted((before.keys() | now.keys()) - FREE - AS_IN_VERSION_1.keys()):
        if before.get(key) != now.get(key):
            return f"{key} was {before.get(key, 'not set')}, and now is {now.get(key, 'not set')}"
    return None


def _recipe(flat: dict[str, Any]) -> Recipe:
    sections: dict[str, dict[str, Any]] = {"data": {}, "model": {}, "training": {}}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        sections[section][name] = value
    return Recipe.model_validate(sections)
