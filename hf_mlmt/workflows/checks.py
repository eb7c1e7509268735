"""Checking a training recipe without reading data, and turning it into the trainer's arguments."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from transformers import Seq2SeqTrainingArguments

from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing import shared_parts
from hf_mlmt.model.uploading import check_upload
from hf_mlmt.settings.loading import explain, unknown_setting
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.arguments import NOT_USED, MlmtTrainingArguments

DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")
_NOT_IN_RECIPES = NOT_USED | {
    "output_dir": "Use --out.",
    "bf16": "Use training.precision.",
    "hub_token": "A recipe is saved with the model, so it must hold no token. Run `hf auth login`, or set HF_TOKEN.",
}


def check_recipe(recipe: Recipe) -> None:
    if recipe.study:
        raise UserError("This recipe is a study of many runs. Use mlmt run.")
    if not recipe.data.source:
        raise UserError("No data was given. Use --data, or data.source in a recipe.")
    if recipe.data.pairs is None:
        raise UserError("No pairs were given. Use --pairs, or data.pairs in a recipe: for example gl:en or en:all.")
    shared_parts(recipe.model.sharing)
    model, training = recipe.model, recipe.training
    if (model.new_language is None) != (model.like is None) or (model.like and not training.init_from):
        raise UserError("model.new_language, model.like and training.init_from go together; see mlmt add-language.")
    if training.freeze == "old" and not model.new_language:
        raise UserError("training.freeze=old trains only a new language, and needs model.new_language.")
    if model.architecture == "gnmt" and model.sharing not in ("none", "full"):
        raise UserError("GNMT shares everything or nothing: model.sharing must be full or none.")
    _passed_through(recipe)


def _passed_through(recipe: Recipe) -> dict[str, Any]:
    types: dict[str, Any] = {field.name: field.type for field in fields(Seq2SeqTrainingArguments) if field.init}
    values = {}
    for name, value in (recipe.training.model_extra or {}).items():
        if name in _NOT_IN_RECIPES:
            raise UserError(f"training.{name} is not used. {_NOT_IN_RECIPES[name]}")
        if name not in types:
            raise unknown_setting(f"training.{name}", [f"training.{known}" for known in types])
        adapter = TypeAdapter(types[name], config=ConfigDict(arbitrary_types_allowed=True))
        try:
            # YAML reads `no` as text, and a strategy of `false` can only mean that.
            values[name] = adapter.validate_python("no" if value is False and name.endswith("_strategy") else value)
        except ValidationError as error:
            raise explain(error, f"training.{name}") from None
    check_ranges("training", values)
    return values


def hub_target(recipe: Recipe, out: Path) -> dict[str, Any] | None:
    """The arguments of the upload that the recipe asks for, if any. A missing token is found here."""
    asked = _passed_through(recipe)
    if not asked.get("push_to_hub"):
        return None
    check_upload(repo_id := asked.get("hub_model_id") or out.resolve().name)
    return {"repo_id": repo_id, "private": asked.get("hub_private_repo"), "revision": asked.get("hub_revision")}


def training_arguments(recipe: Recipe, out: Path) -> MlmtTrainingArguments:
    ours = recipe.training.model_dump(exclude_none=True, exclude={"init_from", "load", "freeze"})
    sampling = recipe.data.model_dump(include={"temperature", "balanced", "max_length"})
    values: dict[str, Any] = {"disable_tqdm": False} | ours | sampling | _passed_through(recipe)
    values.pop("push_to_hub", None)  # the workflow uploads, once the folder is complete
    try:
        return MlmtTrainingArguments(output_dir=str(out), **values)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"In the training settings: {error}") from None
