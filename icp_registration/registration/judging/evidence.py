"""What the points say about a pose, measured in the direction where they say least.

A plain inlier share cannot tell right from wrong, because the ground matches anywhere. So each
share here is taken among the points that constrain a motion, and the worst motion counts. That
is the least generalised eigenvalue of two sums of JᵀJ.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsygv

from icp_registration.arrays import Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry.normal_modes import planarity
from icp_registration.geometry.patches import ROD, THICKNESS, WIDTH
from icp_registration.registration import kernels, metrics, solvers
from icp_registration.registration.matchers import Matcher, tree_matcher
from icp_registration.registration.matches import Matches, collect, placed
from icp_registration.registration.pair import Pair
from icp_registration.registration.solvers import gram

_TELLING_SHARE = 0.03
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
    level: Mask
    """In the partner's plane, to within the noise."""
    above: Mask
    """Over the partner's patch and not past its edge, at any height within reach."""
    near: Mask
    """So near to the reference that it should be explained."""
    trust: Singles
    """From 0 to 1: how much the partner's patch looks like a plane."""

    @property
    def pair(self) -> Pair:
        return self.matches.pair

    @property
    def pose(self) -> Floats:
        return self.matches.pose

    @functools.cached_property
    def explained(self) -> Mask:
        """On the partner's surface."""
        return self.level & self.above

    @functools.cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.explained))

    @functools.cached_property
    def conflicts(self) -> int:
        """Points that hover over a surface. One past the reference's edge contradicts nothing."""
        return int(np.count_nonzero(self.above)) - self.count

    def stiffness(self, directions: Singles, weights: Singles, levers: Singles) -> Floats:
        """The 6×6 sum of weight · JᵀJ, for (3, N) directions."""
        columns = solvers.jacobians(directions[None], weights[None], levers, weights, self.pose)
        return gram(columns[:6])

    def shares(self, firm: Floats, rows: Indices) -> "Shares":
        """Each is the least over the motions in `firm`. It needs some explained points.

        The source's own normals are costly, so only its `rows` get one.
        """
        pose, own = self.pose, self.pair.source.patches(rows)
        levers, one_point = _even_levers(self.matches.moved, self.explained, pose)
        normals = placed(pose, own, False)
        weights, agreement = _sample_weights(
            rows, normals, own, self.patches, self.trust, self.level, self.near
        )
        sampled = levers.take(rows, axis=1)
        everything, near, fitting = (self.stiffness(normals, w, sampled) for w in weights)
        planes = self.trust * (1 - self.patches[ROD])
        on, above = (
            self.stiffness(self.patches[:3], planes * mask, levers)
            for mask in (self.explained, self.above)
        )

        # Where only a handful of points constrain a motion at all, their share is chance.
        amounts, mixes, _ = dsygv(firm @ everything @ firm.T, firm @ one_point @ firm.T)
        told = mixes[:, amounts >= min(_TELLING_SHARE * len(rows), amounts[-1])].T @ firm

        def least(part: Floats, whole: Floats, doubt: float) -> float:
            # One imagined point, which fits with the chance `doubt`, steadies a share of very few.
            part, whole = (told @ m @ told.T for m in (part + doubt * one_point, whole + one_point))
            return float(dsygv(part, whole, jobz="N")[0][0])

        return Shares(
            least(fitting, everything, 0.0),
            least(fitting, near, 0.5),
            least(on, above, 0.5),
            agreement,
        )


class Shares(NamedTuple):
    coverage: float
    """Of all points, those that fit: near, level, and with a normal that agrees."""
    consistency: float
    """Of the points near the reference, those that fit."""
    sharpness: float
    """Of the points above a surface, those that lie on it."""
    agreement: float
    """Of the points near the reference, in all directions together, those whose normal agrees."""

    @property
    def support(self) -> float:
        return self.coverage + self.consistency + self.sharpness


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
    directions, values, sizes, levers = residuals = metrics.point_to_surface(matches)
    above, near, weights, trust = _classify(
        matches.distances, matches.weights, patches, moved, matches.partners, resolution
    )

    # SVD ICP, or a run cut short, stops a little off the surfaces. That is not a wrong pose.
    kernels.weigh("cauchy", sizes, weights, 1e-6 * resolution)
    system = gram(solvers.jacobians(directions, values, levers, weights, pose))
    correction = solvers.gauss_newton_step(system, pair.motions if free is None else free)
    heights = _corrected_heights(patches, moved, matches.partners, pose, correction, resolution)
    sigma = kernels.robust_sigma(heights, weights)
    # A wrong pose has large residuals, so they count as noise only as far as the clouds show any.
    noise = min(sigma, math.hypot(source.noise, reference.noise))
    tolerance = min(max(3 * noise, 0.1 * resolution), resolution)
    level = _level(heights, patches, tolerance, resolution)
    return Evidence(matches, patches, residuals, weights, correction, level, above, near, trust)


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
def _level(heights: Singles, patches: Singles, tolerance: float, resolution: float) -> Mask:
    level = np.empty(len(heights), np.bool_)
    least, most = np.float32(tolerance), np.float32(resolution / 2)
    for i in range(len(heights)):
        level[i] = heights[i] < least + min(patches[THICKNESS, i], most)
    return level


@compiled
def _sample_weights(
    rows: Indices,
    normals: Singles,
    own: Singles,
    patches: Singles,
    partner_trust: Singles,
    level: Mask,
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
        weights[2, k] = trust * (level[i] & near[i] & (agrees | (min(trust, theirs) < 0.35)))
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
