"""Rigid transforms, and the conventions that the whole package follows.

- `T_a_b` is a 4×4 float64 matrix that takes coordinates in frame `b` to frame `a`.
- A motion is a 6-vector in ROS order: x, y, z, then a rotation vector. It acts in the axes of the
  outer frame `a` and turns about a stated centre.
- Quaternions are x, y, z, w. Roll, pitch and yaw turn about the fixed x, y and z axes, in radians.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Coordinates, Floats, Singles
from icp_registration.compiled import compiled, frozen


def from_parts(rotation: ArrayLike, translation: ArrayLike) -> Floats:
    """The transform with this 3×3 rotation and this translation."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def from_quaternion(translation: ArrayLike, quaternion: ArrayLike) -> Floats:
    """A zero quaternion raises ValueError; any other is normalised."""
    return from_parts(_rotations().from_quat(quaternion).as_matrix(), translation)


def to_quaternion(transform: Floats) -> Floats:
    return _rotations().from_matrix(transform[:3, :3]).as_quat()


def from_xyz_rpy(values: ArrayLike) -> Floats:
    """The transform for x, y, z, roll, pitch and yaw."""
    values = np.array(values, dtype=np.float64)
    return from_parts(_rotations().from_euler("xyz", values[3:]).as_matrix(), values[:3])


@functools.cache
def _rotations() -> Any:
    """SciPy's `Rotation`. Its import takes as long as a hundred registrations, which need none."""
    from scipy.spatial.transform import Rotation

    return Rotation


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
    return float(np.linalg.norm(rotation_vector(np.array(transform, np.float64, order="C"))))


def interpolate(start: Floats, end: Floats, share: float) -> Floats:
    """The pose `share` of the way from `start` to `end`, along a line and the shortest turn."""
    return moved_by(np.array(start, np.float64, order="C"), share * motion_between(start, end))


def nearest_rotation(matrix: Floats) -> Floats:
    """The proper rotation nearest to a 3×3 matrix."""
    return proper_rotation(np.array(matrix, dtype=np.float64, order="C"))


def rigid(transform: Floats) -> Floats:
    """The nearest rigid transform: without a scale, or the drift of many products."""
    return from_parts(nearest_rotation(transform[:3, :3]), transform[:3, 3])


def scale_of(transform: Floats) -> float:
    return float(np.linalg.norm(transform[:3, 0]))


def recentred(points: Coordinates, origin: Floats) -> Singles:
    """(N, 3) points relative to `origin`, subtracted before they are rounded to float32."""
    return _recentred(frozen(points).reshape(-1), origin).reshape(-1, 3)


def apply(transform: Floats, points: Coordinates) -> Floats:
    """(N, 3) points moved by a transform, in float64."""
    return _apply(frozen(transform, np.float64), frozen(points))


def checked(transform: ArrayLike, name: str, scaled: bool = False) -> Floats:
    """A user's rigid transform as an exact 4×4 one. A 3×3 matrix is a 2D transform.

    With `scaled`, it may also hold a uniform scale.
    """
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
    exact = rigid(matrix)
    scale = scale_of(matrix) if scaled else 1.0
    exact[:3, :3] *= scale
    # Wide enough for a matrix printed with two decimals.
    if np.abs(exact - matrix).max() >= 0.02 * scale:
        raise ValueError(
            f"{name} must be a rigid transform: a proper rotation, with the translation in the"
            " last column and a last row of zeros and a one"
        )
    return exact


@compiled
def proper_rotation(matrix: Floats) -> Floats:
    """`nearest_rotation` for compiled callers."""
    left, _, right = np.linalg.svd(matrix)
    # The nearest orthogonal matrix may be a reflection. Reversing the least significant axis
    # gives the nearest rotation (Umeyama 1991).
    if np.linalg.det(left @ right) < 0:
        left[:, 2] *= -1.0
    return left @ right


@compiled
def moved_by(transform: Floats, motion: Floats) -> Floats:
    """`transform` after a motion about its own origin. A seventh entry is the log of a scale."""
    x, y, z = motion[3], motion[4], motion[5]
    turn = max(np.sqrt(x * x + y * y + z * z), 1e-30)
    sine, versine = np.sin(turn) / turn, 2 * (np.sin(turn / 2) / turn) ** 2
    scale = np.exp(motion[6]) if len(motion) > 6 else 1.0
    moved = transform.copy()
    for k in range(3):  # Rodrigues' formula, column by column.
        a, b, c = transform[0, k], transform[1, k], transform[2, k]
        u, v, w = y * c - z * b, z * a - x * c, x * b - y * a
        moved[0, k] = scale * (a + sine * u + versine * (y * w - z * v))
        moved[1, k] = scale * (b + sine * v + versine * (z * u - x * w))
        moved[2, k] = scale * (c + sine * w + versine * (x * v - y * u))
        moved[k, 3] += motion[k]
    return moved


@compiled
def rotation_vector(rotation: Floats) -> Floats:
    """The axis times the angle of the rotation in the top-left 3×3."""
    vector = np.empty(3)
    for k in range(3):
        vector[k] = rotation[(k + 2) % 3, (k + 1) % 3] - rotation[(k + 1) % 3, (k + 2) % 3]
    cosine = rotation[0, 0] + rotation[1, 1] + rotation[2, 2] - 1
    length = np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    turn = np.arctan2(length, cosine)
    if length < 1e-7 and cosine < 0:  # A half turn is symmetric: its axis is a column of R + I.
        column = 0
        for k in range(3):
            column = k if rotation[k, k] > rotation[column, column] else column
        for k in range(3):
            vector[k] = rotation[k, column] + (k == column)
        length = np.sqrt(2 * vector[column])
    for k in range(3):
        vector[k] *= turn / max(length, 1e-300)
    return vector


def motion_between(start: Floats, end: Floats) -> Floats:
    """The motion for which `moved_by(start, motion)` is `end`."""
    turn = rotation_vector(end[:3, :3] @ start[:3, :3].T)
    return np.concatenate([end[:3, 3] - start[:3, 3], turn])


def about(arm: Floats) -> Floats:
    """The 6×6 matrix that restates a motion about a centre as one about that centre plus `arm`."""
    x, y, z = arm
    matrix = np.eye(6)
    matrix[:3, 3:] = (0, z, -y), (-z, 0, x), (y, -x, 0)
    return matrix


@compiled
def _recentred(xyz: Coordinates, origin: Floats) -> Singles:
    local = np.empty(len(xyz), np.float32)
    x, y, z = origin[0], origin[1], origin[2]
    for i in range(len(xyz) // 3):
        local[3 * i], local[3 * i + 1] = xyz[3 * i] - x, xyz[3 * i + 1] - y
        local[3 * i + 2] = xyz[3 * i + 2] - z
    return local


@compiled
def _apply(transform: Floats, points: Coordinates) -> Floats:
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        for row in range(3):
            rotated = transform[row, 0] * x + transform[row, 1] * y + transform[row, 2] * z
            moved[i, row] = rotated + transform[row, 3]
    return moved
