"""LAS and LAZ, through laspy."""

import contextlib
import struct
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import laspy
import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Coordinates, Floats
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import (
    COLOR,
    POINT,
    Columns,
    are_whole,
    cloud_from_columns,
    columns_from_cloud,
    flattened,
    unit_colors,
)

_BACKEND = laspy.LazBackend.Lazrs
_BYTES_PER_READ = 1 << 25
_EXACT = "exact_"
"""Marks an extra field with values that the standard field of that name cannot hold."""
_PREAMBLE = struct.Struct("<4s92xII")  # The signature, where the points start, how many records.
_VARIABLE_RECORD_BYTES = 54
_FIRST_LAYERED_FORMAT, _BASIC_LAYERS = 6, 9
_RETURNS = ("return_number", "number_of_returns")  # Both are one for a single echo.


def read(file: BinaryIO) -> Cloud:
    size = records.bytes_left(file)
    _check_preamble(file, size)
    with _as_value_errors():
        reader = laspy.open(file, closefd=False, laz_backend=_BACKEND, read_evlrs=False)
    header = reader.header
    count, point_size = header.point_count, header.point_format.size
    needed = 0 if header.are_points_compressed else count * point_size
    records.check_room(count, needed, size - header.offset_to_point_data)
    if header.are_points_compressed and count:
        _check_chunks(file, size, header)
    # In pieces, so that memory follows the points that are there and not the header's claim.
    pieces: dict[str, list[NDArray[Any]]] = {axis: [np.empty(0)] for axis in POINT}
    with _as_value_errors():
        for points in reader.chunk_iterator(_BYTES_PER_READ // point_size):
            for name in header.point_format.dimension_names:
                name = name.lower() if name in ("X", "Y", "Z") else name
                pieces.setdefault(name, []).append(_lean(np.array(points[name])))
    columns = {name: _lean(np.concatenate(pieces.pop(name))) for name in list(pieces)}
    return cloud_from_columns(_in_use(columns, header.point_format))


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    finite = np.isfinite(cloud.points).all(axis=1)
    if not finite.all():
        lost = len(cloud) - np.count_nonzero(finite)
        warnings.warn(f"LAS cannot hold NaN: {lost:,} no-returns are left out", stacklevel=3)
        cloud = cloud.select(np.flatnonzero(finite))
    columns = flattened(columns_from_cloud(cloud))
    header = laspy.LasHeader(version="1.4", point_format=6 if cloud.colors is None else 7)
    header.offsets, header.scales = _grid(cloud.points)
    if cloud.colors is not None:
        sixteen_bits = np.round(unit_colors(cloud.colors) * 65535.0).astype(np.uint16)
        columns.update(zip(COLOR, sixteen_bits.T, strict=True))
    for name in _RETURNS:
        columns.setdefault(name, np.ones(len(cloud), np.uint8))
    standard = {dimension.name: dimension for dimension in header.point_format.dimensions}
    for name in list(columns)[3:]:
        if name in standard and _fits(columns[name], standard[name]):
            columns[name] = columns[name].astype(standard[name].dtype or np.uint8)
            continue
        extra = _EXACT + name if name in standard else name
        if len(extra.encode()) > 32:
            raise ValueError(f"a LAS field's name has 32 bytes at most, so shorten {name!r}")
        columns[extra] = columns.pop(name)
        header.add_extra_dim(laspy.ExtraBytesParams(extra, columns[extra].dtype))
    data = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    for name, values in columns.items() if len(cloud) else ():
        data[name] = values.astype(np.float64) if name in POINT else values
    with laspy.LasWriter(file, header, suffix == ".laz", _BACKEND, closefd=False) as writer:
        writer.write_points(data.points)


@contextlib.contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # The LAZ decoder's panics do not derive from Exception.
        raise ValueError(f"the file is truncated or damaged: {error}") from error


def _check_preamble(file: BinaryIO, size: int) -> None:
    """laspy loops over as many records as the header claims, even past the file's end."""
    signature, start, count = _PREAMBLE.unpack(file.read(_PREAMBLE.size).ljust(_PREAMBLE.size))
    if signature != b"LASF":
        raise ValueError("it is not a LAS file: it does not begin with LASF")
    if not count * _VARIABLE_RECORD_BYTES <= start <= size:
        raise ValueError("the file is truncated or damaged: its header is longer than the file")
    file.seek(0)


def _check_chunks(file: BinaryIO, size: int, header: laspy.LasHeader) -> None:
    """The LAZ decoder allocates for any claimed number of chunks, and aborts if that fails."""
    start = file.tell()
    table = int.from_bytes(file.read(8), "little", signed=True)
    if table <= start:  # A writer that could not seek puts the table's place at the end.
        file.seek(size - 8)
        table = int.from_bytes(file.read(8), "little", signed=True)
    if not start < table <= size - 8:
        raise ValueError("the file is truncated: the table that ends a LAZ file is missing")
    file.seek(table + 4)
    if int.from_bytes(file.read(4), "little") > size:
        raise ValueError("the file is damaged: it claims more chunks than it has bytes")
    if header.point_format.id >= _FIRST_LAYERED_FORMAT:
        _check_layers(file, start + 8, table, header)
    file.seek(start)


def _check_layers(file: BinaryIO, place: int, end: int, header: laspy.LasHeader) -> None:
    """It allocates for each layer's claimed size too. Those follow a chunk's first point."""
    form, points = header.point_format, 0
    optional = {"red", "nir", "wavepacket_index"} & set(form.standard_dimension_names)
    sizes = struct.Struct(f"<{form.size}xI{_BASIC_LAYERS + len(optional) + form.num_extra_bytes}I")
    while points < header.point_count:
        file.seek(place)
        count, *layers = sizes.unpack(file.read(sizes.size).ljust(sizes.size))
        place, points = place + sizes.size + sum(layers), points + count
        if place > end:
            raise ValueError("the file is truncated or damaged: a chunk is longer than the file")


def _lean(values: NDArray[Any]) -> NDArray[Any]:
    """Most standard fields are zero throughout, and need no memory."""
    return values if values.any() else np.broadcast_to(values.dtype.type(0), values.shape)


def _in_use(columns: Columns, point_format: laspy.PointFormat) -> Columns:
    """Every point has all standard fields, so one that is zero throughout was not measured."""
    unused = set(point_format.standard_dimension_names)
    if "red" in columns:
        colors = np.stack([columns[name] for name in COLOR])
        # Eight-bit colours are stored unscaled by many programs, and scaled by 257 by others.
        if colors.max() <= 255 or not (colors % 257).any():
            columns.update(zip(COLOR, colors.astype(np.uint8), strict=True))
        unused -= set(COLOR) if colors.any() else set()
    if all((columns[name] == 1).all() for name in _RETURNS if name in columns):
        columns = {name: values for name, values in columns.items() if name not in _RETURNS}
    used = {name: values for name, values in columns.items() if name not in unused or values.any()}
    return {name.removeprefix(_EXACT): values for name, values in used.items()}


def _grid(points: Coordinates) -> tuple[Floats, Floats]:
    """The offsets, and the finest decimal step at which 32-bit integers span the cloud."""
    if len(points) == 0:
        return np.zeros(3), np.full(3, 1e-3)
    low, high = points.min(axis=0).astype(np.float64), points.max(axis=0).astype(np.float64)
    step = 10.0 ** np.ceil(np.log10(max((high - low).max() / 4e9, 1e-12)))
    return np.round((low + high) / 2 / step) * step, np.full(3, step)


def _fits(values: NDArray[Any], dimension: laspy.DimensionInfo) -> bool:
    if dimension.kind == laspy.DimensionKind.FloatingPoint:
        return True
    return dimension.name not in "XYZ" and are_whole(values, int(dimension.min), int(dimension.max))
