"""Spreading independent rows over threads. Compiled passes release the GIL."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

CHUNK = 4096
"""Fixed, so that the number of threads cannot change a result."""


def in_chunks(work: Callable[[slice], T], count: int, threads: int, chunk: int = CHUNK) -> list[T]:
    """The results of `work` on each chunk of `count` rows, in order."""
    chunks = [slice(start, start + chunk) for start in range(0, max(count, 1), chunk)]
    if threads == 1 or len(chunks) == 1:
        return [work(rows) for rows in chunks]
    return list(_pool(threads).map(work, chunks))


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "icp")
