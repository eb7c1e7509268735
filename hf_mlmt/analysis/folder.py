"""An analysis folder's files."""

from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from hf_mlmt.analysis.agreement import COMPONENTS
from hf_mlmt.analysis.findings import Criteria, Findings, Summary, find
from hf_mlmt.analysis.importance import Scores
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.measurement import Measurement, load_measurement, save_measurement
from hf_mlmt.errors import UserError
from hf_mlmt.model.sharing.plan import Plan
from hf_mlmt.settings.loading import dump_plan
from hf_mlmt.settings.pairs import Pair, parse_pair
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.digests import bytes_digest, digest
from hf_mlmt.storage.versions import read_json, write_json
from hf_mlmt.translation.translator import KINDS

MARKER, INTERFERENCE, PLAN = "analysis.json", "interference.json", "plan.yaml"
UNTRAINED = "untrained.json"
NOT_ASKED_FOR = "none was asked for"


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
    unusable: str | None = None  # says so, if the model cannot yet translate most of the pairs


@dataclass(frozen=True)
class Planning:
    """What the probe found and the plan that follows from it, or why there is none."""

    obstacle: str | None = None
    interference: Interference | None = None
    budget: float = 0.0
    plan_file: str = PLAN  # as a command names it


@dataclass(frozen=True)
class Analysis:
    findings: Findings
    scope: AnalysisScope
    planning: Planning


@dataclass(frozen=True)
class AnalysisFolder:
    path: Path

    def begin(self, weights: str, scope: AnalysisScope, criteria: Criteria, keys: dict[Pair, str]) -> None:
        """Record a request. `keys` identify each pair's: a stored measurement with another key is made again."""
        if (self.path / MARKER).exists() and self.weights() != weights:
            raise UserError(f"{self.path} holds the analysis of another model. Use a new folder.")
        facts = {"weights": weights, "scope": asdict(scope), "criteria": asdict(criteria)}
        write_json(self.path / MARKER, facts | {"pairs": {str(pair): key for pair, key in keys.items()}})

    def weights(self) -> str:
        """Return the fingerprint of the model that was analysed."""
        return self._read(MARKER)["weights"]

    def scope(self) -> AnalysisScope:
        """Return what was analysed."""
        return AnalysisScope(**self._read(MARKER)["scope"])

    def measurement(self, pair: Pair, key: str) -> Measurement | None:
        """Return a pair's stored measurement, if it has this key."""
        return load_measurement(self._pair_file(pair), key)

    def store(self, pair: Pair, key: str, measurement: Measurement) -> None:
        """Save a pair's measurement under its key."""
        save_measurement(measurement, key, self._pair_file(pair))

    def findings(self, criteria: Criteria | None = None) -> Findings:
        """Work out the findings from what is stored, by default with the criteria that were asked for."""
        found = find(self.measurements(), criteria or Criteria(**self._read(MARKER)["criteria"]))
        return replace(found, untrained=self.untrained() or ())

    def untrained(self) -> list[Summary] | None:
        """Return an untrained model's agreements, if they were measured for these scores."""
        stored = self._read(UNTRAINED) if (self.path / UNTRAINED).exists() else {}
        return [Summary(**row) for row in stored["summaries"]] if stored.get("key") == self._untrained_key() else None

    def store_untrained(self, summaries: list[Summary]) -> None:
        """Save an untrained model's agreements."""
        write_json(self.path / UNTRAINED, {"key": self._untrained_key(), "summaries": list(map(asdict, summaries))})

    def measurements(self) -> dict[Pair, Measurement]:
        """Return every pair's measurement, or refuse an unfinished analysis."""
        measurements = {}
        for name, key in self._read(MARKER)["pairs"].items():
            if (measurement := self.measurement(parse_pair(name), key)) is None:
                raise UserError(f"The analysis in {self.path} lacks {name}. Run `mlmt analyze` again to finish it.")
            measurements[parse_pair(name)] = measurement
        return measurements

    def write(self, findings: Findings) -> None:
        """Write the scores and the findings as JSON."""
        pairs = {
            str(pair): {kind: scores.tolist() for kind, scores in measurement.scores().items()}
            | {"sentences": measurement.sentences}
            | {"reliability": {component: measurement.reliability(component) for component in COMPONENTS}}
            for pair, measurement in findings.measurements.items()
        }
        write_json(self.path / "importance.json", {"pairs": pairs})
        write_json(self.path / "findings.json", _as_json(findings))

    def interference(self, key: str) -> Interference | None:
        """Return the stored result of the probe, if it has this key."""
        stored = self._probed()
        return Interference(**stored["measured"]) if stored.get("key") == key else None

    def store_interference(self, key: str, found: Interference) -> None:
        """Save the result of the probe under its key."""
        write_json(self.path / INTERFERENCE, self._probed() | {"key": key, "measured": asdict(found)})

    def write_plan(self, planning: Planning, plan: Plan | None) -> None:
        """Record the outcome, and write the plan. If `plan.yaml` was edited, the new plan goes beside it."""
        stored, text = self._probed(), None if plan is None else dump_plan(plan).encode()
        ours = [*stored.get("plans", []), *([bytes_digest(text)] if text else [])]
        files = (self.path / (f"plan-{number}.yaml" if number > 1 else PLAN) for number in count(1))
        file = next(file for file in files if not file.exists() or bytes_digest(file.read_bytes()) in ours)
        outcome = {"obstacle": planning.obstacle, "budget": planning.budget, "file": file.name}
        write_json(self.path / INTERFERENCE, stored | outcome | {"plans": sorted(set(ours))})
        if text:
            write_text(file, text)
        else:
            file.unlink(missing_ok=True)  # an earlier request's

    def planning(self) -> Planning:
        """Return what was last recorded of the plan."""
        if obstacle := (stored := self._probed()).get("obstacle", NOT_ASKED_FOR):
            return Planning(obstacle)
        return Planning(None, Interference(**stored["measured"]), stored["budget"], str(self.path / stored["file"]))

    def analysis(self) -> Analysis:
        """Return all that a report shows."""
        return Analysis(self.findings(), self.scope(), self.planning())

    def importance(self) -> dict[Pair, Scores]:
        """Return each pair's normalised head scores."""
        stored = self._read("importance.json")["pairs"]
        return {parse_pair(name): {kind: np.array(entry[kind]) for kind in KINDS} for name, entry in stored.items()}

    def recommended_groups(self) -> list[list[str]] | None:
        """Return the clusters, if they are clear."""
        return self._read("findings.json")["recommended_groups"]

    def write_curve(self, curve: dict[str, Any]) -> None:
        """Save a masking curve with the key of the scores that it was drawn from."""
        write_json(self.path / "masking.json", curve | {"analysis": self._scores_key()})

    def curve(self) -> dict[str, Any] | None:
        """Return the masking curve, if one was drawn from these scores."""
        curve = self._read("masking.json") if (self.path / "masking.json").exists() else None
        return curve if curve and curve["analysis"] == self._scores_key() else None

    def _probed(self) -> dict[str, Any]:
        return self._read(INTERFERENCE) if (self.path / INTERFERENCE).exists() else {}

    def _scores_key(self) -> str:
        return digest(self._read(MARKER)["pairs"])

    def _untrained_key(self) -> str:
        return digest(self._scores_key(), self._read(MARKER)["criteria"]["top"])

    def _pair_file(self, pair: Pair) -> Path:
        return self.path / "pairs" / f"{pair.src}_{pair.tgt}.safetensors"

    def _read(self, name: str) -> dict[str, Any]:
        if not (self.path / name).is_file():
            raise UserError(f"{self.path} holds no finished analysis: {name} is missing. `mlmt analyze` writes one.")
        return read_json(self.path / name)


def _as_json(findings: Findings) -> dict[str, Any]:
    clusters = None
    if (found := findings.clusters) is not None:
        clusters = {"groups": findings.groups, "doubts": found.doubts, "languages": findings.languages}
        clusters |= {name: value for name, value in asdict(found).items() if name != "labels"}
        clusters["together"] = found.together.tolist()
    return {
        "recommended_groups": findings.recommended_groups,
        "clusters": clusters,
        "summaries": [asdict(summary) for summary in findings.summaries],
        "untrained_summaries": [asdict(summary) for summary in findings.untrained],
        "related": findings.related and asdict(findings.related),
        "closest": {str(pair): asdict(selection) for pair, selection in findings.closest.items()},
    }
