"""Keeping a parent's data in its fine-tuning, so that the model does not forget what the new data lacks."""

import logging
from collections.abc import Collection
from pathlib import Path

from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.defaults.rounding import two_digits
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage.run_folder import RunFolder
from hf_mlmt.training.corpora.reading import read_like

log = logging.getLogger(__name__)

FEWEST_TO_HOLD_OUT = 200  # sentence pairs. The dev split of a smaller source would say nothing, and cost some of them.
NEW_PASSES = 10  # how often each new sentence is drawn by default
MOST_NEW_SHARE = 0.5  # of the sentences that are drawn
FEWEST_DRAWN = 20_000  # sentences in all, by default. A shorter run would disturb the model and not settle again.


def data_of(model: str) -> Corpus | None:
    """Return the corpus that a model in a folder was trained on, if it can still be read."""
    recipe = stored_recipe(model) if Path(model).is_dir() else None
    if recipe is None:
        return None
    try:
        corpus = Corpus(recipe.data)
        corpus.from_files("train")
    except UserError:
        return None
    return corpus


def with_parent_data(request: Recipe, out: Path) -> Recipe:
    """Return a request for fine-tuning with the sources and the pairs of its parent added, where it lacks them."""
    data = request.data
    training = request.training
    if data.keep_parent is False or not training.init_from or training.load != "both" or request.model.new_language:
        return request
    if _has_begun_without_additions(out, data):
        return request
    parent = data_of(training.init_from)
    if parent is None:
        if data.keep_parent:
            raise UserError(f"data.keep_parent: the data of {training.init_from} is not where its recipe.yaml says.")
        return request
    new = Corpus(read_like(data, parent.settings))
    given_files = {_files(source) for source in data.source}
    missing_sources = [
        position for position, source in enumerate(parent.settings.source) if _files(source) not in given_files
    ]
    missing_pairs = [pair for pair in parent.pairs if pair not in new.pairs]
    if not missing_sources and not missing_pairs:
        return request
    log.info(
        f"The data of {training.init_from} stays in training and in dev, with {', '.join(map(str, parent.pairs))}. "
        "data.keep_parent=false leaves it out."
    )
    request = request.updated(data={"pairs": ",".join(map(str, [*new.pairs, *missing_pairs]))})
    if missing_sources:
        return _with_sources(request, new, parent, missing_sources)
    # The text is the parent's own, so the pairs that were asked for are those that should get better.
    return request.updated(training={"focus": training.focus or ",".join(map(str, new.pairs))})


def _has_begun_without_additions(out: Path, data: DataSettings) -> bool:
    record = RunFolder(out).record()
    if record is None:
        return False
    recorded = record.recipe().data
    return len(recorded.source) == len(data.source) and recorded.pairs == data.pairs


def _with_sources(request: Recipe, new: Corpus, parent: Corpus, positions: list[int]) -> Recipe:
    """Add the parent's sources at these positions, with weights and a budget that follow the size of the new text."""
    new_positions = range(len(new.settings.source))
    new_size = _weighted_size(new, new_positions)
    old_size = _weighted_size(parent, positions)
    drawn = max(FEWEST_DRAWN, NEW_PASSES * new_size / MOST_NEW_SHARE)
    new_share = NEW_PASSES * new_size / drawn
    new_factor = max(1.0, two_digits(new_share / (1 - new_share) * old_size / new_size))

    sources = [_without_dev(new, position, parent) for position in new_positions]
    sources += [_with_encoding(parent.settings, position) for position in positions]
    weights = [new_factor * _weight(new.settings, position) for position in new_positions]
    weights += [_weight(parent.settings, position) for position in positions]
    parents_reading = parent.settings.model_dump(include={"columns", "keep_slipped"}, exclude_none=True)
    asked = request.data.model_dump(exclude_unset=True)
    request = request.updated(data=parents_reading | asked | {"source": sources, "weights": weights})

    has_budget = any(getattr(request.training, budget) for budget in BUDGETS)
    if new_factor == 1 or has_budget:
        return request
    sentences = sum(len(bitext.rows) for corpus in (new, parent) for bitext in corpus.from_files("train"))
    return request.updated(training={"epochs": two_digits(drawn / sentences)})


def _weight(data: DataSettings, position: int) -> float:
    return data.weights[position] if data.weights else 1.0


def _files(source: str | Source) -> frozenset[Path]:
    return frozenset(Path(path).expanduser().resolve() for path in as_source(source).paths())


def _weighted_size(corpus: Corpus, sources: Collection[int]) -> float:
    bitexts = corpus.from_files("train")
    return max(1, sum(len(bitext.rows) * bitext.weight for bitext in bitexts if bitext.source in sources))


def _with_encoding(data: DataSettings, position: int) -> str | Source:
    """Return a source that names its own encoding, since `data.encoding` will be that of the new text."""
    if not data.encoding:
        return data.source[position]
    entry = as_source(data.source[position])
    return entry.model_copy(update={"encoding": entry.encoding or data.encoding})


def _without_dev(new: Corpus, position: int, parent: Corpus) -> str | Source:
    """Mark a small source as train alone, so that all of it is learned, and the parent's dev decides."""
    is_all_train = all(table.split == "train" for source, table in new.inventory.tables if source == position)
    bitexts = [bitext for bitext in new.from_files("train") if bitext.source == position]
    has_other_dev = all(bitext.pair in parent.pairs for bitext in bitexts)
    is_small = all(len(bitext.rows) < FEWEST_TO_HOLD_OUT for bitext in bitexts)
    if is_all_train and has_other_dev and is_small:
        return as_source(new.settings.source[position]).model_copy(update={"split": "train"})
    return new.settings.source[position]
