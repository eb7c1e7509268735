"""Settings that follow the size of the corpus and the budget."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

from hf_mlmt.data.split import Split
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.model.network.loss import CPU_CHUNK
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import TrainingSettings
from hf_mlmt.training.inputs.stream import LAST_PHASE_START
from hf_mlmt.training.optim.scaled import SCALED
from hf_mlmt.training.speed import GPU_FLOPS, Speed

# width, encoder layers, decoder layers, feed-forward width
SIZES = {"tiny": (128, 3, 2, 384), "mini": (192, 3, 2, 576), "small": (256, 3, 3, 1024), "base": (512, 6, 6, 2048)}
# A size is used once the corpus has this many target tokens, and the budget passes so many tokens per weight. A budget
# in steps or epochs must pass more, since a larger model also makes such a run longer.
SMALLEST_CORPUS = {"tiny": 0, "mini": 500_000, "small": 2_000_000, "base": 10_000_000}
TOKENS_PER_WEIGHT, TIMED_TOKENS_PER_WEIGHT = 6, 2.5
BYTES_PER_TOKEN = 3.5
# Shares of the rate from scratch. What stays shared has converged, and a high rate would only shake it loose.
AFTER_A_SPLIT = {"learning_rate": 0.0375, "copy_learning_rate": 0.3}
FINE_TUNING_RATE, NEW_LANGUAGE_RATE = 0.125, 0.5
# For a pretrained model. The rate is a share of each weight's size: the first for up to so many steps, and then less.
SCALED_RATE, SCALED_RATE_STEPS, LOWEST_SCALED_RATE = 0.003, 100, 0.0005
MOST_WEIGHTS_FOR_ADAMW = 150_000_000  # in the layers; AdamW's state would double a larger model's memory
PRETRAINED_EPOCHS = 0.25  # a share of those from scratch
TRAINED_PER_DEV_SENTENCE, FEWEST_DEV_SENTENCES, MOST_DEV_SENTENCES = 300, 30, 4000  # target tokens, and sentences
# The focus pairs get the share with which they are seen so many times. More would teach them by heart.
FOCUS_PASSES, MOST_FOCUS_SHARE = 8, 0.7
LAST_FOCUS_PASSES, MOST_LAST_FOCUS_SHARE = 4, 0.95  # in the last phase of a new model's run
# What the defaults add to plain training, at the values that turn it off; and with them, no copy examples.
NO_EXTRAS = dict.fromkeys(
    [
        "subword_dropout",
        "reversed_share",
        "last_focus_share",
        "softmax_samples",
        "selection_sentences",
        "tuning_sentences",
    ],
    0,
)
PLAIN_TRAINING = NO_EXTRAS | {"copy_share": 0}
FEWEST_SOFTMAX_SAMPLES, PIECES_PER_SAMPLE, FEWEST_PIECES_TO_SAMPLE = 768, 12, 3000
TRAINED_PER_TUNING_SENTENCE, FEWEST_TUNING_SENTENCES, MOST_TUNING_SENTENCES = 20_000, 200, 1000
FEWEST_TOKENS_TO_SELECT = 300_000  # a shorter run would spend too much of its time on translating dev
# Subword sampling and reversed pairs take time from the task itself, which pays once the text is seen often.
SAMPLING_RISK, MANY_PASSES, REVERSING_PASSES = 12, 30, 70
COPY_SHARE = 0.05  # a pretrained model has learned to copy
BY_OPTIMIZER = {
    "muon": {"warmup_steps": 0.03, "adam_beta1": 0.8},
    "adamw": {"warmup_steps": 0.1, "adam_beta1": 0.9},
    **{name: {"warmup_steps": 0.03, "adam_beta1": 0.8} for name in SCALED},
}
FINE_TUNING_DROPOUT = 0.1  # at most, unless the parent had more: a sudden 0.3 undoes more than the run gains


@dataclass(frozen=True)
class Scale:
    tokens: float  # on the target side of the train split, estimated before there is a vocabulary
    languages: int
    speed: Speed
    batches_per_step: int
    focus_tokens: float = 0  # those of the pairs in `training.focus`
    has_both_ways: bool = False

    @staticmethod
    def of(train: Split, settings: TrainingSettings, device: torch.device, ranks: int) -> "Scale":
        """Measure a split before there is a vocabulary."""

        def tokens(pairs: list[Pair]) -> float:
            own = [bitext for bitext in train.bitexts if bitext.pair in pairs]
            size = sum(int(bitext.sentences.lengths(bitext.pair.tgt)[bitext.rows].sum()) for bitext in own)
            return size / BYTES_PER_TOKEN + sum(len(bitext.rows) for bitext in own)

        accumulation = int((settings.model_extra or {}).get("gradient_accumulation_steps", 1))
        languages = len({language for pair in train.pairs for language in pair})
        focus = focused(settings.focus, train.pairs)
        facts = Speed.of(device, ranks), accumulation * ranks, tokens(focus), has_both_ways(train.pairs)
        return Scale(tokens(train.pairs), languages, *facts)


@dataclass(frozen=True)
class Parent:
    """What the defaults need to know of the trained model that a run starts from."""

    config: MlmtConfig
    is_loaded_whole: bool = True
    is_split_now: bool = False  # whether the run gives it new copies of some of its parts

    @property
    def is_pretrained(self) -> bool:
        """Whether it was trained elsewhere, so that nothing is known of the size of its weights."""
        return self.is_loaded_whole and self.config.family is not None


def has_both_ways(pairs: Collection[Pair]) -> bool:
    """Return whether some pair is among them in both directions."""
    return any(Pair(pair.tgt, pair.src) in pairs for pair in pairs)


def with_defaults(recipe: Recipe, scale: Scale, on_cpu: bool, parent: Parent | None = None) -> Recipe:
    """Return the recipe with a value for every model setting, the optimizer, its rate, the batch size and a budget."""
    model, training = recipe.model.given(), recipe.training.given()
    is_pretrained = parent is not None and parent.is_pretrained
    if parent is None:
        model.setdefault("positions", MlmtConfig.positions)
    is_large = is_pretrained and _weights(model | {"vocab_size": 0}) > MOST_WEIGHTS_FOR_ADAMW
    training.setdefault("optimizer", "adafactor" if is_large else "scaled_adamw" if is_pretrained else "muon")
    training.setdefault("label_smoothing", (parent.config if parent else MlmtConfig).label_smoothing)
    training.setdefault("copy_share", 0.0 if parent and parent.config.family else COPY_SHARE)
    if not training.keys() & {"max_steps", "epochs", "minutes"}:
        epochs = _within(30 * (scale.tokens / 3e5) ** -0.25, 6, 40)
        training["epochs"] = round(epochs * PRETRAINED_EPOCHS if is_pretrained else epochs)
    model.setdefault("vocab_size", _vocabulary_size(scale))
    # A step with a sampled softmax is quicker but teaches a little less, so it pays only if time is what is short.
    is_timed = not training.keys() & {"max_steps", "epochs"}
    if parent is None and on_cpu and is_timed and model["vocab_size"] >= FEWEST_PIECES_TO_SAMPLE:
        training.setdefault("softmax_samples", _softmax_samples(model["vocab_size"]))
    batch_is_free = "batch_tokens" not in training
    training.setdefault("batch_tokens", _batch_tokens(scale, on_cpu, parent is None and "max_steps" not in training))

    def tokens_seen(shape: dict[str, Any]) -> float:
        return _tokens_seen(shape, training, scale)

    def affordable(size: str) -> bool:
        shape, per_weight = shape_of(size) | model, TIMED_TOKENS_PER_WEIGHT if is_timed else TOKENS_PER_WEIGHT
        return scale.tokens >= SMALLEST_CORPUS[size] and tokens_seen(shape) >= per_weight * _weights(shape)

    model = shape_of(model.get("size") or [size for size in SIZES if size == "tiny" or affordable(size)][-1]) | model
    # A quick GPU waits for Python in a new model's step, so a smaller batch gives few more steps per minute.
    steps_are_fixed = parent is None and is_timed and scale.speed.flops >= GPU_FLOPS
    if batch_is_free and "max_steps" not in training and not steps_are_fixed:  # a short run needs the steps too
        for_steps = _whole_batch((0.85 if parent else 0.6) * tokens_seen(model) ** 0.5, is_pretrained)
        training["batch_tokens"] = min(training["batch_tokens"], for_steps)
    passes = tokens_seen(model) / scale.tokens
    if scale.focus_tokens:
        share = FOCUS_PASSES * scale.focus_tokens / tokens_seen(model)
        share = training.setdefault("focus_share", round(min(share, MOST_FOCUS_SHARE), 2))
        passes = max(passes, share**2 * tokens_seen(model) / scale.focus_tokens)  # theirs, weighted by their share
    # A model with more weights than its corpus has tokens overfits in fewer passes.
    risk = passes * max(1, _weights(model) / scale.tokens) ** 0.5
    if parent is None:
        training = _varied_batches(recipe, scale, tokens_seen(model), risk) | training
    if not (parent and parent.config.family):  # a pretrained model is slow to translate, and has its makers' search
        training = _dev_translations(recipe, tokens_seen(model)) | training
    most_dropout = max(FINE_TUNING_DROPOUT, parent.config.dropout) if parent and parent.is_loaded_whole else 1.0
    model.setdefault("dropout", min(_dropout(risk, bool(training.get("subword_dropout"))), most_dropout))
    if is_pretrained and tokens_seen(model) < TRAINED_PER_DEV_SENTENCE * MOST_DEV_SENTENCES:  # or dev takes the time
        per_pair = round(tokens_seen(model) / TRAINED_PER_DEV_SENTENCE / max(1, scale.languages - 1))
        training.setdefault("eval_sentences", max(FEWEST_DEV_SENTENCES, per_pair))
    if training["optimizer"] in SCALED and "noam_factor" not in training:
        steps = tokens_seen(model) / training["batch_tokens"] / scale.batches_per_step
        rate = _within(SCALED_RATE * (SCALED_RATE_STEPS / max(1, steps)) ** 0.25, LOWEST_SCALED_RATE, SCALED_RATE)
        training.setdefault("learning_rate", float(f"{rate:.2g}"))
    if not training.keys() & {"noam_factor", "learning_rate"}:
        training = _rates(recipe, training["optimizer"], model["d_model"], parent, passes) | training
    return recipe.updated(model=model, training=training)


def planned_tokens(resolved: Recipe, scale: Scale) -> float:
    """Return about how many target tokens a run will train on."""
    return _tokens_seen(resolved.model.given(), resolved.training.given(), scale)


def _tokens_seen(shape: dict[str, Any], training: dict[str, Any], scale: Scale) -> float:
    pieces = shape["vocab_size"]
    if training.get("softmax_samples"):
        pieces = min(pieces, CPU_CHUNK + training["softmax_samples"])
    by_budget = {
        "epochs": scale.tokens,
        "max_steps": training["batch_tokens"] * scale.batches_per_step,
        "minutes": scale.speed.tokens_per_minute(
            _weights(shape | {"vocab_size": pieces}), pieces, training["batch_tokens"]
        ),
    }
    return min(training[name] * tokens for name, tokens in by_budget.items() if name in training)


def shape_of(size: str) -> dict[str, int]:
    """Return the widths and depths that a size stands for."""
    width, encoder_layers, decoder_layers, ffn = SIZES[size]
    return {
        "d_model": width,
        "encoder_layers": encoder_layers,
        "decoder_layers": decoder_layers,
        "encoder_ffn_dim": ffn,
        "decoder_ffn_dim": ffn,
        "encoder_attention_heads": 8,
        "decoder_attention_heads": 8,
    }


def _weights(shape: dict[str, Any]) -> int:
    """Return the number of weights that one token passes through."""
    width = shape["d_model"]
    encoder = shape["encoder_layers"] * (4 * width + 2 * shape["encoder_ffn_dim"])
    decoder = shape["decoder_layers"] * (8 * width + 2 * shape["decoder_ffn_dim"])
    return width * (encoder + decoder + shape["vocab_size"])


def _vocabulary_size(scale: Scale) -> int:
    """A small model is poor at putting words together, so even a tiny corpus needs most of its words whole."""
    size = 3500 + 2.2 * scale.tokens**0.5 * scale.languages**0.25
    return min(round(size / 500) * 500, 32000)


def _softmax_samples(vocab_size: int) -> int:
    return max(FEWEST_SOFTMAX_SAMPLES, round(vocab_size / PIECES_PER_SAMPLE / 256) * 256)


def _batch_tokens(scale: Scale, on_cpu: bool, may_be_large: bool) -> int:
    """A small corpus needs the steps more than the speed of large batches."""
    return min(_whole_batch(scale.tokens / 200), 8192 if not on_cpu else 4096 if may_be_large else 1536)


def _whole_batch(tokens: float, is_pretrained: bool = False) -> int:
    """A large model keeps the cores busy with fewer tokens."""
    return max(256 if is_pretrained else 512, round(tokens / 256) * 256)


def _varied_batches(recipe: Recipe, scale: Scale, tokens_seen: float, risk: float) -> dict[str, float]:
    """Return the settings that vary a new model's batches."""
    passes, settings = tokens_seen / scale.tokens, {}
    if risk >= SAMPLING_RISK:
        settings["subword_dropout"] = 0.15 if passes >= MANY_PASSES else 0.1
    # A language's own weights would be taught to write another language.
    is_shared = recipe.model.sharing == "full" and not recipe.model.plan
    if passes >= REVERSING_PASSES and is_shared and not scale.has_both_ways:
        settings["reversed_share"] = 0.5
    if scale.focus_tokens:
        share = LAST_FOCUS_PASSES * scale.focus_tokens / ((1 - LAST_PHASE_START) * tokens_seen)
        settings["last_focus_share"] = round(min(share, MOST_LAST_FOCUS_SHARE), 2)
    return settings


def _dev_translations(recipe: Recipe, tokens_seen: float) -> dict[str, int]:
    """Return how many dev sentences are translated to choose the model, and its search."""
    sentences, settings = min(round(tokens_seen / TRAINED_PER_TUNING_SENTENCE), MOST_TUNING_SENTENCES), {}
    if tokens_seen >= FEWEST_TOKENS_TO_SELECT:
        settings["selection_sentences"] = max(sentences, FEWEST_TUNING_SENTENCES)
    # A new language must leave the others' output as it is.
    if sentences >= FEWEST_TUNING_SENTENCES and not recipe.model.new_language:
        settings["tuning_sentences"] = sentences
    return settings


def _dropout(risk: float, samples_subwords: bool) -> float:
    """Subword sampling does part of dropout's work."""
    rates = [0.0, 0.05, 0.1, 0.1, 0.2] if samples_subwords else [0.0, 0.05, 0.1, 0.2, 0.3]
    return rates[sum(risk >= least for least in (3, 6, 15, 25))]


def _rates(recipe: Recipe, optimizer: str, width: int, parent: Parent | None, passes: float) -> dict[str, float]:
    from_scratch = {"muon": 8e-3, "adamw": 3e-3}[optimizer] * 128 / max(width, 128)
    if parent is None or not parent.is_loaded_whole:
        shares = {"learning_rate": 1.0}
    elif parent.is_split_now:
        shares = AFTER_A_SPLIT
    elif recipe.model.new_language:
        shares = {"learning_rate": NEW_LANGUAGE_RATE}
    else:  # many passes over a small corpus would wear away what the parent knows
        shares = {"learning_rate": FINE_TUNING_RATE / max(1, passes) ** 0.5}
    return {name: float(f"{from_scratch * share:.2g}") for name, share in shares.items()}


def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
