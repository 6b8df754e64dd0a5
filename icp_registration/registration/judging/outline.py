"""A corridor seen along its length.

Far down a corridor a LiDAR leaves thin rings, and a ring that bends round a corner fits a plane
across the corridor. Rings move with the sensor, so they seem to hold it still. But seen along the
corridor they lie on its outline, which an end wall or a pole does not.
"""

import math

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry import kdtree, normal_modes, se3
from icp_registration.geometry.kdtree import FAR
from icp_registration.geometry.matrices import svd
from icp_registration.geometry.neighbours import nearest
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed
from icp_registration.registration.solvers import gram

_AXIS_ERROR = 0.005
"""In radians. Over the corridor's length it blurs the outline."""
_TILTS = np.linspace(-0.12, 0.12, 97, dtype=np.float32)


def slide_axis(evidence: Evidence, motions: Floats) -> Floats | None:
    """The corridor's direction, among rows of motions of unit size that are nearly pure slides."""
    if evidence.pair.flat:
        return None
    moved = evidence.matches.moved
    axis = _longest_slide(motions, moved)
    if not len(axis):
        return None
    axis, across, lined = _along_walls(axis, evidence.patches, evidence.trust, evidence.explained)
    if not lined:
        # With few beams, floor and ceiling have no normals to speak of. Their extent tells instead.
        lengths, heights = (dots(moved, a)[evidence.explained] for a in (axis, across))
        axis = axis + _TILTS[_extents(lengths, heights, _TILTS).argmin()] * across
    return axis / math.hypot(*axis)


@vectorised
def dots(columns: Singles, axis: Floats) -> Singles:
    """The product of the axis with each of the vectors in the first three rows."""
    x, y, z = np.float32(axis[0]), np.float32(axis[1]), np.float32(axis[2])
    products = np.empty(columns.shape[1], np.float32)
    for i in range(len(products)):
        products[i] = columns[0, i] * x + columns[1, i] * y + columns[2, i] * z
    return products


@vectorised
def _longest_slide(motions: Floats, points: Singles) -> Floats:
    """The direction in which the points spread most. Empty if no motion is a slide."""
    longest, most = np.empty(0), -1.0
    for motion in motions:
        slide, length = motion[:3].copy(), np.sqrt(motion[0] ** 2 + motion[1] ** 2 + motion[2] ** 2)
        for k in range(3):
            slide[k] /= length
        total = squared = 0.0
        for station in dots(points, slide):
            total, squared = total + station, squared + np.float64(station) ** 2
        spread = max(squared - total * total / points.shape[1], 0.0)
        if length > 0.8 and spread > most:
            longest, most = slide, spread
    return longest


@compiled
def _along_walls(
    axis: Floats, patches: Singles, trust: Singles, explained: Mask
) -> tuple[Floats, Floats, bool]:
    """The nearby axis that planes face least, the next such, and whether enough face that one.

    Rings tilt a weak motion by a degree or so, which over tens of metres would smear the outline.
    """
    columns = np.empty((3, len(trust)), np.float32)
    for limit in 0.02, 0.002:
        cosines = dots(patches, axis)
        for k in range(3):
            for i in range(len(trust)):
                lining = explained[i] & (cosines[i] * cosines[i] < np.float32(limit))
                columns[k, i] = patches[k, i] * trust[i] * trust[i] * np.float32(lining)
        spread = gram(columns)
        bias = 1e-4 * (spread[0, 0] + spread[1, 1] + spread[2, 2]) + 1e-30
        for a in range(3):  # Where the planes leave a choice, this keeps the axis.
            for b in range(3):
                spread[a, b] += bias * ((a == b) - axis[a] * axis[b])
        amounts, axes, _ = svd(spread)
        axis = axes[0]
    return axis, axes[1], amounts[1] - bias >= 0.05 * (amounts[2] - bias)


@compiled
def _extents(lengths: Singles, heights: Singles, tilts: Singles) -> Singles:
    """How far the heights range, above a line of each tilt."""
    lows, highs = np.full(len(tilts), FAR), np.full(len(tilts), -FAR)
    for i in range(len(lengths)):
        for k in range(len(tilts)):
            height = heights[i] - tilts[k] * lengths[i]
            lows[k], highs[k] = min(lows[k], height), max(highs[k], height)
    for k in range(len(tilts)):
        highs[k] -= lows[k]
    return highs


def on_outline(evidence: Evidence, axis: Floats, asked: Mask) -> Mask:
    """Which of the `asked` source points lie on the outline of the surfaces along the axis."""
    lining = (
        (dots(evidence.patches, axis) ** 2 < 0.02) & evidence.explained & (evidence.trust > 0.3)
    )
    found = np.zeros_like(asked)
    if not lining.any():
        return found
    flatten = se3.from_parts(np.diag([1, 1, 0]) @ normal_modes.frame_around(axis), np.zeros(3))
    seen_along = placed(flatten, evidence.matches.moved, True)
    outline, _ = kdtree.build(seen_along.compress(lining, axis=1).T)
    points, reach = seen_along.compress(asked, axis=1), evidence.pair.reference.resolution
    # Where only rings reach, as on the ceiling, the outline has gaps that the hull closes.
    corners = seen_along[:2].compress(evidence.explained, axis=1)
    depths = _depths_in_hull(corners, np.hstack([points[:2], corners.mean(axis=1, keepdims=True)]))
    length = np.ptp(dots(evidence.matches.moved, axis)[evidence.explained])
    margin = max(reach, min(_AXIS_ERROR * length, depths[-1] / 3))
    found[asked] = (nearest(outline, points, reach) >= 0) | (np.abs(depths[:-1]) < margin)
    return found


@compiled
def _depths_in_hull(corners: Singles, points: Singles) -> Floats:
    """How far each 2D point lies within the corners' convex hull, which is wrapped side by side.

    Qhull takes longer than the ICP, and its import a hundred times longer.
    """
    xs, ys = corners[0], corners[1]
    depths, start = np.full(points.shape[1], np.inf), 0
    for i in range(len(xs)):
        start = i if (xs[i], ys[i]) < (xs[start], ys[start]) else start
    x, y = np.float64(xs[start]), np.float64(ys[start])
    for _ in range(len(xs)):
        dx = dy = 0.0
        end = start
        for i in range(len(xs)):
            u, v = xs[i] - x, ys[i] - y
            leftward = dx * v - dy * u
            if leftward < 0 or (leftward == 0 and u * u + v * v > dx * dx + dy * dy):
                dx, dy, end = u, v, i
        per_length = 1 / max(np.sqrt(dx * dx + dy * dy), 1e-300)
        for i in range(len(depths)):
            depth = (dx * (points[1, i] - y) - dy * (points[0, i] - x)) * per_length
            depths[i] = min(depths[i], depth)
        x, y = np.float64(xs[end]), np.float64(ys[end])
        if x == xs[start] and y == ys[start]:
            break
    return depths
