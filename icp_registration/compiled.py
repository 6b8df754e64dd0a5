"""The one way in which loops are compiled and cached."""

import contextlib
import functools
import glob
import hashlib
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import ArrayLike, DTypeLike, NDArray

from icp_registration import lanes

F = TypeVar("F", bound=Callable[..., Any])

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In compiled code `int` leaves an unsigned value unsigned, and sums with it turn to floats."""


def compiled(function: F) -> F:
    """Compile `function` on its first call, cache it on disk, and run it without the GIL."""
    return _compile(function)


def vectorised(function: F) -> F:
    """As `compiled`, but sums may be reordered, which lets LLVM use vector registers."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def inlined(function: F) -> F:
    """A per-point helper. Pasting it into its callers spares the reference counting of a call."""
    return _compile(function, inline="always")


def frozen(array: ArrayLike, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A contiguous, read-only view. Any other mix of the two would be compiled separately."""
    plain = np.ascontiguousarray(array, dtype)
    view = plain.view() if plain.flags.aligned else plain.copy()
    view.setflags(write=False)
    return view


def _compile(function: F, **settings: Any) -> F:
    # Numba names a cache entry by the function and checks only that function's own file, so it
    # would keep stale machine code after an edit to a callee elsewhere, or for NUMBA_BOUNDSCHECK.
    function.__qualname__ += _callee_fingerprint(function.__module__)
    settings |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    jit = functools.partial(numba.njit, function, **settings)
    try:
        dispatcher = jit(cache=True)
    except RuntimeError:
        warnings.warn(
            "icp_registration cannot cache its compiled code, so every start is slow."
            " Set NUMBA_CACHE_DIR to a writable folder.",
            stacklevel=1,
        )
        return jit()
    installed = Path(function.__code__.co_filename).with_name("__pycache__")
    _adopt(installed, Path(dispatcher.stats.cache_path))
    return dispatcher


@functools.cache
def _adopt(installed: Path, cache: Path) -> None:
    """Copy what was compiled at install time, since Numba reads no cache that it cannot write."""
    for index in installed.glob("*.nbi") if installed != cache else ():
        known = cache / index.name
        if known.exists() and known.stat().st_mtime >= index.stat().st_mtime:
            continue
        # The index comes last, and each file at once: another process may be reading.
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=cache) as partial:
            for file in *installed.glob(glob.escape(index.stem) + ".*.nbc"), index:
                Path(shutil.copy2(file, partial)).replace(cache / file.name)


@functools.cache
def _callee_fingerprint(module_name: str) -> str:
    """A hash of this file, `lanes`, and those from which the module imports compiled functions."""
    imported = {v.__module__ for v in vars(sys.modules[module_name]).values() if is_jitted(v)}
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(lanes.__file__).read_bytes())
    digest.update(bytes(bool(numba.config.BOUNDSCHECK)))
    for name in sorted(imported - {module_name}):
        digest.update(Path(str(sys.modules[name].__file__)).read_bytes())
        digest.update(_callee_fingerprint(name).encode())
    return "_" + digest.hexdigest()[:8]
