"""A training recipe: checking it without data, and turning it into the trainer's arguments."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from accelerate import PartialState
from pydantic import ConfigDict, TypeAdapter, ValidationError
from transformers import Seq2SeqTrainingArguments

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import processes
from hf_mlmt.launcher import agreed_precision
from hf_mlmt.model.sharing.strategies import shared_parts
from hf_mlmt.settings.inherited import NOT_IN_RECIPES, WAITING_SECONDS
from hf_mlmt.settings.loading import explain, unknown_setting
from hf_mlmt.settings.model import ModelSettings
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.storage.old_runs import trains_on_noise
from hf_mlmt.training.arguments import KEYS, MlmtTrainingArguments

FOLLOWS_PARENT = "A new language follows the plan of its parent. Leave model.plan and model.budget out."


def check_recipe(recipe: Recipe) -> None:
    """Refuse what is wrong with a recipe, as far as that can be known without reading data."""
    model = recipe.model
    training = recipe.training
    if recipe.study:
        raise UserError("This recipe is a study of many runs. Use mlmt run.")
    if not recipe.data.source and not (model.keep and recipe.data.monolingual):
        raise UserError("No data was given. Use --data, or data.source in a recipe.")
    if recipe.data.pairs is None:
        raise UserError("No pairs were given. Use --pairs, or data.pairs in a recipe: for example gl:en or en:all.")
    shared_parts(model.sharing)
    if (model.new_language is None) != (model.like is None) or (model.like and not training.init_from):
        raise UserError("model.new_language, model.like and training.init_from go together; see mlmt add-language.")
    if training.lora_rank and model.new_language:
        raise UserError("A new language's own modules are trained whole. Leave training.lora_rank out.")
    if training.freeze == "old" and not model.new_language:
        raise UserError("training.freeze=old trains only a new language, and needs model.new_language.")
    if model.architecture == "gnmt" and (model.sharing not in ("none", "full") or model.plan):
        raise UserError("GNMT shares everything or nothing: model.sharing must be full or none, with no model.plan.")
    if training.back_translator and not recipe.data.monolingual:
        raise UserError("training.back_translator translates the text in data.monolingual, and none was given.")
    check_split(model)
    _check_shrinking(recipe)
    agreed_precision(training.precision)
    if model.budget and (not training.init_from or training.load != "both"):
        raise UserError("model.budget needs a whole trained model to measure, in training.init_from.")
    passed_through(recipe)


def _check_shrinking(recipe: Recipe) -> None:
    model = recipe.model
    training = recipe.training
    if model.keep is None:
        if model.cut_by:
            raise UserError("model.cut_by is for shrinking a model, which needs model.keep; see mlmt shrink.")
        return
    if not training.init_from:
        raise UserError("model.keep shrinks a model, and needs one in training.init_from; see mlmt shrink.")
    unsuited = {
        "model.budget": model.budget,
        "model.new_language": model.new_language,
        "model.untied": model.untied,
        "training.load": training.load != "both",
        "training.lora_rank": training.lora_rank,
        "training.back_translator": training.back_translator,
    }
    for key, is_given in unsuited.items():
        if is_given:
            raise UserError(f"{key} cannot go with shrinking. Leave it out, or use it in a run of its own.")


def check_split(model: ModelSettings) -> None:
    """Refuse ways of splitting a model that do not go together."""
    if model.budget and (model.plan or model.groups or model.sharing != "full"):
        raise UserError("A budget is for measuring a plan. Leave it out, or leave out the plan, groups and sharing.")
    if model.budget and model.new_language:
        raise UserError(FOLLOWS_PARENT)


def passed_through(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that go to `Seq2SeqTrainingArguments` as they are, each checked for its type."""
    types: dict[str, Any] = {field.name: field.type for field in fields(Seq2SeqTrainingArguments) if field.init}
    values = {}
    for name, value in (recipe.training.model_extra or {}).items():
        if name in NOT_IN_RECIPES:
            raise UserError(f"training.{name} is not used. {NOT_IN_RECIPES[name]}")
        if name not in types:
            raise unknown_setting(f"training.{name}", [f"training.{known}" for known in types])
        if value is False and name.endswith("_strategy"):
            value = "no"  # A strategy of `false` can mean nothing else.
        adapter = TypeAdapter(types[name], config=ConfigDict(arbitrary_types_allowed=True))
        try:
            values[name] = adapter.validate_python(value)
        except ValidationError as error:
            raise explain(error, f"training.{name}") from None
    check_ranges("training", values)
    return values


def processes_for(recipe: Recipe) -> PartialState:
    """Return this process and its peers, joined as the recipe says."""
    given = passed_through(recipe)
    return processes(given.get("use_cpu", False), given.get("ddp_timeout", WAITING_SECONDS))


def batches_per_step(recipe: Recipe) -> int:
    """Return the number of batches, over all processes, that make one step of the optimizer."""
    return passed_through(recipe).get("gradient_accumulation_steps", 1) * processes_for(recipe).num_processes


def training_arguments(recipe: Recipe, out: Path) -> MlmtTrainingArguments:
    """Return the trainer's arguments for a resolved recipe."""
    settings = recipe.flat()
    values: dict[str, Any] = {
        "disable_tqdm": False,
        # A model with a random side has no score worth keeping.
        "eval_on_start": recipe.training.init_from is not None and recipe.training.load == "both",
    }
    values |= {name: settings[key] for name, key in KEYS.items() if key in settings}
    values |= passed_through(recipe)
    values["keep_noisy"] = bool(recipe.data.keep_noisy) or trains_on_noise(recipe.data.reader_version)
    values.pop("push_to_hub", None)  # The command uploads, once the folder is complete.
    try:
        return MlmtTrainingArguments(output_dir=str(out), **values)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"In the training settings: {error}") from None
