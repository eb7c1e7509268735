"""Carrying a study out."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from hf_mlmt.analysis.advice import HelperAdvice
from hf_mlmt.analysis.clusters import FEWEST_LANGUAGES
from hf_mlmt.analysis.findings import Findings, Selection
from hf_mlmt.analysis.helpers import Mix
from hf_mlmt.analysis.report.helpers import verdict
from hf_mlmt.checkpoints.opening import open_transformer
from hf_mlmt.checkpoints.plans import uniform_plan
from hf_mlmt.commands.helpers import helpers
from hf_mlmt.data.corpus import Corpus
from hf_mlmt.errors import UserError
from hf_mlmt.evaluation.metric import score
from hf_mlmt.evaluation.scored_set import Scoring, default_tokenizer
from hf_mlmt.evaluation.significance import correct_for_pairs, p_against_all, paired_bootstrap
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.data import DataSettings
from hf_mlmt.settings.pairs import Pair, format_groups
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.studies import controls, published, store
from hf_mlmt.studies.study import Groups, Run, Study
from hf_mlmt.studies.tables import grouped

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Output:
    row: dict[str, Any]
    translations: list[str]
    references: list[str]


class StudyRunner(Study):
    def __init__(self, recipe: Recipe, folder: Path, planned: int | None) -> None:
        super().__init__(recipe)
        self.folder, self.planned = folder, planned
        self.agreements: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self.heat_maps: dict[str, Findings] = {}
        self._runs: list[tuple[Run, store.Stored]] = []
        self._outputs: dict[tuple[str, Pair, int], _Output] = {}
        self._analyzed, self._pairs = cache(self._analyze), cache(lambda pairs: Corpus(self._data(pairs)).pairs)
        self._advised = cache(self._advise)

    def languages(self) -> list[str]:
        return [pair.tgt for pair in self._pairs(self.out_of())]

    def train(self, run: Run) -> Run:
        if all(run != known for known, _ in self._runs):
            log.info(f"\nRun {len(self._runs) + 1}{f' of {self.planned}' if self.planned else ''}: {run.name}")
            sections = self.sections(run)
            if run.parent:
                sections["training"]["init_from"] = str(self._stored(run.parent).folder)
            recipe = Recipe.model_validate({"data": self._data(run.pairs), **sections})
            self._runs.append((run, store.trained(self.folder, recipe)))
        return run

    def score(self, runs: Sequence[Run], pairs: str, condition: str, table: str, baseline: str | None) -> None:
        waiting, parameters = self._pairs(pairs), sum(self._stored(run).summary["parameters"] for run in runs)
        # Conditions are trained on different text, and are compared on the same lines, as in the papers.
        scoring = Scoring(self.settings.split, engine=self.settings.engine, includes_trained=True)
        for run, stored in zip(runs, map(self._stored, runs), strict=True):
            own, waiting = [p for p in waiting if p in stored.pairs], [p for p in waiting if p not in stored.pairs]
            texts = store.translated(stored.folder, self._data(",".join(map(str, own))), scoring) if own else {}
            for pair, (translations, references) in texts.items():
                row = {"table": table, "condition": condition, "pair": str(pair), "seed": run.seed}
                row |= score(translations, references, pair.tgt, self._tokenize(pair, references))
                row |= {"parameters": parameters, "steps": stored.summary["steps"], "run": stored.folder.name}
                row |= {"baseline": baseline, "published": published.bleu(self.settings.name, condition, pair)}
                self._outputs[condition, pair, run.seed] = _Output(row, translations, references)

    def rows(self) -> list[dict[str, Any]]:
        """Return each score with its difference from the baseline of the same seed. A parent meets all seeds."""
        rows = []
        for (condition, pair, seed), output in self._outputs.items():
            row = dict(output.row)
            bases = self._by_seed(row["baseline"], pair)
            if bases and row["baseline"] != condition:
                paired = bases.keys() == self._by_seed(condition, pair).keys()
                tokenize = self._tokenize(pair, output.references)
                tests = [
                    paired_bootstrap(output.translations, base.translations, output.references, pair.tgt, tokenize)
                    for base in ([bases[seed]] if paired else bases.values())
                ]
                row["gain"] = row["bleu"] - fmean(test["bleu"] for test in tests)
                row |= {f"{name}_p": p_against_all(row[name], tests, name) for name in ("bleu", "chrf")}
            rows.append(row)
        for together in grouped([row for row in rows if "gain" in row], "table", "condition", "seed").values():
            correct_for_pairs(together)
        return rows

    def agreement(self, run: Run, pairs: str, condition: str) -> None:
        if len(self._pairs(pairs)) < 2:
            return
        findings = self._analysis(run, pairs)
        self.heat_maps.setdefault(condition, findings)
        for summary in findings.summaries:
            paper = published.agreement(self.settings.name, condition, summary.scope, summary.component)
            level = findings.untrained_summary(summary.scope, summary.component)
            untrained = {f"untrained_{name}": getattr(level, name, None) for name in ("spearman", "f1")}
            self.agreements.append({"condition": condition, "seed": run.seed, **asdict(summary), **paper, **untrained})

    def clusters(self, run: Run) -> Groups:
        if len(self.languages()) < FEWEST_LANGUAGES:
            raise UserError(f"Clusters need at least {FEWEST_LANGUAGES} languages beside {self.pivot}.")
        k = self.settings.k and min(self.settings.k, len(self.languages()) - 1)
        findings = self._analysis(run, run.pairs, k)
        doubts = findings.clusters.doubts if findings.clusters else []
        caveat = f" They are not clear: {'; '.join(doubts)}." if doubts else ""
        self._note(f"The clusters of the {run.name} model are {format_groups(findings.groups)}.{caveat}")
        return findings.groups

    def random_groups(self, count: int, seed: int) -> Groups:
        groups = super().random_groups(count, seed)
        self._note(f"The {count} random groups of seed {seed} are {format_groups(groups)}.")
        return groups

    def related(self, run: Run) -> list[str]:
        selection = self._analysis(run, run.pairs).related
        assert selection is not None
        return self._chosen("The related languages", selection)

    def closest(self, run: Run, language: str) -> list[str]:
        selection = self._analysis(run, run.pairs).closest[Pair(self.pivot, language)]
        return [pair.partition(":")[2] for pair in self._chosen(f"The pairs closest to {language}", selection)]

    def plan(self, parent: Run, kind: str, seed: int) -> Plan:
        folder, budget = self._stored(parent).folder, self.settings.budget or DEFAULT_BUDGET
        config = open_transformer(folder).config
        languages = [str(config.resolve_target(name)) for name in self.languages()]
        if kind == "measured":
            return store.probed(folder, self._data(parent.pairs), self.settings.sentences).plan(config, budget)
        if kind == "uniform":
            return uniform_plan(config, languages, budget)
        return controls.random_plan(config, languages, budget, seed)

    def wider_shape(self, parent: Run) -> dict[str, Any]:
        config = open_transformer(self._stored(parent).folder).config
        return controls.wider_shape(config, self.settings.budget or DEFAULT_BUDGET) | {"vocab_size": config.vocab_size}

    def helpers(self, focus: Pair, candidates: str) -> Mix:
        advice = self._advised(focus, candidates)
        self._note(verdict(advice))
        return advice.mix

    def random_languages(self, count: int, beside: str, seed: int) -> list[str]:
        chosen = super().random_languages(count, beside, seed)
        self._note(f"The random helpers of {beside} in seed {seed} are {', '.join(chosen)}.")
        return chosen

    def _advise(self, focus: Pair, candidates: str) -> HelperAdvice:
        return helpers(self.base.updated(data={"pairs": candidates}), focus, self.settings.trials, None)

    def _chosen(self, subject: str, selection: Selection) -> list[str]:
        caveat = "" if selection.above_threshold else " None passes the threshold, so these are the two nearest."
        self._note(f"{subject} are {', '.join(selection.correlations)}.{caveat}")
        return list(selection.correlations)

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            log.info(text)

    def _analysis(self, run: Run, pairs: str, k: int | None = None) -> Findings:
        return self._analyzed(self._stored(run).folder, pairs, k)

    def _analyze(self, model: Path, pairs: str, k: int | None) -> Findings:
        return store.analyzed(model, self._data(pairs), self.settings.sentences, k)

    def _by_seed(self, condition: str | None, pair: Pair) -> dict[int, _Output]:
        return {key[2]: output for key, output in self._outputs.items() if key[:2] == (condition, pair)}

    def _stored(self, run: Run) -> store.Stored:
        return next(stored for known, stored in self._runs if known == run)

    def _data(self, pairs: str) -> DataSettings:
        return self.base.updated(data={"pairs": pairs}).data

    def _tokenize(self, pair: Pair, references: list[str]) -> str | None:
        return default_tokenizer(self.base.data, pair.tgt, references)
