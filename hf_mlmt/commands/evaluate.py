"""`mlmt evaluate`: scores, alone, against another model, or with heads masked."""

import logging
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from hf_mlmt.analysis.folder import MARKER, AnalysisFolder
from hf_mlmt.analysis.importance import Scores
from hf_mlmt.analysis.masking import CURVE_FRACTIONS, ORDERS, gates_without
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.checkpoints.files import CARD
from hf_mlmt.checkpoints.opening import check_model, fingerprint_of, open_model
from hf_mlmt.checkpoints.recipes import recorded_source
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.confidence import ranking_quality
from hf_mlmt.evaluation.given import SCORES, are_translations, file_name, left_out_of
from hf_mlmt.evaluation.scored_set import NO_KEYS, ScoredSet, Scoring, System
from hf_mlmt.evaluation.significance import correct_for_pairs, paired_bootstrap
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.text.faults import TranslationWarning
from hf_mlmt.publish.card import public_names, write_card
from hf_mlmt.publish.card_scores import record_scores
from hf_mlmt.publish.provenance import Provenance
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.sources import parse_split
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.reading_rules import dev_depends_on_other_sources
from hf_mlmt.storage.versions import write_json
from hf_mlmt.training.corpora.reading import settings_for, trained_with
from hf_mlmt.training.corpora.trained_sentences import refuse_if_trained, trained_keys

log = logging.getLogger(__name__)

# One pair's scores and checks, as `mlmt evaluate --json` prints them.
PairScores = dict[str, Any]


@dataclass(frozen=True)
class Masking:
    """Which heads are masked while the model translates.

    Attributes:
        analysis: The folder of the model's analysis, which has the importance of its heads.
        fraction: The share of the heads to mask.
        order: Whether the "least" or the "most" important heads are masked, or "random" ones.
    """

    analysis: Path
    fraction: float
    order: str = "least"


def evaluate(
    model: str,
    data: DataSettings,
    scoring: Scoring,
    against: str | None = None,
    masking: Masking | None = None,
    output: Path | None = None,
) -> dict[str, PairScores]:
    """Score a model or its translations.

    Args:
        model: A folder or a Hub id, or a file or folder of translations.
        data: The corpus.
        scoring: What is scored, and how it is translated.
        against: A baseline of the same kinds as `model`. The difference from it is tested for significance.
        masking: The heads to mask, if any.
        output: A folder for the scores, the sources, the translations and the references.

    Returns:
        The scores of each pair, under its name.
    """
    if masking and masking.order not in ORDERS:
        raise unknown("order", masking.order, ORDERS)
    scored_set = _read_scored_set(model, data, scoring, against)
    system = scored_set.system(model, scoring.prefix)
    importance = _importance_of_heads(model, system, masking.analysis) if masking else {}
    baseline = None if against is None else scored_set.system(against)

    with claim_for_all(output, SCORES) if output else nullcontext():
        results = []
        # With None, tqdm shows the bar only on a terminal.
        hides_bar = None if processes().is_main_process else True
        for pair in tqdm(scored_set.pairs_of_process, "Translating", leave=False, disable=hides_bar):
            gates = None
            if masking:
                seed = scored_set.pairs.index(pair)
                gates = gates_without(importance[pair], masking.fraction, masking.order, seed)
            translations = system.translations(pair, gates, scored_set.glossaries.get(pair), scoring.ranks_confidence)
            texts = [translation.text for translation in translations]
            pair_scores = _score_pair(scored_set, pair, texts, baseline)
            if ranking := ranking_quality(translations, scored_set.references(pair)):
                pair_scores["confidence"] = ranking
            results.append((pair, texts, pair_scores))

        results = sorted(gather_object(results), key=lambda result: scored_set.pairs.index(result[0]))
        scores = {str(pair): pair_scores for pair, _, pair_scores in results}
        if baseline:
            correct_for_pairs([pair_scores["against"] for pair_scores in scores.values()])
        if output and processes().is_main_process:
            write_json(output / SCORES, {"pairs": scores, "left_out": scored_set.left_out_keys})
            for pair, texts, _ in results:
                _write_texts(output, scored_set, pair, texts)
    return scores


def masking_curve(model: str, data: DataSettings, scoring: Scoring, analysis: Path) -> dict[str, Any]:
    """Return the scores as more heads are masked, in each order. The curve is added to the analysis and its report."""
    scored_set = _read_scored_set(model, data, scoring)
    system = scored_set.system(model, scoring.prefix)
    folder = AnalysisFolder(analysis)
    importance = _importance_of_heads(model, system, analysis)
    pairs = scored_set.pairs_of_process
    passes = 1 + len(ORDERS) * len(CURVE_FRACTIONS)

    with claim_for_all(analysis, MARKER):
        rows = []
        with warnings.catch_warnings():
            # A model without its best heads is expected to make faulty translations.
            warnings.simplefilter("ignore", TranslationWarning)
            for number, pair in enumerate(pairs, 1):
                log.info(f"[{number}/{len(pairs)}] {pair}: {passes} passes")
                rows += _curve_rows(system, pair, importance[pair])
        sentences = sum(len(scored_set.sources(pair)) for pair in scored_set.pairs)
        curve = {"split": scoring.split, "beams": scoring.beams, "sentences": sentences, "rows": gather_object(rows)}
        if processes().is_main_process:
            folder.write_curve(curve)
            write_report(analysis, folder.analysis(), curve)
    return curve


def add_to_card(model: str, data: DataSettings, split: str, scores: dict[str, PairScores]) -> None:
    """Put these scores in the model's card, in place of its earlier ones."""
    if not processes().is_main_process:
        return
    folder = Path(model)
    if not (folder / CARD).exists():
        write_card(folder, open_model(model).model, Provenance.stored(model))
    data_names = public_names([recorded_source(source) for source in data.source])
    record_scores(folder, data_names, split, scores)


def _read_scored_set(model: str, data: DataSettings, scoring: Scoring, against: str | None = None) -> ScoredSet:
    """Read the split as the model's training read it, without the sentences that either system was trained on."""
    models = []
    trained = [NO_KEYS]
    for name in filter(None, [model, against]):
        if are_translations(name):
            trained.append(left_out_of(name))
        else:
            check_model(name)  # A wrong name fails before any data is read.
            models.append(name)
    if model in models:
        data = settings_for(model, data)
    if models and not scoring.includes_trained:
        with processes().main_process_first():
            trained += [trained_keys(name) for name in models]
            if parse_split(scoring.split) == "dev":
                _check_dev_is_held_out(models, data)
    return ScoredSet(data, scoring, np.concatenate(trained))


def _check_dev_is_held_out(models: list[str], data: DataSettings) -> None:
    """Refuse a dev split that is only now taken out of text that one of the models was trained on."""
    dev = Corpus(data)["dev"]
    for name in models:
        refuse_if_trained(name, dev)
    is_taken_from_train = any(bitext.is_held_out for bitext in dev.bitexts)
    if is_taken_from_train and dev_depends_on_other_sources(data.held_out_by):
        training_sources = trained_with(models[0]).source
        if len(data.source) < len(training_sources):
            listed = ", ".join(map(str, training_sources))
            raise UserError(f"To score {models[0]} on its dev split, give all the sources that it had: {listed}.")


def _importance_of_heads(model: str, system: System, analysis: Path) -> dict[Pair, Scores]:
    """Read an analysis, which must be of this model and have all the scored pairs."""
    if system.translator is None:
        raise UserError(f"{model} holds translations, and only a model has heads to mask.")
    folder = AnalysisFolder(analysis)
    importance = folder.importance()
    recorded = folder.weights()
    network = system.translator.checkpoint.model
    if network.dtype != torch.float32:  # An analysis knows its model by the exact weights.
        network = open_model(model).model
    if fingerprint_of(model, network).as_recorded(recorded) != recorded:
        raise UserError(f"{analysis} holds the analysis of another model, {folder.scope().model}.")
    for pair in system.scored_set.pairs:
        if pair not in importance:
            raise unknown("pair", pair, map(str, importance), f"in the analysis {analysis}")
    return importance


def _score_pair(scored_set: ScoredSet, pair: Pair, translations: list[str], baseline: System | None) -> PairScores:
    scores = scored_set.score(pair, translations)
    scores["checks"] = scored_set.check(pair, translations)
    scores["left_out"] = scored_set.left_out[pair]
    if pair in scored_set.glossaries:
        scores["terms"] = scored_set.respected_terms(pair, translations)
    if baseline:
        scores["against"] = paired_bootstrap(
            translations, baseline.translate(pair), scored_set.references(pair), pair.tgt, scored_set.tokenizers[pair]
        )
    return scores


def _write_texts(output: Path, scored_set: ScoredSet, pair: Pair, translations: list[str]) -> None:
    parts = {"source": scored_set.sources(pair), "translation": translations, "reference": scored_set.references(pair)}
    for part, lines in parts.items():
        write_text(output / file_name(pair, part), "".join(f"{line}\n" for line in lines))


def _curve_rows(system: System, pair: Pair, importance: Scores) -> list[dict[str, Any]]:
    """Score a pair at each order and fraction. All orders share the one pass with nothing masked."""
    scored_set = system.scored_set
    unmasked = scored_set.score(pair, system.translate(pair))
    rows = []
    for order in ORDERS:
        for fraction in (0.0, *CURVE_FRACTIONS):
            scores = unmasked
            if fraction > 0:
                gates = gates_without(importance, fraction, order, seed=scored_set.pairs.index(pair))
                scores = scored_set.score(pair, system.translate(pair, gates))
            point = {"pair": str(pair), "order": order, "fraction": fraction}
            rows.append(point | {"bleu": scores["bleu"], "chrf": scores["chrf"]})
    return rows
