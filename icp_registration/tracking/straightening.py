"""The sensor's twist from one sweep alone: the one that unbends it onto the reference."""

import dataclasses

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.geometry.sampling import spread_rows
from icp_registration.geometry.surface import Surface
from icp_registration.registration import solvers
from icp_registration.registration.judging.evidence import examine
from icp_registration.registration.pair import Pair
from icp_registration.tracking import twists
from icp_registration.tracking.sweep import Sweep

_POINTS = 3000
_ROUNDS = 12
_DAMPING = 1e-3


def straighten(sweep: Sweep, pair: Pair, transform: Floats) -> tuple[Floats, Floats]:
    """The pose at the stamp and the twist, from the `transform` that fits `sweep.cloud` best."""
    assert sweep.times is not None
    valid = np.flatnonzero(~np.isnan(sweep.times.offsets))
    rows = valid[spread_rows(len(valid), _POINTS)]
    raw, times = Cloud(sweep.raw.points[rows]), sweep.times.offsets[rows] - np.float32(sweep.middle)
    twist, middle, origin = np.zeros(6), transform, pair.source.origin
    if sweep.twist is not None:
        twist, middle = sweep.twist, transform @ twists.travelled(sweep.twist, sweep.middle)
    half, motions = sweep.times.span / 2, pair.motions
    free = np.kron(np.eye(2), motions)
    for _ in range(_ROUNDS):
        surface = Surface(twists.deskewed(raw, times, twist).points - origin, origin, 0.0)
        trial = dataclasses.replace(pair, source=surface)
        evidence = examine(trial, trial.local(middle))
        directions, values, _, levers = evidence.residuals
        columns = solvers.jacobians(directions, values, levers, evidence.weights, evidence.pose)
        # A change of twist is a motion that grows with each point's time.
        phases = times[surface.order] / np.float32(half)
        system = solvers.gram(np.vstack([columns[:6], columns[:6] * phases, columns[6:]]))
        hessian = free @ system[:12, :12] @ free.T
        damping = (_DAMPING * hessian.trace() / len(free) + 1e-30) * np.eye(len(free))
        step = -free.T @ np.linalg.solve(hessian + damping, free @ system[:12, 12])
        at_sensor = se3.about(se3.turned(evidence.pose, origin, -1.0)) @ step[6:]
        twist = twist + (at_sensor.reshape(2, 3) @ middle[:3, :3]).ravel() / half
        middle = trial.transform(se3.moved_by(evidence.pose, step[:6].copy()), middle)
        change = solvers.step_length(step[6:].copy(), pair.source.radius)
        if change < pair.reference.resolution / 300:
            break
    return middle @ twists.travelled(twist, -sweep.middle), twist
