"""A setting of the C library's memory allocator, for programs that own their process."""

import ctypes
import sys

# These are the numbers of two options in malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3


def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory for reuse.

    By default it returns large blocks to the system at once, and every training step faults their pages in again.
    """
    if sys.platform != "linux":
        return
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is not None:
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # glibc allows no more.
        mallopt(_TRIM_THRESHOLD, 1 << 30)
