"""Defaults for a text encoder: the layers that are kept and trained, and the states that are stored."""

from hf_mlmt.settings.defaults.estimates import Shape, effective_passes, seconds_in_layers
from hf_mlmt.settings.defaults.facts import Choice, Facts, two_digits

# Shares of the encoder's layers. Its last ones serve its own task, which is to restore words in their language.
KEPT_IF_FROZEN = 1 / 2
KEPT_IF_TRAINED = 2 / 3
# Shares of the layers that are kept.
TRAINED_ON_CPU = 1 / 4
TRAINED_ON_ACCELERATOR = 1 / 2
# With two of its layers in training, a step on a CPU takes four times as long. So that pays only once more passes
# with a frozen encoder would not.
PASSES_FOR_TRAINING = 12
USUAL_DECODER = Shape(256, 0, 3, 0, 1024)
USUAL_BATCH = 2048
USUAL_SOFTMAX = 1500
ENCODER_RATE = 0.003
FROZEN_PHASE = 0.4
FEWEST_PASSES_TO_CACHE = 1.5
ENCODING_SHARE = 0.35  # of the minutes, which leaves about four passes over what was encoded


def kept_layers(facts: Facts) -> Choice:
    """Return how many of the text encoder's layers a new model keeps."""
    assert facts.encoder is not None
    least = facts.given.get("training.frozen_layers") or 1
    if _trains_encoder(facts):
        layers = round(KEPT_IF_TRAINED * facts.encoder.layers)
        reason = "A text encoder's last layers are of little use for translating."
    else:
        layers = round(KEPT_IF_FROZEN * facts.encoder.layers)
        reason = "A text encoder's middle states translate as well as later ones, and are computed sooner."
    return Choice(min(max(layers, least), facts.encoder.layers), reason)


def frozen_layers(facts: Facts) -> Choice | None:
    """All of them on a CPU, but for the last quarter if the budget allows 12 passes with all frozen. On a GPU, half."""
    if facts.encoder is None:
        return None
    layers = facts["model.encoder_layers"]
    if facts["training.freeze"] in ("encoder", "old"):
        return Choice(layers, "training.freeze leaves the encoder as it is.")
    if not _trains_encoder(facts):
        return Choice(layers, "Within this budget, more steps of the decoder gain more than training the encoder.")
    share = TRAINED_ON_CPU if facts.speed.on_cpu else TRAINED_ON_ACCELERATOR
    return Choice(layers - max(1, round(share * layers)), "The budget allows training the encoder's last layers.")


def encoder_learning_rate(facts: Facts) -> Choice | None:
    """0.003."""
    if facts.encoder is None:
        return None
    return Choice(ENCODER_RATE, "A higher rate would wear away what the encoder knows.")


def unfreeze_at(facts: Facts) -> Choice | None:
    """0.4 with a new decoder, and otherwise 0."""
    if facts.encoder is None:
        return None
    if facts.parent and facts.parent.is_loaded_whole:
        return Choice(0.0, "The decoder has been trained already.")
    return Choice(FROZEN_PHASE, "A new decoder learns its basics in quicker steps, and without disturbing the encoder.")


def cache_states(facts: Facts) -> Choice | None:
    """True on a CPU, unless the text is seen less than 1.5 times. It turns false if the disk has no room."""
    if facts.encoder is None:
        return None
    if not facts.speed.on_cpu or facts["training.torch_compile"]:
        return Choice(False, "Computing the states is about as quick as reading them would be.")
    if not facts["training.minutes"] and effective_passes(facts) < FEWEST_PASSES_TO_CACHE:
        return Choice(False, "The text is seen only about once.")
    return Choice(True, "The text is seen several times.")


def encoded_tokens(facts: Facts) -> Choice | None:
    """With `minutes` as the only budget and stored states, what 35% of that time encodes. Otherwise 0."""
    if facts.encoder is None:
        return None
    layers = facts["training.frozen_layers"]
    if not (facts.is_timed and facts["training.cache_states"] and layers):
        return Choice(0, "The budget sets no limit to the text.")
    tokens = ENCODING_SHARE * 60 * facts["training.minutes"] / seconds_in_layers(facts, layers)
    return Choice(max(1, round(two_digits(tokens))), "Encoding more would leave too little time for training.")


def _trains_encoder(facts: Facts) -> bool:
    if facts["training.freeze"] in ("encoder", "old"):
        return False
    if facts["training.lora_rank"] or not facts.speed.on_cpu:
        return True
    return _frozen_passes(facts) >= PASSES_FOR_TRAINING


def _frozen_passes(facts: Facts) -> float:
    """Return the passes that the budget would allow a usual decoder. The real one's size follows from the answer."""
    passes = [facts["training.epochs"]] if facts["training.epochs"] else []
    if facts["training.max_steps"]:
        batch_tokens = facts["training.batch_tokens"] * facts.batches_per_step
        passes.append(facts["training.max_steps"] * batch_tokens / facts.corpus_tokens)
    if facts["training.minutes"]:
        per_minute = facts.speed.tokens_per_minute(USUAL_DECODER.weights(USUAL_SOFTMAX), USUAL_SOFTMAX, USUAL_BATCH)
        passes.append(facts["training.minutes"] * per_minute / facts.corpus_tokens)
    return min(passes)
