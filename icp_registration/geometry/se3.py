"""Rigid transforms, and the conventions that the whole package follows.

- `T_a_b` is a 4×4 float64 matrix that takes coordinates in frame `b` to frame `a`.
- A motion is a 6-vector in ROS order: x, y, z, then a rotation vector. It acts in the axes of the
  outer frame `a` and turns about a stated centre.
- Quaternions are x, y, z, w. Roll, pitch and yaw turn about the fixed x, y and z axes, in radians.
"""

import functools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from icp_registration.arrays import Coordinates, Floats, Singles
from icp_registration.compiled import compiled, frozen
from icp_registration.geometry.matrices import svd

_IDENTITY = np.eye(4)


def from_parts(rotation: ArrayLike, translation: ArrayLike) -> Floats:
    """The transform with this 3×3 rotation and this translation."""
    transform = _IDENTITY.copy()
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform


def from_quaternion(translation: Iterable[float], quaternion: Iterable[float]) -> Floats:
    """A zero quaternion raises ValueError; any other is normalised."""
    x, y, z, w = map(float, quaternion)
    sine = math.hypot(x, y, z)
    if not sine and not w:
        raise ValueError("a quaternion of zeros is no rotation")
    factor = 2 * math.atan2(sine, w) / (sine or 1.0)
    return moved_by(_IDENTITY, _plain([*translation, factor * x, factor * y, factor * z]))


def to_quaternion(transform: Floats) -> Floats:
    """With w ≥ 0. SciPy's conversions would take a tenth of the node's time for a scan."""
    x, y, z = rotation_vector(_plain(transform)).tolist()
    turn = math.hypot(x, y, z)
    factor = math.sin(turn / 2) / (turn or 1.0)
    return np.array([factor * x, factor * y, factor * z, math.cos(turn / 2)])


def from_xyz_rpy(values: ArrayLike) -> Floats:
    """The transform for x, y, z, roll, pitch and yaw."""
    return functools.reduce(moved_by, np.diag(_plain(values)), _IDENTITY)


def to_xyz_rpy(transform: Floats) -> Floats:
    r = transform[:3, :3]
    roll, yaw = np.arctan2(r[2, 1], r[2, 2]), np.arctan2(r[1, 0], r[0, 0])
    level = np.hypot(r[0, 0], r[1, 0])
    if level < 1e-9:  # Pointing straight up or down, roll and yaw are one turn: call it yaw.
        roll, yaw = 0.0, np.arctan2(-r[0, 1], r[1, 1])
    return np.array([*transform[:3, 3], roll, np.arctan2(-r[2, 0], level), yaw])


def inverse(transform: Floats) -> Floats:
    """The inverse of a rigid transform."""
    return _inverse(_plain(transform))


def angle(transform: Floats) -> float:
    """How far the transform turns, in radians."""
    return float(np.linalg.norm(rotation_vector(_plain(transform))))


def interpolate(start: Floats, end: Floats, share: float) -> Floats:
    """The pose `share` of the way from `start` to `end`, along a line and the shortest turn."""
    return moved_by(_plain(start), share * motion_between(start, end))


def rigid(transform: Floats) -> Floats:
    """The nearest rigid transform: without a scale, or the drift of many products."""
    return nearest_rigid(_plain(transform))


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
        matrix = _plain(transform)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a 4×4 matrix of numbers, not {transform!r}") from None
    if matrix.shape not in ((4, 4), (3, 3)):
        raise ValueError(f"{name} must be a 4×4 matrix (3×3 in 2D), not of shape {matrix.shape}")
    if len(matrix) == 3:
        planar, matrix = matrix, np.eye(4)
        matrix[np.ix_([0, 1, 3], [0, 1, 3])] = planar
    exact, fits = _made_exact(matrix, scaled)
    if not fits and not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    if not fits:
        raise ValueError(
            f"{name} must be a rigid transform: a proper rotation, with the translation in the"
            " last column and a last row of zeros and a one"
        )
    return exact


def _plain(matrix: ArrayLike) -> Floats:
    return np.array(matrix, np.float64, order="C")


@compiled
def _made_exact(matrix: Floats, scaled: bool) -> tuple[Floats, bool]:
    exact, fits = nearest_rigid(matrix), True
    scale = np.sqrt(matrix[0, 0] ** 2 + matrix[1, 0] ** 2 + matrix[2, 0] ** 2) if scaled else 1.0
    for row in range(4):
        for column in range(4):
            exact[row, column] *= scale if max(row, column) < 3 else 1.0
            # Wide enough for a matrix printed with two decimals.
            fits &= abs(exact[row, column] - matrix[row, column]) < 0.02 * scale
    return exact, fits


@compiled
def nearest_rigid(transform: Floats) -> Floats:
    """`rigid` for compiled callers."""
    block, result = np.empty((3, 3)), np.zeros((4, 4))
    result[3, 3] = 1
    for row in range(3):
        result[row, 3] = transform[row, 3]
        for column in range(3):
            block[row, column] = transform[row, column]
    _, left, right = svd(block)
    # The nearest orthogonal matrix may be a reflection. Making both sets of vectors right-handed,
    # by their least significant one, gives the nearest rotation (Umeyama 1991).
    for vectors in left, right:
        for k in range(3):
            a, b = (k + 1) % 3, (k + 2) % 3
            vectors[0, k] = vectors[1, a] * vectors[2, b] - vectors[1, b] * vectors[2, a]
    for k in range(3):
        for row in range(3):
            for column in range(3):
                result[row, column] += left[k, row] * right[k, column]
    return result


@compiled
def _inverse(transform: Floats) -> Floats:
    inverted = np.zeros((4, 4))
    inverted[3, 3] = 1
    for row in range(3):
        for k in range(3):
            inverted[row, k] = transform[k, row]
            inverted[row, 3] -= transform[k, row] * transform[k, 3]
    return inverted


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


@compiled
def about(arm: Floats) -> Floats:
    """The 6×6 matrix that restates a motion about a centre as one about that centre plus `arm`."""
    matrix = np.zeros((6, 6))
    for k in range(3):
        a, b = (k + 1) % 3, (k + 2) % 3
        matrix[k, k] = matrix[3 + k, 3 + k] = 1
        matrix[k, 3 + a], matrix[k, 3 + b] = arm[b], -arm[a]
    return matrix


@compiled
def turned(transform: Floats, vector: Floats, factor: float) -> Floats:
    """`factor * transform[:3, :3] @ vector`."""
    result = np.zeros(3)
    for row in range(3):
        for k in range(3):
            result[row] += factor * transform[row, k] * vector[k]
    return result


@compiled
def shifted_origins(transform: Floats, inner: Floats, outer: Floats, sign: float) -> Floats:
    """For coordinates relative to these points of its two frames; with a `sign` of -1, back."""
    result, arm = transform.copy(), turned(transform, inner, 1.0)
    for row in range(3):
        result[row, 3] += sign * (arm[row] - outer[row])
    return result


@compiled
def gap(first: Floats, second: Floats, radius: float) -> float:
    """About how far apart two transforms put points that lie `radius` from the origin."""
    squared = 0.0
    for row in range(3):
        for column in range(4):
            weight = radius * radius / 3 if column < 3 else 1.0
            squared += weight * (first[row, column] - second[row, column]) ** 2
    return np.sqrt(squared)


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
