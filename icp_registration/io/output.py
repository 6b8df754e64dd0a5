"""Writing files so that nothing is lost: never half of one, and never over an input."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has finished without error."""
    target = _writable_target(path)
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise, before any work is done, if an output cannot be written or would replace an input."""
    existing_inputs = [path for path in inputs if path.exists()]
    targets = set()
    for output in outputs:
        target = _writable_target(output)
        if target.exists() and any(target.samefile(path) for path in existing_inputs):
            raise ValueError(f"{output} is an input and is never overwritten: choose another name")
        if target in targets:
            raise ValueError(f"{output} is named for two outputs")
        targets.add(target)


def _writable_target(path: Path) -> Path:
    """Where `path` leads. Replacing a link, a device or a read-only file would destroy it."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise PermissionError(f"cannot write {path}: permission denied")
    return target
