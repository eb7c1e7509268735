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

EXAMPLES, EXAMPLE_WIDTH = 3, 200  # of each reason for dropping a pair, and characters


def examples(corpus: Corpus, split: str | None) -> Split:
    """Return a split to print, by default the first that there is."""
    corpus.inventory.report_unread()
    chosen = corpus[split or corpus.splits[0]]
    if dropped := chosen.dropped():
        log.warning(f"Dropped from {chosen.name}: {describe_dropped(dropped)}.")
    return chosen


def profile(corpus: Corpus, split: str | None) -> tuple[list[Profile], list[str]]:
    """Return each pair's counts, and the warnings. A split that is asked for alone is still compared with train."""
    if (split := split and parse_split(split)) and not corpus.available(split).dropped()[SLIPPED]:
        corpus[split]  # a split that lacks a pair is an error
    names = dict.fromkeys(["train", split] if split else corpus.splits)
    noise = _noise(corpus)
    inspector = Inspector(
        [without_noise(corpus.available(name), noise) if name == "train" else corpus.available(name) for name in names]
    )
    shown = [one for one in inspector.profiles if not split or one.split.name == split]
    return sorted(shown, key=lambda one: corpus.pairs.index(one.split.pairs[0])), [
        *inspector.warnings(),
        *_about(noise),
    ]


def dropped_as_noise(corpus: Corpus) -> list[dict[str, str]]:
    """Return the pairs that training will take for no translations, each with its reason and its place."""
    corpus.inventory.report_unread()
    return listed(_noise(corpus))


def _noise(corpus: Corpus) -> Noise:
    train = corpus.available("train")
    return [(bitext, {}) for bitext in train.bitexts] if corpus.settings.keep_noisy else find_noise(train)


def _about(noise: Noise) -> list[str]:
    """Return a warning with the first pairs of each reason, if training will drop any."""
    if not (count := sum(len(rows) for _, reasons in noise for rows in reasons.values())):
        return []
    by_reason: dict[str, list[str]] = {}
    for pair in listed(noise):
        sides = " | ".join(shorten(pair[side], EXAMPLE_WIDTH, placeholder=" …") for side in ("source", "target"))
        by_reason.setdefault(pair["reason"], []).append(f"\n    {pair['place']} ({pair['reason']}): {sides}")
    examples = "".join(line for lines in by_reason.values() for line in lines[:EXAMPLES])
    return [
        f"Training will drop {count:,} pairs that seem to be no translations. --dropped lists them, and "
        f"data.keep_noisy=true keeps them. The first:{examples}"
    ]
