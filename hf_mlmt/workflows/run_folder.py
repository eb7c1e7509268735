"""What a training folder records, so that the same request resumes and another is refused."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.errors import UserError
from hf_mlmt.model.uploading import original
from hf_mlmt.settings.loading import dump_recipe, load_recipe
from hf_mlmt.settings.recipe import DESTINATIONS, RECIPE, Recipe
from hf_mlmt.storage import read_json, write_json, write_text

REQUEST, SUMMARY = "request.json", "summary.json"
# These may change on the way: they say where things are or what is shown, not what is trained.
FREE = {
    "data.source",
    "data.pairs",
    *(f"training.{key}" for key in ("init_from", "use_cpu", "report_to", "disable_tqdm", "log_level", *DESTINATIONS)),
}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def record(self, request: Recipe, inputs: dict[str, str], resolved: Recipe, batches_a_step: int) -> None:
        """`inputs` are fingerprints of the data and the parent model, which hold on any machine."""
        facts = {"request": request.flat(), "inputs": inputs, "resolved": resolved.flat()}
        write_json(self.path / REQUEST, facts | {"batches_a_step": batches_a_step})

    def write_recipe(self, resolved: Recipe) -> None:
        write_text(self.path / RECIPE, dump_recipe(resolved))

    def recorded(self, request: Recipe, inputs: dict[str, str], batches_a_step: int) -> Recipe | None:
        """The values that this folder's run started with, or None if it has none."""
        if not (self.path / REQUEST).exists():
            return None
        before, asked = read_json(self.path / REQUEST), request.flat()
        if _difference(before["resolved"], asked) and (difference := _difference(before["request"], asked)):
            raise self._refusal(difference)
        for name, fingerprint in (before["inputs"] | inputs).items():
            if not before["inputs"].get(name) == fingerprint == inputs.get(name):
                raise self._refusal(f"its {name} were not the same")
        if before["batches_a_step"] != batches_a_step and self.summary() is None:
            raise self._refusal("it started with another number of processes")
        sections: dict[str, dict[str, Any]] = {"data": {}, "model": {}, "training": {}}
        kept = {key: value for key, value in before["resolved"].items() if key not in FREE}
        for key, value in (kept | {key: asked[key] for key in FREE & asked.keys()}).items():
            section, _, name = key.partition(".")
            sections[section][name] = value
        return Recipe.model_validate(sections)

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"{self.path} holds a different run: {reason}. Repeat its command, or use a new folder.")

    def summary(self) -> dict[str, Any] | None:
        return read_json(self.path / SUMMARY) if (self.path / SUMMARY).exists() else None

    def finish(self, summary: dict[str, Any]) -> None:
        write_json(self.path / SUMMARY, summary)


def _difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    before = Recipe().flat() | before  # a setting that is newer than the run had its default
    for key in sorted((before.keys() | now.keys()) - FREE):
        if before.get(key) != now.get(key):
            return f"{key} was {before.get(key, 'not set')}, and now is {now.get(key, 'not set')}"
    return None


def trained_with(model: str) -> Recipe:
    """The recipe beside a model, also on the Hub, or above a checkpoint, or the defaults if there is none."""
    above = Path(model).parent.parent / RECIPE
    is_checkpoint = Path(model).parent.name == "checkpoints" and above.is_file()
    return load_recipe(above if is_checkpoint else original(model, RECIPE))
