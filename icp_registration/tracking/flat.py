"""2D data says nothing of height or tilt, so it must neither take them up nor pass them on."""

import numpy as np

from icp_registration.arrays import Coordinates, Floats
from icp_registration.geometry import se3, surface
from icp_registration.geometry.cloud import returns

IN_PLANE = np.array([1.0, 1, 0, 0, 0, 1])
"""The parts of a twist or a motion that stay in the plane."""


def is_flat(points: Coordinates) -> bool:
    """Whether all valid points have one z."""
    # A sample settles it for a 3D scan, which spares that a pass over all its points.
    for some in points[:: len(points) // 64 | 1], points:
        valid = some[returns(some)]
        if len(valid) > 1 and not surface.is_flat(valid):
            return False
    return True


def with_tilt_of(pose: Floats, model: Floats) -> Floats:
    """`pose`'s place and heading in the plane, at the height and tilt of `model`."""
    turn = pose[:3, :3] @ model[:3, :3].T
    yaw = np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])
    moved = se3.moved_by(model, np.array([0, 0, 0, 0, 0, yaw]))
    moved[:2, 3] = pose[:2, 3]
    return moved


def levelled(pose: Floats) -> Floats:
    """At z = 0 and without tilt. A sensor that is upside down stays so."""
    up = np.copysign(1.0, pose[2, 2])
    return with_tilt_of(pose, np.diag([1.0, up, up, 1.0]))
