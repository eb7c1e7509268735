"""What the folder of `mlmt train` records, so that the same request resumes and another is refused."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.settings.inherited import DESTINATIONS
from hf_mlmt.settings.loading import dump_recipe
from hf_mlmt.settings.recipe import RECIPE, Recipe, without_defaults
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.migrations import DATA_IN_VERSION_1
from hf_mlmt.storage.versions import is_ours, read_json, write_json

REQUEST, SUMMARY = "request.json", "summary.json"
SENTENCES, PARENT, MONOLINGUAL = "pairs and sentences", "starting weights", "monolingual sentences"  # a run's inputs
# These may change on the way: they say where things are or what is shown, not what is trained.
FREE = {
    "data.source",
    "data.pairs",
    "data.monolingual",
    *(
        f"training.{key}"
        for key in ("init_from", "back_translator", "use_cpu", "report_to", "disable_tqdm", "log_level", *DESTINATIONS)
    ),
}
NOT_COMPARED = FREE | {f"data.{key}" for key in DATA_IN_VERSION_1}
_BUDGET = [f"training.{key}" for key in BUDGETS]
Settings = Mapping[str, object]  # by `section.key`


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def record(
        self, request: Recipe, inputs: Mapping[str, str], resolved: Recipe, batches_per_step: int, keeps_request: bool
    ) -> None:
        """Record a run. `inputs` are fingerprints of the data and the parent model, which hold on any machine.

        With `keeps_request`, an earlier request stays, since this one may only be the resolved recipe.
        """
        asked = without_defaults(request.flat())
        facts = {"request": self._facts().get("request", asked) if keeps_request else asked}
        facts |= {"inputs": inputs, "resolved": resolved.flat()}
        write_json(self.path / REQUEST, facts | {"batches_per_step": batches_per_step})

    def write_recipe(self, resolved: Recipe) -> None:
        """Write the recipe that repeats the run."""
        write_text(self.path / RECIPE, dump_recipe(resolved))

    def begun_with(self) -> Recipe | None:
        """Return the values that this folder's run started with, or None if it has no run."""
        return _recipe(facts["resolved"]) if (facts := self._facts()) else None

    def inputs(self) -> dict[str, str]:
        """Return the fingerprints that the run has recorded, if there is one."""
        return self._facts().get("inputs", {})

    def answers(self, request: Recipe, sentences: str) -> bool:
        """Return whether the folder has the run for these settings and sentences, from a parent of the same name."""
        if not (facts := self._facts()) or facts["inputs"][SENTENCES] != sentences:
            return False
        parents = {
            Path(name or "").name for name in (facts["resolved"].get("training.init_from"), request.training.init_from)
        }
        return len(parents) == 1 and not _difference(facts, without_defaults(request.flat()))

    def differs_only_in_budget(self, request: Recipe) -> bool:
        """Return whether the folder has a run that was asked for in the same way, but for another length."""
        facts, asked = self._facts(), without_defaults(request.flat())
        return bool(facts and _difference(facts, asked) and not _difference(facts, asked, _BUDGET))

    def recorded(
        self, request: Recipe, inputs: Mapping[str, str], batches_per_step: int, any_budget: bool = False
    ) -> Recipe | None:
        """Return the values that the run started with, but the request's places. Any other request is refused."""
        if not (self.path / REQUEST).exists():
            return None
        before, asked = read_json(self.path / REQUEST), request.flat()
        check_same_run(self.path, before, without_defaults(asked), inputs, _BUDGET if any_budget else ())
        if before["batches_per_step"] != batches_per_step and (any_budget or self.summary() is None):
            raise different_run(self.path, "it started with another number of processes")
        kept = {key: value for key, value in before["resolved"].items() if key not in FREE}
        return _recipe(kept | {key: asked[key] for key in FREE & asked.keys()})

    def summary(self) -> dict[str, Any] | None:
        """Return what a finished run has to say of itself."""
        return read_json(self.path / SUMMARY) if (self.path / SUMMARY).exists() else None

    def chosen_search(self) -> dict[str, Any] | None:
        """Return the search that a finished run has tuned: empty if it has none, and None if that is unknown."""
        if not is_ours(self.path / SUMMARY):
            return None
        has_parent = PARENT in self.inputs()  # whose search it may have inherited
        return read_json(self.path / SUMMARY).get("search", None if has_parent else {})

    def reopen(self) -> None:
        """Mark the run as under way."""
        (self.path / SUMMARY).unlink(missing_ok=True)

    def finish(self, summary: dict[str, Any]) -> None:
        """Mark the run as done."""
        write_json(self.path / SUMMARY, summary)

    def _facts(self) -> dict[str, Any]:
        return read_json(self.path / REQUEST) if is_ours(self.path / REQUEST) else {}


def check_same_run(
    folder: Path, before: Mapping[str, Any], asked: Settings, inputs: Mapping[str, str], ignored: Collection[str] = ()
) -> None:
    """Refuse other inputs than `before` has, and settings that are neither its `request` nor its `resolved`."""
    if difference := _difference(before, asked, ignored):
        raise different_run(folder, difference)
    for name, fingerprint in (before["inputs"] | dict(inputs)).items():
        if not before["inputs"].get(name) == fingerprint == inputs.get(name):
            raise different_run(folder, f"its {name} were not the same")


def different_run(folder: Path, reason: str) -> UserError:
    """Return the error for a folder that another request has used."""
    return UserError(f"{folder} holds a different run: {reason}. Repeat its command, or use a new folder.")


def _difference(before: Mapping[str, Any], asked: Settings, ignored: Collection[str] = ()) -> str | None:
    """Describe a setting that differs. It is no difference to spell out what the run was given by default."""
    request, resolved, defaults = before["request"], before["resolved"], Recipe().flat()
    if all(
        (defaults | resolved).get(key) == (defaults | dict(asked)).get(key)
        for key in {*resolved, *asked} - {*NOT_COMPARED, *ignored}
    ):
        return None
    for key in sorted({*request, *asked} - {*NOT_COMPARED, *ignored}):
        was, now = (resolved | request).get(key, defaults.get(key)), asked.get(key, defaults.get(key))
        if was != now:
            return f"{key} was {'not set' if was is None else was}, and now is {'not set' if now is None else now}"
    return None


def _recipe(flat: Settings) -> Recipe:
    sections: dict[str, dict[str, object]] = {"data": {}, "model": {}, "training": {}}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        sections[section][name] = value
    return Recipe.model_validate(sections)
