"""A setting of the C library's memory allocator, for programs that own their process."""

import ctypes
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system at once, so that every step would fault their pages in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # its maximum
        mallopt(_TRIM_THRESHOLD, 1 << 30)
