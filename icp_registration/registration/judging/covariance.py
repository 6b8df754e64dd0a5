"""How far a pose may be from the truth.

The inverse Hessian takes every residual for independent noise. Real errors come in patches: a
bent edge, a ring of a LiDAR, a moved car. So the gradient is summed over compact groups of points,
and the scatter between the groups sets the uncertainty (a cluster-robust sandwich estimate).
"""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.matrices import added, congruent, orthonormal, product, transposed
from icp_registration.geometry.se3 import about, turned
from icp_registration.registration.solvers import gauss_newton_step, gram

_GROUPS = 32
# Calibrated on simulated scenes: see benchmarks/covariance.py.
_GROUP_FACTOR = 1.2
_NOISE_FACTOR = 0.85
_ROUGHNESS_FACTOR = 8.0
_BULGE = 0.1
"""A curved surface leaves the tangent plane, half a spacing away, by this share of its patches'
thickness. It does so to one side at all points, so that neither averages out nor shows as scatter.
"""


@compiled
def fit_covariance(
    columns: Singles,
    weights: Singles,
    firm: Floats,
    slack: Floats,
    radius: float,
    resolution: float,
    thickness: float,
) -> Floats:
    """The 6×6 covariance about the pivot: `slack`, plus that of `jacobians` within `firm`.

    `thickness` is that of the reference's flatter patches.
    """
    system = gram(columns)
    step, basis = gauss_newton_step(system, firm), orthonormal(firm, system, 6e-9)
    inverse, pulls = product(transposed(basis), basis), _group_pulls(columns, step, len(weights))
    left, total = system[6, 6], 0.0
    for a in range(6):
        left += step[a] * system[a, 6]
    for weight in weights:
        total += weight
    # Float32 rounds, however exact the data.
    variance = max(left, 0.0) / max(total - 6, 1) + (1e-5 * radius) ** 2
    # Noise that is large for the resolution also tilts the normals and misleads the matching.
    rough = 1 + _ROUGHNESS_FACTOR * min(np.sqrt(variance) / resolution, 0.25)
    scatter = congruent(inverse, product(transposed(pulls), pulls))
    covariance = added(slack, scatter, rough * _GROUP_FACTOR)
    covariance = added(covariance, inverse, rough * _NOISE_FACTOR * variance)
    # Patches that are thicker than the residuals are so by their curvature.
    bulge = _BULGE**2 * max(thickness**2 - variance, 0.0)
    covariance = added(covariance, inverse, bulge * total / 6)
    # What a fit to the surfaces would still correct is an error of this pose too.
    for a in range(6):
        for b in range(6):
            covariance[a, b] += step[a] * step[b]
    return covariance


@compiled
def about_origin(covariance: Floats, pose: Floats, origin: Floats) -> Floats:
    """From about the pivot, at `origin` in the source's frame, to about that frame's origin."""
    return congruent(about(turned(pose, origin, -1.0)), covariance)


@vectorised
def _group_pulls(columns: Singles, step: Floats, count: int) -> Floats:
    """Each group's gradient once `step` is taken. Rows in tree order make compact groups."""
    left = columns[6].copy()
    for a in range(6):
        amount = np.float32(step[a])
        for i in range(len(left)):
            left[i] += amount * columns[a, i]
    pulls = np.zeros((_GROUPS, 6))
    for offset in range(0, len(left), count):
        for group in range(_GROUPS):
            start = offset + group * count // _GROUPS
            part = left[start : offset + (group + 1) * count // _GROUPS]
            for a in range(6):
                column, total = columns[a, start:], np.float32(0)
                for i in range(len(part)):
                    total += part[i] * column[i]
                pulls[group, a] += total
    return pulls
