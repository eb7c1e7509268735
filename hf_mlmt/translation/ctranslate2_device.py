"""Where CTranslate2 runs."""

import ctypes
import logging
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, files

import torch

from hf_mlmt.hardware import has_accelerator

log = logging.getLogger(__name__)

CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
CUBLAS_PACKAGE = "nvidia-cublas-cu12"


def device_options() -> dict[str, str | int]:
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
