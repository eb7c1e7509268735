"""A rough estimate of how fast a machine trains. It chooses the defaults; a run's number of steps is timed."""

from dataclasses import dataclass

import torch

from hf_mlmt.hardware import has_fast_bfloat16, quickest_precision

CPU_THREAD_FLOPS, MOST_USEFUL_THREADS = 5e10, 16
GPU_FLOPS, FLOAT32_GPU_FLOPS = 2e13, 3e12  # with quick half precision, and without
BFLOAT16_SPEEDUP = 5  # of a CPU's matrix products, and of nothing else
# What is no matrix product costs a token about as much as so many weights, and more for each piece in the softmax.
OVERHEAD_WEIGHTS, OVERHEAD_WEIGHTS_PER_PIECE = 400_000, 70
SECONDS_PER_BATCH = 0.05  # spent in Python and the optimizer, however few tokens a batch has


@dataclass(frozen=True)
class Speed:
    flops: float  # that one process sustains
    product_speedup: float = 1
    processes: int = 1

    @staticmethod
    def of(device: torch.device, processes: int) -> "Speed":
        """Return the estimate for so many processes on such a device."""
        if device.type != "cpu":
            flops = FLOAT32_GPU_FLOPS if quickest_precision(device) == "float32" else GPU_FLOPS
            return Speed(flops, processes=processes)
        flops = CPU_THREAD_FLOPS * min(MOST_USEFUL_THREADS, torch.get_num_threads())
        return Speed(flops, BFLOAT16_SPEEDUP if has_fast_bfloat16(device) else 1, processes)

    def tokens_per_minute(self, weights: int, pieces: int, batch_tokens: int) -> float:
        """Return the target tokens of all processes, if a token passes through so many weights and pieces' logits."""
        overhead = OVERHEAD_WEIGHTS + OVERHEAD_WEIGHTS_PER_PIECE * pieces
        seconds_per_token = 6 * (weights / self.product_speedup + overhead) / self.flops
        return 60 * self.processes / (seconds_per_token + SECONDS_PER_BATCH / batch_tokens)
