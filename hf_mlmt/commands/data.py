"""`mlmt data`: what a corpus holds, and what looks wrong in it."""

import logging
from textwrap import shorten

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.filters.noise import Noise, find_noise, listed, without_noise
from hf_mlmt.data.filters.slipped_rows import SLIPPED
from hf_mlmt.data.inspection import Inspector, Profile
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.settings.sources import parse_split

log = logging.getLogger(__name__)

EXAMPLES_PER_REASON = 3
MOST_CHARACTERS_IN_EXAMPLE = 200


def examples(corpus: Corpus, split: str | None) -> Split:
    """Return a split to print, by default the first that the corpus has."""
    corpus.inventory.report_unread()
    chosen = corpus[split or corpus.splits[0]]
    dropped = chosen.dropped()
    if dropped:
        log.warning(f"Dropped from {chosen.name}: {describe_dropped(dropped)}.")
    return chosen


def profile(corpus: Corpus, split: str | None) -> tuple[list[Profile], list[str]]:
    """Return the counts of each pair and split, and the warnings. A named split is still compared with train."""
    if split:
        split = parse_split(split)
        # Reading the split fails if it lacks a pair. If slipped rows are the reason, the report explains them instead.
        if not corpus.available(split).dropped()[SLIPPED]:
            corpus[split]
    noise = _noise(corpus)
    inspected = []
    for name in dict.fromkeys(["train", split] if split else corpus.splits):
        available = corpus.available(name)
        inspected.append(without_noise(available, noise) if name == "train" else available)

    inspector = Inspector(inspected)
    shown = [profile for profile in inspector.profiles if not split or profile.split.name == split]
    shown.sort(key=lambda profile: corpus.pairs.index(profile.split.pairs[0]))
    return shown, [*inspector.warnings(), *_noise_warnings(noise)]


def dropped_as_noise(corpus: Corpus) -> list[dict[str, str]]:
    """Return the sentence pairs that training will drop as noise, each with its reason and its place."""
    corpus.inventory.report_unread()
    return listed(_noise(corpus))


def _noise(corpus: Corpus) -> Noise:
    train = corpus.available("train")
    if corpus.settings.keep_noisy:
        return [(bitext, {}) for bitext in train.bitexts]
    return find_noise(train)


def _noise_warnings(noise: Noise) -> list[str]:
    """Return one warning with the first examples of each reason, or none if training will drop nothing."""
    count = 0
    for _, rows_by_reason in noise:
        count += sum(len(rows) for rows in rows_by_reason.values())
    if count == 0:
        return []

    by_reason: dict[str, list[dict[str, str]]] = {}
    for example in listed(noise):
        by_reason.setdefault(example["reason"], []).append(example)
    lines = [
        f"Training will drop {count:,} pairs that seem to be no translations. --dropped lists them, and "
        "data.keep_noisy=true keeps them. The first:"
    ]
    for reason, its_examples in by_reason.items():
        for example in its_examples[:EXAMPLES_PER_REASON]:
            source = shorten(example["source"], MOST_CHARACTERS_IN_EXAMPLE, placeholder=" …")
            target = shorten(example["target"], MOST_CHARACTERS_IN_EXAMPLE, placeholder=" …")
            lines.append(f"    {example['place']} ({reason}): {source} | {target}")
    return ["\n".join(lines)]
