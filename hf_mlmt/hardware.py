"""What the machine can do, and who else is running."""

import os
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from pathlib import Path

import psutil
import torch
from accelerate import PartialState

from hf_mlmt.storage.locks import claim

WAITING_SECONDS = 6 * 3600  # the others wait while the first process reads a corpus and learns its vocabulary


def has_accelerator() -> bool:
    """Return whether there is a GPU or the like, and it may be used."""
    return torch.accelerator.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() not in ("1", "true")


def processes(cpu: bool = False, timeout: int = WAITING_SECONDS) -> PartialState:
    """Return this process and its peers. The first call joins them into a group, and so settles the timeout."""
    # Without `cpu=True`, Accelerate would not join CPU processes.
    return PartialState(cpu=cpu or not has_accelerator(), timeout=timedelta(seconds=timeout))


def claim_for_all(folder: Path, marker: str) -> AbstractContextManager[None]:
    """Have the first process hold the folder. It is the one to write what all share."""
    return claim(folder, marker) if processes().is_main_process else nullcontext()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether a device has bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def quickest_precision(device: torch.device) -> str:
    """Return the precision to train in. NVIDIA's cards have quick float16 from compute capability 7 on."""
    if has_fast_bfloat16(device):
        return "bfloat16"
    return "float16" if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7 else "float32"


def free_memory(device: torch.device) -> int:
    """Return the bytes that this process can still take on a device, within the limit of its container."""
    if device.type == "cuda":
        return (
            torch.cuda.mem_get_info(device)[0]
            + torch.cuda.memory_reserved(device)
            - torch.cuda.memory_allocated(device)
        )
    free, limit = psutil.virtual_memory().available, Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free


def gibibytes(size: float) -> str:
    """Return a number of bytes as text."""
    return f"{size / 2**30:.1f} GiB"
