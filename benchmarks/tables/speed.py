"""Tables of the benchmarks that measure speed and memory."""

from benchmarks.tables.formatting import Table, read_result, with_range

MACHINES = {"A": "avx2", "B": "avx512"}  # A result file is named for its machine's instruction set.


def _median(figure: float | dict[str, float]) -> float:
    """Machine B's training result has only the medians of most figures."""
    return figure["median"] if isinstance(figure, dict) else figure


def training() -> Table:
    table = [["Target tokens per second", "Usual Marian", "Tuned Marian", "hf_mlmt", "hf_mlmt over tuned Marian"]]
    for machine, instructions in MACHINES.items():
        result = read_result(f"speed/training-{instructions}")
        speeds = {name: f"{_median(speed):,.0f}" for name, speed in result["tokens per second"].items()}
        for precision, ratio in result["ours over stock at its best"].items():
            usual = speeds["usual"] if precision == "float32" else ""
            label = f"Machine {machine}, {precision}"
            stock = speeds[f"stock {precision}"]
            table.append([label, usual, stock, speeds[f"ours {precision}"], with_range(ratio, 2)])
    return table


def share_of_peak() -> Table:
    table = [["Machine", "Peak of matrix products, GFLOP/s", "Share that training reaches"]]
    for machine, instructions in MACHINES.items():
        result = read_result(f"speed/training-{instructions}")
        for precision, peak in result["peak GFLOP/s"].items():
            share = _median(result["our share of the peak"][precision])
            table.append([f"{machine}, {precision}", f"{_median(peak):.0f}", f"{share:.0%}"])
    return table


def memory() -> Table:
    table = [["Peak memory", "Stock Marian", "hf_mlmt", "Ratio"]]
    for label, peaks in read_result("speed/memory").items():
        medians = [f"{peaks[system]['median']:,.0f}" for system in ("stock", "ours")]
        table.append([label, *medians, with_range(peaks["ours over stock"], 2)])
    return table


def large_model() -> Table:
    result = read_result("speed/large_model")
    labels = {
        "stock": "Stock Transformers",
        "ours": "hf_mlmt",
        "ours, trimmed": f"hf_mlmt, trimmed to {result['pieces after trimming']:,} subwords",
    }
    table = [["System", "Target tokens per second", "Peak MiB"]]
    for key, label in labels.items():
        table.append([label, f"{result[key]['tokens per second']:.0f}", f"{result[key]['peak MiB']:,}"])
    return table


def routing() -> Table:
    results = [read_result(f"speed/routing-{instructions}") for instructions in MACHINES.values()]
    labels = {"copies": "a copy each", "5 groups": "copies in 5 groups", "plan": "a uniform plan"}
    stages = ("forward and backward", "with Muon")
    table = [["Target languages"]]
    for machine in MACHINES:
        table[0] += [f"{machine}, {stage}" for stage in stages]
    for languages, comparison in results[0].items():
        for kind, label in labels.items():
            if f"{kind}, with Muon" not in comparison["share of full"]:
                continue
            row = [f"{languages}, {label}"]
            for result in results:
                shares = result[languages]["share of full"]
                row += [with_range(shares[f"{kind}, {stage}"], 2) for stage in stages]
            table.append(row)
    return table


def importance() -> Table:
    result = read_result("speed/importance")
    speeds = result["sentences per second"]
    return [
        ["Method", "Sentences per second", "Speed-up", "Largest difference in a score"],
        ["One sentence at a time", f"{speeds['loop']['median']:.0f}", "", ""],
        [
            "`mlmt analyze`",
            f"{speeds['batched']['median']:.0f}",
            with_range(result["batched over the loop"], 1),
            f"{result['largest difference']:.5f}",
        ],
    ]


def decoding() -> Table:
    result = read_result("speed/decoding")
    labels = {
        "stock generate": "Stock `generate`",
        "our generate": "hf_mlmt's `generate`",
        "torch engine": "The pipeline",
        "CTranslate2 float32": "CTranslate2",
        "CTranslate2 int8": "CTranslate2, int8",
        "mlmt translate": "`mlmt translate`",
    }
    table = [["Engine"]]
    for model in result:
        table[0] += [f"{model}: sentences per second", "Speed-up", "Lines equal to stock's"]
    for engine, label in labels.items():
        row = [label]
        for figures in result.values():
            same_lines = figures["share of lines as stock's"][engine]
            speed = figures["sentences per second"][engine]["median"]
            row += [f"{speed:.1f}", with_range(figures["over stock"][engine], 1), f"{same_lines:.1%}"]
        table.append(row)
    return table


def markup() -> Table:
    result = read_result("speed/markup")
    tags = result.pop("tags")
    table = [[f"{tags:,} tags in one line", "Seconds", "Times as long as a tenth of the tags"]]
    for shape, figures in result.items():
        growth = with_range(figures["times as long as a tenth"], 1)
        table.append([shape.capitalize(), f"{figures['seconds']:.1f}", growth])
    return table


def scale() -> Table:
    result = read_result("speed/scale")
    table = [["Pairs per direction", "Cache", "Seconds to the first step", "Peak MiB"]]
    for corpus in (result["a tenth"], result["all"]):
        for start, cache in {"first start": "empty", "second start": "filled"}.items():
            seconds = f"{corpus[start]['seconds to the first step']:.0f}"
            table.append([f"{corpus['pairs per direction']:,}", cache, seconds, f"{corpus[start]['peak MiB']:,}"])
    return table


def streaming() -> Table:
    table = [["Lines translated", "Peak MiB"]]
    for label, figures in read_result("speed/scale")["translate"].items():
        lines = int(label.removesuffix(" lines"))
        table.append([f"{lines:,}", str(figures["peak MiB"])])
    return table


def fixed_shapes() -> Table:
    result = read_result("speed/fixed_shapes")
    padding = result["padding"]
    differences = result["largest relative difference"]
    return [
        ["Measure", "Result"],
        ["Compiled graphs", str(result["graphs"])],
        ["Batches that fit no shape", str(result["batches that fit no shape"])],
        ["Padding in the tokens that pass through the weights", f"{padding['matrices of tokens']:.1%}"],
        ["Padding in attention's scores", f"{padding['grids of attention']:.0%}"],
        [
            "Padding in the copies' products, on a card without a grouped product",
            f"{padding['tiles of copies, without a grouped product']:.0%}",
        ],
        ["Largest relative difference from the eager loss", f"{differences['loss']:.0e}"],
        ["Largest relative difference from the eager gradient", f"{differences['gradient']:.0e}"],
    ]


def optimizer_operations() -> Table:
    operations = read_result("speed/host")["operations per step at the width of NLLB-600M"]
    table = [["Depth", *(f"`{optimizer}`" for optimizer in operations)]]
    for depth in operations["muon"]:
        table.append([depth, *(str(counts[depth]) for counts in operations.values())])
    return table


def loader() -> Table:
    table = [["Batch tokens", "Subword sampling", "Reversed pairs", "Million target tokens per second"]]
    for run in read_result("speed/host")["loader"].values():
        millions = {name: speed / 1e6 for name, speed in run["target tokens per second"].items()}
        shares = [f"{run['subword_dropout']:g}", f"{run['reversed_share']:g}"]
        table.append([f"{run['batch_tokens']:,}", *shares, with_range(millions, 1)])
    return table


TABLES = {
    "fixed_shapes": fixed_shapes,
    "optimizer_operations": optimizer_operations,
    "loader": loader,
    "training": training,
    "share_of_peak": share_of_peak,
    "memory": memory,
    "large_model": large_model,
    "routing": routing,
    "importance": importance,
    "decoding": decoding,
    "markup": markup,
    "scale": scale,
    "streaming": streaming,
}
