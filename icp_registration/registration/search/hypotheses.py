"""The few most promising poses, from each way of searching in turn."""

from collections.abc import Iterator

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.registration.loop import run_icp
from icp_registration.registration.pair import Pair
from icp_registration.registration.probing import fit_shares
from icp_registration.registration.search import voting
from icp_registration.registration.search.consensus import poses_from_features
from icp_registration.registration.search.keypoints import keypoints
from icp_registration.registration.thresholds import floor_of

_SMALLEST_SOURCE = 30
_REFINED = 10
_OFFERED = 4


def hypotheses(
    pair: Pair, start: Floats, around: tuple[Floats, float] | None
) -> Iterator[list[Floats]]:
    """Lists of local poses, cheapest search first. `around` limits where the source's middle is."""
    if min(len(pair.source), len(pair.reference)) < _SMALLEST_SOURCE or pair.out_of_time:
        return
    source, reference = keypoints(pair)
    near = np.ones(len(reference.surface), np.bool_)
    if around is not None:
        gaps = np.linalg.norm(reference.surface.points - around[0], axis=1)
        near = gaps < around[1] + 2.5 * pair.source.radius
    threads = pair.options.threads
    searches = [lambda: voting.planar_poses(source, reference, start, near)]
    if not pair.planar:
        searches = [
            lambda: poses_from_features(source, reference, threads),
            lambda: voting.upright_poses(source, reference, near),
            lambda: poses_from_features(*keypoints(pair, coarser=1), threads),
        ]
    for search in searches:
        if pair.out_of_time:
            return
        poses = search()
        if around is not None:
            poses = poses[np.linalg.norm(poses[:, :3, 3] - around[0], axis=1) < around[1]]
        yield _promising(pair, poses, max(source.size, floor_of(pair)))


def _promising(pair: Pair, poses: Floats, size: float) -> list[Floats]:
    rough = _best_distinct(pair, poses, 64, size, _REFINED, 0.6)
    return refined(pair, rough, 2 * size)


def refined(pair: Pair, starts: list[Floats], width: float) -> list[Floats]:
    """Run coarse ICP from each start, and keep the few best ends."""
    ends = [
        run_icp(pair, start, width, coarse_only=True).pose
        for start in starts
        if not pair.out_of_time
    ]
    tight = pair.reference.resolution
    return _best_distinct(pair, np.array(ends), len(pair.sample), tight, _OFFERED, 0.75)


def _best_distinct(
    pair: Pair, poses: Floats, probes: int, reach: float, most: int, share: float
) -> list[Floats]:
    """Up to `most` poses that fit at least `share` as well as the best, best first."""
    if not len(poses):
        return []
    fits = fit_shares(pair, np.ascontiguousarray(poses), probes, reach)
    kept: list[Floats] = []
    for k in np.argsort(-fits, kind="stable"):
        if len(kept) == most or fits[k] < max(share * fits.max(), 0.1):
            break
        if all(pair.gap(poses[k], other) > 2 * reach for other in kept):
            kept.append(poses[k].copy())
    return kept
