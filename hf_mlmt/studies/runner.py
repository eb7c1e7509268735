"""Carrying a study out."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from hf_mlmt.analysis.advice import HelperAdvice
from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES
from hf_mlmt.analysis.findings import Findings, Selection
from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.analysis.report.helpers import verdict
from hf_mlmt.checkpoints.opening import fingerprint_of, open_model, open_parent
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.commands.helpers import helpers
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.metric import score
from hf_mlmt.evaluation.scored_set import Scoring, default_tokenizer
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair, format_groups, parse_pair
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.storage.fingerprints import Fingerprint
from hf_mlmt.studies import controls, published, store
from hf_mlmt.studies.comparison import Cell, Scored
from hf_mlmt.studies.store import StoredModel
from hf_mlmt.studies.study import Groups, PlanKind, Study, StudyRun, Values
from hf_mlmt.studies.tables import Row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """What an analysis report is about."""

    model: str  # the run's name in the study
    pairs: str
    k: int | None  # the number of clusters, if the study has set it

    def __str__(self) -> str:
        subject = f"the {self.model} model for {self.pairs}"
        return f"{subject} in {self.k} clusters" if self.k else subject


class StudyRunner(Study):
    """Trains, scores and analyses what a study asks for, and collects the results."""

    def __init__(self, recipe: Recipe, store_folder: Path, run_count: int | None) -> None:
        super().__init__(recipe)
        self.store = store_folder
        self.scored: dict[Cell, Scored] = {}
        self.agreements: list[Row] = []
        self.heat_maps: dict[str, Findings] = {}  # by condition
        self.reports: dict[Path, Report] = {}  # by file
        self.notes: list[str] = []

        self._run_count = run_count
        self._models: list[tuple[StudyRun, StoredModel]] = []
        self._pairs_in_data = cache(self._read_pairs)
        self._advice = cache(self._advise)
        self._analyzed = cache(self._analyze)
        self._weights_of = cache(_fingerprint)

    def languages(self) -> list[str]:
        return [pair.tgt for pair in self._pairs_in_data(self.pairs("out_of"))]

    def train(self, run: StudyRun) -> StudyRun:
        if any(run == known for known, _ in self._models):
            return run
        if run.pretrained:
            model = store.pretrained(self.store, run.pretrained, self._pairs_in_data(run.pairs))
        else:
            model = self._trained(run)
        self._models.append((run, model))
        return run

    def score(self, runs: Sequence[StudyRun], pairs: str, condition: str, table: str, baseline: str) -> None:
        models = [self._model_of(run) for run in runs]
        parameters = sum(model.parameters for model in models)
        waiting = self._pairs_in_data(pairs)
        for run, model in zip(runs, models, strict=True):
            own = [pair for pair in waiting if pair in model.pairs]
            waiting = [pair for pair in waiting if pair not in own]
            for pair, (translations, references) in self._translated(model, own).items():
                tokenizer = default_tokenizer(self.base.data, pair.tgt, references)
                row = {
                    "table": table,
                    "condition": condition,
                    "pair": str(pair),
                    "seed": run.seed,
                    **score(translations, references, pair.tgt, tokenizer),
                    "parameters": parameters,
                    "steps": model.steps,
                    "run": model.folder.name,
                    "baseline": baseline,
                    "published": published.bleu(self._paper_study, condition, pair),
                }
                self.scored[Cell(condition, pair, run.seed)] = Scored(row, translations, references, tokenizer)
        for pair in waiting:
            self._note(f"The {runs[0].name} model cannot translate {pair}, so it has no score for that pair.")

    def agreement(self, run: StudyRun, pairs: str, condition: str) -> None:
        if len(self._pairs_in_data(pairs)) < 2:
            return
        findings = self._findings(run, pairs)
        self.heat_maps.setdefault(condition, findings)
        for summary in findings.summaries:
            untrained = findings.untrained_summary(summary.scope, summary.component)
            row = {
                "condition": condition,
                "seed": run.seed,
                **asdict(summary),
                **published.agreement(self._paper_study, condition, summary.scope, summary.component),
                "untrained_spearman": untrained.spearman if untrained else None,
                "untrained_f1": untrained.f1 if untrained else None,
            }
            self.agreements.append(row)

    def clusters(self, run: StudyRun) -> Groups:
        language_count = len(self.languages())
        if language_count < FEWEST_LANGUAGES:
            raise UserError(f"Clusters need at least {FEWEST_LANGUAGES} languages beside {self.pivot}.")
        k = min(self.settings.k, language_count - 1) if self.settings.k else None
        findings = self._findings(run, run.pairs, k)
        note = f"The clusters of the {run.name} model are {format_groups(findings.groups)}."
        if findings.clusters and findings.clusters.doubts:
            note += f" They are not clear: {'; '.join(findings.clusters.doubts)}."
        self._note(note)
        return findings.groups

    def random_groups(self, count: int, seed: int) -> Groups:
        groups = super().random_groups(count, seed)
        self._note(f"The {count} random groups of seed {seed} are {format_groups(groups)}.")
        return groups

    def random_helpers(self, count: int, language: str, seed: int) -> list[str]:
        chosen = super().random_helpers(count, language, seed)
        self._note(f"The random helpers of {language} in seed {seed} are {', '.join(chosen)}.")
        return chosen

    def related(self, run: StudyRun) -> list[str]:
        selection = self._findings(run, run.pairs).related
        assert selection is not None
        self._note_selection("The related languages", selection)
        return list(selection.correlations)

    def closest(self, run: StudyRun, language: str) -> list[str]:
        selection = self._findings(run, run.pairs).closest[Pair(self.pivot, language)]
        self._note_selection(f"The pairs closest to {language}", selection)
        return [parse_pair(pair).tgt for pair in selection.correlations]

    def plan(self, parent: StudyRun, kind: PlanKind, seed: int) -> Plan:
        model = self._model_of(parent)
        budget = self.settings.budget or DEFAULT_BUDGET
        config = open_model(model.name).config
        languages = [str(config.resolve_target(language)) for language in self.languages()]
        if kind == "measured":
            interference = store.probed(model, self._data(parent.pairs), self.settings.sentences)
            return interference.plan(config, budget)
        if kind == "uniform":
            return uniform_plan(config, languages, budget)
        return controls.random_plan(config, languages, budget, seed)

    def wider_shape(self, parent: StudyRun) -> Values:
        config = open_model(self._model_of(parent).name).config
        return controls.wider_shape(config, self.settings.budget or DEFAULT_BUDGET) | {"vocab_size": config.vocab_size}

    def shape_like(self, run: StudyRun) -> Values:
        return controls.shape_like(open_model(self._model_of(run).name).config)

    def helpers(self, focus: Pair, candidates: str) -> Mix:
        advice = self._advice(focus, candidates)
        self._note(verdict(advice))
        return advice.mix

    @property
    def _paper_study(self) -> str | None:
        """The study whose published figures are shown. The papers have none for a pretrained parent."""
        return None if self.settings.parent else self.settings.name

    def _trained(self, run: StudyRun) -> StoredModel:
        number = 1 + sum(not known.pretrained for known, _ in self._models)
        of_count = f" of {self._run_count}" if self._run_count else ""
        log.info(f"\nRun {number}{of_count}: {run.name}")

        sections = self.sections(run)
        if run.parent:
            sections["training"]["init_from"] = self._model_of(run.parent).name
        recipe = Recipe.model_validate({"data": self._data(run.pairs), **sections})
        start = recipe.training.init_from
        starts_in_store = run.parent is not None and not run.parent.pretrained
        start_weights = self._weights_of(start) if start and not starts_in_store else None
        return store.trained(self.store, recipe, start_weights)

    def _translated(self, model: StoredModel, pairs: list[Pair]) -> dict[Pair, store.Texts]:
        if not pairs:
            return {}
        # Conditions are trained on different text, and are compared on the same lines, as in the papers.
        # Their differences are small, and their translations are stored, so they are not rounded on a GPU.
        scoring = Scoring(self.settings.split, engine=self.settings.engine, includes_trained=True, precision="float32")
        return store.translated(model, self._data(",".join(str(pair) for pair in pairs)), scoring)

    def _findings(self, run: StudyRun, pairs: str, k: int | None = None) -> Findings:
        findings, report_file = self._analyzed(self._model_of(run), pairs, k)
        name = run.name if len(self.seeds) == 1 or run.pretrained else f"{run.name} (seed {run.seed})"
        self.reports.setdefault(report_file, Report(name, pairs, k))
        return findings

    def _analyze(self, model: StoredModel, pairs: str, k: int | None) -> tuple[Findings, Path]:
        return store.analyzed(model, self._data(pairs), self.settings.sentences, k)

    def _advise(self, focus: Pair, candidates: str) -> HelperAdvice:
        return helpers(self.base.updated(data={"pairs": candidates}), focus, self.settings.trials, None)

    def _note_selection(self, subject: str, selection: Selection) -> None:
        note = f"{subject} are {', '.join(selection.correlations)}."
        if not selection.above_threshold:
            note += " None passes the threshold, so these are the two nearest."
        self._note(note)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            log.info(text)

    def _model_of(self, run: StudyRun) -> StoredModel:
        return next(model for known, model in self._models if known == run)

    def _read_pairs(self, pairs: str) -> list[Pair]:
        return Corpus(self._data(pairs)).pairs

    def _data(self, pairs: str) -> DataSettings:
        return self.base.updated(data={"pairs": pairs}).data


def _fingerprint(model: str) -> Fingerprint:
    return fingerprint_of(model, open_parent(model).model)
