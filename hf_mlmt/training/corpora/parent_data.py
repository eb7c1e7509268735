"""Keeping a parent's data in its fine-tuning, so that the model does not forget what the new data lacks."""

import logging
from collections.abc import Collection
from pathlib import Path

from hf_mlmt.checkpoints.recipes import stored_recipe
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.sources import Source, as_source
from hf_mlmt.settings.training import BUDGETS
from hf_mlmt.storage.run_folder import RunFolder
from hf_mlmt.training.corpora.reading import read_like

log = logging.getLogger(__name__)

FEWEST_TO_HOLD_OUT = 200  # sentence pairs; the dev split of a smaller source would say nothing, and cost some of them
NEW_SHARE, NEW_PASSES = 0.5, 10  # of the sentences drawn, at most; and how often each new one is drawn by default
FEWEST_DRAWN = 20_000  # sentences in all, by default; a shorter run would disturb the model and not settle again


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
    data, training = request.data, request.training
    if data.keep_parent is False or not training.init_from or training.load != "both" or request.model.new_language:
        return request
    record = RunFolder(out).record()
    begun = record.recipe() if record else None
    if begun and (len(begun.data.source), begun.data.pairs) == (len(data.source), data.pairs):
        return request
    if (parent := data_of(training.init_from)) is None:
        if data.keep_parent:
            raise UserError(f"data.keep_parent: the data of {training.init_from} is not where its recipe.yaml says.")
        return request
    own = Corpus(read_like(data, parent.settings))
    given = {_files(source) for source in data.source}
    positions = [n for n, source in enumerate(parent.settings.source) if _files(source) not in given]
    pairs = [pair for pair in parent.pairs if pair not in own.pairs]
    if not (positions or pairs):
        return request
    log.info(
        f"The data of {training.init_from} stays in training and in dev, with {', '.join(map(str, parent.pairs))}. "
        "data.keep_parent=false leaves it out."
    )
    kept = request.updated(data={"pairs": ",".join(map(str, [*own.pairs, *pairs]))})
    if not positions:  # the same text, of which some pairs are to get better
        return kept.updated(training={"focus": training.focus or ",".join(map(str, own.pairs))})
    return _with_sources(kept, own, parent, positions)


def _with_sources(request: Recipe, own: Corpus, parent: Corpus, positions: list[int]) -> Recipe:
    """Add the parent's sources at these positions, with weights and a budget that follow the size of the new text."""
    new_sources = [_without_dev(own, position, parent) for position in range(len(own.settings.source))]
    old_sources = [_with_encoding(parent.settings, position) for position in positions]
    new_weights = own.settings.weights or [1.0] * len(new_sources)
    old_weights = [(parent.settings.weights or [1.0] * len(parent.settings.source))[n] for n in positions]
    new_size = _size(own, range(len(new_sources)))
    old_size = _size(parent, positions)
    drawn = max(FEWEST_DRAWN, NEW_PASSES * new_size / NEW_SHARE)
    new_share = NEW_PASSES * new_size / drawn
    factor = max(1.0, float(f"{new_share / (1 - new_share) * old_size / new_size:.2g}"))
    data = {
        "source": [*new_sources, *old_sources],
        "weights": [*(factor * weight for weight in new_weights), *old_weights],
    }
    reading = parent.settings.model_dump(include={"columns", "keep_slipped"}, exclude_none=True)
    request = request.updated(data=reading | request.data.model_dump(exclude_unset=True) | data)
    if factor == 1 or any(getattr(request.training, budget) for budget in BUDGETS):
        return request
    sentences = sum(len(bitext.rows) for corpus in (own, parent) for bitext in corpus.from_files("train"))
    return request.updated(training={"epochs": float(f"{drawn / sentences:.2g}")})


def _files(source: str | Source) -> frozenset[Path]:
    return frozenset(Path(path).expanduser().resolve() for path in as_source(source).paths())


def _size(corpus: Corpus, sources: Collection[int]) -> float:
    bitexts = corpus.from_files("train")
    return max(1, sum(len(bitext.rows) * bitext.weight for bitext in bitexts if bitext.source in sources))


def _with_encoding(data: DataSettings, position: int) -> str | Source:
    entry = as_source(data.source[position])
    return (
        entry.model_copy(update={"encoding": entry.encoding or data.encoding})
        if data.encoding
        else data.source[position]
    )


def _without_dev(own: Corpus, position: int, parent: Corpus) -> str | Source:
    """Mark a small source as train alone, so that all of it is learned, and the parent's dev decides."""
    is_all_train = all(table.split == "train" for source, table in own.inventory.tables if source == position)
    bitexts = [bitext for bitext in own.from_files("train") if bitext.source == position]
    has_other_dev = all(bitext.pair in parent.pairs for bitext in bitexts)
    if is_all_train and has_other_dev and all(len(bitext.rows) < FEWEST_TO_HOLD_OUT for bitext in bitexts):
        return as_source(own.settings.source[position]).model_copy(update={"split": "train"})
    return own.settings.source[position]
