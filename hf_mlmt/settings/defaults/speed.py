"""A rough estimate of how fast a machine trains. It only chooses defaults: a run's number of steps is timed."""

from dataclasses import dataclass, replace

from hf_mlmt.settings.defaults.rounding import two_digits

CPU_THREAD_FLOPS = 5e10
GPU_FLOPS = 2e13  # stands in for a measurement where there is no budget in minutes, and so no default follows it
# Training sustains about this share of what an accelerator does in large matrix products alone.
SHARE_OF_MATRIX_SPEED = 1 / 3
SHARE_IN_ENCODING = 0.8  # the same for a text encoder's forward pass on a CPU
WIDE_PRODUCT_SPEEDUP = 1.5  # of a text encoder's matrix products over those of a small model
# The work that is no matrix product costs a token about as much as this many weights,
# and some more for each subword in the softmax.
OVERHEAD_WEIGHTS = 400_000
OVERHEAD_WEIGHTS_PER_SUBWORD = 70
SECONDS_PER_BATCH = 0.05  # spent in Python and in the optimizer on a CPU, however few tokens a batch has
# The time that the host takes to launch an accelerator's step, fitted to steps of 5 and 6 layers on an H100.
HOST_SECONDS_PER_BATCH = 0.02
HOST_SECONDS_PER_LAYER = 0.009


@dataclass(frozen=True)
class Speed:
    flops: float  # that one process sustains
    product_speedup: float = 1  # of the matrix products alone, through bfloat16
    processes: int = 1
    on_cpu: bool = True
    measurement: str = ""  # a sentence on what was measured, if anything was

    @staticmethod
    def measured(matrix_flops: float, precision: str, processes: int = 1) -> "Speed":
        """Return the speed of accelerators that each multiply large matrices so fast."""
        flops = two_digits(matrix_flops)  # Further digits would be noise.
        measurement = _measurement(flops, precision)
        return Speed(SHARE_OF_MATRIX_SPEED * flops, 1, processes, on_cpu=False, measurement=measurement)

    def with_products_at(self, matrix_flops: float, precision: str) -> "Speed":
        """Return a CPU's speed if it multiplies matrices so fast. That says nothing of its other work."""
        flops = two_digits(matrix_flops)
        speedup = SHARE_IN_ENCODING * flops / (WIDE_PRODUCT_SPEEDUP * self.flops)
        return replace(self, product_speedup=speedup, measurement=_measurement(flops, precision))

    @property
    def encoding_flops(self) -> float:
        """What all processes together sustain in a text encoder's layers."""
        return WIDE_PRODUCT_SPEEDUP * self.flops * self.product_speedup * self.processes

    def explained(self, reason: str) -> str:
        """Return the reason for a default that follows the speed, with the measurement."""
        return f"{reason} {self.measurement}".strip()

    def tokens_per_minute(self, weights: int, subwords: int, batch_tokens: int, layers: int = 0) -> float:
        """Return the target tokens of all processes, if a token passes through so many weights, logits and layers."""
        seconds_per_token = self._seconds_per_token(weights, subwords)
        if self.on_cpu:
            return 60 * self.processes / (seconds_per_token + SECONDS_PER_BATCH / batch_tokens)
        # The host and the accelerator work at the same time, so the slower one sets the pace.
        return 60 * self.processes / max(seconds_per_token, _host_seconds(layers) / batch_tokens)

    def tokens_during_launch(self, weights: int, subwords: int, layers: int) -> float:
        """Return the tokens that an accelerator trains on while the host launches one batch."""
        return _host_seconds(layers) / self._seconds_per_token(weights, subwords)

    def _seconds_per_token(self, weights: int, subwords: int) -> float:
        overhead = OVERHEAD_WEIGHTS + OVERHEAD_WEIGHTS_PER_SUBWORD * subwords
        return 6 * (weights / self.product_speedup + overhead) / self.flops


def _measurement(flops: float, precision: str) -> str:
    return f"The device multiplied matrices at {flops / 1e12:,g} TFLOP/s in {precision}."


def _host_seconds(layers: int) -> float:
    return HOST_SECONDS_PER_BATCH + HOST_SECONDS_PER_LAYER * layers
