"""A rough estimate of how fast a machine trains. It only chooses defaults: a run's number of steps is timed."""

from dataclasses import dataclass

CPU_THREAD_FLOPS = 5e10
GPU_FLOPS = 2e13  # with fast half precision
FLOAT32_GPU_FLOPS = 3e12
# The work that is no matrix product costs a token about as much as this many weights,
# and some more for each subword in the softmax.
OVERHEAD_WEIGHTS = 400_000
OVERHEAD_WEIGHTS_PER_SUBWORD = 70
SECONDS_PER_BATCH = 0.05  # spent in Python and in the optimizer, however few tokens a batch has


@dataclass(frozen=True)
class Speed:
    flops: float  # that one process sustains
    product_speedup: float = 1  # of the matrix products alone, through bfloat16
    processes: int = 1
    on_cpu: bool = True

    def tokens_per_minute(self, weights: int, subwords: int, batch_tokens: int) -> float:
        """Return the target tokens of all processes, if a token passes through so many weights and logits."""
        overhead = OVERHEAD_WEIGHTS + OVERHEAD_WEIGHTS_PER_SUBWORD * subwords
        seconds_per_token = 6 * (weights / self.product_speedup + overhead) / self.flops
        return 60 * self.processes / (seconds_per_token + SECONDS_PER_BATCH / batch_tokens)
