"""A training recipe: checking it without data, resolving its defaults, and turning it into the trainer's arguments."""

from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Any

from accelerate import PartialState
from pydantic import ConfigDict, TypeAdapter, ValidationError
from transformers import Seq2SeqTrainingArguments

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.transfer import splits
from hf_mlmt.checkpoints.vocabulary.subwords import algorithm_of
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import WAITING_SECONDS, processes
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.sharing.plan import shared_parts
from hf_mlmt.settings.loading import explain, unknown_setting
from hf_mlmt.settings.model import DROPOUTS, ModelSettings
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.ranges import check_ranges
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.arguments import NOT_USED, MlmtTrainingArguments
from hf_mlmt.training.defaults import (
    BY_OPTIMIZER,
    NO_EXTRAS,
    PLAIN_TRAINING,
    Parent,
    Scale,
    has_both_ways,
    with_defaults,
)
from hf_mlmt.training.inputs.encoding import Inputs
from hf_mlmt.training.speed import Speed

LONGEST_IN_BYTES = 1024  # the default of data.max_length for a model that reads bytes, as ByT5 does
_SHAPE = ("vocab_size", "d_model", "encoder_layers", "decoder_layers", "encoder_ffn_dim", "decoder_ffn_dim")
_UNLESS_RECORDED = {"disable_tqdm": False} | PLAIN_TRAINING  # which a run of format version 1 had
_NOT_FOR_THE_TRAINER = {"init_from", "back_translator", "load", "freeze", "frozen_precision"}
_NOT_IN_RECIPES = NOT_USED | {
    "output_dir": "Use --out.",
    **dict.fromkeys(["bf16", "fp16"], "Use training.precision."),
    "hub_token": "A recipe is saved with the model, so it must hold no token. Run `hf auth login`, or set HF_TOKEN.",
}

_FOLLOWS_PARENT = "A new language follows the plan of its parent. Leave model.plan and model.budget out."


def check_recipe(recipe: Recipe) -> None:
    """Refuse what is wrong with a recipe, as far as that can be known without reading data."""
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
    if model.architecture == "gnmt" and (model.sharing not in ("none", "full") or model.plan):
        raise UserError("GNMT shares everything or nothing: model.sharing must be full or none, with no model.plan.")
    if training.back_translator and not recipe.data.monolingual:
        raise UserError("training.back_translator translates the text in data.monolingual, and none was given.")
    check_split(model)
    if model.budget and (not training.init_from or training.load != "both"):
        raise UserError("model.budget needs a whole trained model to measure, in training.init_from.")
    passed_through(recipe)


def check_split(model: ModelSettings) -> None:
    """Refuse ways of splitting a model that do not go together."""
    if model.budget and (model.plan or model.groups or model.sharing != "full"):
        raise UserError("A budget is for measuring a plan. Leave it out, or leave out the plan, groups and sharing.")
    if model.budget and model.new_language:
        raise UserError(_FOLLOWS_PARENT)


def passed_through(recipe: Recipe) -> dict[str, Any]:
    """Return the settings that go to `Seq2SeqTrainingArguments` as they are, each checked for its type."""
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


def processes_for(recipe: Recipe) -> PartialState:
    """Return this process and its peers, joined as the recipe says."""
    given = passed_through(recipe)
    return processes(given.get("use_cpu", False), given.get("ddp_timeout", WAITING_SECONDS))


def training_arguments(recipe: Recipe, out: Path) -> MlmtTrainingArguments:
    """Return the trainer's arguments for a resolved recipe."""
    ours = recipe.training.model_dump(exclude_none=True, exclude=_NOT_FOR_THE_TRAINER)
    sampling = recipe.data.model_dump(include={"temperature", "balanced", "max_length"})
    sampling["keep_noisy"] = bool(recipe.data.keep_noisy or recipe.data.reader_version == 1)
    values: dict[str, Any] = _UNLESS_RECORDED | ours | sampling | passed_through(recipe)
    values.pop("push_to_hub", None)  # the command uploads, once the folder is complete
    try:
        return MlmtTrainingArguments(output_dir=str(out), **values)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"In the training settings: {error}") from None


def resolve(request: Recipe, parent: Checkpoint | None, scale: Scale, on_cpu: bool) -> Recipe:
    """Return the recipe with every value settled. A parent settles the shape, and gives the defaults for sharing."""
    if parent is None:
        return with_defaults(request, scale, on_cpu)
    config, asked = parent.config, request.model.model_dump(exclude_unset=True, exclude_none=True)
    names = {field.name for field in fields(config)} & set(ModelSettings.model_fields) - {*DROPOUTS, "positions"}
    inherited = {name: getattr(config, name) for name in names} | {"groups": config.language_groups}
    if request.model.new_language and request.model.plan not in (None, {}, inherited["plan"]):
        raise UserError(_FOLLOWS_PARENT)
    if request.model.new_language and not config.sharing_plan().is_split:
        inherited["sharing"] = "key_query"
    for name in asked.keys() - {*DROPOUTS, "sharing", "groups", "plan", "budget", "untied", "new_language", "like"}:
        if (inherited | {"architecture": "transformer", "positions": config.positions}).get(name) != asked[name]:
            raise UserError(f"model.{name} is settled by the model in training.init_from; leave it out.")
    recipe = request.updated(model=inherited | asked)
    if "max_length" not in request.data.model_fields_set and algorithm_of(parent.tokenizer) == "bytes":
        recipe = recipe.updated(data={"max_length": LONGEST_IN_BYTES})
    facts = Parent(config, recipe.training.load == "both", splits(recipe.model, config))
    return with_defaults(recipe, scale, on_cpu, facts)


def fill_in_defaults(
    args: MlmtTrainingArguments, config: MlmtConfig, train: Inputs | None, was_trained: bool, has_adapter: bool
) -> set[str]:
    """Settle the arguments that were left at None by the rules of `mlmt train`, and return their names."""
    names = (
        "epochs",
        "minutes",
        "batch_tokens",
        "optimizer",
        "learning_rate",
        "label_smoothing",
        "focus",
        "focus_share",
        *PLAIN_TRAINING,
    )
    given = {name: getattr(args, name) for name in names} | (
        {"max_steps": args.max_steps} if args.max_steps > 0 else {}
    )
    given["label_smoothing"] = config.label_smoothing if args.label_smoothing is None else args.label_smoothing
    if was_trained and has_adapter:  # an adapter has the rate of a new model, but the batches of fine-tuning
        plain = PLAIN_TRAINING if config.family else NO_EXTRAS
        given |= {name: value for name, value in plain.items() if given[name] is None}
    model = {name: getattr(config, name) for name in (*_SHAPE, "sharing", "plan")}
    recipe = Recipe.model_validate({"model": model, "training": given})
    tokens: Counter[Pair] = Counter()
    for bitext in train.bitexts if train else ():
        tokens[bitext.pair] += int(bitext.target_lengths.sum(dtype=int))
    in_focus = sum(tokens[pair] for pair in focused(args.focus, list(tokens))) if train else 0
    batches = args.batches_per_step
    scale = Scale(
        tokens.total() or 1, 2, Speed.of(args.device, args.world_size), batches, in_focus, has_both_ways(tokens)
    )
    parent = Parent(config) if was_trained and not has_adapter else None
    settled = with_defaults(recipe, scale, args.device.type == "cpu", parent).training
    values = settled.model_dump(include=set(names), exclude_none=True) | BY_OPTIMIZER[str(settled.optimizer)]
    unset = {name for name in values if getattr(args, name) is None}
    vars(args).update({name: values[name] for name in unset})
    return unset
