"""Tables of the benchmarks that measure translation quality."""

from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

from benchmarks.tables.formatting import Table, read_result
from benchmarks.tables.studies import marked


def fine_tuning() -> Table:
    result = read_result("quality/fine_tuning")
    labels = {
        "the script": "A tuned `Seq2SeqTrainer` script",
        "ours, a third of the time": "`mlmt train`, in a third of the time",
        "ours, equal time": "`mlmt train`, in the same time",
    }
    table = [["Test chrF", "Minutes", "German", "French", "Czech", "Mean"]]
    for key, label in labels.items():
        run = result[key]
        scores = [f"{run['chrf'][language]:.1f}" for language in ("de", "fr", "cs")]
        table.append([label, f"{run['minutes']:.1f}", *scores, f"{run['mean chrf']:.1f}"])
    return table


def _runs_by_budget(recipe: str) -> list[tuple[str, dict[str, Any]]]:
    runs = read_result(f"quality/{recipe}")
    return sorted(runs.items(), key=lambda item: item[1]["minutes of the command"])


def budgets(recipe: str, mark: str = "") -> Table:
    """Return a row for each time budget that a recipe of `budgets/` was trained with."""
    table = [["Budget", "Model width", "Target tokens, millions", f"BLEU{mark}", f"chrF{mark}"]]
    for budget, run in _runs_by_budget(recipe):
        tokens = f"{run['target_tokens'] / 1e6:.1f}"
        table.append([budget, str(run["d_model"]), tokens, f"{run['bleu']:.1f}", f"{run['chrf']:.1f}"])
    return table


def distant() -> Table:
    table = [["Pair", "Budget", "BLEU", "chrF"]]
    for budget, run in _runs_by_budget("distant"):
        for pair, scores in run["pairs"].items():
            table.append([marked(pair), budget, f"{scores['bleu']:.1f}", f"{scores['chrf']:.1f}"])
    return table


def tuned_search() -> Table:
    table = [["Budget", "BLEU, plain search", "BLEU, tuned", "chrF, plain search", "chrF, tuned"]]
    for budget, run in _runs_by_budget("americas"):
        plain = run["with the plain search"]
        scores = [plain["bleu"], run["bleu"], plain["chrf"], run["chrf"]]
        table.append([budget, *(f"{score:.1f}" for score in scores)])
    return table


def defaults() -> Table:
    result = read_result("quality/defaults")
    labels = {
        "1,000 pieces": "A vocabulary of 1,000 subwords",
        "the default vocabulary": "The default vocabulary",
        "and subword sampling": "Adding subword sampling",
        "and the sampled softmax": "Adding the sampled softmax (the defaults)",
        "and both directions": "Adding reversed pairs",
    }
    table = [["Settings", "Steps", "BLEU", "chrF"]]
    for key, label in labels.items():
        run = result[key]
        table.append([label, f"{run['steps']:,}", f"{run['bleu']:.1f}", f"{run['chrf']:.1f}"])
    return table


def noise() -> Table:
    result = read_result("quality/noise")

    def over_seeds(key: str) -> str:
        scores = result[key]["by seed"].values()
        return f"{result[key]['mean']:.1f} ({min(scores):.1f}–{max(scores):.1f})"

    return [
        ["Test BLEU", "Default settings", "`data.keep_noisy=true`"],
        ["Clean corpus, mean and range of three seeds", over_seeds("clean"), over_seeds("clean, all kept")],
        ["Noisy corpus, one seed", f"{result['noisy']:.1f}", f"{result['noisy, all kept']:.1f}"],
    ]


def noise_filter() -> Table:
    result = read_result("quality/noise")
    table = [["Kind", "Dropped"]]
    for kind, share in result["share found"].items():
        table.append([f"Pairs with a {kind} target", f"{share:.0%}"])
    table.append(["Good pairs of the noisy corpus", str(result["good pairs dropped"])])
    table.append(["Pairs of the clean corpus", str(result["dropped of the clean corpus"])])
    return table


def back_translation() -> Table:
    table = [["Test BLEU", "Parallel text alone", "With `data.monolingual`"]]
    for budget, scores in read_result("quality/back_translation").items():
        table.append([budget, f"{scores['parallel alone']:.1f}", f"{scores['with monolingual text']:.1f}"])
    return table


def gpu_batches() -> Table:
    runs = read_result("quality/gpu_batches")
    split = runs.pop("split")
    table = [["Run", "Model width", "Batch tokens", "Steps", f"BLEU on {split}"]]
    for label, run in runs.items():
        table.append([label, str(run["d_model"]), f"{run['batch_tokens']:,}", str(run["steps"]), f"{run['bleu']:.1f}"])
    return table


def protection() -> Table:
    result = read_result("quality/real_text")["t5-small"]
    table = [["t5-small", "Protected", "`--no-protect`"]]
    for kind in ("placeholders", "URLs", "e-mail addresses", "code", "emoji", "tags", "numbers"):
        shares = result[kind]
        table.append([f"Intact {kind}", f"{shares['through']:.0%}", f"{shares['unprotected']:.0%}"])
    return table


def trimming() -> Table:
    table = [["t5-small", "Subwords", "BLEU", "chrF"]]
    for label, scores in read_result("quality/trimming").items():
        table.append([label.capitalize(), f"{scores['pieces']:,}", f"{scores['bleu']:.1f}", f"{scores['chrf']:.1f}"])
    return table


def protection_cost() -> Table:
    result = read_result("quality/real_text")["t5-small"]
    table = [["t5-small on plain text", "Protected", "`--no-protect`"]]
    for label in ("BLEU on Multi30k", "BLEU on NTREX"):
        table.append([label, f"{result[label]['protected']:.2f}", f"{result[label]['unprotected']:.2f}"])
    shares = result["share of chrF in capitals"]
    table.append(["Share of chrF kept in capitals", f"{shares['protected']:.0%}", f"{shares['unprotected']:.0%}"])
    return table


def helper_ranking() -> Table:
    rankings = read_result("quality/helpers")["rankings"]
    labels = {
        "mlmt helpers": "`mlmt helpers`",
        "with an encoder": "`mlmt helpers --model` XLM-R: distance and size",
        "all four terms": "The terms of both together",
        "encoder alone": "Distance in XLM-R alone",
        "overlap alone": "Shared letter sequences alone",
        "size alone": "Corpus size alone",
        "chance": "Chance",
    }
    table = [["Ranked by", "Mean regret in BLEU", "NDCG@3"]]
    for key, label in labels.items():
        table.append([label, f"{rankings[key]['regret']:.2f}", f"{rankings[key]['ndcg at 3']:.2f}"])
    return table


def helper_regrets() -> Table:
    result = read_result("quality/helpers")
    table = [["Language", *result["regret by language"]]]
    for label, key in {"Regret": "regret by language", "With XLM-R": "regret by language with the encoder"}.items():
        table.append([label, *(f"{regret:.2f}" for regret in result[key].values())])
    return table


def source_parts() -> Table:
    result = read_result("quality/source_parts")
    table = [["Encoder", "Parameters, millions", "Dev loss", "BLEU", "chrF", "Pairs with the higher chrF"]]
    labels = {"shared": "Shared", "own parts": "With differences for each source"}
    for key, other in zip(labels, reversed(labels), strict=True):
        run = result[key]
        means = [fmean(scores[metric] for scores in run["pairs"].values()) for metric in ("bleu", "chrf")]
        wins = sum(scores["chrf"] > result[other]["pairs"][pair]["chrf"] for pair, scores in run["pairs"].items())
        figures = [run["parameters"] / 1e6, run["dev_loss"], *means]
        table.append([labels[key], *(f"{figure:.2f}" for figure in figures), str(wins)])
    return table


TABLES: dict[str, Callable[[], Table]] = {
    "source_parts": source_parts,
    "fine_tuning": fine_tuning,
    "vietnamese": partial(budgets, "vietnamese"),
    "americas": partial(budgets, "americas"),
    "galician": partial(budgets, "galician", mark="†"),
    "distant": distant,
    "tuned_search": tuned_search,
    "defaults": defaults,
    "noise": noise,
    "noise_filter": noise_filter,
    "back_translation": back_translation,
    "gpu_batches": gpu_batches,
    "protection": protection,
    "protection_cost": protection_cost,
    "trimming": trimming,
    "helper_ranking": helper_ranking,
    "helper_regrets": helper_regrets,
}
