"""Shifts that lay the source on the reference again, as in dunes, an orchard or a ribbed vault.

Such scenes have no planes to list rivals from. But a repeat takes any one source point to another
place of the reference, so the reference's own points give the shifts to try.
"""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry import normal_modes, se3
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import nearest_again, new_memory
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed
from icp_registration.registration.thresholds import floor_of

_PROBES, _SHIFTS, _SHORTLIST, _OFFERED = 24, 1500, 24, 6
_SHUFFLED = np.arange(_PROBES) * 11 % _PROBES
"""Rows in tree order are neighbours, and a probe should rule out what the last one did not."""


def repeats(evidence: Evidence) -> list[Floats]:
    """Local poses at which a few of the explained points fit again."""
    pair, pose, floor = evidence.pair, evidence.pose, floor_of(evidence.pair)
    known = np.flatnonzero(evidence.explained[pair.sample])
    if len(known) < _PROBES:
        return []
    patches, trust = pair.sample_patches.take(known, axis=1), pair.sample_trust[known]
    rows = normal_modes.drawn_evenly(pair.sample[known], patches, trust, _PROBES)[_SHUFFLED]
    probes = evidence.matches.moved.take(rows, axis=1)
    normals, tree = placed(pose, pair.source.patches(rows), False), pair.reference.tree
    anchor = probes[:, 0].astype(np.float64)
    places = pair.reference.sample_around(anchor, 4 * pair.source.radius, _SHIFTS)
    shifts = pair.reference.columns(places) - probes[:, :1]
    shifts[2] *= not pair.planar
    misfits = _misfits(tree, probes, normals, shifts, floor, True)
    misfits[(shifts * shifts).sum(axis=0) < (2 * floor) ** 2] = np.inf
    best = misfits.argsort(kind="stable")[: min(np.count_nonzero(misfits < np.inf), _SHORTLIST)]
    if not len(best):
        return []
    # Where half the shift fits as well, this is the pose itself, slid along a gentle slope.
    halfway = _misfits(tree, probes, normals, shifts.take(best, axis=1) / 2, floor, False)
    chosen = best[misfits[best] < 0.6 * halfway][:_OFFERED]
    return [se3.from_parts(pose[:3, :3], pose[:3, 3] + shifts[:, k]) for k in chosen]


@compiled
def _misfits(
    tree: KdTree, probes: Singles, normals: Singles, shifts: Singles, reach: float, hasty: bool
) -> Floats:
    """For each shift, the probes' summed heights over the reference, in units of `reach`.

    If `hasty`, a shift that starts badly is given up, and gets infinity.
    """
    misfits, hopeful = np.zeros(shifts.shape[1]), np.arange(shifts.shape[1])
    for k in range(1, probes.shape[1]):
        queries = np.empty((3, len(hopeful)), np.float32)
        for axis in range(3):
            for i, shift in enumerate(hopeful):
                queries[axis, i] = probes[axis, k] + shifts[axis, shift]
        count = 0
        for i, row in enumerate(nearest_again(tree, queries, reach, new_memory(len(hopeful)))):
            height, shift = 0.0, hopeful[i]
            for axis in range(3):
                height += normals[axis, k] * (queries[axis, i] - tree.points[max(row, 0), axis])
            misfits[shift] += abs(height) / reach if row >= 0 else 1.0
            if hasty and misfits[shift] > 0.6 + 0.25 * k:
                misfits[shift] = np.inf
            else:
                hopeful[count], count = shift, count + 1
        hopeful = hopeful[:count]
    return misfits
