"""The vertices of a PLY file, ASCII or binary of either byte order. Faces are passed over.

NumPy does the decoding. No permissive library does this job: plyfile is GPL, and trimesh refuses
binary meshes with mixed polygons and takes longer to import than an alignment takes to run.
"""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import (
    are_whole,
    cloud_from_columns,
    columns_from_cloud,
    columns_from_records,
    flattened,
)

ENCODINGS = ("binary", "ascii")

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
_TYPES = {
    **{name: kind for kind, name in _TYPE_NAMES.items()},
    **{np.dtype(kind).name: kind for kind in (*_TYPE_NAMES, "i8", "u8")},
}


class _Property(NamedTuple):
    name: str
    kind: str
    length_kind: str | None
    """For a list, the type of the length that comes before its items."""


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    def scalars(self, order: str) -> list[records.Field]:
        return [(p.name, order + p.kind, ()) for p in self.properties if not p.length_kind]

    def has_lists(self) -> bool:
        return any(p.length_kind for p in self.properties)


def read(file: BinaryIO) -> Cloud:
    order, elements = _read_header(file)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise ValueError(f"it has no vertex element, only {names[:20]}")
    *before, vertex = elements[: names.index("vertex") + 1]
    records.check_count(vertex.count)
    before = [element for element in before if element.properties]
    if order == "=":
        vertices = _read_ascii(file, before, vertex)
    else:
        vertices = _read_binary(file, before, vertex, order)
    return cloud_from_columns(columns_from_records(vertices))


def write(file: BinaryIO, cloud: Cloud, encoding: str) -> None:
    columns = flattened(columns_from_cloud(cloud))
    lines = [
        "ply",
        f"format {'ascii' if encoding == 'ascii' else 'binary_little_endian'} 1.0",
        f"element vertex {len(cloud)}",
    ]
    for name, values in columns.items():
        if values.dtype.str[1:] not in _TYPE_NAMES:
            if not are_whole(values, -(2**53), 2**53):
                warnings.warn(f"PLY has no 64-bit integers: {name!r} is rounded", stacklevel=3)
            columns[name] = values.astype(np.float64)
        lines.append(f"property {_TYPE_NAMES[columns[name].dtype.str[1:]]} {name}")
    file.write("\n".join([*lines, "end_header\n"]).encode())
    if encoding == "ascii":
        records.write_ascii(file, columns)
    else:
        records.write_binary(file, columns)


def _read_header(file: BinaryIO) -> tuple[str, list[_Element]]:
    lines = records.header_lines(file)
    if [word.lower() for word in next(lines, [])] != ["ply"]:
        raise ValueError("it is not a PLY file: its first line is not `ply`")
    order = None
    elements: list[_Element] = []
    for words in lines:
        match [word.lower() for word in words]:
            case ["comment" | "obj_info", *_]:
                pass
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count]:
                elements.append(_Element(name, records.whole_number(count, "an element's count")))
            case ["property", "list", length, kind, _] if (
                elements and kind in _TYPES and _TYPES.get(length, "f")[0] != "f"
            ):
                elements[-1].properties.append(_Property(words[4], _TYPES[kind], _TYPES[length]))
            case ["property", kind, _, *_] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(" ".join(words[2:]), _TYPES[kind], None))
            case ["end_header"]:
                if order is None:
                    raise ValueError("the header has no format line")
                return order, elements
            case _:
                raise ValueError(f"the header is truncated or damaged at {' '.join(words)[:80]!r}")
    raise ValueError("the file is truncated: no end_header line ends its header")


def _read_ascii(file: BinaryIO, before: list[_Element], vertex: _Element) -> NDArray[np.void]:
    # A line takes a byte at least, which bounds a count too large for `islice`.
    skipped = min(sum(element.count for element in before), records.bytes_left(file))
    lines: Iterator[bytes] = itertools.islice(filter(bytes.strip, file), skipped, None)
    if vertex.has_lists():
        lines = (_line_without_lists(line, vertex) for line in lines)
    return records.read_ascii(lines, vertex.scalars("="), vertex.count)


def _line_without_lists(line: bytes, element: _Element) -> bytes:
    words, kept = line.split(), []
    for prop in element.properties:
        if words and prop.length_kind:
            del words[: 1 + int(words[0])]
        elif words:
            kept.append(words.pop(0))
    return b" ".join(kept + words)


def _read_binary(
    file: BinaryIO, before: list[_Element], vertex: _Element, order: str
) -> NDArray[np.void]:
    for element in before:
        _bytes_without_lists(file, element, order)
    dtype = records.record_type(vertex.scalars(order))
    if vertex.has_lists():
        return np.frombuffer(_bytes_without_lists(file, vertex, order), dtype)
    return records.read_binary(file, dtype, vertex.count)


def _bytes_without_lists(file: BinaryIO, element: _Element, order: str) -> bytearray:
    """Walk an element row by row, since a list's length is known only on reaching it."""
    steps = [(int(p.kind[1]), int((p.length_kind or "u0")[1])) for p in element.properties]
    smallest_row = sum(length_size or size for size, length_size in steps)
    spare = records.bytes_left(file) - element.count * smallest_row
    kept = bytearray()
    for _ in range(element.count):
        if spare < 0:
            break
        for size, length_size in steps:
            if length_size:
                length = int.from_bytes(file.read(length_size), "big" if order == ">" else "little")
                spare -= length * size
                file.seek(length * size if spare >= 0 else 0, 1)
            else:
                kept += file.read(size)
    if spare < 0:
        raise ValueError(f"the file is truncated within its {element.name!r} element")
    return kept
