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


def slide_axis(evidence: Evidence, motions: Floats) -> Floats | None:
    """The corridor's direction, among rows of motions of unit size that are nearly pure slides."""
    lengths = np.linalg.norm(motions[:, :3], axis=1)
    slides = motions[lengths > 0.8, :3] / lengths[lengths > 0.8, None]
    if not len(slides) or evidence.pair.flat:
        return None
    axis = max(slides, key=lambda slide: float(stations(evidence, slide).std()))
    # Rings tilt the motion by a degree or so, which over tens of metres would smear the outline.
    for limit in 0.02, 0.002:
        weights = evidence.trust**4 * evidence.explained * (facing(evidence, axis) < limit)
        spread = gram(evidence.patches[:3] * np.sqrt(weights))
        amounts, axes = np.linalg.eigh(spread - 1e-4 * spread.trace() * np.outer(axis, axis))
        axis = axes[:, 0]
    if amounts[1] < 0.05 * amounts[2]:
        # With few beams, floor and ceiling have no normals to speak of. Their extent tells instead.
        along, across = (stations(evidence, a)[evidence.explained] for a in (axis, axes[:, 1]))
        tilts = np.linspace(-0.12, 0.12, 97, dtype=np.float32)
        extents = np.ptp(across - tilts[:, None] * along, axis=1)
        axis = axis + tilts[extents.argmin()] * axes[:, 1]
    return axis / np.linalg.norm(axis)


def stations(evidence: Evidence, axis: Floats) -> Singles:
    """How far along the axis each source point lies."""
    return np.einsum("i,ij->j", axis.astype(np.float32), evidence.matches.moved)


def facing(evidence: Evidence, axis: Floats) -> Singles:
    """The squared cosine between each partner's normal and the axis."""
    return np.einsum("i,ij->j", axis.astype(np.float32), evidence.patches[:3]) ** 2


def on_outline(evidence: Evidence, axis: Floats, asked: Mask) -> Mask:
    """Which of the `asked` source points lie on the outline of the surfaces along the axis."""
    lining = (facing(evidence, axis) < 0.02) & evidence.explained & (evidence.trust > 0.3)
    found = np.zeros_like(asked)
    if not lining.any():
        return found
    flatten = se3.from_parts(np.diag([1, 1, 0]) @ normal_modes.frame_around(axis), np.zeros(3))
    seen_along = placed(flatten, evidence.matches.moved, True)
    outline, _ = kdtree.build(seen_along.compress(lining, axis=1).T)
    points, reach = seen_along.compress(asked, axis=1), evidence.pair.reference.resolution
    # Where only rings reach, as on the ceiling, the outline has gaps that the hull closes.
    corners = seen_along[:2].compress(evidence.explained, axis=1)
    depths = _depths_in_hull(corners, np.column_stack([points[:2], corners.mean(axis=1)]))
    length = np.ptp(stations(evidence, axis)[evidence.explained])
    margin = max(reach, min(_AXIS_ERROR * length, depths[-1] / 3))
    found[asked] = (nearest(outline, points, reach) >= 0) | (np.abs(depths[:-1]) < margin)
    return found


def _depths_in_hull(corners: Singles, points: Singles) -> Floats:
    from scipy.spatial import ConvexHull

    sides = ConvexHull(corners.T, qhull_options="QJ").equations
    return -(np.einsum("ki,in->kn", sides[:, :2], points) + sides[:, 2:]).max(axis=0)
