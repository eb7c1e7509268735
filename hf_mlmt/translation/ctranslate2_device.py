"""Where CTranslate2 runs, and in which precision."""

import ctypes
import logging
import os
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, files
from typing import Any

import ctranslate2

from hf_mlmt.errors import UserError
from hf_mlmt.launcher import is_set

log = logging.getLogger(__name__)

CUBLAS = "cublas64_12.dll" if sys.platform == "win32" else "libcublas.so.12"
CUBLAS_PACKAGE = "nvidia-cublas-cu12"


def open_model(folder: str, precision: str, quantization: str) -> ctranslate2.Translator:
    """Load one of an export's models. The precision `auto` is the export's own."""
    options = device_options()
    if precision != "auto":
        device = options["device"]
        options["compute_type"] = compute_type(precision, quantization, device, options.get("device_index", 0))
    threads = _cpu_threads()
    try:
        return ctranslate2.Translator(folder, **options)
    except (RuntimeError, ValueError) as error:
        raise UserError(f"CTranslate2 cannot load {folder}: {error}") from None
    finally:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)  # Loading sets OpenMP's count, which is torch's too.


def compute_type(precision: str, quantization: str, device: str, device_index: int) -> str:
    """Return CTranslate2's name for running an export in a precision. Weights in int8 stay in int8."""
    name = f"int8_{precision}" if quantization == "int8" else precision
    if name not in ctranslate2.get_supported_compute_types(device, device_index):
        processor = "CPU" if device == "cpu" else "GPU"
        raise UserError(f"CTranslate2 cannot run in {name} on this {processor}. Leave out --precision.")
    return name


def has_gpu() -> bool:
    """Return whether there is a GPU that this process may use."""
    return not is_set("ACCELERATE_USE_CPU") and ctranslate2.get_cuda_device_count() > 0


def device_options() -> dict[str, Any]:
    """Return the arguments of `ctranslate2.Translator` for this process's own GPU, or else for the CPU."""
    if has_gpu():
        if _load_cublas():
            torch = sys.modules.get("torch")  # Only a program that uses torch has chosen a GPU with it.
            index = torch.cuda.current_device() if torch and torch.cuda.is_available() else 0
            return {"device": "cuda", "device_index": index}
        log.warning(f"CTranslate2 runs on the CPU, since it finds no cuBLAS 12. pip install {CUBLAS_PACKAGE} adds it.")
    # One batch on each core is faster than all cores on one batch.
    return {"device": "cpu", "inter_threads": _cpu_threads(), "intra_threads": 1}


def _cpu_threads() -> int:
    """Return as many threads as torch takes, or would take."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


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
