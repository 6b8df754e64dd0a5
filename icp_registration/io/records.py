"""The body of a file whose header says how many records follow, and of what type."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from icp_registration.geometry.cloud import MAX_POINTS
from icp_registration.io.columns import POINT, Columns

MAX_HEADER_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 16
_ROWS_PER_WRITE = 1 << 16

Field = tuple[str, str, tuple[int, ...]]
"""A name, a NumPy type and the shape of one point's value."""


def header_lines(file: BinaryIO) -> Iterator[list[str]]:
    """The words of each line that has any. The caller stops at the header's last line."""
    while file.tell() < MAX_HEADER_BYTES and (line := file.readline(MAX_HEADER_BYTES)):
        if words := line.decode("utf-8-sig", errors="replace").split():
            yield words


def whole_number(word: str, meaning: str) -> int:
    if not re.fullmatch(r"[0-9]{1,30}", word):
        raise ValueError(f"the header gives {word[:40]!r} as {meaning}, not a whole number")
    return int(word)


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise ValueError(f"it claims {count:,} points, and the limit is {MAX_POINTS:,}")


def check_room(count: int, needed: int, available: int) -> None:
    """Refuse a claim of `count` points in `needed` bytes before anything is allocated for it."""
    check_count(count)
    if needed > available:
        raise ValueError(
            f"the file is truncated: {count:,} points need at least {needed:,} bytes,"
            f" but only {max(available, 0):,} are there"
        )


def record_type(fields: list[Field]) -> np.dtype[np.void]:
    names = [name for name, _, _ in fields]
    if len(set(names)) < len(names):
        raise ValueError(f"the header names a field twice: {names[:40]}")
    size = sum(np.dtype(kind).itemsize * (shape[0] if shape else 1) for _, kind, shape in fields)
    if not 0 < size <= MAX_RECORD_BYTES:
        raise ValueError(f"a point must have 1 to {MAX_RECORD_BYTES:,} bytes, not {size:,}")
    return np.dtype(fields)


def read_binary(file: BinaryIO, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
    check_room(count, count * dtype.itemsize, bytes_left(file))
    return np.fromfile(file, dtype, count)


def read_ascii(lines: Iterable[bytes], fields: list[Field], count: int) -> NDArray[np.void]:
    """The next `count` lines that are not blank. Memory follows what is there, not the claim."""
    check_count(count)
    # Many writers declare float32 and then print map coordinates that it cannot hold.
    dtype = record_type([(n, "f8" if n.lower() in POINT else k, s) for n, k, s in fields])
    rows = itertools.islice(filter(bytes.strip, lines), count)
    records = np.empty(0, dtype)
    if first := next(rows, None):
        try:
            records = np.loadtxt(itertools.chain([first], rows), dtype, comments=None, ndmin=1)
        except ValueError as error:
            cause = str(error).partition("; use `usecols`")[0]
            raise ValueError(f"the points are truncated or unlike the header: {cause}") from None
    if len(records) < count:
        raise ValueError(f"the file is truncated: it has {len(records):,} of {count:,} points")
    return records


def as_records(columns: Columns) -> NDArray[np.void]:
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(columns["x"]), dtype)
    for name, values in columns.items():
        records[name] = values
    return records


def write_binary(file: BinaryIO, columns: Columns) -> None:
    for block in _blocks(columns):
        file.write(as_records(block).tobytes())


def write_ascii(file: BinaryIO, columns: Columns, separator: str = " ") -> None:
    """One line for each point, with the digits that give each number back exactly."""
    for block in _blocks(columns):
        parts = [part for values in block.values() for part in np.atleast_2d(values.T)]
        line = separator.join("%.9g" if part.dtype == np.float32 else "%r" for part in parts) + "\n"
        cells = itertools.chain.from_iterable(zip(*(part.tolist() for part in parts), strict=True))
        file.write((line * len(parts[0]) % tuple(cells)).encode())


def _blocks(columns: Columns) -> Iterator[Columns]:
    for start in range(0, len(columns["x"]), _ROWS_PER_WRITE):
        yield {name: values[start : start + _ROWS_PER_WRITE] for name, values in columns.items()}
