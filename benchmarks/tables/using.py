"""Tables of what a finished model is used for."""

from collections.abc import Callable

from benchmarks.tables.formatting import Table, read_result


def glossary() -> Table:
    table = [["200 terms into German", "Respected without the glossary", "With it", "Other lines that stay the same"]]
    for model, result in read_result("using/glossary").items():
        shares = [result[key] for key in ("respected without the glossary", "respected", "unchanged")]
        table.append([model, *(f"{share:.1%}" for share in shares)])
    return table


def confidence() -> Table:
    table = [["Model and test set", "Weights", "Spearman", "Worst tenth found"]]
    for name, result in read_result("using/confidence")["test sets"].items():
        own = result["confidence"]
        baseline = result["mean log-probability"]
        spearman = f"{own['spearman']:.2f} ({baseline['spearman']:.2f})"
        found = f"{own['worst_found']:.0%} ({baseline['worst_found']:.0%})"
        table.append([name, "fitted" if result["fitted"] else "general", spearman, found])
    return table


TABLES: dict[str, Callable[[], Table]] = {"glossary": glossary, "confidence": confidence}
