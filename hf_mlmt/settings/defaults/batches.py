"""Defaults for the length of a run and the size of its batches."""

from hf_mlmt.settings.defaults.estimates import Shape, tokens_trained
from hf_mlmt.settings.defaults.facts import Choice, Facts, clamp

PRETRAINED_EPOCH_SHARE = 0.25
FEWEST_BATCHES_PER_PASS = 200
LARGEST_BUSY_BATCH = 16_384
FEWEST_SUBWORDS_TO_SAMPLE = 3000
FEWEST_SOFTMAX_SAMPLES = 768
SUBWORDS_PER_SOFTMAX_SAMPLE = 12


def epochs(facts: Facts) -> Choice | None:
    """If no budget is given, from 40 for a tiny corpus to 6 for a large one. A pretrained model gets a quarter."""
    if facts["training.max_steps"] or facts["training.minutes"]:
        return None
    count = clamp(30 * (facts.corpus_tokens / 3e5) ** -0.25, 6, 40)
    if facts.is_pretrained:
        count *= PRETRAINED_EPOCH_SHARE
    return Choice(round(count), f"No budget was given, and the corpus has about {facts.corpus_tokens:,.0f} tokens.")


def batch_tokens(facts: Facts) -> Choice:
    """*T* / 200, from 512 to 8,192 on a GPU. On a CPU it goes to 1,536, or to 4,096 from nothing without `max_steps`.

    A short run gets less, down to 256 for a pretrained model. A new model on a GPU with `minutes` as the only budget
    gets at least the batch that keeps the GPU busy at its measured speed, up to *T* / 200 and 16,384.
    """
    shape = Shape.of(facts)
    tokens = largest_batch(facts)
    reason = "This is the largest batch that suits the corpus and the device."
    if facts["training.max_steps"] is None:
        factor = 0.85 if facts.parent else 0.6
        wanted = factor * tokens_trained(facts, shape, tokens) ** 0.5
        # A large model keeps the cores busy with fewer tokens.
        smaller = _rounded(wanted, smallest=256 if facts.is_pretrained else 512)
        if smaller < tokens:
            tokens = smaller
            reason = "A short run gains more from many steps than from large batches."
    if busy_batch(facts, shape) > tokens:
        tokens = busy_batch(facts, shape)
        reason = "The device would wait for Python with a smaller batch, and make no more steps."
    return Choice(tokens, facts.speed.explained(reason))


def busy_batch(facts: Facts, shape: Shape) -> int:
    """Return the largest batch that takes an accelerator no longer than a small one, or 0 where that is no concern."""
    if not facts.is_timed_on_accelerator or "training.batch_tokens" in facts.given:
        return 0
    subwords = facts["model.vocab_size"]
    tokens = facts.speed.tokens_during_launch(shape.weights(subwords), subwords, shape.layers)
    return _rounded(min(tokens, facts.corpus_tokens / FEWEST_BATCHES_PER_PASS, LARGEST_BUSY_BATCH), smallest=512)


def largest_batch(facts: Facts) -> int:
    """Return the batch size of a long run. A small corpus needs many steps more than the speed of large batches."""
    if "training.batch_tokens" in facts.given:
        return facts["training.batch_tokens"]
    if not facts.speed.on_cpu:
        limit = 8192
    elif facts.parent is None and facts["training.max_steps"] is None:
        limit = 4096
    else:
        limit = 1536
    return min(_rounded(facts.corpus_tokens / FEWEST_BATCHES_PER_PASS, smallest=512), limit)


def softmax_samples(facts: Facts) -> Choice:
    """A twelfth of the vocabulary and at least 768, from nothing on a CPU with `minutes` as the only budget.

    Otherwise 0, and also under 3,000 subwords.
    """
    subwords = facts["model.vocab_size"]
    if facts.parent or not facts.speed.on_cpu or not facts.is_timed or subwords < FEWEST_SUBWORDS_TO_SAMPLE:
        return Choice(0, "Sampling the softmax pays only for a new model with a large vocabulary, timed on a CPU.")
    samples = _rounded(subwords / SUBWORDS_PER_SOFTMAX_SAMPLE, smallest=FEWEST_SOFTMAX_SAMPLES)
    return Choice(samples, "A sampled softmax teaches a little less per step, but more per minute.")


def _rounded(count: float, smallest: int) -> int:
    return max(smallest, round(count / 256) * 256)
