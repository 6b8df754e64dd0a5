"""What the benchmarks share: one thread, fair timing, and Markdown tables."""

import os
import time

import numpy as np

_CORES = sorted(os.sched_getaffinity(0))


def use_cores(count):
    """Pin every thread, so that no library gains from a pool that it was not asked to use."""
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
        os.sched_setaffinity(int(thread), _CORES[-count:])


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def timed(function, *arguments, repeats=3):
    """The result, and the shortest of some runs in milliseconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
    return result, 1e3 * min(times)
