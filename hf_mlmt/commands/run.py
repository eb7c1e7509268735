"""`mlmt run`: train by a recipe, score, analyze, and translate a few sentences."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.analysis.findings import Criteria
from hf_mlmt.analysis.folder import Analysis
from hf_mlmt.analysis.measurement import Sampling
from hf_mlmt.commands.analyze import analyze
from hf_mlmt.commands.evaluate import add_to_card, evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.evaluation.given import SCORES
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.hardware import processes
from hf_mlmt.model.decoding.hypotheses import DEFAULT_BEAMS
from hf_mlmt.publish.hub import destination_of, push_once
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.corpora.reading import settings_for
from hf_mlmt.training.recipes import check_recipe
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

EXAMPLES = 6


@dataclass(frozen=True)
class Outcome:
    """What `mlmt run` found.

    Attributes:
        summary: The content of the run's `summary.json`.
        split: The split that was scored.
        scores: The scores of each pair.
        analysis: The analysis of the model.
        examples: Some pairs, each with a source sentence and its translation.
    """

    summary: dict[str, Any]
    split: str
    scores: dict[str, dict[str, Any]]
    analysis: Analysis
    examples: list[tuple[Pair, str, str]]


def run(recipe: Recipe, out: Path) -> Outcome | None:
    """Run each step that is not done yet. Only the first process gets a result."""
    check_recipe(recipe)
    # The model is uploaded only once its card has the scores.
    destination = destination_of(recipe, out)
    training_recipe = recipe.updated(training={"push_to_hub": False}) if destination else recipe
    summary = train(training_recipe, out, may_extend=False)

    corpus = Corpus(settings_for(str(out), recipe.data))
    test = corpus.available("test")
    split = "test" if all(len(test.of(pair)) for pair in corpus.pairs) else "dev"
    log.info(f"Scoring the {split} split.")
    was_scored_before = (out / split / SCORES).exists()
    scores = evaluate(str(out), recipe.data, Scoring(split), output=out / split)
    if not was_scored_before:  # Otherwise the user may have edited the card's scores since.
        add_to_card(str(out), recipe.data, split, scores)
    if destination and processes().is_main_process:
        push_once(out, destination)

    log.info("Measuring which heads each pair relies on.")
    analysis = analyze(str(out), recipe.data, out / "analysis", "train", Sampling(), Criteria())
    if analysis is None:
        return None
    return Outcome(summary, split, scores, analysis, _translate_examples(out, corpus, split))


def _translate_examples(model: Path, corpus: Corpus, split: str) -> list[tuple[Pair, str, str]]:
    """Translate one sentence each of some pairs. Each takes another row, since pairs often share their sentences."""
    translator = Translator.load(str(model), processes().device)
    examples = []
    for number, pair_index in enumerate(spread(len(corpus.pairs), EXAMPLES)):
        pair = corpus.pairs[pair_index]
        part = corpus[split].of(pair)
        [source], _ = part.texts([number % len(part)])
        [translation] = translator.translate(pair, [source], DEFAULT_BEAMS)
        examples.append((pair, source, translation))
    return examples
