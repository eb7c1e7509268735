"""What the machine can do, and who else is running."""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import torch
from accelerate import PartialState

from hf_mlmt.storage import claim


def has_accelerator() -> bool:
    return torch.accelerator.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() not in ("1", "true")


def processes(cpu: bool = False) -> PartialState:
    """This process and its peers. Without `cpu=True`, Accelerate would not join CPU processes into one group."""
    return PartialState(cpu=cpu or not has_accelerator())


def claim_for_all(folder: Path, marker: str) -> AbstractContextManager[None]:
    """The first process holds the folder, and is the one to write what all share."""
    return claim(folder, marker) if processes().is_main_process else nullcontext()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
