"""PCD, the Point Cloud Library's format, in all three encodings.

NumPy and the LZF library do the decoding. pypcd4 is the tests' oracle but cannot do this job: it
refuses headers older than 0.7, returns a truncated binary file as a smaller cloud, and scrambles
compressed fields that hold several values.
"""

import struct
from typing import BinaryIO

import numpy as np

from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import (
    COLOR,
    Columns,
    cloud_from_columns,
    columns_from_cloud,
    columns_from_records,
    unit_colors,
)

ENCODINGS = ("binary", "ascii", "binary_compressed")

_TYPES = {"f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
_PADDING = "_ "  # With a space, it cannot be the start of a real field's name.
_SIZES = struct.Struct("<II")
_LZF_BEST_RATIO = 88  # A three-byte back reference stands for 264 bytes at most.

Header = dict[str, list[str]]


def read(file: BinaryIO) -> Cloud:
    header = _read_header(file)
    fields, count = _fields(header), _point_count(header)
    encoding = " ".join(header["DATA"]).lower()
    if encoding == "ascii":
        columns = columns_from_records(records.read_ascii(file, fields, count))
        if any(line.strip(b"\0\x1a \t\r\n") for line in file):
            raise ValueError(f"it holds more than the {count:,} points that its header gives")
    elif encoding == "binary":
        dtype = records.record_type(fields)
        columns = columns_from_records(records.read_binary(file, dtype, count))
    elif encoding == "binary_compressed":
        columns = _read_compressed(file, fields, count)
    else:
        raise ValueError(f"DATA must be one of {', '.join(ENCODINGS)}, not {encoding[:40]!r}")
    return cloud_from_columns({n: v for n, v in columns.items() if not n.startswith(_PADDING)})


def write(file: BinaryIO, cloud: Cloud, encoding: str) -> None:
    columns = columns_from_cloud(cloud, ("normal_x", "normal_y", "normal_z"))
    if cloud.colors is not None:
        # PCL reads only packed colour. Finer colours keep their own fields beside it.
        if columns["red"].dtype == np.uint8:
            columns = {name: values for name, values in columns.items() if name not in COLOR}
        red, green, blue = np.round(unit_colors(cloud.colors) * 255).astype(np.uint32).T
        columns["rgb"] = red << 16 | green << 8 | blue
    arrays = columns.values()
    header = {
        "VERSION": ["0.7"],
        "FIELDS": list(columns),
        "SIZE": [str(values.itemsize) for values in arrays],
        "TYPE": [values.dtype.kind.upper() for values in arrays],
        "COUNT": [str(values.shape[1] if values.ndim > 1 else 1) for values in arrays],
        "WIDTH": [str(len(cloud))],
        "HEIGHT": ["1"],
        "VIEWPOINT": ["0 0 0 1 0 0 0"],
        "POINTS": [str(len(cloud))],
        "DATA": [encoding],
    }
    file.write("".join(f"{key} {' '.join(words)}\n" for key, words in header.items()).encode())
    writers = (records.write_binary, records.write_ascii, _write_compressed)
    writers[ENCODINGS.index(encoding)](file, columns)


def _read_header(file: BinaryIO) -> Header:
    header = {}
    for key, *words in records.header_lines(file):
        header[key.upper()] = words
        if key.upper() == "DATA":
            return header
    raise ValueError("it is truncated or not a PCD file: no DATA line ends its header")


def _fields(header: Header) -> list[records.Field]:
    """Old headers say COLUMNS for FIELDS, and leave out what is the same as for one float32."""
    names = header.get("FIELDS", header.get("COLUMNS"))
    if not names:
        raise ValueError("the header has no FIELDS line")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    lines = {key: header.get(key, [default] * len(names)) for key, default in defaults.items()}
    for key, words in lines.items():
        if len(words) != len(names):
            raise ValueError(f"the header has {len(names)} FIELDS but {len(words)} values of {key}")
    fields: list[records.Field] = []
    for name, kind, size, word in zip(names, *lines.values(), strict=True):
        if kind.lower() + size not in _TYPES:
            raise ValueError(f"field {name!r} has an unknown type: TYPE {kind!r}, SIZE {size!r}")
        if count := records.whole_number(word, f"the COUNT of {name!r}"):
            unique = f"{_PADDING}{len(fields)}" if name == "_" else name
            fields.append((unique, f"<{kind.lower()}{size}", (count,) if count > 1 else ()))
    return fields


def _point_count(header: Header) -> int:
    given = {
        key: records.whole_number(" ".join(header[key]), key)
        for key in ("WIDTH", "HEIGHT", "POINTS")
        if key in header
    }
    counts = {given["POINTS"]} if "POINTS" in given else set()
    if "WIDTH" in given:
        counts.add(given["WIDTH"] * given.get("HEIGHT", 1))
    if not counts:
        raise ValueError("the header has neither POINTS nor WIDTH")
    if len(counts) > 1:
        raise ValueError(f"the header's WIDTH × HEIGHT is not its POINTS: {given}")
    return counts.pop()


def _read_compressed(file: BinaryIO, fields: list[records.Field], count: int) -> Columns:
    """The compressed block holds all values of the first field, then of the second, and so on."""
    import lzf

    dtype = records.record_type(fields)
    if count == 0:
        return columns_from_records(np.empty(0, dtype))
    records.check_room(count, _SIZES.size, records.bytes_left(file))
    packed_size, size = _SIZES.unpack(file.read(_SIZES.size))
    records.check_room(count, packed_size, records.bytes_left(file))
    if size != count * dtype.itemsize:  # PCL leaves padding out of the block.
        dtype = records.record_type([f for f in fields if not f[0].startswith(_PADDING)])
    if size != count * dtype.itemsize or size > packed_size * _LZF_BEST_RATIO:
        raise ValueError(f"the compressed data's size does not fit the header's {count:,} points")
    try:
        block = lzf.decompress(file.read(packed_size), size)
    except ValueError:
        block = None
    if block is None or len(block) != size:
        raise ValueError("the compressed data is damaged")
    return {
        name: np.frombuffer(block, kind, count, offset * count)
        for name, (kind, offset, *_) in (dtype.fields or {}).items()
    }


def _write_compressed(file: BinaryIO, columns: Columns) -> None:
    import lzf

    if sum(values.nbytes for values in columns.values()) > 2e9:
        raise ValueError("binary_compressed holds 2 GB at most: use the binary encoding")
    block = b"".join(values.tobytes() for values in columns.values())
    # Data that does not compress grows by one byte in 32.
    packed = lzf.compress(block, len(block) + len(block) // 16 + 64) if block else b""
    file.write(_SIZES.pack(len(packed), len(block)) + packed)
