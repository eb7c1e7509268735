"""An analysis folder's files."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hf_mlmt.analysis.agreement import COMPONENTS
from hf_mlmt.analysis.findings import Criteria, Findings, Summary, find
from hf_mlmt.analysis.importance import Scores
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.masking import Curve
from hf_mlmt.analysis.measurement import Measurement, load_measurement, save_measurement
from hf_mlmt.analysis.parts.needs import Needs
from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.loading import dump_plan
from hf_mlmt.settings.pairs import Pair, parse_pair
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import bytes_digest, digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import KINDS

MARKER = "analysis.json"
IMPORTANCE = "importance.json"
FINDINGS = "findings.json"
UNTRAINED = "untrained.json"
INTERFERENCE = "interference.json"
MASKING = "masking.json"
NEEDS = "needs.json"
PLAN = "plan.yaml"

NOT_ASKED_FOR = "none was asked for"  # a reason why there is no plan

Json = dict[str, Any]


@dataclass(frozen=True)
class AnalysisScope:
    """What was analysed, as the report needs it."""

    model: str
    data: list[str]
    pairs: str  # as they were asked for
    reading: list[str]  # the other data settings, as key=value
    split: str
    reliability_target: float
    groups: list[list[str]]  # of target languages that have modules of their own
    unshared: list[str]  # the kinds of attention in which those groups have different weights
    unusable: str | None = None  # a sentence, if the model cannot yet translate most of the pairs
    sources_with_own_heads: list[str] | None = None  # those with weights of their own in the encoder's attention


@dataclass(frozen=True)
class Planning:
    """What the probe found and the plan that follows from it, or the reason why there is no plan."""

    obstacle: str | None = None
    interference: Interference | None = None
    budget: float = 0.0
    plan_file: str = PLAN  # as a command names it


@dataclass(frozen=True)
class Analysis:
    """All that a report shows."""

    findings: Findings
    scope: AnalysisScope
    planning: Planning
    needs: Needs | None = None


@dataclass(frozen=True)
class AnalysisFolder:
    """Each result is stored with a key that identifies its request, and is reused only for the same key."""

    path: Path

    def begin(self, weights: str, scope: AnalysisScope, criteria: Criteria, keys: dict[Pair, str]) -> None:
        """Record a request, with the model's fingerprint and the key of each pair's measurement."""
        if (self.path / MARKER).exists() and self.weights() != weights:
            raise UserError(f"{self.path} holds the analysis of another model. Use a new folder.")
        request = {
            "weights": weights,
            "scope": asdict(scope),
            "criteria": asdict(criteria),
            "pairs": {str(pair): key for pair, key in keys.items()},
        }
        write_json(self.path / MARKER, request)

    def weights(self) -> str:
        """Return the fingerprint of the model that was analysed."""
        return self._read(MARKER)["weights"]

    def scope(self) -> AnalysisScope:
        """Return what was analysed."""
        return AnalysisScope(**self._read(MARKER)["scope"])

    def analysis(self, criteria: Criteria | None = None) -> Analysis:
        """Work the analysis out from what is stored, by default with the criteria that were asked for."""
        criteria = criteria or Criteria(**self._read(MARKER)["criteria"])
        findings = replace(find(self.measurements(), criteria), untrained=self.untrained() or ())
        return Analysis(findings, self.scope(), self.planning(), self.needs())

    # Head importance

    def measurement(self, pair: Pair, key: str) -> Measurement | None:
        """Return a pair's stored measurement, if it has this key."""
        return load_measurement(self._pair_file(pair), key)

    def store(self, pair: Pair, key: str, measurement: Measurement) -> None:
        """Save a pair's measurement under its key."""
        save_measurement(measurement, key, self._pair_file(pair))

    def measurements(self) -> dict[Pair, Measurement]:
        """Return every pair's measurement, or refuse an unfinished analysis."""
        measurements = {}
        for name, key in self._read(MARKER)["pairs"].items():
            pair = parse_pair(name)
            measurement = self.measurement(pair, key)
            if measurement is None:
                raise UserError(f"The analysis in {self.path} lacks {name}. Run `mlmt analyze` again to finish it.")
            measurements[pair] = measurement
        return measurements

    def untrained(self) -> list[Summary] | None:
        """Return an untrained model's agreements, if they were measured for these scores."""
        stored = self._read_if_present(UNTRAINED)
        if stored.get("key") != self._untrained_key():
            return None
        return [Summary(**summary) for summary in stored["summaries"]]

    def store_untrained(self, summaries: list[Summary]) -> None:
        """Save an untrained model's agreements."""
        content = {"key": self._untrained_key(), "summaries": [asdict(summary) for summary in summaries]}
        write_json(self.path / UNTRAINED, content)

    def write(self, findings: Findings) -> None:
        """Write the scores and the findings as JSON."""
        pairs = {str(pair): _scores_as_json(measurement) for pair, measurement in findings.measurements.items()}
        write_json(self.path / IMPORTANCE, {"pairs": pairs})
        write_json(self.path / FINDINGS, _findings_as_json(findings))

    def importance(self) -> dict[Pair, Scores]:
        """Return each pair's normalised head scores."""
        importance = {}
        for name, stored in self._read(IMPORTANCE)["pairs"].items():
            importance[parse_pair(name)] = {kind: np.array(stored[kind], dtype=float) for kind in KINDS}
        return importance

    def recommended_groups(self) -> list[list[str]] | None:
        """Return the clusters, if they are clear."""
        return self._read(FINDINGS)["recommended_groups"]

    def needs(self) -> Needs | None:
        """Return how much of the model the pairs need, if that was worked out from these scores."""
        stored = self._read_if_present(NEEDS)
        return Needs(**stored["shares"]) if stored.get("key") == self._scores_key() else None

    def store_needs(self, needs: Needs) -> None:
        """Save how much of the model the pairs need."""
        write_json(self.path / NEEDS, {"key": self._scores_key(), "shares": asdict(needs)})

    # Interference and the plan

    def interference(self, key: str) -> Interference | None:
        """Return the stored result of the probe, if it has this key."""
        stored = self._read_if_present(INTERFERENCE)
        if stored.get("key") != key:
            return None
        return Interference(**stored["measured"])

    def store_interference(self, key: str, interference: Interference) -> None:
        """Save the result of the probe under its key."""
        stored = self._read_if_present(INTERFERENCE)
        write_json(self.path / INTERFERENCE, stored | {"key": key, "measured": asdict(interference)})

    def write_plan(self, planning: Planning, plan: Plan | None) -> None:
        """Record the outcome, and write the plan. If `plan.yaml` was edited, the new plan goes beside it."""
        stored = self._read_if_present(INTERFERENCE)
        written = set(stored.get("plans", []))  # the digest of every plan that was ever written here
        text = b"" if plan is None else dump_plan(plan).encode()
        if text:
            written.add(bytes_digest(text))
        file = self._unedited_plan_file(written)
        outcome = {
            "obstacle": planning.obstacle,
            "budget": planning.budget,
            "file": file.name,
            "plans": sorted(written),
        }
        write_json(self.path / INTERFERENCE, stored | outcome)
        if text:
            write_text(file, text)
        else:
            file.unlink(missing_ok=True)  # It would be an earlier request's plan.

    def planning(self) -> Planning:
        """Return what was last recorded of the plan."""
        stored = self._read_if_present(INTERFERENCE)
        obstacle = stored.get("obstacle", NOT_ASKED_FOR)
        if obstacle:
            return Planning(obstacle)
        interference = Interference(**stored["measured"])
        return Planning(interference=interference, budget=stored["budget"], plan_file=str(self.path / stored["file"]))

    # The masking curve

    def write_curve(self, curve: Curve) -> None:
        """Save a masking curve with the key of the scores that it was drawn from."""
        write_json(self.path / MASKING, curve | {"analysis": self._scores_key()})

    def curve(self) -> Curve | None:
        """Return the masking curve, if one was drawn from these scores."""
        curve = self._read_if_present(MASKING)
        if curve.get("analysis") != self._scores_key():
            return None
        return curve

    def _unedited_plan_file(self, written: Collection[str]) -> Path:
        """Return the first of plan.yaml, plan-2.yaml and so on that does not hold a user's edits."""
        file = self.path / PLAN
        number = 1
        while file.exists() and bytes_digest(file.read_bytes()) not in written:
            number += 1
            file = self.path / f"plan-{number}.yaml"
        return file

    def _scores_key(self) -> str:
        return digest(self._read(MARKER)["pairs"])

    def _untrained_key(self) -> str:
        return digest(self._scores_key(), self._read(MARKER)["criteria"]["top"])

    def _pair_file(self, pair: Pair) -> Path:
        return self.path / "pairs" / f"{pair.src}_{pair.tgt}.safetensors"

    def _read(self, name: str) -> Json:
        if not (self.path / name).is_file():
            raise UserError(f"{self.path} holds no finished analysis: {name} is missing. `mlmt analyze` writes one.")
        return read_json(self.path / name)

    def _read_if_present(self, name: str) -> Json:
        return self._read(name) if (self.path / name).exists() else {}


def _scores_as_json(measurement: Measurement) -> Json:
    content: Json = {kind: scores.tolist() for kind, scores in measurement.scores().items()}
    content["sentences"] = measurement.sentences
    content["reliability"] = {component: measurement.reliability(component) for component in COMPONENTS}
    return content


def _findings_as_json(findings: Findings) -> Json:
    return {
        "recommended_groups": findings.recommended_groups,
        "clusters": _clusters_as_json(findings),
        "summaries": [asdict(summary) for summary in findings.summaries],
        "untrained_summaries": [asdict(summary) for summary in findings.untrained],
        "related": asdict(findings.related) if findings.related else None,
        "closest": {str(pair): asdict(selection) for pair, selection in findings.closest.items()},
    }


def _clusters_as_json(findings: Findings) -> Json | None:
    clusters = findings.clusters
    if clusters is None:
        return None
    return {
        "groups": findings.groups,
        "doubts": clusters.doubts,
        "languages": findings.languages,
        "silhouette": clusters.silhouette,
        "silhouettes": clusters.silhouettes,
        "p_value": clusters.p_value,
        "stability": clusters.stability,
        "together": clusters.together.tolist(),
    }
