"""`mlmt evaluate`: scores, alone, against another model, or with heads masked."""

import logging
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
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
from hf_mlmt.storage.versions import write_json
from hf_mlmt.training.reading import settings_for, trained_with
from hf_mlmt.training.trained_sentences import refuse_if_trained, trained_keys

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Masking:
    analysis: Path
    fraction: float
    order: str = "least"


def _check_held_out(models: list[str], data: DataSettings) -> None:
    """Refuse a dev split that is only now taken out of text that one of the models was trained on."""
    split, model = Corpus(data)["dev"], models[0]
    for name in models:
        refuse_if_trained(name, split)
    # When dev went by row, one source's dev files meant that no other source held any out.
    is_by_row = data.held_out_by == "row" and any(bitext.is_held_out for bitext in split.bitexts)
    if is_by_row and len(data.source) < len(sources := trained_with(model).source):
        raise UserError(
            f"To score {model} on its dev split, give all the sources that it had: {', '.join(map(str, sources))}."
        )


def _opened(model: str, data: DataSettings, scoring: Scoring, against: str | None = None) -> tuple[ScoredSet, System]:
    models = [name for name in (model, against) if name and not are_translations(name)]
    for name in models:
        check_model(name)  # before any data is read
    data = settings_for(model, data) if model in models else data
    trained = [left_out_of(name) for name in (model, against) if name and name not in models]
    if models and not scoring.includes_trained:
        with processes().main_process_first():
            trained += map(trained_keys, models)
            if parse_split(scoring.split) == "dev":
                _check_held_out(models, data)
    test = ScoredSet(data, scoring, np.concatenate([NO_KEYS, *trained]))
    return test, test.system(model, scoring.prefix)


def _importance(model: str, system: System, analysis: Path) -> dict[Pair, Scores]:
    if system.translator is None:
        raise UserError(f"{model} holds translations, and only a model has heads to mask.")
    folder = AnalysisFolder(analysis)
    importance, recorded = folder.importance(), folder.weights()
    if fingerprint_of(model, system.translator.checkpoint.model).as_recorded(recorded) != recorded:
        raise UserError(f"{analysis} holds the analysis of another model, {folder.scope().model}.")
    for pair in system.test.pairs:
        if pair not in importance:
            raise unknown("pair", pair, map(str, importance), f"in the analysis {analysis}")
    return importance


def evaluate(
    model: str,
    data: DataSettings,
    scoring: Scoring,
    against: str | None = None,
    masking: Masking | None = None,
    output: Path | None = None,
) -> dict[str, dict[str, Any]]:
    """Return each pair's scores. `output` gets them too, with the sources, translations and references."""
    if masking and masking.order not in ORDERS:
        raise unknown("order", masking.order, ORDERS)
    test, system = _opened(model, data, scoring, against)
    importance = _importance(model, system, masking.analysis) if masking else {}
    baseline = None if against is None else test.system(against)
    with claim_for_all(output, SCORES) if output else nullcontext():
        found = []
        for pair in tqdm(test.mine, "Translating", leave=False, disable=None if processes().is_main_process else True):
            gates = None
            if masking:
                gates = gates_without(importance[pair], masking.fraction, masking.order, test.pairs.index(pair))
            translations = system.translate(pair, gates)
            scores = test.score(pair, translations) | {"checks": test.check(pair, translations)}
            scores["left_out"] = test.left_out[pair]
            if baseline:
                others, references = baseline.translate(pair), test.texts[pair][1]
                scores["against"] = paired_bootstrap(translations, others, references, pair.tgt, test.tokenizers[pair])
            found.append((pair, (translations, scores)))
        results = dict(gather_object(found))
        by_pair = {str(pair): results[pair][1] for pair in test.pairs}
        if baseline:
            correct_for_pairs([scores["against"] for scores in by_pair.values()])
        if output and processes().is_main_process:
            write_json(output / SCORES, {"pairs": by_pair, "left_out": test.left_out_keys})
            for pair, (sources, references) in test.texts.items():
                for name, lines in {
                    "source": sources,
                    "translation": results[pair][0],
                    "reference": references,
                }.items():
                    write_text(output / file_name(pair, name), "".join(f"{line}\n" for line in lines))
    return by_pair


def add_to_card(model: str, data: DataSettings, split: str, scores: dict[str, dict[str, Any]]) -> None:
    """Put these scores in the model's card, in place of its earlier ones."""
    if not processes().is_main_process:
        return
    if not Path(model, CARD).exists():
        write_card(Path(model), open_model(model)[0], Provenance.stored(model))
    record_scores(Path(model), public_names([recorded_source(source) for source in data.source]), split, scores)


def masking_curve(model: str, data: DataSettings, scoring: Scoring, analysis: Path) -> dict[str, Any]:
    """Return the scores as more heads are masked, in each order. The curve joins the analysis and its report."""
    (test, system), folder = _opened(model, data, scoring), AnalysisFolder(analysis)
    importance, rows = _importance(model, system, analysis), []
    with claim_for_all(analysis, MARKER):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TranslationWarning)  # expected of a model without its best heads
            for number, pair in enumerate(test.mine, 1):
                log.info(f"[{number}/{len(test.mine)}] {pair}: {1 + len(ORDERS) * len(CURVE_FRACTIONS)} passes")
                whole = test.score(pair, system.translate(pair))
                for order in ORDERS:
                    for fraction in (0.0, *CURVE_FRACTIONS):
                        gates = gates_without(importance[pair], fraction, order, seed=test.pairs.index(pair))
                        scores = test.score(pair, system.translate(pair, gates)) if fraction else whole
                        point = {"pair": str(pair), "order": order, "fraction": fraction}
                        rows.append(point | {name: scores[name] for name in ("bleu", "chrf")})
        sentences = sum(len(sources) for sources, _ in test.texts.values())
        curve = {"split": scoring.split, "beams": scoring.beams, "sentences": sentences, "rows": gather_object(rows)}
        if processes().is_main_process:
            folder.write_curve(curve)
            write_report(analysis, folder.analysis(), curve)
    return curve
