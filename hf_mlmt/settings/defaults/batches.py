"""Defaults for the length of a run and the size of its batches."""

from hf_mlmt.settings.defaults.estimates import Shape, tokens_trained
from hf_mlmt.settings.defaults.facts import Choice, Facts, clamp
from hf_mlmt.settings.defaults.speed import GPU_FLOPS

PRETRAINED_EPOCH_SHARE = 0.25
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

    A short run gets less, down to 256 for a pretrained model.
    """
    largest = largest_batch(facts)
    # A fast GPU waits for Python in a new model's step, so a smaller batch gives few more steps per minute.
    waits_for_python = facts.parent is None and facts.is_timed and facts.speed.flops >= GPU_FLOPS
    if facts["training.max_steps"] is None and not waits_for_python:
        factor = 0.85 if facts.parent else 0.6
        wanted = factor * tokens_trained(facts, Shape.of(facts), largest) ** 0.5
        # A large model keeps the cores busy with fewer tokens.
        smaller = _rounded(wanted, smallest=256 if facts.is_pretrained else 512)
        if smaller < largest:
            return Choice(smaller, "A short run gains more from many steps than from large batches.")
    return Choice(largest, "This is the largest batch that suits the corpus and the device.")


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
    return min(_rounded(facts.corpus_tokens / 200, smallest=512), limit)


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
