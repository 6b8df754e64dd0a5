"""Trying many poses on a few points each."""

import numpy as np

from icp_registration.arrays import Floats, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.kdtree import KdTree
from icp_registration.geometry.neighbours import nearest_again, new_memory
from icp_registration.registration.matches import placed
from icp_registration.registration.pair import Pair


def fit_shares(pair: Pair, poses: Floats, count: int, reach: float) -> Floats:
    """For each of (K, 4, 4) local poses, the share of `count` probes with a point within `reach`.

    The probes face all ways evenly, so that the ground does not outvote the walls.
    """
    return _fit_shares(pair.reference.tree, poses, pair.probes(count), float(reach))


@compiled
def _fit_shares(tree: KdTree, poses: Floats, probes: Singles, reach: float) -> Floats:
    count = probes.shape[1]
    memory = new_memory(count)
    shares = np.zeros(len(poses))
    for k in range(len(poses)):
        for row in nearest_again(tree, placed(poses[k], probes, True), reach, memory):
            shares[k] += (row >= 0) / count
    return shares
