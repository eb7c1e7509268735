"""Gathering the facts that the automatic defaults follow, for a recipe and for the trainer's arguments."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from functools import cache
from typing import Any

import torch
from accelerate.utils import gather_object

from hf_mlmt.checkpoints.checkpoint import Checkpoint
from hf_mlmt.checkpoints.opening import lacks_decoder
from hf_mlmt.checkpoints.text_encoder.sources import JUDGED_SENTENCES, badly_read
from hf_mlmt.checkpoints.transfer import splits
from hf_mlmt.checkpoints.vocabulary.subwords import algorithm_of
from hf_mlmt.data.batching.encoded import EncodedBitext
from hf_mlmt.data.split import Split
from hf_mlmt.errors import UserError
from hf_mlmt.hardware import has_fast_bfloat16, matrix_flops, processes, quickest_precision
from hf_mlmt.launcher import agreed_precision
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.defaults.estimates import Shape
from hf_mlmt.settings.defaults.facts import Facts, Parent, TextEncoder
from hf_mlmt.settings.defaults.speed import CPU_THREAD_FLOPS, GPU_FLOPS, Speed
from hf_mlmt.settings.model import DROPOUTS, ModelSettings
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.resolving import Resolved, automatic_choices, with_defaults, with_given
from hf_mlmt.training.arguments import KEYS, MlmtTrainingArguments
from hf_mlmt.training.recipes import FOLLOWS_PARENT, batches_per_step

BYTES_PER_TOKEN = 3.5
LONGEST_IN_BYTES = 1024  # the default of data.max_length for a model that reads bytes, as ByT5 does
MOST_USEFUL_THREADS = 16
BFLOAT16_SPEEDUP = 5  # of a CPU's matrix products, and of nothing else
# What the defaults may add to plain training, at the values that turn it off.
NO_EXTRAS = {
    "training.subword_dropout": 0,
    "training.reversed_share": 0,
    "training.last_focus_share": 0,
    "training.softmax_samples": 0,
    "training.selection_sentences": 0,
    "training.tuning_sentences": 0,
}
# The `model` settings that a fine-tuning may choose. Its parent settles the others.
_FREE_IN_FINE_TUNING = {*DROPOUTS, "sharing", "groups", "plan", "budget", "untied", "new_language", "like"}
_FREE_IN_FINE_TUNING |= {"keep", "cut_by"}


def speed_of(
    device: torch.device,
    process_count: int,
    precision: str = "auto",
    minutes: float | None = None,
    has_text_encoder: bool = False,
) -> Speed:
    """Estimate how fast so many processes train on such a device. All of them must ask.

    An accelerator is measured, and so is a CPU that must run a text encoder, which could take all of its time. That is
    only for a budget in minutes: any other must give the same settings every time.
    """
    precision = quickest_precision(device) if precision == "auto" else precision
    if device.type != "cpu" and minutes:
        return Speed.measured(slowest_flops(device, precision), precision, process_count)
    if device.type != "cpu":
        return Speed(GPU_FLOPS, processes=process_count, on_cpu=False)
    flops = CPU_THREAD_FLOPS * min(MOST_USEFUL_THREADS, torch.get_num_threads())
    speed = Speed(flops, BFLOAT16_SPEEDUP if has_fast_bfloat16(device) else 1, process_count)
    if minutes and has_text_encoder:
        return speed.with_products_at(slowest_flops(device, precision), precision)
    return speed


@cache  # A command that resolves several recipes must get the same answer for each.
def slowest_flops(device: torch.device, precision: str) -> float:
    """Measure each process's device, and return the speed of the slowest, for which the others will wait."""
    return min(gather_object([matrix_flops(device, getattr(torch, precision))]))


def facts_of(request: Recipe, train: Split, parent: Checkpoint | None = None) -> Facts:
    """Return the facts of a corpus, of this machine, and of the parent's text encoder if it has one.

    There is no vocabulary yet, so the tokens are estimated.
    """

    def target_tokens(pairs: Collection[Pair]) -> float:
        bitexts = [bitext for bitext in train.bitexts if bitext.pair in pairs]
        size = sum(int(bitext.sentences.lengths(bitext.pair.tgt)[bitext.rows].sum()) for bitext in bitexts)
        sentence_ends = sum(len(bitext.rows) for bitext in bitexts)
        return size / BYTES_PER_TOKEN + sentence_ends

    training = request.training
    precision = agreed_precision(training.precision)
    encoder = _encoder_facts(parent.config) if parent else None
    facts = Facts(
        corpus_tokens=target_tokens(train.pairs),
        languages=len({language for pair in train.pairs for language in pair}),
        speed=speed_of(processes().device, processes().num_processes, precision, training.minutes, bool(encoder)),
        targets=len({pair.tgt for pair in train.pairs}),
        batches_per_step=batches_per_step(request),
        focus_tokens=target_tokens(focused(training.focus, train.pairs)),
        has_both_ways=_has_both_ways(train.pairs),
        encoder=encoder,
    )
    if parent is None or facts.encoder is None:
        return facts
    sentences = train.by_language(most=JUDGED_SENTENCES)
    sources = {pair.src: sentences[pair.src] for pair in train.pairs}
    unread = badly_read(parent.tokenizer, sources)
    that_matter = {pair.src for pair in focused(training.focus, train.pairs) or train.pairs}
    return replace(
        facts,
        badly_read=tuple(source for source in unread if source in that_matter),
        reads_most_sources_badly=2 * len(unread) > len(sources),
    )


def resolve(request: Recipe, parent: Checkpoint | None, facts: Facts) -> Resolved:
    """Return the recipe with every value settled. A parent settles the shape, and gives the defaults for sharing."""
    if parent is None:
        return with_defaults(request, facts)
    if parent.config.lacks_decoder:
        return with_defaults(_on_text_encoder(request, parent.config), facts)
    if facts.encoder and request.training.load in ("decoder", "none"):
        raise UserError(
            f"training.load={request.training.load} would put random weights in place of the text encoder of "
            f"{request.training.init_from}. Load the encoder too, or leave training.init_from out."
        )
    recipe = request.updated(model=_model_settings_after(parent.config, request.model))
    if "max_length" not in request.data.model_fields_set and algorithm_of(parent.tokenizer) == "bytes":
        recipe = recipe.updated(data={"max_length": LONGEST_IN_BYTES})
    parent_facts = replace(
        _parent_facts(parent.config),
        is_loaded_whole=recipe.training.load == "both",
        is_split_now=splits(recipe.model, parent.config),
    )
    return with_defaults(recipe, replace(facts, parent=parent_facts))


def _on_text_encoder(request: Recipe, encoder: MlmtConfig) -> Recipe:
    """Return a request for a new decoder, with the settings that the encoder settles."""
    training = request.training
    if training.load not in ("both", "encoder") or training.freeze not in ("none", "encoder"):
        raise UserError(
            f"{training.init_from} is a text encoder with no decoder, so training.load and training.freeze can only "
            "name the encoder."
        )
    settled = {name: getattr(encoder, name) for name in ("encoder_ffn_dim", "encoder_attention_heads")}
    for name, value in (settled | {"architecture": "transformer", "untied": True}).items():
        if getattr(request.model, name) not in (None, value):
            raise UserError(f"model.{name} is settled by the text encoder in training.init_from; leave it out.")
    if request.model.budget or request.model.new_language:
        raise lacks_decoder(str(training.init_from))
    return request.updated(model=settled)


def _model_settings_after(parent: MlmtConfig, settings: ModelSettings) -> dict[str, Any]:
    """Return the `model` settings of a fine-tuning: those of its parent, and those that it may choose and does."""
    in_config = {field.name for field in fields(parent)} & set(ModelSettings.model_fields)
    inherited = {name: getattr(parent, name) for name in in_config - {*DROPOUTS, "positions"}}
    inherited["groups"] = parent.language_groups
    if settings.new_language and settings.plan not in (None, {}, inherited["plan"]):
        raise UserError(FOLLOWS_PARENT)
    if settings.new_language and not parent.strategy().is_split:
        inherited["sharing"] = "key_query"
    asked = settings.model_dump(exclude_unset=True, exclude_none=True)
    settled = inherited | {"architecture": "transformer", "positions": parent.positions}
    for name in asked.keys() - _FREE_IN_FINE_TUNING:
        if settled.get(name) != asked[name]:
            raise UserError(f"model.{name} is settled by the model in training.init_from; leave it out.")
    return inherited | asked


def automatic_arguments(
    args: MlmtTrainingArguments,
    config: MlmtConfig,
    train: Iterable[EncodedBitext],
    was_trained: bool,
    has_adapter: bool,
) -> dict[str, Any]:
    """Return the values of the arguments that were left out, by `section.key`. The rules are those of `mlmt train`."""
    asked = args.as_settings()
    preset: dict[str, Any] = {"training.label_smoothing": config.label_smoothing}
    if was_trained and has_adapter:
        # An adapter needs the learning rate of a new model, but the batches of a fine-tuning.
        preset |= NO_EXTRAS | ({"training.copy_share": 0} if config.family else {})
    preset = {key: value for key, value in preset.items() if key not in asked}
    model_settings = [*(field.name for field in fields(Shape)), "vocab_size", "sharing", "plan"]
    given = asked | preset | {f"model.{name}": getattr(config, name) for name in model_settings}
    facts = replace(_facts_of_encoded(train, args), encoder=_encoder_facts(config))
    if was_trained and not has_adapter:
        facts = replace(facts, parent=_parent_facts(config))
    # From Python, the user has chosen the dev set, so no rule makes it smaller.
    keys = [key for key in KEYS.values() if key != "training.eval_sentences"]
    choices = automatic_choices(with_given(facts, given), keys)
    return preset | {key: choice.value for key, choice in choices.items()}


def _facts_of_encoded(train: Iterable[EncodedBitext], args: MlmtTrainingArguments) -> Facts:
    tokens: Counter[Pair] = Counter()
    for bitext in train:
        tokens[bitext.pair] += int(bitext.target_lengths.sum(dtype=int))
    focus = focused(args.focus, list(tokens)) if tokens else []
    return Facts(
        corpus_tokens=tokens.total() or 1,
        languages=2,  # Only the size of a new vocabulary would follow it.
        speed=speed_of(args.device, args.world_size, args.chosen_precision, args.minutes),
        targets=len({pair.tgt for pair in tokens}),
        batches_per_step=args.batches_per_step,
        focus_tokens=sum(tokens[pair] for pair in focus),
        has_both_ways=_has_both_ways(tokens),
    )


def _encoder_facts(config: MlmtConfig) -> TextEncoder | None:
    if not (config.has_text_encoder or config.lacks_decoder):
        return None
    return TextEncoder(config.encoder_layers, config.stack("encoder").d_model, config.encoder_ffn_dim)


def _parent_facts(config: MlmtConfig) -> Parent:
    return Parent(config.dropout, config.label_smoothing, is_of_stock_family=config.family is not None)


def _has_both_ways(pairs: Collection[Pair] | Mapping[Pair, int]) -> bool:
    return any(pair.reversed() in pairs for pair in pairs)
