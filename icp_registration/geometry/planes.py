"""The planes through many small sets of points at once, from the sets' moments.

A batch is one flat array of fixed size, so that LLVM can see that its rows do not overlap, and fit
several planes with each instruction.
"""

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.compiled import compiled, inlined, vectorised
from icp_registration.geometry.neighbours import Moments

BATCH = 64
Plane = tuple[float, float, float, float, float, float]
"""A normal, and the points' RMS spread along their three axes, least first."""

_RESULTS = 10
_nodes = (1 + np.cos((np.arange(13) + 0.5) * np.pi / 13)) / 2
_THIRD = tuple(np.linalg.solve(np.vander(_nodes), np.cos(2 / 3 * np.arccos(_nodes))))
"""The polynomial that takes cos(φ/2) to cos(φ/3), to 1e-11. Trigonometry would not vectorise."""


@compiled
def new_batch() -> Floats:
    return np.empty((_RESULTS + 6) * BATCH)


@inlined
def put_moments(batch: Floats, place: int, sums: Moments) -> None:
    for row in range(_RESULTS):
        batch[np.uint64(row * BATCH + place)] = sums[row]


@inlined
def _at(batch: Floats, row: int, place: int) -> float:
    return batch[np.uint64(row * BATCH + place)]


@inlined
def count_at(batch: Floats, place: int) -> float:
    return _at(batch, 0, place)


@inlined
def plane_at(batch: Floats, place: int) -> Plane:
    normal = _at(batch, 10, place), _at(batch, 11, place), _at(batch, 12, place)
    return (*normal, _at(batch, 13, place), _at(batch, 14, place), _at(batch, 15, place))


@vectorised
def fit_planes(batch: Floats, count: int, flat: bool) -> None:
    """For the first `count` sets. Points on a line get a zero normal."""
    for i in range(min(count, BATCH)):
        share = 1 / max(_at(batch, 0, i), 1.0)
        x, y, z = _at(batch, 1, i) * share, _at(batch, 2, i) * share, _at(batch, 3, i) * share
        xx, xy = _at(batch, 4, i) * share - x * x, _at(batch, 5, i) * share - x * y
        xz, yy = _at(batch, 6, i) * share - x * z, _at(batch, 7, i) * share - y * y
        yz, zz = _at(batch, 8, i) * share - y * z, _at(batch, 9, i) * share - z * z
        if flat:  # A line in 2D is a wall: as tall as it is long, it has its normal in the plane.
            xz, yz, zz = 0.0, 0.0, xx + yy
        plane = _least_axis(xx, xy, xz, yy, yz, zz)
        for row in range(6):
            batch[(_RESULTS + row) * BATCH + i] = plane[row]


@inlined
def _least_axis(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> Plane:
    total = max(xx + yy + zz, 0.0)
    unit = 1 / total if total > 0 else 0.0
    xy, xz, yz = xy * unit, xz * unit, yz * unit
    xx, yy, zz = xx * unit - 1 / 3, yy * unit - 1 / 3, zz * unit - 1 / 3
    # The eigenvalues of this traceless matrix are −2·size·cos((φ + 2πk)/3) (Smith 1961).
    size = np.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    det = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    half = np.sqrt(min(max(0.5 - det / (4 * size * size * size + 1e-300), 0.0), 1.0))
    third = 0.0
    for factor in _THIRD:
        third = third * half + factor
    least, spread = -2 * size * third, size * np.sqrt(3 * max(1 - third * third, 0.0))
    # The eigenvector is the cross product of two rows of C − λI; the longest is the best.
    xx, yy, zz = xx - least, yy - least, zz - least
    nx, ny, nz = xy * yz - xz * yy, xz * xy - xx * yz, xx * yy - xy * xy
    cy, cx = xx * zz - xz * xz, yy * zz - yz * yz
    if cy > nz and cy >= cx:
        nx, ny, nz = xz * yz - xy * zz, cy, ny
    elif cx > nz:
        nx, ny, nz = cx, xz * yz - xy * zz, nx
    length = np.sqrt(nx * nx + ny * ny + nz * nz)
    per_length = 1 / length if length > 1e-7 else 0.0
    rest = 1 / 3 - least / 2
    return (
        nx * per_length,
        ny * per_length,
        nz * per_length,
        np.sqrt(max(1 / 3 + least, 0.0) * total),
        np.sqrt(max(rest - spread, 0.0) * total),
        np.sqrt((rest + spread) * total),
    )
