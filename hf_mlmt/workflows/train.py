"""`mlmt train`: from a recipe to a folder with a model."""

import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

from accelerate.utils import broadcast_object_list
from transformers import set_seed

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.vocabulary import tag
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.loading import ARCHITECTURES, load_checkpoint
from hf_mlmt.model.sharing import plan_sharing
from hf_mlmt.publish.hub import push_once
from hf_mlmt.publish.provenance import Provenance, recorded_model, recorded_source
from hf_mlmt.settings.recipe import DataSettings, Recipe
from hf_mlmt.surgery.new_language import add_language, warn_of_poor_split
from hf_mlmt.surgery.specialize import specialize
from hf_mlmt.training import checkpoints
from hf_mlmt.training.defaults import Scale, fine_tunes, with_defaults
from hf_mlmt.training.prior import start_from_frequencies
from hf_mlmt.training.run_folder import REQUEST, RunFolder, data_fingerprints
from hf_mlmt.training.trainer import MlmtTrainer
from hf_mlmt.training.transfer import SIDES, start_from
from hf_mlmt.workflows.checks import DROPOUTS, check_recipe, hub_target, training_arguments
from hf_mlmt.workflows.data import read_like, trained_with, warn_before_training
from hf_mlmt.workflows.fingerprint import weights_fingerprint

log = logging.getLogger(__name__)


def train(request: Recipe, out: Path) -> dict[str, Any]:
    """Train, resume, or find the run done, and upload it if asked. Returns its summary."""
    check_recipe(request)
    target = hub_target(request, out)
    summary = _train(request, out)
    if target and processes().is_main_process:
        push_once(out, **target)
    return summary


def _train(request: Recipe, out: Path) -> dict[str, Any]:
    state, folder = processes((request.training.model_extra or {}).get("use_cpu", False)), RunFolder(out)
    with state.main_process_first():
        corpus = Corpus(data_to_train_on(request, out))
        inputs = data_fingerprints(corpus["train"], corpus["dev"])
    parent = None
    if request.training.init_from is None:
        _check_sharing(request, corpus)
    else:
        parent = load_checkpoint(request.training.init_from)
        inputs["starting weights"] = weights_fingerprint(parent[0])
    scale = Scale.of(corpus["train"], request.training, state.device, state.num_processes)

    with claim_for_all(out, REQUEST):
        state.wait_for_everyone()
        recorded = folder.recorded(request, inputs, scale.batches_a_step)
        if recorded is not None and (summary := folder.summary()) is not None:
            if state.is_main_process:
                checkpoints.restore_result(
                    out, summary["steps"] if summary["best_step"] is None else summary["best_step"]
                )
            log.info(f"The run in {out} is done already.")
            return summary
        if state.is_main_process:
            warn_before_training(corpus)
        recipe = recorded or _resolved(request, parent, scale, state.device.type == "cpu")
        recipe = broadcast_object_list([_as_recorded(recipe, corpus)])[0]
        trainer = _trainer(recipe, corpus, parent, out)
        trainer.resolve_budget()
        args = trainer.args
        steps = {"max_steps": args.max_steps, "eval_steps": args.eval_steps, "save_steps": args.save_steps}
        recipe = recipe.updated(training=steps | {"epochs": None, "minutes": None})
        state.wait_for_everyone()
        if state.is_main_process:
            if recorded is None:
                folder.record(request, inputs, recipe, scale.batches_a_step)
            folder.write_recipe(recipe)
        trainer.provenance = Provenance.of(recipe, recipe.training.init_from)
        log.info(_announcement(trainer, corpus))
        summary = _summary(trainer, trainer.train_in_claimed_folder(resume=True).metrics)
        if state.is_main_process:
            _warn_if_unchanged(summary)
            folder.finish(summary)
        state.wait_for_everyone()
        return summary


def data_to_train_on(request: Recipe, out: Path) -> DataSettings:
    """A run that has begun reads its data as it did then. A new one that has a parent reads it as the parent did."""
    if begun := RunFolder(out).begun_with():
        kept = begun.data.model_dump(include={"held_out_by", "reader_version"})
        return read_like(request.data, begun.data).model_copy(update=kept)
    parent = request.training.init_from
    return read_like(request.data, trained_with(parent)) if parent else request.data


def _as_recorded(recipe: Recipe, corpus: Corpus) -> Recipe:
    """The recipe with the data as it was really read, and with names that mean the same from any folder."""
    data, revisions, parent = corpus.settings, corpus.inventory.revisions, recipe.training.init_from
    sources = [recorded_source(source, revisions.get(position)) for position, source in enumerate(data.source)]
    reading = data.model_dump(include={"detokenize", "held_out_by", "reader_version"}) | {"source": sources}
    return recipe.updated(data=reading, training={"init_from": parent and recorded_model(parent)})


def _check_sharing(recipe: Recipe, corpus: Corpus) -> None:
    plan = plan_sharing(recipe.model.sharing, corpus.targets, recipe.model.groups)
    if len(plan.groups) == 1 and recipe.model.sharing != "full":
        log.warning("Modules are split by target language, and there is only one group of them: all is shared.")
    if recipe.model.groups and recipe.model.sharing == "full":
        log.warning("model.groups has no effect while model.sharing is full. Try model.sharing=key_query.")


def _inherit(request: Recipe, parent: tuple[Any, Any] | None) -> Recipe:
    """A parent settles the shape and the vocabulary, and gives the defaults for what is shared."""
    if parent is None:
        return request
    config, asked = parent[0].config, request.model.model_dump(exclude_unset=True, exclude_none=True)
    names = {field.name for field in fields(config)} & set(type(request.model).model_fields) - set(DROPOUTS)
    inherited = {name: getattr(config, name) for name in names} | {"groups": config.language_groups}
    inherited["architecture"] = "transformer"
    if request.model.new_language and not config.sharing_plan().routes:
        inherited["sharing"] = "key_query"
    for name, value in asked.items():
        if name not in (*DROPOUTS, "sharing", "groups", "new_language", "like") and inherited.get(name) != value:
            raise UserError(f"model.{name} is settled by the model in training.init_from; leave it out.")
    return request.updated(model=inherited | asked)


def _resolved(request: Recipe, parent: tuple[Any, Any] | None, scale: Scale, on_cpu: bool) -> Recipe:
    recipe = _inherit(request, parent)
    if parent is None:
        return with_defaults(recipe, scale, on_cpu)
    config = parent[0].config
    return with_defaults(recipe, scale, on_cpu, _splits(recipe, config), config.dropout)


def _splits(recipe: Recipe, config: Any) -> bool:
    settings = recipe.model
    return not settings.new_language and (settings.sharing, settings.groups) != (config.sharing, config.language_groups)


def _trainer(recipe: Recipe, corpus: Corpus, parent: tuple[Any, Any] | None, out: Path) -> MlmtTrainer:
    args, settings = training_arguments(recipe, out), recipe.model.given()
    args.eval_on_start = fine_tunes(recipe) if args.eval_on_start is None else args.eval_on_start
    if parent is not None:
        model, tokenizer = parent
        if recipe.model.new_language:
            model = _with_new_language(model, tokenizer, recipe, corpus)
        elif _splits(recipe, model.config):
            model = specialize(model, recipe.model.groups, recipe.model.sharing)
        set_seed(args.seed)
        dropouts = {name: settings[name] for name in DROPOUTS if name in settings}
        model = start_from(model, corpus.targets, recipe.training.load, recipe.training.freeze, **dropouts)
    else:
        tokenizer = _tokenizer(recipe, corpus, out)
        set_seed(args.seed)
        config_class, model_class = ARCHITECTURES[settings.pop("architecture")]
        config = config_class(
            **{name: value for name, value in settings.items() if name not in ("size", "groups", "vocab_size")},
            vocab_size=len(tokenizer),
            language_tags={language: tokenizer.convert_tokens_to_ids(tag(language)) for language in corpus.targets},
            language_groups=recipe.model.groups,
            max_position_embeddings=max(1024, recipe.data.max_length),
        )
        model = model_class(config)
    trainer = MlmtTrainer(
        model, args, train_dataset=corpus["train"], eval_dataset=corpus["dev"], processing_class=tokenizer
    )
    if parent is None or "decoder" not in SIDES[recipe.training.load]:
        start_from_frequencies(model, trainer._batch_plan())
    return trainer


def _with_new_language(model: Any, tokenizer: Any, recipe: Recipe, corpus: Corpus) -> Any:
    language, like = str(recipe.model.new_language), str(recipe.model.like)
    grown = add_language(model, language, like, recipe.model.sharing)
    if language not in corpus.targets:
        raise UserError(f"No pair translates into {language}. Add one to --pairs, as in en:{language}.")
    if recipe.training.freeze == "old" and (others := [str(pair) for pair in corpus.pairs if pair.tgt != language]):
        raise UserError(f"Only {language}'s own modules are trained, so {others[0]} is of no use. Or add --train-all.")
    part = corpus["train"].of(next(pair for pair in corpus.pairs if pair.tgt == language))
    warn_of_poor_split(tokenizer, language, part.texts(spread(len(part), min(1000, len(part))))[1])
    return grown


def _tokenizer(recipe: Recipe, corpus: Corpus, out: Path) -> Any:
    """Made by one process. A resumed run keeps its own, whatever SentencePiece would learn today."""
    tokenizer = None
    if processes().is_main_process:
        if (checkpoint := checkpoints.latest(out / "checkpoints", quiet=True)) is not None:
            tokenizer = load_checkpoint(checkpoint, gnmt=True)[1]
        else:
            assert recipe.model.vocab_size is not None
            tokenizer = corpus.train_tokenizer(recipe.model.vocab_size, recipe.data.temperature)
    return broadcast_object_list([tokenizer])[0]


def _announcement(trainer: MlmtTrainer, corpus: Corpus) -> str:
    config, args = trainer.model.config, trainer.args
    return (
        f"Training {trainer.model.num_parameters():,} weights ({config.d_model} wide, "
        f"{config.encoder_layers}+{config.decoder_layers} layers, {config.vocab_size:,} pieces) on "
        f"{len(corpus['train']):,} sentence pairs for {args.max_steps:,} steps, "
        f"in {'bfloat16' if args.bf16 else 'float32'} on {args.world_size} x {args.device.type}."
    )


def _warn_if_unchanged(summary: dict[str, Any]) -> None:
    if summary["best_step"] == 0:
        log.warning(
            "Fine-tuning never improved the dev score, so the model is saved with the weights that it started with. "
            "Try a lower training.learning_rate or model.dropout, in a new folder."
        )


def _summary(trainer: MlmtTrainer, metrics: dict[str, Any]) -> dict[str, Any]:
    state = trainer.state
    best = [entry for entry in state.log_history if "eval_loss" in entry and entry["step"] == state.best_global_step]
    dev: dict[str, dict[str, float]] = {}
    for key, value in best[-1].items() if best else ():
        if ":" in key:
            _, pair, name = key.split("_")
            dev.setdefault(pair, {})[name] = value
    return {
        "steps": state.global_step,
        **{name: metrics[name] for name in ("resumed_from_step", "target_tokens", "train_seconds")},
        "parameters": trainer.model.num_parameters(),
        "best_step": state.best_global_step,
        "dev_loss": best[-1]["eval_loss"] if best else None,
        "dev": dev,
    }
