"""`mlmt data`: what a corpus holds, and what looks wrong in it."""

import logging

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inspection import Inspector, Profile
from hf_mlmt.data.slipped_rows import SLIPPED
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.settings.sources import parse_split

log = logging.getLogger(__name__)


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
    inspector = Inspector([corpus.available(name) for name in names])
    shown = [one for one in inspector.profiles if not split or one.split.name == split]
    return sorted(shown, key=lambda one: corpus.pairs.index(one.split.pairs[0])), inspector.warnings()
