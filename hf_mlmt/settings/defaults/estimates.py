"""Estimates on which several defaults rest: a model's weights, and how much a run will train on."""

import fnmatch
from dataclasses import dataclass, fields, replace

from hf_mlmt.model.sharing.plan import plan_parts
from hf_mlmt.settings.defaults.facts import Facts

LABELS_PER_SAMPLED_SOFTMAX = 256  # it also takes in the labels of its chunk of tokens
BACKWARD_COST = 2  # as a multiple of the forward pass


@dataclass(frozen=True)
class Shape:
    """The settings of the `model` section that decide a model's number of weights, beside its vocabulary."""

    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_ffn_dim: int
    decoder_ffn_dim: int

    @staticmethod
    def of(facts: Facts) -> "Shape":
        """Return the shape that the run's model will have."""
        return Shape(*(facts[f"model.{field.name}"] for field in fields(Shape))).beside_text_encoder(facts)

    def beside_text_encoder(self, facts: Facts) -> "Shape":
        """Return the shape without its encoder if that is a text encoder, whose cost is counted apart."""
        return replace(self, encoder_layers=0) if facts.encoder else self

    @property
    def layers(self) -> int:
        """The layers of the encoder and the decoder together."""
        return self.encoder_layers + self.decoder_layers

    def weights(self, subwords: int) -> int:
        """Return the number of weights that one token passes through."""
        encoder = self.encoder_layers * (4 * self.d_model + 2 * self.encoder_ffn_dim)
        decoder = self.decoder_layers * (8 * self.d_model + 2 * self.decoder_ffn_dim)
        return self.d_model * (encoder + decoder + subwords)


def tokens_trained(facts: Facts, shape: Shape, batch_tokens: int) -> float:
    """Return the target tokens that the budget allows for a model of this shape, with batches of this size."""
    limits = []
    if facts["training.epochs"]:
        limits.append(facts["training.epochs"] * facts.corpus_tokens)
    if facts["training.max_steps"]:
        limits.append(facts["training.max_steps"] * batch_tokens * facts.batches_per_step)
    if facts["training.minutes"]:
        subwords = facts["model.vocab_size"]
        if facts["training.softmax_samples"]:
            subwords = min(subwords, LABELS_PER_SAMPLED_SOFTMAX + facts["training.softmax_samples"])
        per_minute = facts.speed.tokens_per_minute(shape.weights(subwords), subwords, batch_tokens, shape.layers)
        limits.append(_tokens_in_minutes(facts, per_minute))
    return min(limits)


def _tokens_in_minutes(facts: Facts, per_minute: float) -> float:
    """Return the tokens that fit into the minutes, given the speed that there would be without a text encoder."""
    minutes = facts["training.minutes"]
    if facts.encoder is None:
        return minutes * per_minute
    frozen = constant_layers(facts)
    seconds = 60 * minutes
    layers = cost_of_trained_layers(facts)
    if facts["training.cache_states"]:
        seconds = max(seconds / 2, seconds - used_tokens(facts) * seconds_in_layers(facts, frozen))
    else:
        layers += frozen
    return seconds / (60 / per_minute + seconds_in_layers(facts, layers))


def constant_layers(facts: Facts) -> int:
    """Return the text encoder's frozen layers below any in which a plan gives languages weights of their own."""
    patterns = facts["model.plan"] or ()
    for layer in range(1, facts["training.frozen_layers"] + 1):
        parts = [part for part in plan_parts(layer, 0) if part.startswith(f"encoder.{layer}.")]
        if any(fnmatch.filter(parts, pattern) for pattern in patterns):
            return layer - 1
    return facts["training.frozen_layers"]


def cost_of_trained_layers(facts: Facts) -> float:
    """Return what the layers above the constant ones cost in an average step, in forward passes through one layer."""
    trained = facts["model.encoder_layers"] - constant_layers(facts)
    return trained * (1 + BACKWARD_COST * (1 - facts["training.unfreeze_at"]))


def seconds_in_layers(facts: Facts, layers: float) -> float:
    """Return the time of one token's forward pass through so many layers of the text encoder."""
    assert facts.encoder is not None
    return 2 * layers * facts.encoder.weights_per_layer / facts.speed.encoding_flops


def used_tokens(facts: Facts) -> float:
    """Return the tokens of the corpus that the run trains on. A source is taken to be as long as its target."""
    return min(facts.corpus_tokens, facts["training.encoded_tokens"] or facts.corpus_tokens)


def planned_tokens(facts: Facts) -> float:
    """Return about how many target tokens the run will train on."""
    return tokens_trained(facts, Shape.of(facts), facts["training.batch_tokens"])


def corpus_passes(facts: Facts) -> float:
    """Return about how often the run sees the whole corpus."""
    return planned_tokens(facts) / used_tokens(facts)


def effective_passes(facts: Facts) -> float:
    """Return the passes over the corpus, or those of the focus pairs weighted by their share, if that is more."""
    if not facts.focus_tokens:
        return corpus_passes(facts)
    focus_passes = facts["training.focus_share"] ** 2 * planned_tokens(facts) / facts.focus_tokens
    return max(corpus_passes(facts), focus_passes)


def overfitting_risk(facts: Facts) -> float:
    """Return the passes, counted higher for a model that has more weights than its corpus has tokens."""
    weights_per_token = Shape.of(facts).weights(facts["model.vocab_size"]) / used_tokens(facts)
    return effective_passes(facts) * max(1, weights_per_token) ** 0.5
