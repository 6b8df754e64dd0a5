"""The plane that fits around each point: its normal, and how thick and wide the patch is."""

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import (
    Moments,
    moments_within,
    new_ball,
    with_point,
    within,
)
from icp_registration.geometry.planes import (
    BATCH,
    count_at,
    fit_planes,
    new_batch,
    plane_at,
    put_moments,
)

# The columns of a patch table. The first three hold the normal, which is zero where too few
# points are near.
THICKNESS = 3
"""RMS distance of the neighbours from the plane."""
WIDTH = 4
"""Their RMS spread along the plane's narrower direction. Zero marks a row not yet filled."""
ROD = 5
"""One for a pole or a rail. Its normal is any direction across it, and its width is its length."""
COLUMNS = 6

_GROWTH, _GROWTH_STEPS = 1.6, 4
_ROOM, _MOST_SHRINKING = 512, 100
"""A ball that fills the room holds whichever points came first, so it shrinks until it does not."""
_NO_ROD = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@compiled
def fitted(tree: KdTree, rows: Indices, radius: float, flat: bool, table: Singles) -> Singles:
    """These rows of `table` as (6, N) columns. Those still empty are fitted first."""
    empty, count = np.empty(len(rows), np.uint32), 0
    for i in range(len(rows)):
        if table[np.uint32(rows[i]), WIDTH] == 0 and (i == 0 or rows[i] != rows[i - 1]):
            empty[count], count = rows[i], count + 1
    for start in range(0, count, BATCH):
        _fill(tree, empty[start : min(start + BATCH, count)], radius, flat, table)
    columns = np.empty((COLUMNS, len(rows)), np.float32)
    for i in range(len(rows)):
        for column in range(COLUMNS):
            columns[column, i] = table[np.uint32(rows[i]), column]
    return columns


@compiled
def _fill(
    tree: KdTree, rows: NDArray[np.uint32], radius: float, flat: bool, table: Singles
) -> None:
    """Fit one batch of rows, which it overwrites with those that need another round.

    The ball around a point grows until it holds a patch and not just a few points or a line, as it
    would on one ring of a LiDAR. A round line that never becomes a plane is a rod.
    """
    points, ball, batch = tree.points, new_ball(_ROOM), new_batch()
    rods = [_NO_ROD for _ in rows]
    reach, count = radius, len(rows)
    for step in range(_GROWTH_STEPS + 1):
        for k in range(count):
            x, y, z = points[rows[k], 0], points[rows[k], 1], points[rows[k], 2]
            sums, narrower = moments_within(tree, x, y, z, reach, ball), reach / 2
            while sums[0] >= _ROOM and narrower > reach / _MOST_SHRINKING:
                fewer = moments_within(tree, x, y, z, narrower, ball)
                sums, narrower = (fewer, narrower / 2) if fewer[0] >= _ROOM / 16 else (sums, 0.0)
            put_moments(batch, k, sums)
        fit_planes(batch, count, flat)
        growing = 0
        for k in range(count):
            row, rod, plane, found = rows[k], rods[k], plane_at(batch, k), False
            thickness, width, length = plane[3:]
            if count_at(batch, k) < (3 if flat else 4):
                plane = (0.0, 0.0, 0.0, reach, reach, reach)
            elif width < (0.5 if thickness > 0.5 * width else 0.3) * length:
                # A bent ring is a flat ribbon, or so sparse that only a wide ball finds it.
                rod = plane if thickness > 0.25 * width and reach < 2 * radius else rod
            elif count_at(batch, k) >= (4 if flat else 8):
                rod, found = rod if thickness > 0.25 * width else _NO_ROD, True
            if not found and step < _GROWTH_STEPS:
                rows[growing], rods[growing], growing = row, rod, growing + 1
                continue
            is_rod = rod[5] > 0
            nx, ny, nz, thickness, width, length = rod if is_rod else plane
            table[row, 0], table[row, 1], table[row, 2] = nx, ny, nz
            table[row, THICKNESS], table[row, ROD] = thickness, is_rod
            # Written last, as another thread may take the row for complete once it is set.
            table[row, WIDTH] = max(length if is_rod else width, 1e-30)
        reach, count = reach * _GROWTH, growing


@vectorised
def normals_of(points: Singles, neighbours: Indices, flat: bool) -> Singles:
    """The normal of each row of (N, K) neighbours."""
    normals, batch = np.empty((len(neighbours), 3), np.float32), new_batch()
    for start in range(0, len(neighbours), BATCH):
        count = min(BATCH, len(neighbours) - start)
        for place in range(count):
            own = np.uint32(neighbours[start + place, 0])
            sums: Moments = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
            for k in range(neighbours.shape[1]):
                row = np.uint32(neighbours[start + place, k])
                x, y = points[row, 0] - points[own, 0], points[row, 1] - points[own, 1]
                z = points[row, 2] - points[own, 2]
                sums = with_point(sums, 1.0, np.float64(x), np.float64(y), np.float64(z))
            put_moments(batch, place, sums)
        fit_planes(batch, count, flat)
        for place in range(count):
            for axis in range(3):
                normals[start + place, axis] = plane_at(batch, place)[axis]
    return normals


@compiled
def fill_gradients(
    tree: KdTree, shade: Singles, patches: Singles, rows: Indices, radius: float, gradients: Singles
) -> None:
    """Fit how `shade` changes along the `patches` of those `rows` whose gradient is still NaN."""
    points = tree.points
    ball = new_ball(_ROOM)
    near = ball.rows
    for i, row in enumerate(rows):
        if not np.isnan(gradients[row, 2]):
            continue
        nx, ny, nz = patches[0, i], patches[1, i], patches[2, i]
        reach = max(radius, 2.0 * patches[WIDTH, i])
        count, least = _ROOM, reach / _MOST_SHRINKING
        while count >= _ROOM and reach > least:
            count = within(tree, points[row, 0], points[row, 1], points[row, 2], reach, ball)
            reach /= 2
        # Two axes in the plane. The first is the normal crossed with an axis far from it.
        ux, uy, uz = (-ny, nx, 0 * nz) if abs(nz) < 0.7 else (0 * nx, -nz, ny)
        vx, vy, vz = ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux
        uu = uv = vv = us = vs = 0.0
        for k in range(count):
            x = points[near[k], 0] - points[row, 0]
            y = points[near[k], 1] - points[row, 1]
            z = points[near[k], 2] - points[row, 2]
            u, v = np.float64(x * ux + y * uy + z * uz), np.float64(x * vx + y * vy + z * vz)
            change = shade[near[k]] - shade[row]
            uu, uv, vv, us, vs = (
                uu + u * u,
                uv + u * v,
                vv + v * v,
                us + u * change,
                vs + v * change,
            )
        damping = 1e-3 * (uu + vv) + 1e-150
        uu, vv = uu + damping, vv + damping
        along_u = (vv * us - uv * vs) / (uu * vv - uv * uv)
        along_v = (uu * vs - uv * us) / (uu * vv - uv * uv)
        gradients[row, 0] = along_u * ux + along_v * vx
        gradients[row, 1] = along_u * uy + along_v * vy
        gradients[row, 2] = along_u * uz + along_v * vz
