"""What the points say about a pose, measured in the direction where they say least.

A plain inlier share cannot tell right from wrong, because the ground matches anywhere. So each
share here is taken among the points that constrain a motion, and the worst motion counts. That
is the least generalised eigenvalue of two sums of JᵀJ.
"""

from typing import NamedTuple

import numpy as np

from icp_registration.arrays import Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.matrices import added, eigenmodes, orthonormal
from icp_registration.geometry.normal_modes import planarity
from icp_registration.geometry.patches import ROD, THICKNESS, WIDTH
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed
from icp_registration.registration.solvers import gram, stiffness

_TELLING_SHARE = 0.03


class Shares(NamedTuple):
    coverage: float
    """Of all points, those that fit: near, in plane, and with a normal that agrees."""
    consistency: float
    """Of the points near the reference, those that fit."""
    sharpness: float
    """Of the points above a surface, those that lie on it."""
    agreement: float
    """Of the points near the reference, in all directions together, those whose normal agrees."""

    @property
    def support(self) -> float:
        return self.coverage + self.consistency + self.sharpness


def shares_of(evidence: Evidence, firm: Floats, rows: Indices, own: Singles) -> Shares:
    """Each is the least over the motions in `firm`. It needs some explained points.

    The source's patches are costly, so only its `rows` have their `own`.
    """
    pose, patches, trust = evidence.pose, evidence.patches, evidence.trust
    levers, one_point = _even_levers(evidence.matches.moved, evidence.explained, pose)
    normals = placed(pose, own, False)
    weights, agreement = _sample_weights(
        rows, normals, own, patches, trust, evidence.in_plane, evidence.near
    )
    sampled = levers.take(rows, axis=1)
    everything, near, fitting = (stiffness(normals, weights[k], sampled, pose) for k in range(3))
    on, above = (
        stiffness(patches, _plane_weights(patches, trust, mask), levers, pose)
        for mask in (evidence.explained, evidence.above)
    )
    told = _telling_motions(everything, one_point, firm, _TELLING_SHARE * len(rows))
    return Shares(
        _least_share(fitting, everything, told, one_point, 0.0),
        _least_share(fitting, near, told, one_point, 0.5),
        _least_share(on, above, told, one_point, 0.5),
        agreement,
    )


@compiled
def _telling_motions(everything: Floats, one_point: Floats, firm: Floats, least: float) -> Floats:
    """Where only a handful of points constrain a motion at all, their share is chance."""
    amounts, modes = eigenmodes(everything, orthonormal(firm, one_point, 0.0))
    first = 0
    while first < len(amounts) - 1 and amounts[first] < least:
        first += 1
    return modes[first:]


@compiled
def _least_share(
    part: Floats, whole: Floats, motions: Floats, one_point: Floats, doubt: float
) -> float:
    """One imagined point, which fits with the chance `doubt`, steadies a share of very few."""
    basis = orthonormal(motions, added(whole, one_point, 1.0), 0.0)
    return eigenmodes(added(part, one_point, doubt), basis)[0][0]


@compiled
def _plane_weights(patches: Singles, trust: Singles, mask: Mask) -> Singles:
    weights = np.empty(len(trust), np.float32)
    for i in range(len(trust)):
        weights[i] = trust[i] * (np.float32(1) - patches[ROD, i]) * np.float32(mask[i])
    return weights


@compiled
def _sample_weights(
    rows: Indices,
    normals: Singles,
    own: Singles,
    patches: Singles,
    partner_trust: Singles,
    in_plane: Mask,
    near: Mask,
) -> tuple[Singles, float]:
    """The sample's weights in the sums over all, near and fitting points, and the agreement."""
    weights = np.empty((3, len(rows)), np.float32)
    agreeing = compared = 0.0
    for k, i in enumerate(rows):
        cosine = (
            normals[0, k] * patches[0, i]
            + normals[1, k] * patches[1, i]
            + normals[2, k] * patches[2, i]
        )
        trust, theirs = planarity(own[THICKNESS, k], own[WIDTH, k]), partner_trust[i]
        agrees = (abs(cosine) > 0.8) | (own[ROD, k] + patches[ROD, i] > 0)
        weights[0, k], weights[1, k] = trust, trust * near[i]
        weights[2, k] = trust * (in_plane[i] & near[i] & (agrees | (min(trust, theirs) < 0.35)))
        agreeing += trust * theirs * (near[i] & agrees)
        compared += trust * theirs * near[i]
    return weights, agreeing / max(compared, 1e-30)


@vectorised
def _even_levers(moved: Singles, explained: Mask, pose: Floats) -> tuple[Singles, Floats]:
    """The points, with far ones drawn in, so that a few of them do not decide a rotation.

    Also the JᵀJ of one point that would constrain every motion about the explained points' middle.
    """
    count, total = len(explained), 0
    for i in range(count):
        total += explained[i]
    middle, lengths = np.empty(3, np.float32), np.zeros(count, np.float32)
    for axis in range(3):
        mean = np.float32(0)
        for i in range(count):
            mean += moved[axis, i] * np.float32(explained[i])
        middle[axis] = mean = mean / np.float32(total)
        for i in range(count):
            lengths[i] += (moved[axis, i] - mean) * (moved[axis, i] - mean)
    radius = np.float32(0)
    for i in range(count):
        lengths[i] = np.sqrt(lengths[i])
        radius += lengths[i] * np.float32(explained[i])
    radius *= np.float32(0.8 / total)
    levers, at_middle = np.empty_like(moved), np.zeros((6, 6), np.float32)
    for axis in range(3):
        mean = middle[axis]
        for i in range(count):
            levers[axis, i] = mean + (moved[axis, i] - mean) * (radius / max(lengths[i], radius))
        a, b = (axis + 1) % 3, (axis + 2) % 3
        at_middle[axis, axis], at_middle[3 + axis, 3 + axis] = 1, radius / 2
        at_middle[3 + a, axis], at_middle[3 + b, axis] = (
            middle[b] - pose[b, 3],
            pose[a, 3] - middle[a],
        )
    return levers, gram(at_middle)
