"""PointCloud2 messages to clouds and back.

Any object with the message's attributes will do, so rclpy's and rosbags' messages both work.
"""

import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Coordinates, Floats
from icp_registration.geometry.cloud import MAX_POINTS, Cloud, returns

Message = Any
"""A message of rclpy or rosbags."""

MAX_BYTES = 2**32 - 1
"""A message counts its bytes in 32 bits."""

_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_DATATYPES = {code: datatype for datatype, code in _TYPES.items()}
_XYZ = ("x", "y", "z")
_NORMALS = (("normal_x", "normal_y", "normal_z"), ("nx", "ny", "nz"))


@dataclass(frozen=True)
class Field:
    name: str
    offset: int
    datatype: int
    count: int = 1


@dataclass(frozen=True, eq=False)
class Payload:
    """All of a PointCloud2 but its header."""

    height: int
    width: int
    fields: Sequence[Field]
    is_bigendian: bool
    point_step: int
    row_step: int
    data: "array.array[int]"
    is_dense: bool


def decode(message: Message) -> Cloud:
    """Every point of a message, no-returns included. A malformed message raises ValueError.

    Points and normals are contiguous copies. The other attributes are views of the message.
    """
    if message.height * message.width == 0:
        return Cloud(np.empty((0, 3), np.float32))
    columns = _columns(message, _point_bytes(message))
    points = _stacked([columns.pop(name) for name in _XYZ])
    names = _normal_names(columns)
    normals = _stacked([columns.pop(name) for name in names]) if names else None
    colors = intensity = None
    for name in "rgb", "rgba":
        if name in columns and columns[name].ndim == 1 and columns[name].itemsize == 4:
            channels = columns.pop(name)[:, None].view(np.uint8)
            colors = channels[:, 1:] if message.is_bigendian else channels[:, 2::-1]
    if "intensity" in columns and columns["intensity"].ndim == 1:
        intensity = columns.pop("intensity")
    return Cloud(points, normals, colors, intensity, columns)


def transformed(message: Message, cloud: Cloud, transform: Floats) -> Payload:
    """`message`, which decoded to `cloud`, with its points moved and its normals turned.

    No-returns become NaN. Every other byte of every point is kept, and so is the grid's shape.
    Padding after rows is left out, because RViz and sensor_msgs_py do not expect it.
    """
    data = array.array("B")
    data.frombytes(_point_bytes(message).data)
    moved = cloud.transformed(transform)
    if len(cloud):
        columns = _columns(message, np.frombuffer(data, np.uint8))
        for names, values in (_XYZ, moved.points), (_normal_names(columns), moved.normals):
            for axis, name in enumerate(names):
                columns[name][:] = np.asarray(values)[:, axis]
    return Payload(
        height=message.height,
        width=message.width,
        fields=_fields(message),
        is_bigendian=message.is_bigendian,
        point_step=message.point_step,
        row_step=message.width * message.point_step,
        data=data,
        is_dense=not np.isnan(moved.points[:, 0]).any(),
    )


def encode(cloud: Cloud) -> Payload:
    """A cloud as one row of tightly packed points, with all its numeric attributes."""
    points = _narrowed(cloud.points)
    columns: dict[str, NDArray[Any]] = dict(zip(_XYZ, points.T, strict=True))
    if cloud.normals is not None:
        columns.update(zip(_NORMALS[0], cloud.normals.astype(np.float32).T, strict=True))
    if cloud.colors is not None:
        columns["rgb"] = _packed_colors(cloud.colors)
    if cloud.intensity is not None:
        columns["intensity"] = cloud.intensity
    for name, values in cloud.fields.items():
        if values.dtype.kind in "biuf":
            columns.setdefault(name, values)
    layout = np.dtype([(name, _wire_type(v.dtype), v.shape[1:]) for name, v in columns.items()])
    size = len(cloud) * layout.itemsize
    if size > MAX_BYTES:
        raise ValueError(f"a PointCloud2 holds 4 GiB at most, and this cloud takes {size:,} bytes")
    data = array.array("B", [0]) * size
    records = np.frombuffer(data, layout)
    fields, offset = [], 0
    for name, values in columns.items():
        records[name], kind = values, layout[name]
        count = kind.itemsize // kind.base.itemsize
        fields.append(Field(name, offset, _DATATYPES[kind.base.str[1:]], count))
        offset += kind.itemsize
    is_dense = bool(np.isfinite(points).all())
    return Payload(1, len(cloud), fields, False, layout.itemsize, size, data, is_dense)


def same_content(first: Message, second: Message) -> bool:
    """Whether two messages hold the same cloud in the same frame, whatever their stamps."""

    def layout(m: Message) -> tuple[Any, ...]:
        sizes = m.height, m.width, m.point_step, m.row_step
        return m.header.frame_id, m.is_bigendian, sizes, _fields(m)

    return layout(first) == layout(second) and np.array_equal(_bytes(first), _bytes(second))


def _bytes(message: Message) -> NDArray[np.uint8]:
    return np.frombuffer(message.data, np.uint8)


def _fields(message: Message) -> list[Field]:
    return [Field(f.name, f.offset, f.datatype, f.count) for f in message.fields]


def _point_bytes(message: Message) -> NDArray[np.uint8]:
    """The bytes of all points, without whatever pads the rows."""
    data, height = _bytes(message), int(message.height)
    count, row = height * int(message.width), int(message.width) * int(message.point_step)
    if count > MAX_POINTS:
        raise ValueError(f"it claims {count:,} points, and the limit is {MAX_POINTS:,}")
    # Some publishers leave row_step unset. It is not needed where there is no room for padding.
    step = row if height <= 1 or len(data) == height * row else int(message.row_step)
    needed = (height - 1) * max(step, row) + row
    if len(data) < needed:
        raise ValueError(
            f"it is truncated: {message.height} × {message.width} points of {message.point_step}"
            f" bytes need {needed:,} bytes, but it has {len(data):,}"
        )
    if step < row:
        raise ValueError(f"its row_step of {step} is less than the {row} bytes of one row")
    return np.ascontiguousarray(np.ndarray((height, row), np.uint8, data, 0, (step, 1))).ravel()


def _columns(message: Message, data: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """A view of each field. One that cannot be read is passed over, unless it is x, y or z."""
    order, step = ">" if message.is_bigendian else "<", message.point_step
    points = message.height * message.width
    columns: dict[str, NDArray[Any]] = {}
    for field in message.fields:
        if field.name in columns or field.datatype not in _TYPES:
            continue
        kind, count = np.dtype(order + _TYPES[field.datatype]), max(field.count, 1)
        if field.offset + count * kind.itemsize <= step:
            view = np.ndarray((points, count), kind, data, field.offset, (step, kind.itemsize))
            columns[field.name] = view[:, 0] if count == 1 else view
    declared = [field.name for field in message.fields]
    for name in _XYZ:
        if name not in declared:
            raise ValueError(f"it has no field {name!r}; its fields are {declared[:20]}")
        if not _is_float(columns, name):
            raise ValueError(
                f"its field {name!r} must be one FLOAT32 or FLOAT64 within the point_step of {step}"
            )
    return columns


def _is_float(columns: Mapping[str, NDArray[Any]], name: str) -> bool:
    return name in columns and columns[name].ndim == 1 and columns[name].dtype.kind == "f"


def _normal_names(columns: Mapping[str, NDArray[Any]]) -> tuple[str, ...]:
    return next((names for names in _NORMALS if all(_is_float(columns, n) for n in names)), ())


def _stacked(columns: Sequence[NDArray[Any]]) -> Coordinates:
    stacked = np.empty((len(columns[0]), 3), f"f{max(column.itemsize for column in columns)}")
    if (triples := _triples(columns)) is not None:
        stacked.view(triples.dtype)[:, 0] = triples
        return stacked
    for axis, column in enumerate(columns):
        stacked[:, axis] = column
    return stacked


def _triples(columns: Sequence[NDArray[Any]]) -> NDArray[Any] | None:
    """Three like columns that lie side by side as one, which takes one pass over the message."""
    first, size = columns[0], columns[0].itemsize
    layout = [(column.dtype, column.ctypes.data - first.ctypes.data) for column in columns]
    if not first.dtype.isnative or layout != [(first.dtype, k * size) for k in range(3)]:
        return None
    side_by_side = np.lib.stride_tricks.as_strided(first, (len(first), 3), (*first.strides, size))
    return side_by_side.view(f"V{3 * size}")[:, 0]


def _narrowed(points: Coordinates) -> Coordinates:
    """Float32, which RViz and PCL expect, unless that would visibly round the points."""
    if points.dtype == np.float32:
        return points
    valid = points[returns(points)]
    # At 100 times its extent from the origin, float32 rounds a cloud by 6 parts in a million.
    if len(valid) and np.abs(valid).max() > min(100 * np.ptp(valid, axis=0).max(), 1e38):
        return points
    return points.astype(np.float32)


def _packed_colors(colors: NDArray[Any]) -> NDArray[np.float32]:
    """PCL's convention: 0x00RRGGBB in the bits of a float."""
    if colors.dtype.kind == "f":
        colors = np.rint(np.clip(np.nan_to_num(colors), 0, 1) * 255)
    elif colors.dtype == np.uint16:
        colors = colors >> 8
    red, green, blue = colors.astype(np.uint32).T
    return (red << 16 | green << 8 | blue).view(np.float32)


def _wire_type(kind: np.dtype[Any]) -> str:
    """The nearest type that PointField has: it lacks booleans, halves and 64-bit integers."""
    code = kind.str[1:]
    return "<" + (code if code in _DATATYPES else {"b1": "u1", "f2": "f4"}.get(code, "f8"))
