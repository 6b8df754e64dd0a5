"""From weighted matches to a motion about the pivot: x, y, z, a rotation vector, a log scale."""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.se3 import proper_rotation, rotation_vector

_DAMPING = 1e-5
"""Relative to the mean stiffness. It keeps a step finite where the geometry constrains nothing."""


@compiled
def svd_step(
    source: Singles, reference: Singles, weights: Singles, pose: Floats, planar: bool, scaled: bool
) -> Floats:
    """The closed-form motion of least squared distance (Arun 1987; with scale, Umeyama 1991)."""
    px, py, pz = pose[0, 3], pose[1, 3], pose[2, 3]
    sums = np.zeros((4, 4))  # Of weight · (reference, 1)(source, 1)ᵀ, both relative to the pivot.
    spread = 0.0
    for i in range(len(weights)):
        a = (source[i, 0] - px, source[i, 1] - py, source[i, 2] - pz, 1.0)
        b = (reference[i, 0] - px, reference[i, 1] - py, reference[i, 2] - pz, 1.0)
        spread += weights[i] * (a[0] * a[0] + a[1] * a[1] + (not planar) * a[2] * a[2])
        for row in range(4):
            weighted = weights[i] * b[row]
            for column in range(4):
                sums[row, column] += weighted * a[column]
    total, size = sums[3, 3], 2 if planar else 3
    cross = np.zeros((3, 3))
    for row in range(size):
        spread -= sums[3, row] ** 2 / total
        for column in range(size):
            cross[row, column] = sums[row, column] - sums[row, 3] * sums[3, column] / total
    # Where the points leave a turn open, as on a line, a trace of the identity settles it at none.
    padded = cross.copy()
    for axis in range(3):
        padded[axis, axis] += (1e-9 if axis < size else 1e3) * max(spread, 1e-300)
    rotation = proper_rotation(padded)
    scale = 1.0
    if scaled and spread > 0:
        scale = max(np.sum(rotation * cross) / spread, 1e-3)
    motion = np.zeros(7)
    turn = rotation_vector(rotation)
    for row in range(3):
        motion[3 + row] = turn[row]
    for row in range(size):
        motion[row] = sums[row, 3] / total
        for column in range(size):
            motion[row] -= scale * rotation[row, column] * sums[3, column] / total
    motion[6] = np.log(scale)
    return motion


@vectorised
def normal_equations(
    directions: Singles, values: Singles, levers: Singles, weights: Singles, pose: Floats
) -> Floats:
    """The 7×7 sum of weight · [J r]ᵀ[J r]: the Hessian, with the gradient in its last column."""
    count, rows = values.shape
    px, py, pz = np.float32(pose[0, 3]), np.float32(pose[1, 3]), np.float32(pose[2, 3])
    columns = np.empty((7, count * rows), np.float32)
    for i in range(count):
        x, y, z = levers[i, 0] - px, levers[i, 1] - py, levers[i, 2] - pz
        root = np.sqrt(weights[i])
        for k in range(rows):
            u, v, w = (
                root * directions[i, k, 0],
                root * directions[i, k, 1],
                root * directions[i, k, 2],
            )
            at = np.uint64(i * rows + k)
            columns[0, at], columns[1, at], columns[2, at] = u, v, w
            columns[3, at], columns[4, at], columns[5, at] = (
                y * w - z * v,
                z * u - x * w,
                x * v - y * u,
            )
            columns[6, at] = root * values[i, k]
    system = np.empty((7, 7))
    for a in range(7):
        for b in range(a + 1):
            total = 0.0
            for at in range(count * rows):
                total += np.float64(columns[a, at]) * np.float64(columns[b, at])
            system[a, b] = system[b, a] = total
    return system


@compiled
def gauss_newton_step(system: Floats, free: Floats) -> Floats:
    """The best motion among the combinations of the rows of `free`, which is (K, 6)."""
    size = len(free)
    reduced = np.zeros((size, size + 1))
    stiffness = 0.0
    for a in range(size):
        for i in range(6):
            reduced[a, size] -= free[a, i] * system[i, 6]
            for b in range(size):
                for j in range(6):
                    reduced[a, b] += free[a, i] * system[i, j] * free[b, j]
        stiffness += reduced[a, a] / size
    for a in range(size):
        reduced[a, a] += _DAMPING * stiffness + 1e-300
    for a in range(size):  # Gauss-Jordan needs no pivoting on a positive definite matrix.
        for b in range(size):
            factor = (b != a) * reduced[b, a] / reduced[a, a]
            for column in range(size + 1):
                reduced[b, column] -= factor * reduced[a, column]
    motion = np.zeros(7)
    for a in range(size):
        for i in range(6):
            motion[i] += free[a, i] * reduced[a, size] / reduced[a, a]
    return motion


@compiled
def step_length(motion: Floats, radius: float) -> float:
    """About how far a motion moves points at `radius` from the pivot."""
    squared = 0.0
    for i in range(len(motion)):
        squared += (motion[i] * (1.0 if i < 3 else radius)) ** 2
    return np.sqrt(squared)


@compiled
def next_gain(motion: Floats, previous: Floats, gain: float, radius: float) -> float:
    """By how much to lengthen `motion`, given that `previous` was lengthened by `gain`.

    ICP closes only a share of the gap in each step. How the last step changed the next one shows
    that share (Barzilai and Borwein 1988).
    """
    along = change = 0.0
    for i in range(len(motion)):
        unit = 1.0 if i < 3 else radius
        difference = (previous[i] - motion[i]) * unit
        along += previous[i] * unit * difference
        change += difference * difference
    if change == 0:
        return 1.0
    return min(max(gain * along / change, 0.5), 4.0) if along > 0 else 1.5
