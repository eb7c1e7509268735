"""`mlmt evaluate`: scores, alone, against another model, or with heads masked."""

import logging
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from tqdm.auto import tqdm

from hf_mlmt.analysis.folder import MARKER, AnalysisFolder
from hf_mlmt.analysis.importance import Scores
from hf_mlmt.analysis.masking import CURVE_FRACTIONS, ORDERS, gates_without
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.data.sampling import spread
from hf_mlmt.data.split import Split, describe_dropped
from hf_mlmt.errors import UserError, unknown
from hf_mlmt.evaluation.gates import Gates
from hf_mlmt.evaluation.metric import bleu_for, none_if_tokenized, score
from hf_mlmt.evaluation.significance import paired_bootstrap
from hf_mlmt.evaluation.system import System
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.decoding import DEFAULT_BEAMS, LengthWarning
from hf_mlmt.model.loading import load_checkpoint
from hf_mlmt.model.sentences import Segment
from hf_mlmt.model.uploading import CARD
from hf_mlmt.publish.card import public_names, write_card
from hf_mlmt.publish.card_scores import record_scores
from hf_mlmt.publish.provenance import Provenance, recorded_source
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import DataSettings
from hf_mlmt.storage import write_json, write_text
from hf_mlmt.training.trained_sentences import refuse_if_trained
from hf_mlmt.workflows.data import settings_for, trained_with
from hf_mlmt.workflows.export import find_export
from hf_mlmt.workflows.fingerprint import weights_fingerprint

log = logging.getLogger(__name__)

SCORES = "scores.json"


@dataclass(frozen=True)
class Scoring:
    split: str = "test"
    beams: int = DEFAULT_BEAMS
    sentences: int | None = None  # of each pair, spread evenly; by default all
    tokenize: str | None = None
    prefix: str | None = None
    engine: str = "torch"  # ctranslate2 takes no masks


@dataclass(frozen=True)
class Masking:
    analysis: Path
    fraction: float
    order: str = "least"


def default_tokenizer(data: DataSettings, language: str, references: list[str]) -> str | None:
    """Text that keeps its tokenisation is scored as it is, as in the papers."""
    return none_if_tokenized(language, references) if data.detokenize is False else None


def _check_held_out(model: str, data: DataSettings, split: Split) -> None:
    """Refuse a dev split that is only now taken out of text that the model was trained on."""
    refuse_if_trained(model, split)
    # When dev went by row, one source's dev files meant that no other source held any out.
    is_by_row = data.held_out_by == "row" and any(bitext.is_held_out for bitext in split.bitexts)
    if is_by_row and len(data.source) < len(sources := trained_with(model).source):
        raise UserError(
            f"To score {model} on its dev split, give all the sources that it had: {', '.join(map(str, sources))}."
        )


class _Test:
    """A model and the sentences to score it on. The processes share the pairs."""

    def __init__(self, model: str, data: DataSettings, scoring: Scoring) -> None:
        self.state, self.scoring = processes(), scoring
        with self.state.main_process_first():
            self.system = System.load(model, self.state.device, scoring.prefix)
            data = settings_for(model, data)
            corpus = Corpus(data)
            self.system.check(corpus.pairs)
            self.exported = find_export(model, "float32") if scoring.engine == "ctranslate2" else None
            corpus.inventory.report_unread()
            split = corpus[scoring.split]
            _check_held_out(model, data, split)
        self.split, self.pairs, self.texts, self.tokenizers = split, corpus.pairs, {}, {}
        for pair in self.pairs:
            part = split.of(pair)
            if dropped := part.dropped():
                log.warning(f"{pair} {split.name}: not scored: {describe_dropped(dropped)}.")
            count = min(len(part), scoring.sentences or len(part))
            self.texts[pair] = part.texts(spread(len(part), count))
            self.tokenizers[pair] = scoring.tokenize or default_tokenizer(data, pair.tgt, self.texts[pair][1])
            bleu_for(pair.tgt, self.tokenizers[pair])
        self.mine = self.pairs[self.state.process_index :: self.state.num_processes]

    def run(self, pair: Pair, gates: Gates | None = None) -> tuple[list[str], dict[str, Any]]:
        sources, references = self.texts[pair]
        if self.exported:
            segments = (Segment(text, pair.tgt, f"Sentence {n} of {pair}") for n, text in enumerate(sources, 1))
            translations = [found[0] for found in self.exported.translate(segments, pair.tgt, self.scoring.beams)]
        else:
            translations = self.system.translate(pair, sources, self.scoring.beams, gates)
        return translations, score(translations, references, pair.tgt, self.tokenizers[pair])

    def importance(self, analysis: Path) -> dict[Pair, Scores]:
        folder = AnalysisFolder(analysis)
        importance = folder.importance()
        if folder.weights() != weights_fingerprint(self.system.model):
            raise UserError(f"{analysis} holds the analysis of another model, {folder.subject().model}.")
        for pair in self.pairs:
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
    """Each pair's scores. `output` gets them too, with the sources, translations and references."""
    if masking and masking.order not in ORDERS:
        raise unknown("order", masking.order, ORDERS)
    test = _Test(model, data, scoring)
    importance = test.importance(masking.analysis) if masking else {}
    baseline = None if against is None else System.load(against, test.state.device)
    if baseline:
        baseline.check(test.pairs)
        refuse_if_trained(str(against), test.split)
    with claim_for_all(output, SCORES) if output else nullcontext():
        found = []
        for pair in tqdm(test.mine, "Translating", leave=False, disable=None if test.state.is_main_process else True):
            gates = None
            if masking:
                gates = gates_without(importance[pair], masking.fraction, masking.order, test.pairs.index(pair))
            translations, scores = test.run(pair, gates)
            if baseline:
                sources, references = test.texts[pair]
                others = baseline.translate(pair, sources, scoring.beams)
                scores["against"] = paired_bootstrap(translations, others, references, pair.tgt, test.tokenizers[pair])
            found.append((pair, (translations, scores)))
        results = dict(gather_object(found))
        by_pair = {str(pair): results[pair][1] for pair in test.pairs}
        if output and test.state.is_main_process:
            write_json(output / SCORES, {"pairs": by_pair})
            for pair, (sources, references) in test.texts.items():
                for name, lines in {
                    "source": sources,
                    "translation": results[pair][0],
                    "reference": references,
                }.items():
                    write_text(output / f"{pair.src}_{pair.tgt}.{name}.txt", "".join(f"{line}\n" for line in lines))
    return by_pair


def add_to_card(model: str, data: DataSettings, split: str, scores: dict[str, dict[str, Any]]) -> None:
    """Put these scores in the model's card, in place of its earlier ones."""
    if not processes().is_main_process:
        return
    if not Path(model, CARD).exists():
        write_card(Path(model), load_checkpoint(model, gnmt=True)[0], Provenance.stored(model))
    record_scores(Path(model), public_names([recorded_source(source) for source in data.source]), split, scores)


def masking_curve(model: str, data: DataSettings, scoring: Scoring, analysis: Path) -> dict[str, Any]:
    """Scores as heads go in each order. The curve joins the analysis and its report."""
    test, folder = _Test(model, data, scoring), AnalysisFolder(analysis)
    importance, rows = test.importance(analysis), []
    with claim_for_all(analysis, MARKER):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LengthWarning)  # expected of a model without its best heads
            for number, pair in enumerate(test.mine, 1):
                log.info(f"[{number}/{len(test.mine)}] {pair}: {1 + len(ORDERS) * len(CURVE_FRACTIONS)} passes")
                whole = test.run(pair)[1]
                for order in ORDERS:
                    for fraction in (0.0, *CURVE_FRACTIONS):
                        gates = gates_without(importance[pair], fraction, order, seed=test.pairs.index(pair))
                        scores = test.run(pair, gates)[1] if fraction else whole
                        point = {"pair": str(pair), "order": order, "fraction": fraction}
                        rows.append(point | {name: scores[name] for name in ("bleu", "chrf")})
        sentences = sum(len(sources) for sources, _ in test.texts.values())
        curve = {"split": scoring.split, "beams": scoring.beams, "sentences": sentences, "rows": gather_object(rows)}
        if test.state.is_main_process:
            folder.write_curve(curve)
            write_report(analysis, folder.findings(), folder.subject(), curve)
    return curve
