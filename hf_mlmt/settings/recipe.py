"""A recipe: all the settings of a run or a study."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from hf_mlmt.model.format_version import FORMAT_VERSION
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.declaration import Declaration, OnResume, Section
from hf_mlmt.settings.inherited import INHERITED
from hf_mlmt.settings.model import ModelSettings
from hf_mlmt.settings.study import StudySettings
from hf_mlmt.settings.training import TrainingSettings

RECIPE = "recipe.yaml"  # beside a trained model
SECTIONS: dict[str, type[Section]] = {
    "data": DataSettings,
    "model": ModelSettings,
    "training": TrainingSettings,
    "study": StudySettings,
}
# The settings that a resolved recipe records, and then all of them. Both are by `section.key`.
OWN_DECLARATIONS: dict[str, Declaration] = {
    f"{section}.{name}": declaration
    for section, settings in SECTIONS.items()
    for name, declaration in settings.declarations().items()
}
DECLARATIONS = OWN_DECLARATIONS | {f"training.{name}": declaration for name, declaration in INHERITED.items()}
Settings = Mapping[str, Any]  # values by `section.key`


class Recipe(Section):
    format_version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    study: StudySettings | None = None

    def flat(self) -> dict[str, Any]:
        """Return the settings of a run that have a value, by `section.key`."""
        sections = {"data": self.data, "model": self.model, "training": self.training}
        return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.given().items()}

    def updated(self, **sections: dict[str, Any]) -> "Recipe":
        """Return a checked copy with these values in each section."""
        merged = self.model_dump(exclude_unset=True)
        for name, values in sections.items():
            merged[name] = merged.get(name, {}) | values
        return Recipe.model_validate(merged)

    def with_settings(self, settings: Settings) -> "Recipe":
        """Return a checked copy with these values, which are by `section.key`."""
        sections: dict[str, dict[str, Any]] = {}
        for key, value in settings.items():
            section, _, name = key.partition(".")
            sections.setdefault(section, {})[name] = value
        return self.updated(**sections)


def default_of(key: str) -> object:
    """Return a setting's fixed default, which is None for one that is automatic or not declared."""
    return DECLARATIONS[key].default if key in DECLARATIONS else None


def without_defaults(settings: Settings) -> dict[str, Any]:
    """Return the settings that were chosen, so that what is recorded does not depend on a release's defaults."""
    return {key: value for key, value in settings.items() if value != default_of(key)}


def on_resume(key: str) -> OnResume:
    """Return what becomes of a setting when a run is resumed. A `model` key may be any field of a model's config."""
    if key in DECLARATIONS:
        return DECLARATIONS[key].on_resume
    return OnResume.MAY_CHANGE if key.startswith("training.") else OnResume.MUST_MATCH


def decisive(settings: Settings) -> dict[str, Any]:
    """Return the settings that decide what is trained."""
    return {key: value for key, value in settings.items() if on_resume(key) is OnResume.MUST_MATCH}
