"""From weighted matches to a motion about the pivot: x, y, z, a rotation vector, a log scale."""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.matrices import orthonormal
from icp_registration.geometry.se3 import moved_by, nearest_rigid, rotation_vector
from icp_registration.registration.kernels import weigh

_BLOCK = 512
"""Float32 sums this short, spread over vector lanes, lose almost nothing. Blocks add in float64."""
_DAMPING = 1e-5
"""Relative to the mean stiffness. It keeps a step finite where the geometry constrains nothing."""


@vectorised
def svd_step(
    moved: Singles, partners: Singles, weights: Singles, pose: Floats, planar: bool, scaled: bool
) -> Floats:
    """The closed-form motion of least squared distance (Arun 1987; with scale, Umeyama 1991)."""
    # Sums of weight · ccᵀ, where c is the source point, the way to its partner, and a one.
    columns = _weighted_columns(moved, weights, pose, 7)
    for axis in range(3):
        for i in range(len(weights)):
            columns[3 + axis, i] = columns[6, i] * (partners[axis, i] - moved[axis, i])
    sums = gram(columns)
    total, size = sums[6, 6], 2 if planar else 3
    cross, spread = np.zeros((3, 4)), 0.0
    for row in range(size):
        spread += sums[row, row] - sums[row, 6] ** 2 / total
        for column in range(size):
            mean = (sums[row, 6] + sums[3 + row, 6]) / total
            cross[row, column] = sums[row, column] + sums[3 + row, column] - mean * sums[column, 6]
    # Where the points leave a turn open, as on a line, a trace of the identity settles it at none.
    padded = cross.copy()
    for axis in range(3):
        padded[axis, axis] += (1e-6 if axis < size else 1e3) * max(spread, 1e-300)
    rotation = nearest_rigid(padded)
    scale = 1.0
    if scaled and spread > 0:
        aligned = 0.0
        for row in range(3):
            for column in range(3):
                aligned += rotation[row, column] * cross[row, column]
        scale = max(aligned / spread, 1e-3)
    motion = np.zeros(7)
    turn = rotation_vector(rotation)
    for row in range(3):
        motion[3 + row] = turn[row]
    for row in range(size):
        motion[row] = (sums[row, 6] + sums[3 + row, 6]) / total
        for column in range(size):
            motion[row] -= scale * rotation[row, column] * sums[column, 6] / total
    motion[6] = np.log(scale)
    return motion


@vectorised
def jacobians(
    directions: Singles, values: Singles, levers: Singles, weights: Singles, pose: Floats
) -> Singles:
    """(7, K·N): for each residual, its Jacobian and its value, times the root of its weight."""
    rows, count = values.shape
    columns = np.empty((7, rows * count), np.float32)
    roots = np.empty(count, np.float32)
    for i in range(count):
        roots[i] = np.sqrt(weights[i])
    for k in range(rows):
        for axis in range(3):
            shift, turn = columns[axis, k * count :], columns[3 + axis, k * count :]
            a, b = (axis + 1) % 3, (axis + 2) % 3
            pivot_a, pivot_b = np.float32(pose[a, 3]), np.float32(pose[b, 3])
            for i in range(count):
                shift[i] = roots[i] * directions[k, axis, i]
            for i in range(count):
                arm_a, arm_b = levers[a, i] - pivot_a, levers[b, i] - pivot_b
                turn[i] = roots[i] * (arm_a * directions[k, b, i] - arm_b * directions[k, a, i])
        value = columns[6, k * count :]
        for i in range(count):
            value[i] = roots[i] * values[k, i]
    return columns


@vectorised
def gram(columns: Singles) -> Floats:
    """`columns @ columns.T`. Of `jacobians`, the Hessian with the gradient in its last column."""
    size, count = columns.shape
    product = np.zeros((size, size))
    for start in range(0, count, _BLOCK):
        for a in range(size):
            first = columns[a, start : start + _BLOCK]
            for b in range(a + 1):
                second, total = columns[b, start:], np.float32(0)
                for i in range(len(first)):
                    total += first[i] * second[i]
                product[a, b] = product[b, a] = product[a, b] + total
    return product


@vectorised
def moments(points: Singles, weights: Singles, pose: Floats) -> Floats:
    """The 4×4 sum of weight · ccᵀ, where c is a point relative to the pivot, and a one."""
    return gram(_weighted_columns(points, weights, pose, 4))


@vectorised
def _weighted_columns(points: Singles, weights: Singles, pose: Floats, rows: int) -> Singles:
    """Times the root of its weight: each point relative to the pivot on top, and a one below."""
    columns = np.empty((rows, len(weights)), np.float32)
    roots = columns[rows - 1]
    for i in range(len(weights)):
        roots[i] = np.sqrt(weights[i])
    for axis in range(3):
        pivot = np.float32(pose[axis, 3])
        for i in range(len(weights)):
            columns[axis, i] = roots[i] * (points[axis, i] - pivot)
    return columns


@compiled
def stiffness(directions: Singles, weights: Singles, levers: Singles, pose: Floats) -> Floats:
    """The 6×6 sum of weight · JᵀJ, for the directions in the first three rows."""
    count = len(weights)
    stacked, unused = directions[:3].reshape(1, 3, count), weights.reshape(1, count)
    return gram(jacobians(stacked, unused, levers, weights, pose)[:6])


@compiled
def robust_step(
    directions: Singles,
    values: Singles,
    sizes: Singles,
    levers: Singles,
    weights: Singles,
    pose: Floats,
    free: Floats,
    kernel: int,
    least_sigma: float,
) -> tuple[Floats, float, float]:
    """Weigh `Residuals` by the kernel, and give the Gauss-Newton step, their σ and its effect."""
    sigma = weigh(kernel, sizes, weights, least_sigma)
    system = gram(jacobians(directions, values, levers, weights, pose))
    motion = gauss_newton_step(system, free)
    return motion, sigma, _effect(system, motion)


@compiled
def gauss_newton_step(system: Floats, free: Floats) -> Floats:
    """The best motion among the combinations of the rows of `free`, which is (K, 6)."""
    basis, motion = orthonormal(free, system, _DAMPING), np.zeros(7)
    for a in range(len(basis)):
        slope = 0.0
        for i in range(6):
            slope += basis[a, i] * system[i, 6]
        for i in range(6):
            motion[i] -= slope * basis[a, i]
    return motion


@compiled
def _effect(system: Floats, motion: Floats) -> float:
    """The length of a shift that would change the residuals as much, were they to face all ways."""
    change = 0.0
    for i in range(6):
        for j in range(6):
            change += motion[i] * system[i, j] * motion[j]
    return np.sqrt(3 * max(change, 0.0) / (system[0, 0] + system[1, 1] + system[2, 2] + 1e-300))


@compiled
def step_length(motion: Floats, radius: float) -> float:
    """About how far a motion moves points at `radius` from the pivot."""
    squared = 0.0
    for i in range(len(motion)):
        squared += (motion[i] * (1.0 if i < 3 else radius)) ** 2
    return np.sqrt(squared)


@compiled
def advanced(
    pose: Floats, motion: Floats, previous: Floats, gain: float, radius: float
) -> tuple[Floats, float, float]:
    """The pose after `motion`, the gain that lengthened it, and its length.

    `previous` is the motion before, which had `gain`. If it is empty, the gain is one.
    """
    gain = _next_gain(motion, previous, gain, radius) if len(previous) else 1.0
    lengthened = motion.copy()
    for i in range(len(motion)):
        lengthened[i] *= gain
    return moved_by(pose, lengthened), gain, step_length(lengthened, radius)


@compiled
def _next_gain(motion: Floats, previous: Floats, gain: float, radius: float) -> float:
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
