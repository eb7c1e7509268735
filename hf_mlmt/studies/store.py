"""The store: models with their translations and analyses, in folders named by what was asked for. Studies share it."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.analysis.findings import Criteria, Findings
from hf_mlmt.analysis.folder import UNTRAINED, AnalysisFolder
from hf_mlmt.analysis.interference import Interference, measure_interference, obstacle_to_probing
from hf_mlmt.analysis.measurement import Sampling
from hf_mlmt.analysis.report.page import REPORT, write_report
from hf_mlmt.checkpoints.opening import fingerprint_of, is_whole, open_transformer
from hf_mlmt.commands.analyze import analyze
from hf_mlmt.commands.evaluate import evaluate
from hf_mlmt.commands.train import train
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.given import file_name
from hf_mlmt.evaluation.scored_set import Scoring
from hf_mlmt.hardware import processes
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.fingerprints import Fingerprint
from hf_mlmt.storage.run_folder import SUMMARY
from hf_mlmt.storage.study_runs import NAME_DIGITS, folder_for_run
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredModel:
    name: str  # the folder or the Hub id that it is opened by
    folder: Path  # in the store, for its translations and analyses
    pairs: tuple[Pair, ...]  # those of the study that it can translate
    parameters: int
    steps: int


class Texts(NamedTuple):
    translations: list[str]
    references: list[str]


def trained(store: Path, recipe: Recipe, start_weights: Fingerprint | None) -> StoredModel:
    """Return the model of a recipe, and train it unless the store has it.

    `start_weights` identifies the model in `training.init_from`, if that is not one of the store's own.
    """
    with processes().main_process_first():
        corpus = Corpus(recipe.data)
        sentences = corpus.fingerprint()
    folder = folder_for_run(store, recipe, corpus.pairs, sentences, start_weights)
    if _exists(folder / SUMMARY) and is_whole(folder):
        log.info(f"Done already, in {folder}")
        summary = read_json(folder / SUMMARY)
    else:
        summary = train(recipe, folder, keeps_parent=False)
    return StoredModel(str(folder), folder, tuple(corpus.pairs), summary["parameters"], summary["steps"])


def pretrained(store: Path, name: str, pairs: Sequence[Pair]) -> StoredModel:
    """Return a model that the study does not train. Nothing is written into its own folder."""
    with processes().main_process_first():
        checkpoint = open_transformer(name)
    weights = fingerprint_of(name, checkpoint.model).current
    search = checkpoint.model.generation_config.to_diff_dict()  # It decides the translations too.
    search.pop("transformers_version", None)
    folder = store / f"pretrained-{digest(weights, search)[:NAME_DIGITS]}"
    parameters = checkpoint.model.num_parameters()
    known_pairs = tuple(pair for pair in pairs if _can_translate(Translator(checkpoint), pair))
    return StoredModel(name, folder, known_pairs, parameters, steps=0)


def translated(model: StoredModel, data: DataSettings, scoring: Scoring) -> dict[Pair, Texts]:
    """Return each pair's translations and references, and translate unless they are stored."""
    with processes().main_process_first():
        corpus = Corpus(data)
        sentences = corpus[scoring.split].fingerprint()
    engine = "" if scoring.engine == "torch" else f"-{scoring.engine}"
    folder = model.folder / f"{scoring.split}-{sentences[:NAME_DIGITS]}{engine}"
    last_written = folder / file_name(corpus.pairs[-1], "reference")
    if not _exists(last_written):
        evaluate(model.name, data, scoring, output=folder)
        processes().wait_for_everyone()
    return {
        pair: Texts(_lines(folder / file_name(pair, "translation")), _lines(folder / file_name(pair, "reference")))
        for pair in corpus.pairs
    }


def analyzed(model: StoredModel, data: DataSettings, sentences: int | None, k: int | None) -> tuple[Findings, Path]:
    """Return a model's findings with `k` clusters, and the report that shows them. Measure unless they are stored."""
    with processes().main_process_first():
        key = digest(Corpus(data)["train"].fingerprint(), sentences)
    folder = model.folder / f"analysis-{key[:NAME_DIGITS]}"
    if not (_exists(folder / REPORT) and _exists(folder / UNTRAINED)):
        analyze(model.name, data, folder, "train", Sampling(sentences), Criteria(), budget=0)
        processes().wait_for_everyone()
    analysis = AnalysisFolder(folder).analysis(Criteria(k))

    if k is not None:  # The folder's own report has chosen its number of clusters.
        folder = folder / f"{k}-clusters"
        if processes().is_main_process and not (folder / REPORT).exists():
            write_report(folder, analysis)
    return analysis.findings, folder / REPORT


def probed(model: StoredModel, data: DataSettings, sentences: int | None) -> Interference:
    """Return where a model's languages interfere, and measure it unless it is stored."""
    with processes().main_process_first():
        corpus = Corpus(data)
        key = digest(corpus.fingerprint(), sentences)
        file = model.folder / f"interference-{key[:NAME_DIGITS]}.json"
        if not file.exists():
            write_json(file, asdict(_probe(model, corpus, sentences)))
    return Interference(**read_json(file))


def _probe(model: StoredModel, corpus: Corpus, sentences: int | None) -> Interference:
    translator = Translator.load(model.name, processes().device)
    translator.prepare_for(corpus.pairs)
    obstacle = obstacle_to_probing(translator.checkpoint.config, corpus)
    if obstacle:
        raise UserError(f"No plan can be measured: {obstacle}.")
    return measure_interference(translator, corpus["train"], corpus["dev"], sentences, seed=0)


def _can_translate(translator: Translator, pair: Pair) -> bool:
    try:
        translator.prepare_for([pair])
    except UserError:
        return False
    return True


def _exists(path: Path) -> bool:
    """Return whether a file exists, once every process has looked, so that none sees what another then writes."""
    exists = path.exists()
    processes().wait_for_everyone()
    return exists


def _lines(file: Path) -> list[str]:
    return file.read_bytes().decode().split("\n")[:-1]
