"""`mlmt data`: what a corpus holds, and what looks wrong in it."""

import logging
from pathlib import Path
from typing import Any

from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.inspection import Inspector, Profile
from hf_mlmt.data.slipped_rows import SLIPPED
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError
from hf_mlmt.publish.provenance import recorded_source, stored_recipe
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.settings.sources import Source, as_source, parse_split
from hf_mlmt.training.trainer_folder import TrainerFolder

log = logging.getLogger(__name__)


def trained_with(model: str) -> DataSettings:
    """How a model's data was read, as far as it is recorded."""
    if recipe := stored_recipe(model):
        return recipe.data
    run = Path(model).parent.parent if Path(model).parent.name == "checkpoints" else Path(model)
    return DataSettings(held_out_by="row") if TrainerFolder(run).is_version_1() else DataSettings()


def read_like(data: DataSettings, earlier: DataSettings) -> DataSettings:
    """Unless told otherwise, data is read as for an earlier run: with its tokenisation, dev split and commits."""
    inherited: dict[str, Any] = {"held_out_by": earlier.held_out_by} | (
        {} if earlier.detokenize else {"detokenize": False}
    )
    commits = {entry.path: entry.revision for entry in map(as_source, earlier.source) if entry.revision}
    sources = [recorded_source(one, commit) if (commit := _commit_for(one, commits)) else one for one in data.source]
    return DataSettings.model_validate(inherited | data.model_dump(exclude_unset=True) | {"source": sources})


def _commit_for(source: str | Source, commits: dict[str | None, str]) -> str | None:
    entry = as_source(source)
    return None if entry.revision else commits.get(entry.path)


def settings_for(model: str, data: DataSettings) -> DataSettings:
    """The data as it was read for a model's training, and by default the pairs that it was trained on."""
    trained = trained_with(model)
    return read_like(data, trained).model_copy(update={"pairs": data.pairs or trained.pairs})


def examples(corpus: Corpus, split: str | None) -> Split:
    """By default of the first split there is."""
    corpus.inventory.report_unread()
    chosen = corpus[split or corpus.splits[0]]
    if dropped := chosen.dropped():
        log.warning(f"Dropped from {chosen.name}: {describe_dropped(dropped)}.")
    return chosen


def profile(corpus: Corpus, split: str | None) -> tuple[list[Profile], list[str]]:
    """Pair by pair, and the warnings. One split is still compared with train."""
    if (split := split and parse_split(split)) and not corpus.available(split).dropped()[SLIPPED]:
        corpus[split]  # a split that lacks a pair is an error
    names = dict.fromkeys(["train", split] if split else corpus.splits)
    inspector = Inspector([corpus.available(name) for name in names])
    shown = [one for one in inspector.profiles if not split or one.split.name == split]
    return sorted(shown, key=lambda one: corpus.pairs.index(one.split.pairs[0])), inspector.warnings()


def warn_before_training(corpus: Corpus) -> None:
    corpus.inventory.report_unread()
    if unused := [table.name for _, table in corpus.inventory.tables if not corpus.inventory.served(table)]:
        more = f" and {len(unused) - 3} more" if len(unused) > 3 else ""
        log.info(f"Not read, as they have none of the pairs asked for: {', '.join(unused[:3])}{more}.")
    splits = [corpus["train"], corpus["dev"]]
    try:
        splits.append(corpus.available("test"))
    except UserError as error:
        log.warning(f"Training needs no test split, but scoring will fail: {error}")
    for warning in Inspector(splits).warnings():
        log.warning(warning)
