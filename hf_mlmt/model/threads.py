"""Threads that each take work of their own, for a model whose operations are too small to keep several cores busy."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch

WIDEST_PARALLEL_MODEL = 384  # in a wider one the cores share each product well
MOST_THREADS = 8  # with more, they mostly wait for Python's lock


@cache
def worker_pool(workers: int, threads: int) -> ThreadPoolExecutor:
    """Start the worker threads, and divide torch's own threads between them."""
    pool = ThreadPoolExecutor(workers)
    all_started = Barrier(workers)  # so that no thread takes two of the calls below

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(threads // workers)
        all_started.wait()

    list(pool.map(start, range(workers)))
    torch.set_num_threads(threads)  # the last value set is also the default of threads to come
    return pool
