"""The most operations per second that the card can do in the precision that training uses."""

import re
from dataclasses import dataclass

import torch

from benchmarks.common.measuring import DEVICE, clock
from hf_mlmt.hardware import quickest_precision

# NVIDIA's teraflops in half precision with float32 sums and no sparsity, by a pattern for the end of the card's name.
# A part of a card, whose name goes on with `MIG`, matches none.
TERAFLOPS = {
    r"H100 80GB HBM3|H200": 989,
    r"H[12]00 NVL": 835,
    r"H100 PCIe": 756,
    r"L40S": 362,
    r"A100[- ]\S+( PCIe)?": 312,
    r"RTX 4090": 165,
    r"A10|V100-SXM2-\d+GB": 125,
    r"L4": 121,
    r"RTX 3090": 71,
    r"T4": 65,
}
PRODUCTS = 10


@dataclass(frozen=True)
class Peak:
    flops: float
    source: str


def peak_of(card: str) -> Peak:
    """Return a known card's peak, or else measure the device."""
    for pattern, teraflops in TERAFLOPS.items():
        if re.search(rf" ({pattern})$", card):
            return Peak(teraflops * 1e12, "the maker's figure for this card")
    precision = quickest_precision(DEVICE)
    size = 8192 if DEVICE.type == "cuda" else 256
    matrix = torch.randn(size, size, device=DEVICE, dtype=getattr(torch, precision))
    seconds = []
    for _ in range(PRODUCTS):
        started = clock()
        matrix @ matrix
        seconds.append(clock() - started)
    return Peak(2 * size**3 / min(seconds), f"measured on a product of {size} x {size} matrices in {precision}")
