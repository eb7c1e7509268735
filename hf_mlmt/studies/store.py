"""Runs, with their translations and analyses, in folders named by what was asked for. Studies share them."""

import logging
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hf_mlmt.analysis.findings import Criteria, Findings
from hf_mlmt.analysis.folder import UNTRAINED, AnalysisFolder
from hf_mlmt.analysis.interference import Interference, measure_interference, obstacle_to_probing
from hf_mlmt.analysis.measurement import Sampling
from hf_mlmt.checkpoints.opening import is_whole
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
from hf_mlmt.settings.recipe import Recipe, without_defaults
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.run_folder import NOT_COMPARED, SUMMARY, RunFolder
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import Translator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    folder: Path
    pairs: list[Pair]
    summary: dict[str, Any]


def trained(store: Path, recipe: Recipe) -> Stored:
    """Return the run for a recipe, and train it unless the store has it.

    A run is known by the settings, the sentences and the parent that it has recorded, and not by its folder's name,
    which an earlier release may have chosen in another way.
    """
    with processes().main_process_first():
        corpus = Corpus(recipe.data)
        sentences = corpus.fingerprint()
    pairs = re.sub(r"\W+", "-", str(corpus.pairs[0])) if len(corpus.pairs) == 1 else f"{len(corpus.pairs)}-pairs"
    settings = {key: value for key, value in without_defaults(recipe.flat()).items() if key not in NOT_COMPARED}
    named = store / f"{pairs}-{digest(settings, sentences, Path(recipe.training.init_from or '').name)[:12]}"
    candidates = [named, *sorted(store.glob(f"{pairs}-*"))]
    folder = next((path for path in candidates if RunFolder(path).answers(recipe, sentences)), named)
    if _exists(folder / SUMMARY) and is_whole(folder):
        log.info(f"Done already, in {folder}")
        return Stored(folder, corpus.pairs, read_json(folder / SUMMARY))
    return Stored(folder, corpus.pairs, train(recipe, folder, keeps_parent=False))


def translated(model: Path, data: DataSettings, scoring: Scoring) -> dict[Pair, tuple[list[str], list[str]]]:
    """Return each pair's translations and references, and make them unless they are stored."""
    engine = "" if scoring.engine == "torch" else f"-{scoring.engine}"
    with processes().main_process_first():
        corpus = Corpus(data)
        folder = model / f"{scoring.split}-{corpus[scoring.split].fingerprint()[:12]}{engine}"
    files = {pair: [folder / file_name(pair, name) for name in ("translation", "reference")] for pair in corpus.pairs}
    if not _exists(files[corpus.pairs[-1]][-1]):  # the last to be written
        evaluate(str(model), data, scoring, output=folder)
        processes().wait_for_everyone()
    return {pair: (_lines(translations), _lines(references)) for pair, (translations, references) in files.items()}


def analyzed(model: Path, data: DataSettings, sentences: int | None, k: int | None) -> Findings:
    """Return a model's findings, and measure them unless they are stored."""
    with processes().main_process_first():
        folder = model / f"analysis-{digest(Corpus(data)['train'].fingerprint(), sentences)[:12]}"
    if not (_exists(folder / "report.html") and _exists(folder / UNTRAINED)):
        analyze(str(model), data, folder, "train", Sampling(sentences), Criteria(), budget=0)
        processes().wait_for_everyone()
    return AnalysisFolder(folder).analysis(Criteria(k)).findings


def probed(model: Path, data: DataSettings, sentences: int | None) -> Interference:
    """Return where a model's languages interfere, and measure it unless it is stored."""
    with processes().main_process_first():
        corpus = Corpus(data)
        if not (file := model / f"interference-{digest(corpus.fingerprint(), sentences)[:12]}.json").exists():
            translator = Translator.load(str(model), processes().device)
            if obstacle := obstacle_to_probing(translator.checkpoint.config, corpus):
                raise UserError(f"No plan can be measured: {obstacle}.")
            write_json(file, asdict(measure_interference(translator, corpus["train"], corpus["dev"], sentences, 0)))
    return Interference(**read_json(file))


def _exists(path: Path) -> bool:
    """Return whether a file exists, once every process has looked, so that none sees what another then writes."""
    found = path.exists()
    processes().wait_for_everyone()
    return found


def _lines(file: Path) -> list[str]:
    return file.read_bytes().decode().split("\n")[:-1]
