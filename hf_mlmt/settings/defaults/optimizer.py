"""Defaults for the optimizer and its learning rates."""

from hf_mlmt.settings.defaults.estimates import Shape, effective_passes, planned_tokens
from hf_mlmt.settings.defaults.facts import Choice, Facts, clamp
from hf_mlmt.settings.defaults.rounding import two_digits

# The optimizers whose learning rate is a share of each weight tensor's size.
SCALED_OPTIMIZERS = ("scaled_adamw", "adafactor")
MOST_LAYER_WEIGHTS_FOR_ADAMW = 150_000_000
SCALED_RATE = 0.003
SCALED_RATE_STEPS = 100
LOWEST_SCALED_RATE = 0.0005
RATE_AT_WIDTH_128 = {"muon": 8e-3, "adamw": 3e-3}
# Shares of the learning rate of a new model.
FINE_TUNING_SHARE = 0.125
NEW_LANGUAGE_SHARE = 0.5
SHARED_WEIGHTS_SHARE = 0.0375  # after a split
OWN_WEIGHTS_SHARE = 0.3
TEXT_ENCODER_FACTOR = 1.7  # A decoder on frozen states is stable at a higher rate.
PRETRAINED_VECTORS_SHARE = 0.15
LOW_RANK_FACTOR = 5  # A difference moves its matrix in only a few directions, so it needs longer steps.


def optimizer(facts: Facts) -> Choice:
    """`muon`. A pretrained model gets `scaled_adamw`, or above 150 million weights in its layers `adafactor`.

    With `lora_rank` it is `scaled_adamw`, and on a text encoder it is always `muon`.
    """
    if facts.encoder:
        return Choice("muon", "Muon is the optimizer for the decoder. The encoder gets AdamW, at a rate of its own.")
    if facts["training.lora_rank"]:
        return Choice("scaled_adamw", "Low-rank differences need a rate that follows the size of their matrices.")
    if not facts.is_pretrained:
        return Choice("muon", "Muon is the optimizer for models that are not pretrained.")
    if Shape.of(facts).weights(subwords=0) > MOST_LAYER_WEIGHTS_FOR_ADAMW:
        return Choice("adafactor", "AdamW's state would double the memory of a model of this size.")
    return Choice("scaled_adamw", "A pretrained model's weights differ too much in size for one absolute rate.")


def learning_rate(facts: Facts) -> Choice | None:
    """For the scaled optimizers, 0.003 for up to 100 steps, falling with the fourth root of the steps to 0.0005.

    Otherwise 0.008 for Muon and 0.003 for AdamW at width 128, and inversely proportional to a larger width.
    A decoder on a text encoder gets 1.7 times as much. A whole parent gets an eighth of that, divided by the square
    root of the passes; half if it gains a language or is shrunk; and 0.0375 times if it is split.
    """
    if facts["training.noam_factor"]:
        return None
    if facts["training.optimizer"] in SCALED_OPTIMIZERS:
        steps = planned_tokens(facts) / facts["training.batch_tokens"] / facts.batches_per_step
        rate = clamp(SCALED_RATE * (SCALED_RATE_STEPS / max(1, steps)) ** 0.25, LOWEST_SCALED_RATE, SCALED_RATE)
        return Choice(two_digits(rate), f"The run has about {steps:,.0f} steps, and a longer one needs a lower rate.")
    if facts.parent is None or not facts.parent.is_loaded_whole:
        return _share_of_new_rate(facts, 1.0, "This suits new weights at the model's width.")
    if facts.parent.is_split_now:
        reason = "The shared weights have converged, and a high rate would only disturb them."
        return _share_of_new_rate(facts, SHARED_WEIGHTS_SHARE, reason)
    if facts["model.new_language"]:
        return _share_of_new_rate(facts, NEW_LANGUAGE_SHARE, "A new language has much to learn.")
    if facts["model.keep"]:
        return _share_of_new_rate(facts, NEW_LANGUAGE_SHARE, "A model that was cut has much to learn again.")
    share = FINE_TUNING_SHARE / max(1, effective_passes(facts)) ** 0.5
    return _share_of_new_rate(facts, share, "A higher rate would wear away what the parent knows.")


def copy_learning_rate(facts: Facts) -> Choice | None:
    """After a split with no `learning_rate` given, 0.3 times that of a new model. Otherwise `learning_rate`.

    The differences of `lora_rank` get 5 times `learning_rate`.
    """
    if facts["training.lora_rank"] and facts["training.learning_rate"] and not facts.encoder:
        rate = LOW_RANK_FACTOR * facts["training.learning_rate"]
        return Choice(two_digits(rate), "Low-rank differences need longer steps than whole matrices.")
    is_split = facts.parent is not None and facts.parent.is_loaded_whole and facts.parent.is_split_now
    has_rate = "training.learning_rate" in facts.given or facts["training.noam_factor"]
    if not is_split or has_rate or facts["training.optimizer"] in SCALED_OPTIMIZERS:
        return None
    return _share_of_new_rate(facts, OWN_WEIGHTS_SHARE, "The languages' new weights must move apart quickly.")


def embedding_learning_rate(facts: Facts) -> Choice | None:
    """On a text encoder, 0.15 times `learning_rate`. Otherwise `learning_rate`."""
    if not facts.encoder or not facts["training.learning_rate"]:
        return None
    rate = PRETRAINED_VECTORS_SHARE * facts["training.learning_rate"]
    return Choice(two_digits(rate), "The target subwords start from the encoder's vectors, which are worth keeping.")


def warmup_steps(facts: Facts) -> Choice:
    """0.03, or 0.1 with `adamw`."""
    return Choice(0.1 if facts["training.optimizer"] == "adamw" else 0.03, "This suits the optimizer.")


def adam_beta1(facts: Facts) -> Choice:
    """0.8, or 0.9 with `adamw`."""
    return Choice(0.9 if facts["training.optimizer"] == "adamw" else 0.8, "This suits the optimizer.")


def _share_of_new_rate(facts: Facts, share: float, reason: str) -> Choice:
    new_rate = RATE_AT_WIDTH_128[facts["training.optimizer"]] * 128 / max(facts["model.d_model"], 128)
    if facts.encoder:
        new_rate *= TEXT_ENCODER_FACTOR
    return Choice(two_digits(new_rate * share), reason)
