"""What the machine can do, and which processes share the work."""

from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path
from statistics import median
from time import perf_counter

import psutil
import torch
from accelerate import PartialState

from hf_mlmt.launcher import is_set, refuse_sharding
from hf_mlmt.model.decoding.memory import free_gpu_memory
from hf_mlmt.settings.inherited import WAITING_SECONDS
from hf_mlmt.storage.locks import claim

PRODUCTS_PER_ROUND = 16  # Waiting for the device after so many adds little to their time.
_CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def has_accelerator() -> bool:
    """Return whether there is a GPU or another accelerator that this process may use."""
    return torch.accelerator.is_available() and not is_set("ACCELERATE_USE_CPU")


def processes(cpu: bool = False, timeout: int = WAITING_SECONDS) -> PartialState:
    """Return this process and its peers. The first call joins them into a group, and so settles the timeout."""
    refuse_sharding()
    # Without `cpu=True`, Accelerate would not join CPU processes.
    return PartialState(cpu=cpu or not has_accelerator(), timeout=timedelta(seconds=timeout))


def claim_for_all(folder: Path, marker: str) -> AbstractContextManager[None]:
    """Lock a folder on behalf of all processes. The first process holds the lock, since it writes the shared files."""
    return claim(folder, marker) if processes().is_main_process else nullcontext()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether a device has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def quickest_precision(device: torch.device) -> str:
    """Return the fastest precision to train in. NVIDIA's cards have fast float16 from compute capability 7 on."""
    if has_fast_bfloat16(device):
        return "bfloat16"
    if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7:
        return "float16"
    return "float32"


def matrix_flops(device: torch.device, dtype: torch.dtype, seconds: float = 1.0) -> float:
    """Multiply large matrices for about so long, and return the operations per second that the device sustained."""
    size = 256 if device.type == "cpu" else 4096
    # Constant values would draw less power, and so run faster. The run's own random numbers are left alone.
    matrix = torch.randn(size, size, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    product = torch.empty_like(matrix)

    def timed(products: int) -> float:
        started = perf_counter()
        for _ in range(products):
            torch.mm(matrix, matrix, out=product)
        product[0, 0].item()  # This waits for the device.
        return perf_counter() - started

    timed(1)  # The first product also loads the library.
    rounds = [timed(PRODUCTS_PER_ROUND)]
    while sum(rounds) < seconds:
        rounds.append(timed(PRODUCTS_PER_ROUND))
    return PRODUCTS_PER_ROUND * 2 * size**3 / median(rounds)


def free_memory(device: torch.device) -> int:
    """Return the bytes that this process can still take on a device, within the limit of its container."""
    if device.type == "cuda":
        return free_gpu_memory(device)
    free = psutil.virtual_memory().available
    limit = _CONTAINER_MEMORY_LIMIT.read_text().strip() if _CONTAINER_MEMORY_LIMIT.exists() else ""
    if limit.isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def gibibytes(size: float) -> str:
    """Return a number of bytes as text."""
    return f"{size / 2**30:.1f} GiB"
