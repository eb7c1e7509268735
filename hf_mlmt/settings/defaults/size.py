"""Defaults for the shape of a new model."""

from dataclasses import asdict, replace

from hf_mlmt.settings.defaults.batches import busy_batch, largest_batch
from hf_mlmt.settings.defaults.estimates import Shape, tokens_trained
from hf_mlmt.settings.defaults.facts import Choice, Facts, Rule
from hf_mlmt.settings.defaults.text_encoder import kept_layers

SIZES = {
    "tiny": Shape(128, 3, 2, 384, 384),
    "mini": Shape(192, 3, 2, 576, 576),
    "small": Shape(256, 3, 3, 1024, 1024),
    "base": Shape(512, 6, 6, 2048, 2048),
}
HEADS = 8
FEWEST_LAYERS_ON_TEXT_ENCODER = 3  # of the decoder, which is all that a short run trains
HEAD_WIDTH_ON_TEXT_ENCODER = 64
FEWEST_CORPUS_TOKENS = {"base": 10_000_000, "small": 2_000_000, "mini": 500_000}
# A budget in steps or epochs must give more tokens per weight, since a larger model also makes such a run longer.
TOKENS_PER_WEIGHT = 6
TIMED_TOKENS_PER_WEIGHT = 2.5
# An accelerator that waits for Python trains a larger model almost as fast. On an H100, `small` got 87% of the tokens
# that `tiny` got in a minute, and scored 1.3 BLEU more.
ALMOST_AS_FAST = 0.8
LARGEST_VOCABULARY = 32_000


def shape_of(name: str) -> dict[str, int]:
    """Return the widths and depths that a size stands for."""
    return asdict(SIZES[name]) | {"encoder_attention_heads": HEADS, "decoder_attention_heads": HEADS}


def size(facts: Facts) -> Choice | None:
    """The largest for which the budget gives 6 tokens per weight, or 2.5 if `minutes` is the only budget.

    `mini` needs a *T* of 0.5 million, `small` 2 million and `base` 10 million. With `minutes` as the only budget, a
    GPU also gets a size that it trains at 80% of the speed of `tiny`, going by a measurement of one second.
    A decoder on a text encoder is at least `mini`.
    """
    given = {name: facts[f"model.{name}"] for name in asdict(SIZES["tiny"]) if f"model.{name}" in facts.given}
    if len(given) == len(asdict(SIZES["tiny"])):
        return None
    tokens_per_weight = TIMED_TOKENS_PER_WEIGHT if facts.is_timed else TOKENS_PER_WEIGHT

    def tokens_for(shape: Shape) -> float:
        shape = shape.beside_text_encoder(facts)
        return tokens_trained(facts, shape, max(largest_batch(facts), busy_batch(facts, shape)))

    def chosen(name: str, reason: str) -> Choice:
        return Choice(name, facts.speed.explained(reason))

    tokens_for_tiny = tokens_for(replace(_shape_for(facts, "tiny"), **given))
    for name, fewest_tokens in FEWEST_CORPUS_TOKENS.items():
        if facts.corpus_tokens < fewest_tokens:
            continue
        shape = replace(_shape_for(facts, name), **given).beside_text_encoder(facts)
        if tokens_for(shape) >= tokens_per_weight * shape.weights(facts["model.vocab_size"]):
            return chosen(name, "This is the largest size that the corpus and the budget can train well.")
        if facts.is_timed_on_accelerator and tokens_for(shape) >= ALMOST_AS_FAST * tokens_for_tiny:
            return chosen(name, "A smaller model would train hardly faster, since the device waits for Python.")
    if facts.encoder:
        return chosen("mini", "A narrower decoder would keep too little of the encoder's subword vectors.")
    return chosen("tiny", "The corpus or the budget is too small for a larger size.")


def _shape_for(facts: Facts, name: str) -> Shape:
    shape = SIZES[name]
    if facts.encoder:
        return replace(shape, decoder_layers=max(shape.decoder_layers, FEWEST_LAYERS_ON_TEXT_ENCODER))
    return shape


def encoder_layers(facts: Facts) -> Choice | None:
    """As `size` has it. Of a text encoder, half of the layers are kept, or two thirds if the last ones are trained.

    On a CPU it is a third if the encoder reads most sources badly.
    """
    return kept_layers(facts) if facts.encoder else from_size("encoder_layers")(facts)


def decoder_attention_heads(facts: Facts) -> Choice | None:
    """As `size` has it. On a text encoder, one for every 64 of `d_model`."""
    width = facts["model.d_model"]
    if facts.encoder and width % HEAD_WIDTH_ON_TEXT_ENCODER == 0:
        return Choice(width // HEAD_WIDTH_ON_TEXT_ENCODER, "A narrow head takes in too little of the wide states.")
    return from_size("decoder_attention_heads")(facts)


def from_size(setting: str) -> Rule:
    """Return the default of one of the settings that `model.size` stands for."""

    def rule(facts: Facts) -> Choice:
        """As `size` has it."""
        name = facts["model.size"] or "tiny"  # without a size, only the heads are left, which all sizes have alike
        return Choice((shape_of(name) | asdict(_shape_for(facts, name)))[setting], f"As in the size {name}.")

    return rule


def vocab_size(facts: Facts) -> Choice:
    """From 3,500 to 32,000, growing with the square root of *T*. A small corpus may give fewer subwords.

    On a text encoder it also grows with the square root of the number of target languages.
    """
    # A small model is poor at putting words together, so even a tiny corpus needs most of its words whole.
    subwords = 3500 + 2.2 * facts.corpus_tokens**0.5 * facts.languages**0.25
    reason = f"The corpus has about {facts.corpus_tokens:,.0f} target tokens, and {facts.languages} languages."
    if facts.encoder and facts.targets > 1:
        subwords *= facts.targets**0.5
        reason += " Each target needs its words whole, to start from the encoder's vectors for them."
    return Choice(min(round(subwords / 500) * 500, LARGEST_VOCABULARY), reason)


def positions(facts: Facts) -> Choice | None:
    """`rotary` for a new model."""
    if facts.parent:
        return None
    return Choice("rotary", "A new model gets rotary positions.")
