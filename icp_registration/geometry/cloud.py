"""A point cloud, and the check that turns a user's array into one."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icp_registration.arrays import Coordinates, Mask
from icp_registration.compiled import compiled, frozen
from icp_registration.geometry import se3

MAX_POINTS = 200_000_000
"""Larger clouds are refused, by the engine and by every reader."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points with optional attributes, one row for each point. No-returns may be among them."""

    points: Coordinates
    """(N, 3) float32 or float64. (N, 2) is accepted and gets z = 0."""
    normals: Coordinates | None = None
    """(N, 3)."""
    colors: NDArray[Any] | None = None
    """(N, 3) red, green and blue: uint8, uint16, or floats from 0 to 1."""
    intensity: NDArray[Any] | None = None
    """(N,), in the sensor's own unit."""
    fields: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Any other attributes by name, such as `ring` or `timestamp`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", _checked_points(self.points))
        count = len(self.points)
        for name, shape in ("normals", (count, 3)), ("colors", (count, 3)), ("intensity", (count,)):
            if getattr(self, name) is not None:
                values = np.asarray(getattr(self, name))
                if values.shape != shape:
                    raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
                object.__setattr__(self, name, values)
        object.__setattr__(self, "fields", {n: np.atleast_1d(v) for n, v in self.fields.items()})
        for name, values in self.fields.items():
            if len(values) != count:
                raise ValueError(f"field {name!r} has {len(values)} values for {count} points")

    def __len__(self) -> int:
        return len(self.points)

    def select(self, rows: NDArray[Any] | slice) -> "Cloud":
        """The points that a mask, indices or a slice pick, with all their attributes."""
        attributes = (self.normals, self.colors, self.intensity)
        normals, colors, intensity = (None if a is None else a[rows] for a in attributes)
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Cloud(self.points[rows], normals, colors, intensity, fields)

    def transformed(self, transform: ArrayLike) -> "Cloud":
        """The cloud moved by a 4×4 transform (3×3 in 2D), in float64. No-returns become NaN."""
        transform = se3.checked(transform, "transform", scaled=True)
        points = se3.apply(transform, self.points)
        points[~returns(self.points)] = np.nan
        normals = self.normals
        if normals is not None:
            turn = se3.from_parts(se3.rigid(transform)[:3, :3], np.zeros(3))
            normals = se3.apply(turn, normals).astype(np.result_type(normals, np.float32))
        return dataclasses.replace(self, points=points, normals=normals)


CloudLike = Cloud | ArrayLike


def as_cloud(cloud: CloudLike) -> Cloud:
    """Accept a `Cloud` or any (N, 3) or (N, 2) array."""
    return cloud if isinstance(cloud, Cloud) else Cloud(cloud)  # type: ignore[arg-type]


def returns(points: Coordinates) -> Mask:
    """Which points are measurements: finite, within 1e15, and not one of several at (0, 0, 0)."""
    return _returns(frozen(points).reshape(-1))


@compiled
def _returns(xyz: Coordinates) -> Mask:
    valid = np.empty(len(xyz) // 3, np.bool_)
    zeros = np.int32(0)
    for i in range(len(valid)):
        size = abs(xyz[3 * i]) + abs(xyz[3 * i + 1]) + abs(xyz[3 * i + 2])
        # Beyond the limit, squared distances would overflow float32. NaN fails both tests.
        valid[i] = (size > 0) & (size < np.float32(1e15))
        zeros = np.int32(zeros + (size == 0))
    for i in range(len(valid) if zeros == 1 else 0):
        valid[i] |= xyz[3 * i] == xyz[3 * i + 1] == xyz[3 * i + 2] == 0
    return valid


def _checked_points(given: ArrayLike) -> Coordinates:
    points = np.asarray(given)
    if points.dtype.kind not in "fiu":
        raise ValueError(f"points must be an (N, 3) or (N, 2) array of numbers, not {points.dtype}")
    if points.shape == (0,):
        points = points.reshape(0, 3)
    if points.ndim != 2 or points.shape[1] not in (2, 3):
        hint = ""
        if points.ndim == 2 and points.shape[0] in (2, 3):
            hint = ": transpose it, so that each row is a point"
        elif points.ndim == 2 and points.shape[1] > 3:
            hint = ": pass points[:, :3] if the first columns are x, y and z"
        raise ValueError(f"points must have shape (N, 3) or (N, 2), not {points.shape}{hint}")
    if len(points) > MAX_POINTS:
        raise ValueError(f"a cloud may have {MAX_POINTS:,} points at most, not {len(points):,}")
    if points.dtype not in (np.float32, np.float64):
        points = points.astype(np.float64)
    if points.shape[1] == 2:
        points = np.column_stack([points, np.zeros(len(points), points.dtype)])
    return points
