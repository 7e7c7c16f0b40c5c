"""The search shares its work out itself, and keeps the matrix library to one thread.

Its products are many and small. Shared out by the library, they took seven times as long on a busy
machine, where each waited for a thread that was not running.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits


def one_blas_thread() -> threadpool_limits:
    return threadpool_limits(1, "blas")


def in_parallel[T, R](work: Callable[[T], R], parts: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [*pool.map(work, parts)]
