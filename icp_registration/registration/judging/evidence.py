"""What the points say about a pose, measured in the direction where they say least.

A plain inlier share cannot tell right from wrong, because the ground matches anywhere. So each
share here is taken among the points that constrain a motion, and the worst motion counts. That
is the least generalised eigenvalue of two sums of JᵀJ.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dsygv

from icp_registration.arrays import Floats, Indices, Mask, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.normal_modes import planarity
from icp_registration.geometry.patches import THICKNESS, WIDTH
from icp_registration.registration import kernels, metrics, solvers
from icp_registration.registration.estimators import all_motions
from icp_registration.registration.matchers import Matcher, tree_matcher
from icp_registration.registration.matches import Matches, collect, placed
from icp_registration.registration.pair import Pair

_REACH = 6.0
"""In resolutions: a surface this near that a point misses is evidence against the pose."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Arrays have one entry for each source point, or for each of `pair.sample`."""

    matches: Matches
    patches: Singles
    """Of the partners."""
    residuals: metrics.Residuals
    """To the partners' planes."""
    weights: Singles
    """Robust weights of those."""
    correction: Floats
    """The step that a fit to the surfaces would still take."""
    explained: Mask
    """On the partner's surface, to within the noise."""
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
    def count(self) -> int:
        return int(np.count_nonzero(self.explained))

    @functools.cached_property
    def conflicts(self) -> int:
        return int(np.count_nonzero(self.near & ~self.explained))

    @functools.cached_property
    def _levers(self) -> Singles:
        # A few far points must not decide a rotation alone.
        return _pulled_in(self.matches.moved, self.pose, self.pair.source.radius)

    def stiffness(self, directions: Singles, weights: Singles, levers: Singles) -> Floats:
        """The 6×6 sum of weight · JᵀJ, for (3, N) directions."""
        columns = solvers.jacobians(directions[None], weights[None], levers, weights, self.pose)
        return solvers.gram(columns[:6])

    def sharpness(self, motions: Floats) -> float:
        """Of the points above a surface, the share that lies on it."""
        normals = self.patches[:3]
        on = self.stiffness(normals, self.trust * self.explained, self._levers)
        return _least_share(on, self.stiffness(normals, self.trust * self.above, self._levers), motions)

    @functools.cached_property
    def sampled(self) -> "Sampled":
        """The sums that need the source's own normals, which only a sample has."""
        rows, own = self.pair.sample, self.pair.sample_patches
        normals = placed(self.pose, own, False)
        weights, agreement = _sample_weights(
            rows, normals, own, self.patches, self.explained, self.near
        )
        levers = self._levers.take(rows, axis=1)
        everything, near, fitting = (self.stiffness(normals, w, levers) for w in weights)
        return Sampled(everything, near, fitting, agreement, float(weights[0].sum()))


@dataclass(frozen=True, eq=False)
class Sampled:
    everything: Floats
    near: Floats
    fitting: Floats
    """Explained, and with a normal that agrees."""
    agreement: float
    """The share of near points whose normal agrees with their partner's."""
    weight: float

    def coverage(self, motions: Floats) -> float:
        """Of all points, the share that fits."""
        return _least_share(self.fitting, self.everything, motions, doubt=0.0)

    def consistency(self, motions: Floats) -> float:
        """Of the points near the reference, the share that fits."""
        return _least_share(self.fitting, self.near, motions)

    def unmatched(self, motions: Floats) -> float:
        """The most that points which do not fit would constrain one of these motions, from 0 to 1."""
        stiffness = motions @ (self.everything - self.fitting) @ motions.T
        return float(np.linalg.eigvalsh(stiffness)[-1]) / max(self.weight, 1.0)


def _least_share(part: Floats, whole: Floats, motions: Floats, doubt: float = 0.5) -> float:
    """One imagined point, which fits with the chance `doubt`, steadies the share of very few."""
    if not len(motions):
        return 1.0
    one = np.eye(len(motions))
    part, whole = motions @ part @ motions.T + doubt * one, motions @ whole @ motions.T + one
    return float(dsygv(part, whole, jobz="N")[0][0])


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
    above, near, weights, trust = _classify(matches.distances, matches.weights, patches, moved, matches.partners, resolution)

    # SVD ICP, or a run cut short, stops a little off the surfaces. That is not a wrong pose.
    kernels.weigh("cauchy", sizes, weights, 1e-6 * resolution)
    system = solvers.gram(solvers.jacobians(directions, values, levers, weights, pose))
    correction = solvers.gauss_newton_step(system, all_motions(pair) if free is None else free)
    heights = _corrected_heights(patches, moved, matches.partners, pose, correction, resolution)
    sigma = kernels.robust_sigma(heights, weights)
    noise = min(sigma, float(np.hypot(pair.source_thickness, reference.thickness)))
    tolerance = min(max(3 * noise, 0.15 * resolution), resolution)
    explained = _explained(heights, patches, above, tolerance, resolution)
    return Evidence(matches, patches, residuals, weights, correction, explained, above, near, trust)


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
    """The distances to the partners' planes after `motion`, which may mend up to half of `limit`."""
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
) -> Mask:
    explained = np.empty(len(heights), np.bool_)
    least, most = np.float32(tolerance), np.float32(resolution / 2)
    for i in range(len(heights)):
        explained[i] = above[i] & (heights[i] < least + min(patches[THICKNESS, i], most))
    return explained


@compiled
def _sample_weights(
    rows: Indices, normals: Singles, own: Singles, patches: Singles, explained: Mask, near: Mask
) -> tuple[Singles, float]:
    """Weights for the three sums of `Sampled`, and its `agreement`."""
    weights = np.empty((3, len(rows)), np.float32)
    agreeing = compared = 0.0
    for k, i in enumerate(rows):
        cosine = normals[0, k] * patches[0, i] + normals[1, k] * patches[1, i] + normals[2, k] * patches[2, i]
        trust = planarity(own[THICKNESS, k], own[WIDTH, k])
        theirs = planarity(patches[THICKNESS, i], patches[WIDTH, i])
        agrees = abs(cosine) > 0.8
        weights[0, k], weights[1, k] = trust, trust * near[i]
        weights[2, k] = trust * (explained[i] & near[i] & (agrees | (min(trust, theirs) < 0.35)))
        agreeing += trust * theirs * (near[i] & agrees)
        compared += trust * theirs * near[i]
    return weights, agreeing / max(compared, 1e-30)


@compiled
def _pulled_in(moved: Singles, pose: Floats, radius: float) -> Singles:
    """The points, with those beyond `radius` from the pivot drawn back to it."""
    px, py, pz = np.float32(pose[0, 3]), np.float32(pose[1, 3]), np.float32(pose[2, 3])
    shares, levers = np.empty(moved.shape[1], np.float32), np.empty_like(moved)
    for i in range(len(shares)):
        x, y, z = moved[0, i] - px, moved[1, i] - py, moved[2, i] - pz
        shares[i] = np.float32(radius) / max(np.sqrt(x * x + y * y + z * z), np.float32(radius))
    for axis in range(3):
        pivot = np.float32(pose[axis, 3])
        for i in range(len(shares)):
            levers[axis, i] = pivot + shares[i] * (moved[axis, i] - pivot)
    return levers
