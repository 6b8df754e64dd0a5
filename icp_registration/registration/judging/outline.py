"""A corridor seen along its length.

Far down a corridor a LiDAR leaves thin rings, and a ring that bends round a corner fits a plane
across the corridor. Rings move with the sensor, so they seem to hold it still. But seen along the
corridor they lie on its outline, which an end wall or a pole does not.
"""

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.geometry import kdtree, normal_modes, se3
from icp_registration.geometry.neighbours import nearest
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed
from icp_registration.registration.solvers import gram

_AXIS_ERROR = 0.005
"""In radians. Over the corridor's length it blurs the outline."""


def slide_axis(evidence: Evidence, motion: Floats) -> Floats | None:
    """The corridor's direction, for a motion of unit size that is nearly a pure slide along it."""
    length = np.linalg.norm(motion[:3])
    if length < 0.9:
        return None
    # Rings tilt the motion by a degree or so, which over tens of metres would smear the outline.
    axis = motion[:3] / length
    for limit in 0.02, 0.002:
        weights = evidence.trust**4 * evidence.explained * (facing(evidence, axis) < limit)
        spread = gram(evidence.patches[:3] * np.sqrt(weights))
        axis = np.linalg.eigh(spread - 1e-4 * spread.trace() * np.outer(axis, axis))[1][:, 0]
    return axis


def facing(evidence: Evidence, axis: Floats) -> Singles:
    """The squared cosine between each partner's normal and the axis."""
    return np.einsum("i,ij->j", axis.astype(np.float32), evidence.patches[:3]) ** 2


def on_outline(evidence: Evidence, axis: Floats, asked: Mask) -> Mask:
    """Which of the `asked` source points lie on the outline of the surfaces along the axis."""
    lining = (facing(evidence, axis) < 0.02) & evidence.explained & (evidence.trust > 0.3)
    found = np.zeros_like(asked)
    if not lining.any() or evidence.pair.flat:
        return found
    flatten = se3.from_parts(np.diag([1, 1, 0]) @ normal_modes.frame_around(axis), np.zeros(3))
    seen_along = placed(flatten, evidence.matches.moved, True)
    outline, _ = kdtree.build(seen_along.compress(lining, axis=1).T)
    points, reach = seen_along.compress(asked, axis=1), evidence.pair.reference.resolution
    # Where only rings reach, as on the ceiling, the outline has gaps that the hull closes.
    corners = seen_along[:2].compress(evidence.explained, axis=1)
    depths = _depths_in_hull(corners, np.column_stack([points[:2], corners.mean(axis=1)]))
    length = np.ptp(np.einsum("i,ij->j", axis, evidence.matches.moved)[evidence.explained])
    margin = max(reach, min(_AXIS_ERROR * length, depths[-1] / 3))
    found[asked] = (nearest(outline, points, reach) >= 0) | (np.abs(depths[:-1]) < margin)
    return found


def _depths_in_hull(corners: Singles, points: Singles) -> Floats:
    from scipy.spatial import ConvexHull

    sides = ConvexHull(corners.T, qhull_options="QJ").equations
    return -(np.einsum("ki,in->kn", sides[:, :2], points) + sides[:, 2:]).max(axis=0)
