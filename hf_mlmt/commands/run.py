"""`mlmt run`: train by a recipe, score, analyse, and translate a few sentences."""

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
from hf_mlmt.model.decoding.batches import DEFAULT_BEAMS
from hf_mlmt.publish.hub import destination_of, push_once
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.training.reading import settings_for
from hf_mlmt.training.recipes import check_recipe
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)

EXAMPLES = 6


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    split: str
    scores: dict[str, dict[str, Any]]
    analysis: Analysis
    examples: list[tuple[Pair, str, str]]  # source and translation


def run(recipe: Recipe, out: Path) -> Outcome | None:
    """Run each step that is not done yet. Only the first process gets a result."""
    check_recipe(recipe)
    target = destination_of(recipe, out)  # uploaded once the card has the scores
    summary = train(recipe.updated(training={"push_to_hub": False}) if target else recipe, out, may_extend=False)
    corpus = Corpus(settings_for(str(out), recipe.data))
    test = corpus.available("test")
    split = "test" if all(len(test.of(pair)) for pair in corpus.pairs) else "dev"
    log.info(f"Scoring the {split} split.")
    is_new = not (out / split / SCORES).exists()  # or the card may have been edited since
    scores = evaluate(str(out), recipe.data, Scoring(split), output=out / split)
    if is_new:
        add_to_card(str(out), recipe.data, split, scores)
    if target and processes().is_main_process:
        push_once(out, target)
    log.info("Measuring which heads each pair relies on.")
    analysis = analyze(str(out), recipe.data, out / "analysis", "train", Sampling(), Criteria())
    if analysis is None:
        return None
    pairs = [corpus.pairs[pick] for pick in spread(len(corpus.pairs), EXAMPLES)]
    parts = [corpus[split].of(pair) for pair in pairs]
    sources = [part.texts([number % len(part)])[0][0] for number, part in enumerate(parts)]
    translator = Translator.load(str(out), processes().device)
    translated = [
        translator.translate(pair, [text], DEFAULT_BEAMS)[0] for pair, text in zip(pairs, sources, strict=True)
    ]
    examples = list(zip(pairs, sources, translated, strict=True))
    return Outcome(summary, split, scores, analysis, examples)
