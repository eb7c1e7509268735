"""The rows so far: printed as each comes, and kept in a JSON file."""

from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.common.measuring import Result
from benchmarks.gpu.peak import Peak
from benchmarks.gpu.rows import Row
from hf_mlmt.storage.versions import write_json


@dataclass
class Report:
    file: Path
    setting: Result  # the hardware and the options
    peak: Peak
    rows: dict[Row, Result] = field(default_factory=dict)

    def add(self, row: Row, outcome: Result) -> None:
        """Print a row, and then write the file, so that the row is not lost if that fails."""
        if "error" not in outcome:
            outcome = outcome | {"share of peak": outcome["flops"] / self.peak.flops}
        self.rows[row] = outcome
        print(f"{row.name:36}{_described(outcome)}", flush=True)
        rows = {row.name: outcome | self.over_stock(row) for row, outcome in self.rows.items()}
        write_json(self.file, self.setting | {"peak": vars(self.peak), "rows": rows})

    def over_stock(self, row: Row) -> dict[str, float]:
        """Return our speed over that of the job's fastest stock row without compiling, and over its fastest of all."""
        speeds = {other: outcome["per second"] for other, outcome in self.rows.items() if "error" not in outcome}
        if row.is_stock or row not in speeds:
            return {}
        stock = [other for other in speeds if other.job == row.job and other.is_stock]
        rivals = {"over eager stock": [other for other in stock if not other.compiles], "over the best stock": stock}
        return {name: speeds[row] / max(speeds[other] for other in others) for name, others in rivals.items() if others}

    def print_ratios(self) -> None:
        for row in sorted(self.rows, key=lambda row: row.name):
            ratios = [f"{ratio:.2f} times {name.removeprefix('over ')}" for name, ratio in self.over_stock(row).items()]
            if ratios:
                print(f"{row.name:36}{', '.join(ratios)} that was measured")


def _described(outcome: Result) -> str:
    if "error" in outcome:
        return outcome["error"]
    parts = [
        f"{outcome['per second']:10,.0f} {outcome['unit']} per second",
        f"{outcome['share of peak']:.1%} of peak",
        f"ready in {outcome['seconds to get ready']} s",
    ]
    if "peak MiB" in outcome:
        parts.append(f"{outcome['peak MiB']:,} MiB")
    if "compiled while timed" in outcome:
        parts.append("but it compiled while it was timed")
    return ", ".join(parts)
