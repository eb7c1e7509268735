"""A recipe from YAML and `key=value` overrides."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.plans import parse_plan
from hf_mlmt.settings.recipe import FORMAT_VERSION, OWN_DECLARATIONS, SECTIONS, Recipe
from hf_mlmt.settings.yaml_text import parse_yaml, read_yaml

_PATHS = (
    "data.source",
    "training.init_from",
    "study.parent",
    "study.store",
)  # not parsed as YAML: a folder may be named 1.10


def find_recipe(name: str) -> Path:
    """Return a path, or the name of a recipe that ships with the package."""
    if Path(name).is_file():
        return Path(name)
    paths = sorted(Path(str(files("hf_mlmt.recipes"))).rglob("*.yaml"))
    shipped = {recipe_name(path): path for path in paths if path.parent.name != "accelerate"}
    short = name.removeprefix("recipes/").removesuffix(".yaml")
    if short not in shipped:
        raise unknown("recipe", name, shipped, "(it is no file either)")
    return shipped[short]


def recipe_name(file: Path) -> str:
    """Return the name by which a recipe is asked for."""
    return f"{file.parent.name}/{file.stem}" if file.parent.name in ("sample", "ted59", "budgets") else file.stem


def load_recipe(file: Path | None = None, overrides: Sequence[str] = (), **data: Any) -> Recipe:
    """Return the file's settings, then the `data` keys that have a value, then the overrides."""
    sections = _sections_in(file)
    sections["data"] |= {key: value for key, value in data.items() if value}
    if isinstance(data.get("source"), list) and data["source"]:
        sections["data"]["source"] = [_source(source) for source in data["source"]]
    for override in overrides:
        _apply_override(override, sections)
    if not sections["study"]:
        del sections["study"]
    try:
        return Recipe.model_validate(sections)
    except ValidationError as error:
        raise explain(error) from None


def _sections_in(file: Path | None) -> dict[str, Any]:
    """Return what a file holds, with an empty section for each that it lacks."""
    sections = (read_yaml(file) if file else None) or {}
    if not isinstance(sections, dict):
        raise UserError(f"{file} must hold the sections {', '.join(SECTIONS)}.")
    for name in SECTIONS:
        sections[name] = sections.get(name) or {}
        if not isinstance(sections[name], dict):
            raise UserError(f"In {file}, '{name}' must hold settings, one `key: value` a line.")
    return sections


def _apply_override(override: str, sections: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    section, _, name = key.partition(".")
    if not equals:
        raise UserError(f"'{override}' is not a setting. Write section.key=value, as in training.minutes=20.")
    if section not in SECTIONS or not name:
        raise unknown_setting(key)
    is_path = key in _PATHS and not text.startswith(("[", "{"))
    value = text if is_path else parse_yaml(text, f"The value of {key}")
    tuning = sections[section].get("tuning") or {}
    if key.startswith("study.tuning.") and isinstance(tuning, dict):
        sections[section]["tuning"] = tuning | {name.removeprefix("tuning."): value}
    else:
        sections[section][name] = value


def load_plan(file: Path) -> dict[str, dict[str, int | str]]:
    """Return the plan in a `plan.yaml`."""
    raw = read_yaml(file)
    if not isinstance(raw, dict) or raw.keys() - {"format_version"} != {"plan"} or not raw["plan"]:
        raise UserError(f"{file} must hold `plan:` and its parts, as the plan.yaml of mlmt analyze does.")
    if raw.get("format_version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{file} has format version {raw['format_version']}, which this hf_mlmt cannot read.")
    try:
        return parse_plan(raw["plan"])
    except UserError as error:
        raise UserError(f"In {file}: {error}") from None


def dump_plan(plan: Plan) -> str:
    """Return a plan as YAML, with a line for each part."""
    content = {"format_version": FORMAT_VERSION, "plan": plan}
    legend = "# For each part, what a language owns: the rank of a low-rank difference, a whole copy, or a head mask.\n"
    return legend + yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=120)


def data_settings(**values: object) -> DataSettings:
    """Return the data settings with these values, checked as those of a recipe are."""
    try:
        return Recipe.model_validate({"data": values}).data
    except ValidationError as error:
        raise explain(error) from None


def _source(source: object) -> object:
    """What follows `--data` is a path, or an entry in braces."""
    if isinstance(source, str) and source.startswith("{") and not os.path.lexists(source):
        return parse_yaml(source, "The value of --data")
    return source


def unknown_setting(key: str, more: Sequence[str] = ()) -> UserError:
    """Return the error for an unknown key. `more` are further valid keys, which are offered only when one is near."""
    section = key.partition(".")[0]
    name = key.rpartition(".")[2]
    for known in OWN_DECLARATIONS:
        if known.partition(".")[2] == name:
            return UserError(f"Unknown setting '{key}'. Did you mean '{known}'?")
    choices = [known for known in OWN_DECLARATIONS if section not in SECTIONS or known.startswith(f"{section}.")]
    return unknown("setting", key, choices, also=more)


def explain(error: ValidationError, key: str = "") -> UserError:
    """Return the first of pydantic's complaints, as one sentence."""
    first = error.errors()[0]
    key = key or ".".join(map(str, first["loc"][:2]))
    if first["type"] == "extra_forbidden":
        return unknown_setting(key)
    if first["type"] == "missing":
        return UserError(f"{key} must be set.")
    if first["type"] == "value_error":
        message = str(first["ctx"]["error"])
        if message.startswith(f"{key}."):  # it names the setting itself
            return UserError(message)
        return UserError(f"In {key}: {message.rstrip('.')}.")
    if key == "format_version":
        return UserError(f"This recipe has format version {first['input']}, which this hf_mlmt cannot read.")
    complaints = [complaint["msg"] for complaint in error.errors() if complaint["input"] == first["input"]]
    expected = dict.fromkeys(complaint.removeprefix("Input should be ") for complaint in complaints)
    return UserError(f"{key} cannot be {first['input']!r}: it should be {', or '.join(expected)}.")


def dump_recipe(recipe: Recipe, only_chosen: bool = False, reasons: Mapping[str, str] | None = None) -> str:
    """Return a recipe as YAML.

    Args:
        only_chosen: Leave out the settings that nobody has set.
        reasons: A comment for some of the numbers and names, by `section.key`.
    """
    sections = recipe.model_dump(exclude_none=True, exclude_unset=only_chosen) | {"format_version": FORMAT_VERSION}
    lines = []
    section = ""
    for line in yaml.safe_dump(sections, sort_keys=False, allow_unicode=True).split("\n"):
        if not line.startswith(" "):
            section = line.partition(":")[0]
        entry = re.fullmatch(r"  (\w+): [\w.+-]+", line)
        reason = (reasons or {}).get(f"{section}.{entry[1]}") if entry else None
        lines.append(f"{line}  # {reason}" if reason else line)
    return "\n".join(lines)
