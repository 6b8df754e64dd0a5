"""The plane that fits around each point: its normal, and how thick and wide the patch is."""

import numpy as np

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import compiled, inlined, vectorised
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import (
    Moments,
    moments_within,
    new_ball,
    with_point,
    within,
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
_ROOM = 512


@compiled
def fitted(tree: KdTree, rows: Indices, radius: float, flat: bool, table: Singles) -> Singles:
    """These rows of `table` as (6, N) columns. Those still empty are fitted first.

    The ball around a point grows until it holds a patch and not just a few points or a line, as it
    would on one ring of a LiDAR. A round line that never becomes a plane is a rod.
    """
    points = tree.points
    ball = new_ball(_ROOM)
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        if table[row, WIDTH] > 0:
            continue
        reach, rod = radius, False
        fit = line = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for _ in range(_GROWTH_STEPS + 1):
            sums = moments_within(tree, points[row, 0], points[row, 1], points[row, 2], reach, ball)
            count = sums[0]
            if count >= (3 if flat else 4):
                fit = _fit(sums, flat)
                thickness, width, length = fit[3:]
                if width < (0.5 if thickness > 0.5 * width else 0.3) * length:
                    # A bent ring is a flat ribbon, or so sparse that only a wide ball finds it.
                    if thickness > 0.25 * width and reach < 2 * radius:
                        line, rod = fit, True
                elif count >= (4 if flat else 8):
                    rod = rod and thickness > 0.25 * width
                    break
            else:
                fit = (0.0, 0.0, 0.0, reach, reach, reach)
            reach *= _GROWTH
        nx, ny, nz, thickness, width, length = line if rod else fit
        table[row, 0], table[row, 1], table[row, 2] = nx, ny, nz
        table[row, THICKNESS], table[row, ROD] = thickness, rod
        # Written last, as another thread may take the row for complete once it is set.
        table[row, WIDTH] = max(length if rod else width, 1e-30)
    columns = np.empty((COLUMNS, len(rows)), np.float32)
    for i in range(len(rows)):
        for column in range(COLUMNS):
            columns[column, i] = table[np.uint32(rows[i]), column]
    return columns


@vectorised
def normals_of(points: Singles, neighbours: Indices, flat: bool) -> Singles:
    """The normal of each row of (N, K) neighbours."""
    normals = np.empty((len(neighbours), 3), np.float32)
    for i in range(len(neighbours)):
        ox, oy, oz = (
            points[neighbours[i, 0], 0],
            points[neighbours[i, 0], 1],
            points[neighbours[i, 0], 2],
        )
        sums: Moments = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for k in range(neighbours.shape[1]):
            row = np.uint32(neighbours[i, k])
            x, y, z = points[row, 0] - ox, points[row, 1] - oy, points[row, 2] - oz
            sums = with_point(sums, 1.0, np.float64(x), np.float64(y), np.float64(z))
        nx, ny, nz, _, _, _ = _fit(sums, flat)
        normals[i, 0], normals[i, 1], normals[i, 2] = nx, ny, nz
    return normals


@compiled
def _fit(sums: Moments, flat: bool) -> tuple[float, float, float, float, float, float]:
    """The normal of some points, and their RMS spread along their three axes, least first."""
    count, mx, my, mz, xx, xy, xz, yy, yz, zz = sums
    share = 1.0 / np.float64(count)
    mx, my, mz = mx * share, my * share, mz * share
    xx, xy, xz = xx * share - mx * mx, xy * share - mx * my, xz * share - mx * mz
    yy, yz, zz = yy * share - my * my, yz * share - my * mz, zz * share - mz * mz
    if flat:  # A line in 2D is a wall: as tall as it is long, it has its normal in the plane.
        xz, yz, zz = 0.0, 0.0, xx + yy
    return _least_axis(xx, xy, xz, yy, yz, zz)


@inlined
def _least_axis(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float
) -> tuple[float, float, float, float, float, float]:
    total = xx + yy + zz
    if total <= 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    unit = 1 / total
    xx, xy, xz, yy, yz, zz = xx * unit, xy * unit, xz * unit, yy * unit, yz * unit, zz * unit
    # The eigenvalues are the roots of λ³ − λ² + pairs·λ − det. From zero, Newton's method climbs
    # to the least without overshooting, and costs less than the trigonometric solution.
    pairs = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    det = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    least = 0.0
    for _ in range(30):
        slope = (3 * least - 2) * least + pairs
        if slope < 1e-12:
            break
        change = (det - ((least - 1) * least + pairs) * least) / slope
        least += change
        if change < 1e-7 * slope:
            break
    least = min(max(least, 0.0), 1 / 3)
    rest = (1 - least) / 2
    spread = np.sqrt(max(rest * rest - (pairs - least * (1 - least)), 0.0))
    # The eigenvector is the cross product of two rows of C − λI; the longest is the best.
    xx, yy, zz = xx - least, yy - least, zz - least
    nx, ny, nz = xy * yz - xz * yy, xz * xy - xx * yz, xx * yy - xy * xy
    cy, cx = xx * zz - xz * xz, yy * zz - yz * yz
    if cy > nz and cy >= cx:
        nx, ny, nz = xz * yz - xy * zz, cy, ny
    elif cx > nz:
        nx, ny, nz = cx, xz * yz - xy * zz, nx
    length = np.sqrt(nx * nx + ny * ny + nz * nz)
    per_length = 1 / length if length > 1e-9 else 0.0  # Points on a line have no normal.
    return (
        nx * per_length,
        ny * per_length,
        nz * per_length,
        np.sqrt(least * total),
        np.sqrt(max(rest - spread, 0.0) * total),
        np.sqrt((rest + spread) * total),
    )


@compiled
def fill_gradients(
    tree: KdTree, shade: Singles, table: Singles, rows: Indices, radius: float, gradients: Singles
) -> None:
    """Fit how `shade` changes along the surface, at those `rows` whose gradient is still NaN."""
    points = tree.points
    ball = new_ball(_ROOM)
    near = ball.rows
    for row in rows:
        if not np.isnan(gradients[row, 2]):
            continue
        nx, ny, nz = table[row, 0], table[row, 1], table[row, 2]
        reach = max(radius, 2.0 * table[row, WIDTH])
        count = within(tree, points[row, 0], points[row, 1], points[row, 2], reach, ball)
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
