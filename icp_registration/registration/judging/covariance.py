"""How far a pose may be from the truth.

The inverse Hessian takes every residual for independent noise. Real errors come in patches: a
bent edge, a ring of a LiDAR, a moved car. So the gradient is summed over compact groups of points,
and the scatter between the groups sets the uncertainty (a cluster-robust sandwich estimate).
"""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import vectorised
from icp_registration.geometry import se3
from icp_registration.registration import solvers
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.metrics import Residuals

_GROUPS = 32
# Calibrated on simulated scenes: see benchmarks/covariance.py.
_GROUP_FACTOR = 1.2
_NOISE_FACTOR = 0.85
_ROUGHNESS_FACTOR = 8.0


def fit_covariance(
    evidence: Evidence, residuals: Residuals, weights: Singles, firm: Floats
) -> Floats:
    """The 6×6 covariance about the pivot, within the `firm` motions."""
    directions, values, _, levers = residuals
    columns = solvers.jacobians(directions, values, levers, weights, evidence.pose)
    system = solvers.gram(columns)
    step = solvers.gauss_newton_step(system, firm)[:6]
    hessian = firm @ system[:6, :6] @ firm.T
    hessian.flat[:: len(firm) + 1] += 1e-9 * hessian.trace() + 1e-30
    inverse = firm.T @ np.linalg.inv(hessian) @ firm
    pulls = _group_pulls(columns, step, values.shape[1])
    left = max(system[6, 6] + step @ system[:6, 6], 0.0) / max(weights.sum() - 6, 1)
    # Float32 rounds, however exact the data.
    variance = left + (1e-5 * evidence.pair.source.radius) ** 2
    scatter = inverse @ (pulls.T @ pulls) @ inverse
    # Noise that is large for the resolution also tilts the normals and misleads the matching.
    rough = 1 + _ROUGHNESS_FACTOR * min(variance**0.5 / evidence.pair.reference.resolution, 0.25)
    spread = rough * (_GROUP_FACTOR * scatter + _NOISE_FACTOR * variance * inverse)
    # What a fit to the surfaces would still correct is an error of this pose too.
    return spread + step[:, None] * step


def about_origin(covariance: Floats, pose: Floats, origin: Floats) -> Floats:
    """From about the pivot, at `origin` in the source's frame, to about that frame's origin."""
    shift = se3.about(-pose[:3, :3] @ origin)
    moved = shift @ covariance @ shift.T
    return (moved + moved.T) / 2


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
