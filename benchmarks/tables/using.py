"""Tables of what a finished model is used for."""

from collections.abc import Callable

from benchmarks.tables.formatting import Table, read_result, with_range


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


def documents() -> Table:
    table = [["Format", "Times as long, with a model", "Without a model", "Segments per second, without a model"]]
    for suffix, result in read_result("using/documents").items():
        growth = [with_range(result[way]["times as long"], 1) for way in ("with a model", "without a model")]
        table.append([f"`.{suffix}`", *growth, f"{result['without a model']['segments per second']['median']:,.0f}"])
    return table


def serving() -> Table:
    table = [["Model, with 32 clients", "Times one request at a time", "Share of the speed on a file"]]
    for model, result in read_result("using/serving").items():
        share = result["share of a file's speed"]
        table.append([model, with_range(result["times one at a time"], 1), with_range(share, 2)])
    return table


TABLES: dict[str, Callable[[], Table]] = {table.__name__: table for table in (glossary, confidence, documents, serving)}
