"""A corridor seen along its length.

Far down a corridor a LiDAR leaves thin rings, and a ring that bends round a corner fits a plane
across the corridor. Rings move with the sensor, so they seem to hold it still. But seen along the
corridor they lie on its outline, which an end wall or a pole does not.
"""

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.geometry import kdtree, se3
from icp_registration.geometry.neighbours import nearest
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed


def slide_axis(motion: Floats) -> Floats | None:
    """The direction of a motion of unit size, if it is nearly a pure translation."""
    length = np.linalg.norm(motion[:3])
    return motion[:3] / length if length > 0.9 else None


def facing(evidence: Evidence, axis: Floats) -> Singles:
    """The squared cosine between each partner's normal and the axis."""
    return np.einsum("i,ij->j", axis.astype(np.float32), evidence.patches[:3]) ** 2


def on_outline(evidence: Evidence, axis: Floats, asked: Mask) -> Mask:
    """Which of the `asked` source points lie on the outline of the surfaces along the axis."""
    lining = (facing(evidence, axis) < 0.02) & evidence.explained & (evidence.trust > 0.3)
    found = np.zeros_like(asked)
    if lining.any() and not evidence.pair.flat:
        flatten = se3.from_parts(np.eye(3) - np.outer(axis, axis), np.zeros(3))
        seen_along = placed(flatten, evidence.matches.moved, True)
        outline, _ = kdtree.build(seen_along.compress(lining, axis=1).T)
        reach = evidence.pair.reference.resolution
        found[asked] = nearest(outline, seen_along.compress(asked, axis=1), reach) >= 0
    return found
