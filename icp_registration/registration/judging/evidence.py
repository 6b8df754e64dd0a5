"""What each source point says about a pose."""

import math
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.normal_modes import planarity
from icp_registration.geometry.patches import THICKNESS, WIDTH
from icp_registration.registration import kernels, metrics, solvers
from icp_registration.registration.matchers import Matcher, tree_matcher
from icp_registration.registration.matches import Matches, collect, placed
from icp_registration.registration.pair import Pair

_REACH = 6.0
"""In resolutions: a surface this near that a point misses is evidence against the pose."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays have one entry for each source point."""

    matches: Matches
    patches: Singles
    """Of the partners."""
    residuals: metrics.Residuals
    """To the partners' planes."""
    weights: Singles
    """Robust weights of those."""
    correction: Floats
    """The step that a fit to the surfaces would still take."""
    in_plane: Mask
    """In the partner's plane, to within the noise."""
    above: Mask
    """Over the partner's patch and not past its edge, at any height within reach."""
    near: Mask
    """So near to the reference that it should be explained."""
    trust: Singles
    """From 0 to 1: how much the partner's patch looks like a plane."""
    explained: Mask
    """On the partner's surface: both `in_plane` and `above`."""
    count: int
    """Of those explained."""
    conflicts: int
    """Points that hover over a surface. One past the reference's edge contradicts nothing."""

    @property
    def pair(self) -> Pair:
        return self.matches.pair

    @property
    def pose(self) -> Floats:
        return self.matches.pose


def examine(
    pair: Pair, pose: Floats, matcher: Matcher | None = None, free: Floats | None = None
) -> Evidence:
    """`matcher` may be a tree matcher that has seen all source points near this pose."""
    source, reference = pair.source, pair.reference
    resolution = reference.resolution
    matcher = matcher or tree_matcher(reference, len(source), pair.options.threads)
    moved, reach = placed(pose, pair.source_columns, True), _REACH * resolution
    matches = collect(pair, pose, reach, pair.source_rows, moved, matcher(moved, reach))
    patches = matches.reference_patches()
    residuals = metrics.to_trusted_planes(matches, patches)
    above, near, weights, trust = _classify(
        matches.distances, matches.weights, patches, moved, matches.partners, resolution
    )

    # SVD ICP, or a run cut short, stops a little off the surfaces. That is not a wrong pose.
    free = pair.motions if free is None else free
    correction, _, _ = solvers.robust_step(
        *residuals, weights, pose, free, kernels.CAUCHY, 1e-6 * resolution
    )
    heights = _corrected_heights(patches, moved, matches.partners, pose, correction, resolution)
    sigma = kernels.robust_sigma(heights, weights)
    # A wrong pose has large residuals, so they count as noise only as far as the clouds show any.
    noise = min(sigma, math.hypot(source.noise, reference.noise))
    tolerance = min(max(3 * noise, 0.1 * resolution), resolution)
    in_plane, explained, count, conflicts = _explained(
        heights, patches, above, tolerance, resolution
    )
    fit, masks = (residuals, weights, correction), (in_plane, above, near)
    return Evidence(matches, patches, *fit, *masks, trust, explained, count, conflicts)


@compiled
def _classify(
    distances: Singles,
    matched: Singles,
    patches: Singles,
    moved: Singles,
    partners: Singles,
    resolution: float,
) -> tuple[Mask, Mask, Singles, Singles]:
    """`above`, `near`, a weight of one for the points close above a patch, and `trust`."""
    count, size = len(distances), np.float32(resolution)
    above, near = np.empty(count, np.bool_), np.empty(count, np.bool_)
    heights, trust = np.zeros(count, np.float32), np.empty(count, np.float32)
    for axis in range(3):
        for i in range(count):
            heights[i] += patches[axis, i] * (moved[axis, i] - partners[axis, i])
    for i in range(count):
        edge = max(size, np.float32(1.2) * patches[WIDTH, i])
        aside = distances[i] * distances[i] - heights[i] * heights[i]
        has_normal = (patches[0, i] != 0) | (patches[1, i] != 0) | (patches[2, i] != 0)
        above[i] = (matched[i] > 0) & (aside < edge * edge) & has_normal
    for i in range(count):
        limit = max(size + size, np.float32(1.5) * patches[WIDTH, i])
        near[i] = (matched[i] > 0) & (distances[i] < limit)
    for i in range(count):
        trust[i] = planarity(patches[THICKNESS, i], patches[WIDTH, i])
        heights[i] = above[i] & (abs(heights[i]) < size)
    return above, near, heights, trust


@compiled
def _corrected_heights(
    patches: Singles, moved: Singles, partners: Singles, pose: Floats, motion: Floats, limit: float
) -> Singles:
    """The distances to the partners' planes after `motion`, which may mend half of `limit`."""
    heights, change = np.zeros(moved.shape[1], np.float32), np.zeros(moved.shape[1], np.float32)
    for axis in range(3):
        a, b = (axis + 1) % 3, (axis + 2) % 3
        shift = np.float32(motion[axis] - motion[3 + a] * pose[b, 3] + motion[3 + b] * pose[a, 3])
        turn_a, turn_b = np.float32(motion[3 + a]), np.float32(motion[3 + b])
        for i in range(len(heights)):
            heights[i] += patches[axis, i] * (moved[axis, i] - partners[axis, i])
        for i in range(len(heights)):
            change[i] += patches[axis, i] * (shift + turn_a * moved[b, i] - turn_b * moved[a, i])
    most = np.float32(limit / 2)
    for i in range(len(heights)):
        heights[i] = abs(heights[i] + min(max(change[i], -most), most))
    return heights


@compiled
def _explained(
    heights: Singles, patches: Singles, above: Mask, tolerance: float, resolution: float
) -> tuple[Mask, Mask, int, int]:
    """`in_plane`, `explained`, `count` and `conflicts`."""
    in_plane, explained = np.empty(len(heights), np.bool_), np.empty(len(heights), np.bool_)
    least, most = np.float32(tolerance), np.float32(resolution / 2)
    for i in range(len(heights)):
        in_plane[i] = heights[i] < least + min(patches[THICKNESS, i], most)
    count = hovering = 0
    for i in range(len(heights)):
        explained[i] = in_plane[i] & above[i]
        count, hovering = count + explained[i], hovering + above[i]
    return in_plane, explained, count, hovering - count
