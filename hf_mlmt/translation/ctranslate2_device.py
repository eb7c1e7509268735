"""Where CTranslate2 runs, and in which precision."""

import ctypes
import logging
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, files
from typing import Any

import torch

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import has_accelerator

log = logging.getLogger(__name__)

CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
CUBLAS_PACKAGE = "nvidia-cublas-cu12"


def compute_type(dtype: torch.dtype, quantization: str, device: str, device_index: int) -> str:
    """Return CTranslate2's name for running an export in a precision. Weights in int8 stay in int8."""
    import ctranslate2

    precision = str(dtype).removeprefix("torch.")
    name = f"int8_{precision}" if quantization == "int8" else precision
    if name not in ctranslate2.get_supported_compute_types(device, device_index):
        processor = "CPU" if device == "cpu" else "GPU"
        raise UserError(f"CTranslate2 cannot run in {name} on this {processor}. Leave out --precision.")
    return name


def device_options() -> dict[str, Any]:
    """Return the arguments of `ctranslate2.Translator` for this process's own GPU, or else for the CPU."""
    if has_accelerator() and torch.cuda.is_available():
        if _load_cublas():
            return {"device": "cuda", "device_index": torch.cuda.current_device()}
        log.warning(f"CTranslate2 runs on the CPU, since it finds no cuBLAS 12. pip install {CUBLAS_PACKAGE} adds it.")
    # One batch on each core is faster than all cores on one batch.
    return {"device": "cpu", "inter_threads": torch.get_num_threads(), "intra_threads": 1}


def _load_cublas() -> bool:
    """CTranslate2 would miss cuBLAS only in its first product, and does not look for it among pip's packages."""
    places = [CUBLAS]
    with suppress(PackageNotFoundError):
        places += [str(file.locate()) for file in files(CUBLAS_PACKAGE) or () if file.name == CUBLAS]
    for place in places:
        with suppress(OSError):
            ctypes.CDLL(place, ctypes.RTLD_GLOBAL)
            return True
    return False
