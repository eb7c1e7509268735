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
from hf_mlmt.storage.run_folder import SENTENCES, RunFolder
from hf_mlmt.training.trainer_folder import TrainerFolder


def trained_with(model: str) -> DataSettings:
    """Return how a model's data was read, as far as it is recorded."""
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
    """Return the data as it was read for a model's training, and by default the pairs that it was trained on."""
    trained = trained_with(model)
    return read_like(data, trained).model_copy(update={"pairs": data.pairs or trained.pairs})


def corpus_to_train_on(request: Recipe, out: Path) -> Corpus:
    """Read a run's data as it did when it began, or for a new run as its parent did."""
    if (begun := RunFolder(out).begun_with()) is None:
        parent = request.training.init_from
        return Corpus(read_like(request.data, trained_with(parent)) if parent else request.data)
    kept = begun.data.model_dump(include={"held_out_by", "reader_version"})
    corpus = Corpus(read_like(request.data, begun.data).model_copy(update=kept))
    recorded = RunFolder(out).inputs()[SENTENCES]
    if begun.data.reader_version or corpus.fingerprint() == recorded:
        return corpus
    with suppress(UserError):  # or else the data has changed, which the folder will refuse
        if (earlier := corpus.in_version(2)).fingerprint() == recorded:
            return earlier
    return corpus


def as_recorded(recipe: Recipe, corpus: Corpus) -> Recipe:
    """Return the recipe with the data as it was really read, and with names that mean the same from any folder."""
    data, revisions = corpus.settings, corpus.inventory.revisions
    sources = [recorded_source(source, revisions.get(position)) for position, source in enumerate(data.source)]
    reading = data.model_dump(include={"detokenize", "held_out_by", "reader_version"}) | {"source": sources}
    models = {name: getattr(recipe.training, name) for name in ("init_from", "back_translator")}
    return recipe.updated(
        data=reading, training={name: model and recorded_model(model) for name, model in models.items()}
    )
