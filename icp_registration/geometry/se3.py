"""Rigid transforms, and the conventions that the whole package follows.

- `T_a_b` is a 4×4 float64 matrix that takes coordinates in frame `b` to frame `a`.
- A motion is a 6-vector in ROS order: x, y, z, then a rotation vector. It acts in the axes of the
  outer frame `a` and turns about a stated centre.
- Quaternions are x, y, z, w. Roll, pitch and yaw turn about the fixed x, y and z axes, in radians.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from icp_registration.arrays import Coordinates, Floats
from icp_registration.compiled import compiled, frozen


def from_parts(rotation: ArrayLike, translation: ArrayLike) -> Floats:
    """The transform with this 3×3 rotation and this translation."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def from_quaternion(translation: ArrayLike, quaternion: ArrayLike) -> Floats:
    """A zero quaternion raises ValueError; any other is normalised."""
    return from_parts(Rotation.from_quat(quaternion).as_matrix(), translation)


def to_quaternion(transform: Floats) -> Floats:
    return Rotation.from_matrix(transform[:3, :3]).as_quat()


def from_xyz_rpy(values: ArrayLike) -> Floats:
    """The transform for x, y, z, roll, pitch and yaw."""
    values = np.array(values, dtype=np.float64)
    return from_parts(Rotation.from_euler("xyz", values[3:]).as_matrix(), values[:3])


def to_xyz_rpy(transform: Floats) -> Floats:
    r = transform[:3, :3]
    roll, yaw = np.arctan2(r[2, 1], r[2, 2]), np.arctan2(r[1, 0], r[0, 0])
    level = np.hypot(r[0, 0], r[1, 0])
    if level < 1e-9:  # Pointing straight up or down, roll and yaw are one turn: call it yaw.
        roll, yaw = 0.0, np.arctan2(-r[0, 1], r[1, 1])
    return np.array([*transform[:3, 3], roll, np.arctan2(-r[2, 0], level), yaw])


def inverse(transform: Floats) -> Floats:
    """The inverse of a rigid transform."""
    rotation = transform[:3, :3].T
    return from_parts(rotation, -rotation @ transform[:3, 3])


def angle(transform: Floats) -> float:
    """How far the transform turns, in radians."""
    r = transform[:3, :3]
    sine = np.linalg.norm([r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]])
    return float(np.arctan2(sine, np.trace(r) - 1))


def interpolate(start: Floats, end: Floats, share: float) -> Floats:
    """The pose `share` of the way from `start` to `end`, along a line and the shortest turn."""
    turn = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()
    rotation = Rotation.from_rotvec(share * turn).as_matrix() @ start[:3, :3]
    return from_parts(rotation, start[:3, 3] + share * (end[:3, 3] - start[:3, 3]))


def nearest_rotation(matrix: Floats) -> Floats:
    """The proper rotation nearest to a 3×3 matrix."""
    return _nearest_rotation(np.array(matrix, dtype=np.float64, order="C"))


def apply(transform: Floats, points: Coordinates) -> Floats:
    """(N, 3) points moved by a transform, in float64."""
    return _apply(frozen(transform, np.float64), frozen(points))


def checked(transform: ArrayLike, name: str) -> Floats:
    """A user's rigid transform as an exact 4×4 one. A 3×3 matrix is a 2D transform."""
    try:
        matrix = np.array(transform, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a 4×4 matrix of numbers, not {transform!r}") from None
    if matrix.shape not in ((4, 4), (3, 3)):
        raise ValueError(f"{name} must be a 4×4 matrix (3×3 in 2D), not of shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    if len(matrix) == 3:
        planar, matrix = matrix, np.eye(4)
        matrix[np.ix_([0, 1, 3], [0, 1, 3])] = planar
    rigid = from_parts(nearest_rotation(matrix[:3, :3]), matrix[:3, 3])
    # Wide enough for a matrix printed with two decimals.
    if np.abs(rigid - matrix).max() > 0.02:
        raise ValueError(
            f"{name} must be a rigid transform: a proper rotation, with the translation in the"
            " last column and a last row of zeros and a one"
        )
    return rigid


@compiled
def _nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    # The nearest orthogonal matrix may be a reflection. Reversing the least significant axis
    # gives the nearest rotation (Umeyama 1991).
    if np.linalg.det(left @ right) < 0:
        left[:, 2] *= -1.0
    return left @ right


@compiled
def _apply(transform: Floats, points: Coordinates) -> Floats:
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for row in range(3):
            rotated = transform[row, 0] * x + transform[row, 1] * y + transform[row, 2] * z
            moved[i, row] = rotated + transform[row, 3]
    return moved
