"""Reading a corpus as an earlier run did, so that it gives the same sentences."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hf_mlmt.checkpoints.recipes import recorded_model, recorded_source, stored_recipe
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.storage.old_runs import UNRECORDED_READER_VERSIONS
from hf_mlmt.storage.resume_points import run_of
from hf_mlmt.storage.run_folder import TRAINER_MARKER, RunFolder
from hf_mlmt.storage.run_record import SENTENCES


def trained_with(model: str) -> DataSettings:
    """Return how a model's data was read, as far as that is recorded."""
    recipe = stored_recipe(model)
    if recipe:
        return recipe.data
    record = RunFolder(run_of(model), TRAINER_MARKER).record()
    held_out_by = record.resolved.get("data.held_out_by") if record else None
    return DataSettings(held_out_by=held_out_by) if held_out_by else DataSettings()


def read_like(data: DataSettings, earlier: DataSettings) -> DataSettings:
    """Return data settings that keep an earlier run's tokenisation, dev split and commits, unless they name others."""
    inherited: dict[str, Any] = {"held_out_by": earlier.held_out_by}
    if not earlier.detokenize:
        inherited["detokenize"] = False
    commits = {entry.path: entry.revision for entry in map(as_source, earlier.source) if entry.revision}
    sources = [_at_earlier_commit(source, commits) for source in data.source]
    return DataSettings.model_validate(inherited | data.model_dump(exclude_unset=True) | {"source": sources})


def _at_earlier_commit(source: str | Source, commits: dict[str | None, str]) -> str | Source:
    entry = as_source(source)
    if entry.revision or entry.path not in commits:
        return source
    return recorded_source(source, commits[entry.path])


def settings_for(model: str, data: DataSettings) -> DataSettings:
    """Return the data as it was read for a model's training, and by default with the pairs that it was trained on."""
    trained = trained_with(model)
    return read_like(data, trained).model_copy(update={"pairs": data.pairs or trained.pairs})


def corpus_to_train_on(request: Recipe, out: Path) -> Corpus:
    """Read a run's data as the run did when it began, or for a new run as its parent did."""
    record = RunFolder(out).record()
    if record is None:
        parent = request.training.init_from
        return Corpus(read_like(request.data, trained_with(parent)) if parent else request.data)
    recorded = record.recipe().data
    kept = recorded.model_dump(include={"held_out_by", "reader_version"})
    corpus = Corpus(read_like(request.data, recorded).model_copy(update=kept))
    if recorded.reader_version or corpus.fingerprint() == record.inputs[SENTENCES]:
        return corpus
    for version in UNRECORDED_READER_VERSIONS:
        with suppress(UserError):
            earlier = corpus.in_version(version)
            if earlier.fingerprint() == record.inputs[SENTENCES]:
                return earlier
    return corpus  # The data has changed, for which the run will be refused.


def as_recorded(recipe: Recipe, corpus: Corpus) -> Recipe:
    """Return the recipe with the data as it was really read, and with names that mean the same from any folder."""
    revisions = corpus.inventory.revisions
    data = corpus.settings.model_dump(include={"detokenize", "held_out_by", "reader_version"})
    data["source"] = [
        recorded_source(source, revisions.get(position)) for position, source in enumerate(corpus.settings.source)
    ]
    models = recipe.training.model_dump(include={"init_from", "back_translator"}, exclude_none=True)
    return recipe.updated(data=data, training={name: recorded_model(model) for name, model in models.items()})
