"""What is measured, and in which order."""

from dataclasses import dataclass

BATCH_TOKENS = 8192


@dataclass(frozen=True)
class Row:
    job: str
    system: str  # `ours` or `stock`, and then any of `lora`, `float32`, `small-batches`, `compiled` and `graphs`
    gibibytes: int  # a generous guess at its GPU memory with the default batch, which says what may start beside it

    @property
    def name(self) -> str:
        return f"{self.job}/{self.system}"

    @property
    def is_stock(self) -> bool:
        return self.system.startswith("stock")

    @property
    def compiles(self) -> bool:
        return self.has("compiled") or self.has("graphs")

    def has(self, variant: str) -> bool:
        return variant in self.system.split("+")


@dataclass(frozen=True)
class Settings:
    batch_tokens: int = BATCH_TOKENS  # for training. Fine-tuning has half as many.
    timed_seconds: float = 2.0
    is_tiny: bool = False  # whether models and data are so small that a CPU can try the code


ROWS = [
    Row("train-base", "stock", 10),
    Row("train-base", "ours", 7),
    Row("train-small", "stock", 7),
    Row("train-small", "ours", 5),
    Row("fine-tune-600m", "stock", 31),
    Row("fine-tune-600m", "ours", 20),
    Row("fine-tune-600m", "ours+lora", 10),
    Row("decode-base", "stock", 14),
    Row("decode-base", "stock+small-batches", 5),
    Row("decode-base", "ours", 14),
    Row("decode-base", "ours+float32", 22),
    Row("importance-base", "stock", 10),
    Row("importance-base", "ours", 7),
    Row("train-base", "ours+compiled", 7),
    Row("train-base", "stock+graphs", 8),
    Row("fine-tune-600m", "ours+compiled", 20),
    Row("fine-tune-600m", "stock+compiled", 24),
    Row("train-small", "ours+compiled", 4),
    Row("train-small", "stock+graphs", 5),
    Row("decode-base", "stock+compiled", 14),
    Row("importance-base", "stock+compiled", 7),
    Row("train-base", "stock+compiled", 7),
    Row("train-small", "stock+compiled", 5),
]


def in_starting_order(rows: list[Row], processes: int) -> list[Row]:
    """Return the rows with those that compile last, so that the quick ones are sure to be measured.

    If there are processes to spare, the first two that compile start at once, and so have all of the time.
    """
    compiling = [row for row in rows if row.compiles]
    early = 2 if processes >= 4 else 0
    return [*compiling[:early], *(row for row in rows if not row.compiles), *compiling[early:]]
