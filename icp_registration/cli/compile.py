"""`icp compile`: fill the cache of compiled code, as a step of installing."""

import argparse
import compileall
import time
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The cache is beside the package if that is writable, or in NUMBA_CACHE_DIR if set."
    )


def run(args: argparse.Namespace) -> int:
    from icp_registration.warmup import warm_up

    started = time.perf_counter()
    compileall.compile_dir(Path(__file__).parents[1], quiet=2)
    warm_up()
    print(f"The engine is compiled and cached. That took {time.perf_counter() - started:.0f} s.")
    return 0
