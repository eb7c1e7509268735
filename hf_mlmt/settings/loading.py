"""A recipe from YAML and `key=value` overrides."""

import os
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from hf_mlmt.errors import UserError, unknown
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.plans import parse_plan
from hf_mlmt.settings.recipe import (
    FORMAT_VERSION,
    DataSettings,
    ModelSettings,
    Recipe,
    Section,
    StudySettings,
    TrainingSettings,
)

SECTIONS: dict[str, type[Section]] = {
    "data": DataSettings,
    "model": ModelSettings,
    "training": TrainingSettings,
    "study": StudySettings,
}
MAX_SIZE, MAX_DEPTH = 200_000, 50  # in characters, also once aliases are expanded
_PATHS = ("data.source", "training.init_from", "study.store")  # not YAML: a folder may be named 1.10
_BOOL = "tag:yaml.org,2002:bool"


class _Loader(yaml.SafeLoader):
    """YAML in which only `true` and `false` are booleans, since `no` is Norwegian, and no key comes twice."""

    yaml_implicit_resolvers = {
        first: [(tag, re.compile("(?i)^(true|false)$") if tag == _BOOL else pattern) for tag, pattern in resolvers]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_document(self, node: yaml.Node) -> object:
        pending, size = [(node, 0)], 0
        while pending:
            current, depth = pending.pop()
            size += len(current.value)
            if size > MAX_SIZE or depth > MAX_DEPTH:
                raise yaml.YAMLError(f"its aliases expand to more than {MAX_SIZE:,} characters or {MAX_DEPTH} levels")
            if isinstance(current, yaml.MappingNode):
                pending += [(part, depth + 1) for entry in current.value for part in entry]
            elif isinstance(current, yaml.SequenceNode):
                pending += [(part, depth + 1) for part in current.value]
        return super().construct_document(node)


def _parse(text: str | bytes, place: str) -> Any:
    if len(text) > MAX_SIZE:
        raise UserError(f"{place} is longer than {MAX_SIZE:,} characters, which is too long for a recipe.")
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{place}{line} is not valid YAML: {getattr(error, 'problem', None) or error}.") from None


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
    raw: Any = {}
    if file is not None:
        with file.open("rb") as stream:
            raw = _parse(stream.read(MAX_SIZE + 1), str(file)) or {}
    if not isinstance(raw, dict):
        raise UserError(f"{file} must hold the sections {', '.join(SECTIONS)}.")
    for name in SECTIONS:
        raw[name] = raw.get(name) or {}
        if not isinstance(raw[name], dict):
            raise UserError(f"In {file}, '{name}' must hold settings, one `key: value` a line.")
    raw["data"] |= {key: value for key, value in data.items() if value}
    if isinstance(data.get("source"), list) and data["source"]:
        raw["data"]["source"] = [_source(one) if isinstance(one, str) else one for one in data["source"]]
    for override in overrides:
        key, equals, value = override.partition("=")
        section, _, name = key.partition(".")
        if not equals:
            raise UserError(f"'{override}' is not a setting. Write section.key=value, as in training.minutes=20.")
        if section not in SECTIONS or not name:
            raise unknown_setting(key)
        is_path = key in _PATHS and not value.startswith(("[", "{"))
        parsed = value if is_path else _parse(value, f"The value of {key}")
        if key.startswith("study.tuning.") and isinstance(tuning := raw[section].get("tuning") or {}, dict):
            name, parsed = "tuning", tuning | {name.removeprefix("tuning."): parsed}
        raw[section][name] = parsed
    if not raw["study"]:
        del raw["study"]
    try:
        return Recipe.model_validate(raw)
    except ValidationError as error:
        raise explain(error) from None


def load_plan(file: Path) -> dict[str, dict[str, int | str]]:
    """Return the plan in a `plan.yaml`."""
    with file.open("rb") as stream:
        raw = _parse(stream.read(MAX_SIZE + 1), str(file))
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


def _source(text: str) -> object:
    """What follows `--data` is a path, or an entry in braces."""
    return _parse(text, "The value of --data") if text.startswith("{") and not os.path.lexists(text) else text


def unknown_setting(key: str, more: Sequence[str] = ()) -> UserError:
    """Return the error for an unknown key. `more` are further valid keys, offered only when one is near."""
    keys = [f"{section}.{name}" for section, settings in SECTIONS.items() for name in settings.model_fields]
    section = key.partition(".")[0]
    elsewhere = [known for known in keys if known.partition(".")[2] == key.rpartition(".")[2]]
    if elsewhere:
        return UserError(f"Unknown setting '{key}'. Did you mean '{elsewhere[0]}'?")
    choices = [known for known in keys if section not in SECTIONS or known.startswith(f"{section}.")]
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
        if str(first["ctx"]["error"]).startswith(f"{key}."):  # it names the setting itself
            return UserError(str(first["ctx"]["error"]))
        return UserError(f"In {key}: {first['ctx']['error']}".rstrip(".") + ".")
    if key == "format_version":
        return UserError(f"This recipe has format version {first['input']}, which this hf_mlmt cannot read.")
    reasons = [e["msg"].removeprefix("Input should be ") for e in error.errors() if e["input"] == first["input"]]
    return UserError(f"{key} cannot be {first['input']!r}: it should be {', or '.join(dict.fromkeys(reasons))}.")


def dump_recipe(recipe: Recipe, only_chosen: bool = False) -> str:
    """Return a recipe as YAML. With `only_chosen`, it leaves out the settings that nobody has set."""
    sections = recipe.model_dump(exclude_none=True, exclude_unset=only_chosen) | {"format_version": FORMAT_VERSION}
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)
