"""`mlmt run`: train by a recipe, score, analyse, and translate a few sentences."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.analysis.findings import Criteria, Findings
from hf_mlmt.analysis.folder import Subject
from hf_mlmt.analysis.measurement import Sampling
from hf_mlmt.data.sampling import spread
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.workflows.analyze import analyze
from hf_mlmt.workflows.data import open_corpus
from hf_mlmt.workflows.evaluate import Scoring, evaluate
from hf_mlmt.workflows.train import train
from hf_mlmt.workflows.translate import pipeline

log = logging.getLogger(__name__)

EXAMPLES = 6


@dataclass(frozen=True)
class Outcome:
    summary: dict[str, Any]
    split: str
    scores: dict[str, dict[str, Any]]
    analysis: tuple[Findings, Subject]
    examples: list[tuple[Pair, str, str]]  # source and translation


def run(recipe: Recipe, out: Path) -> Outcome | None:
    """Only the first process gets a result."""
    summary = train(recipe, out)
    corpus = open_corpus(recipe.data)
    test = corpus.available("test")
    split = "test" if all(len(test.of(pair)) for pair in corpus.pairs) else "dev"
    log.info(f"Scoring the {split} split.")
    scores = evaluate(str(out), recipe.data, Scoring(split), output=out / split)
    log.info("Measuring which heads each pair relies on.")
    analysis = analyze(str(out), recipe.data, out / "analysis", "train", Sampling(), Criteria())
    if analysis is None:
        return None
    pairs = [corpus.pairs[pick] for pick in spread(len(corpus.pairs), EXAMPLES)]
    parts = [corpus[split].of(pair) for pair in pairs]
    sources = [part.texts([number % len(part)])[0][0] for number, part in enumerate(parts)]
    translated = pipeline(model=out)(sources, tgt_lang=[pair.tgt for pair in pairs])
    examples = list(zip(pairs, sources, [result["translation_text"] for result in translated], strict=True))
    return Outcome(summary, split, scores, analysis, examples)
