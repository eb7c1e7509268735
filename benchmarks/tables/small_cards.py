"""Tables of fine-tuning large models in little memory."""

from benchmarks.tables.formatting import Table, read_result


def low_rank() -> Table:
    table = [["t5-small on Multi30k en:de, 150 steps", "chrF", "BLEU"]]
    for name, scores in read_result("quality/low_rank").items():
        table.append([name.capitalize(), f"{scores['chrf']:.1f}", f"{scores['bleu']:.1f}"])
    return table


def step_memory() -> Table:
    table = [["Fine-tuning", "Card, GiB", "Parts per batch", "Peak, GiB", "Estimate, GiB"]]
    for name, found in read_result("speed/step_memory").items():
        sizes = [f"{found[kind]:.1f}" for kind in ("counted GiB", "estimated GiB")]
        table.append([name, str(found["card GiB"]), str(found["parts"]), *sizes])
    return table


TABLES = {"low_rank": low_rank, "step_memory": step_memory}
