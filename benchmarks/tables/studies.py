"""Tables of the studies, from copies of the `results.json` that `mlmt run` writes."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean, stdev
from typing import Any

from benchmarks.tables.formatting import Table, read_result

SIGNIFICANCE = 0.05
# The studies were scored on copies of these languages' test sets that have extra lines with a truncated source.
FAULTY_TEST_SETS = {"be", "gl"}
Row = dict[str, Any]


@dataclass(frozen=True)
class Study:
    rows: list[Row]  # There is a row for each condition, pair and seed.
    agreement: list[Row]

    @staticmethod
    def read(*names: str) -> "Study":
        """Read the results of one or more studies that have the same conditions."""
        rows = []
        agreement = []
        for name in names:
            result = read_result(name)
            has_one_parent = not result["recipe"]["study"].get("encoder")
            rows += [_without_parent(row) if has_one_parent else row for row in result["rows"]]
            agreement += [_without_parent(row) for row in result["agreement"]]
        return Study(rows, agreement)

    def without_faulty_test_sets(self) -> "Study":
        return Study([row for row in self.rows if not _has_faulty_test_set(row["pair"])], self.agreement)

    def distinct(self, key: str) -> list[str]:
        return list(dict.fromkeys(row[key] for row in self.rows))

    def rows_of(self, condition: str) -> list[Row]:
        return [row for row in self.rows if row["condition"] == condition]

    def mean(self, condition: str, metric: str) -> float:
        return fmean(row[metric] for row in self.rows_of(condition))

    def agreement_of(self, condition: str, scope: str, component: str) -> list[Row]:
        wanted = (condition, scope, component)
        return [row for row in self.agreement if (row["condition"], row["scope"], row["component"]) == wanted]


def _without_parent(row: Row) -> Row:
    """Shorten a condition such as `two-way: scratch`, in a study that has only one kind of parent."""
    return row | {"condition": row["condition"].rpartition(": ")[2]}


def _has_faulty_test_set(pair: str) -> bool:
    return not FAULTY_TEST_SETS.isdisjoint(pair.split(":"))


def marked(pair: str) -> str:
    """Return the pair's name, with a dagger if its scores are from a faulty test set."""
    return f"{pair}†" if _has_faulty_test_set(pair) else pair


def _label(condition: str) -> str:
    return "Parent" if condition == "parent" else f"`{condition}`"


def _over_seeds(rows: list[Row], metric: str, decimals: int) -> str:
    """Format the mean of a metric. With several seeds, add the standard deviation of the seeds' means."""
    by_seed = defaultdict(list)
    for row in rows:
        by_seed[row["seed"]].append(row[metric])
    means = [fmean(values) for values in by_seed.values()]
    text = f"{fmean(means):.{decimals}f}"
    if len(means) > 1:
        text += f" ± {stdev(means):.{decimals}f}"
    return text


def _starred(rows: list[Row], metric: str) -> str:
    """Format one pair's score, with a star if it differs significantly from the baseline's in every seed."""
    text = _over_seeds(rows, metric, 1)
    if all(row.get(f"{metric}_p", 1) < SIGNIFICANCE for row in rows):
        text += r"\*"
    return text


def by_pair(*names: str, with_chrf: bool = False, with_published: bool = False, is_faulty: bool = True) -> Table:
    """Return a row for each condition, with a column for each language pair. Faulty test sets are marked."""
    study = Study.read(*names)
    pairs = study.distinct("pair")
    table = [["BLEU / chrF" if with_chrf else "BLEU", *(map(marked, pairs) if is_faulty else pairs)]]
    for condition in study.distinct("condition"):
        cells = [_label(condition)]
        for pair in pairs:
            rows = [row for row in study.rows_of(condition) if row["pair"] == pair]
            cell = _starred(rows, "bleu")
            if with_chrf:
                cell += f" / {_starred(rows, 'chrf')}"
            if with_published and rows[0]["published"] is not None:
                cell += f" ({rows[0]['published']:.1f})"
            cells.append(cell)
        table.append(cells)
    return table


def means(name: str) -> Table:
    """Return a row for each condition, with its mean scores over the language pairs."""
    study = Study.read(name).without_faulty_test_sets()
    table = [["Condition", "Parameters, millions", "BLEU", "chrF", "BLEU gain"]]
    for condition in study.distinct("condition"):
        rows = study.rows_of(condition)
        parameters = f"{study.mean(condition, 'parameters') / 1e6:.2f}"
        scores = [_over_seeds(rows, metric, 2) for metric in ("bleu", "chrf")]
        gain = f"{study.mean(condition, 'gain'):+.2f}" if "gain" in rows[0] else "baseline"
        table.append([_label(condition), parameters, *scores, gain])
    return table


def agreement(name: str = "papers/agreement", with_untrained: bool = False) -> Table:
    """Return each mean Spearman correlation, with the paper's or an untrained model's in brackets."""
    study = Study.read(name)
    beside = "untrained_spearman" if with_untrained else "published_spearman"
    table = [["Condition", "Pairs", "Encoder", "Decoder", "Decoder self-attention", "Cross-attention"]]
    for condition, scope in dict.fromkeys((row["condition"], row["scope"]) for row in study.agreement):
        cells = [_label(condition), scope]
        for component in ("encoder", "decoder", "decoder_self", "cross"):
            [row] = study.agreement_of(condition, scope, component)
            cell = f"{row['spearman']:.2f}"
            if row[beside] is not None:
                cell += f" ({row[beside]:.2f})"
            cells.append(cell)
        table.append(cells)
    return table


def related() -> Table:
    study = Study.read("papers/related").without_faulty_test_sets()
    table = [["Condition", "Mean BLEU", "Mean chrF", "Decoder agreement across directions"]]
    for condition in study.distinct("condition"):
        scores = [f"{study.mean(condition, metric):.1f}" for metric in ("bleu", "chrf")]
        across = study.agreement_of(condition, "across", "decoder")
        table.append([_label(condition), *scores, _over_seeds(across, "spearman", 3)])
    return table


def cluster_agreement() -> Table:
    study = Study.read("papers/clusters_seeds")
    table = [["Decoder agreement within", "Before fine-tuning", "After fine-tuning"]]
    for cluster in dict.fromkeys(row["condition"].partition(", ")[0] for row in study.agreement):
        cells = [cluster]
        for stage in ("before", "after"):
            rows = study.agreement_of(f"{cluster}, {stage}", "en:xx", "decoder")
            cells.append(_over_seeds(rows, "spearman", 3))
        table.append(cells)
    return table


def _if_run(table: Callable[..., Table], name: str, **options: bool) -> Table:
    try:
        return table(name, **options)
    except FileNotFoundError:
        return [["Not run yet"]]


TABLES: dict[str, Callable[[], Table]] = {
    "helpers": partial(by_pair, "helpers_ted", "helpers_oldi", with_chrf=True),
    "helpers_galician": partial(_if_run, by_pair, "helpers_galician", with_chrf=True, is_faulty=False),
    "transfer_encoder": partial(_if_run, by_pair, "transfer_encoder", with_chrf=True, is_faulty=False),
    "agreement_encoder": partial(_if_run, agreement, "agreement_encoder", with_untrained=True),
    "specialize": partial(means, "specialize"),
    "specialize_seeds": partial(means, "specialize_seeds"),
    "plans_multi30k": partial(means, "plans_multi30k"),
    "plans_ted": partial(means, "plans_ted"),
    "plans_t5": partial(means, "plans_t5"),
    "low_resource": partial(by_pair, "papers/low_resource", with_published=True),
    "transfer": partial(by_pair, "papers/transfer", with_chrf=True, with_published=True),
    "transfer_high_resource": partial(by_pair, "papers/transfer_high_resource", with_chrf=True),
    "agreement": agreement,
    "related": related,
    "clusters": partial(by_pair, "papers/clusters", with_published=True),
    "clusters_seeds": partial(by_pair, "papers/clusters_seeds"),
    "cluster_agreement": cluster_agreement,
    "sharing": partial(means, "papers/sharing"),
    "sharing_seeds": partial(means, "papers/sharing_seeds"),
    "related_targets": partial(by_pair, "papers/related_targets", with_chrf=True),
    "distant_targets": partial(by_pair, "papers/distant_targets", with_chrf=True),
}
