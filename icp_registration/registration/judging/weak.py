"""The motions that the geometry leaves open, as along a corridor, and keeping the guess there."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.compiled import compiled, vectorised
from icp_registration.geometry import se3
from icp_registration.geometry.matrices import eigenmodes, orthonormal
from icp_registration.geometry.patches import ROD, THICKNESS, WIDTH
from icp_registration.registration import solvers
from icp_registration.registration.judging import outline
from icp_registration.registration.judging.evidence import Evidence
from icp_registration.registration.matches import placed
from icp_registration.registration.pair import Pair

UNMATCHED_STRUCTURE = 0.02
"""More of `unmatched_structure` than this is not noise."""
_SUSPECT = 0.05
"""A motion resisted less than this may owe all its resistance to the scan pattern."""
_WALL = 0.0015
"""The least share of the points that counts as a wall."""
_NO_ROWS, _ZERO = np.empty((0, 6)), np.zeros((6, 6))


@dataclass(frozen=True, eq=False)
class Directions:
    """All allowed motions about the pivot, split in two sets of rows."""

    firm: Floats
    weak: Floats
    weak_part: Floats
    """6×6: takes a motion to its part along the weak directions."""
    names: tuple[str, ...]
    slack: Floats
    """6×6 covariance for firm directions that are barely so, and partly held by noise."""

    def spill(self, prior: Floats, pair: Pair) -> Floats:
        """What an error along the weak directions adds to all others, as those are inexact."""
        variances = (self.weak_part @ prior @ self.weak_part.T).diagonal()
        squared = variances[:3].sum() + variances[3:].sum() * pair.source.radius**2
        return squared * np.diag([0.003**2] * 3 + [(0.01 / pair.source.radius) ** 2] * 3)


@compiled
def _modes(stiffness: Floats, moments: Floats, motions: Floats) -> tuple[Floats, Floats]:
    """Motions that each move the points with these `moments` by one unit, least resisted first.

    Each value is the mean squared cosine between a motion's displacements and the normals.
    """
    metric = np.zeros((6, 6))  # mᵀ·metric·m is the mean squared displacement.
    share = 1 / (moments[3, 3] + 1e-30)
    for k in range(3):
        a, b = (k + 1) % 3, (k + 2) % 3
        metric[k, k], metric[3 + k, 3 + k] = 1, share * (moments[a, a] + moments[b, b])
        metric[3 + a, 3 + b] = metric[3 + b, 3 + a] = -share * moments[a, b]
        metric[a, 3 + b] = metric[3 + b, a] = share * moments[3, k]
        metric[b, 3 + a] = metric[3 + a, b] = -share * moments[3, k]
    cosines, modes = eigenmodes(stiffness, orthonormal(motions, metric, 1e-6))
    for k in range(len(cosines)):
        cosines[k] *= share
    return cosines, modes


def find_directions(evidence: Evidence, texture: Singles | None = None) -> Directions:
    """A motion is weak if it moves points across their surfaces no more than noisy normals would.

    `texture` holds (3, N) directions of unit RMS length along which colour also holds a point.
    """
    pair, pose, partners = evidence.pair, evidence.pose, evidence.matches.partners
    motions = pair.motions
    weights, roughness = _weights_and_roughness(
        evidence.patches, evidence.trust, evidence.explained
    )
    moments = solvers.moments(partners, weights, pose)

    def modes_for(weights: Singles) -> tuple[Floats, Floats]:
        stiffness = solvers.stiffness(evidence.patches, weights, partners, pose)
        if texture is not None:
            stiffness += solvers.stiffness(texture, weights, partners, pose)
        return _modes(stiffness, moments, motions)

    cosines, modes = modes_for(weights)
    # A patch's tilt is its roughness averaged over its points: about ten, or three in 2D.
    limit = 1e-4 + 3 * roughness / (3 if pair.flat else 10)
    suspect = texture is None and cosines[0] < _SUSPECT
    phantoms = _phantoms(evidence, weights, modes[cosines < _SUSPECT]) if suspect else None
    if phantoms is not None:
        kept = weights * ~phantoms
        left, left_modes = modes_for(kept)
        # Most of the noisy normals went with them. But where no wall faces the slide, all that
        # is left is noise.
        facing = outline.dots(evidence.patches, left_modes[0]) ** 2 > 0.5
        walled = kept[facing].sum() > _WALL / 2 * weights.sum()
        least = max(limit / 2 if walled else limit, 2e-3)
        corridor = _directions(evidence, motions, left, left_modes, least)
        # A cluttered room has points all over its outline, but it is no corridor.
        if not corridor.names or unmatched_structure(evidence, corridor) < UNMATCHED_STRUCTURE:
            return corridor
    return _directions(evidence, motions, cosines, modes, limit)


def _directions(
    evidence: Evidence, motions: Floats, cosines: Floats, modes: Floats, limit: float
) -> Directions:
    slack = _slack(cosines, modes, limit, evidence.pair.reference.resolution)
    if cosines[0] >= limit:
        return Directions(motions, _NO_ROWS, _ZERO, (), slack)
    return _split(evidence.pair, evidence.pose, motions, modes[cosines < limit], slack)


@compiled
def _slack(cosines: Floats, modes: Floats, limit: float, resolution: float) -> Floats:
    slack = np.zeros((6, 6))
    for k in range(len(modes)):
        if cosines[k] >= limit:
            variance = (resolution / 2) ** 2 * max(limit / cosines[k] - 0.15, 0.0) ** 3
            for a in range(6):
                for b in range(6):
                    slack[a, b] += variance * modes[k, a] * modes[k, b]
    return slack


def _phantoms(evidence: Evidence, weights: Singles, modes: Floats) -> Mask | None:
    """The points that only seem to resist a slide, where the scan pattern may be the cause."""
    resolution = evidence.pair.reference.resolution
    # A scan thins out with range, so many of its patches had to grow. In a map, few did.
    grown = (evidence.patches[ROD] == 0) & (evidence.patches[WIDTH] > 1.3 * resolution)
    if np.count_nonzero(grown & evidence.explained) < 0.03 * evidence.count:
        return None
    axis = outline.slide_axis(evidence, modes)
    if axis is None:
        return None
    facing = outline.dots(evidence.patches, axis) ** 2
    resisting, resistance = (facing > 0.05) & (weights > 0), weights * facing
    phantoms = outline.on_outline(evidence, axis, resisting)
    # A far end wall has grown patches too, but all at one place. Rings are strung out.
    spare = np.flatnonzero(grown & resisting & ~phantoms)
    places = outline.dots(evidence.matches.moved, axis)[spare]
    company = _sums_nearby(places, resistance[spare], resolution)
    phantoms[spare[company < _WALL * weights.sum()]] = True
    return phantoms


def _sums_nearby(places: Singles, values: Singles, reach: float) -> Floats:
    """For each place on a line, the sum of the values within `reach` of it."""
    order = places.argsort()
    ordered, running = places[order], np.zeros(len(places) + 1)
    np.cumsum(values[order], out=running[1:])
    first, stop = ordered.searchsorted(places - reach), ordered.searchsorted(places + reach)
    return running[stop] - running[first]


def unmatched_structure(evidence: Evidence, directions: Directions) -> float:
    """About the share of points that would constrain a weak direction, but have no match.

    In a true corridor there are none. If there are, the direction is open only at this pose.
    """
    pair, weak = evidence.pair, directions.weak
    stray = ~evidence.explained
    if len(weak) == 1 and (axis := outline.slide_axis(evidence, weak)) is not None:
        stray &= ~outline.on_outline(evidence, axis, stray)
    # Thin poles make poor planes, yet they are what fixes a pose on open ground.
    weights = np.maximum(pair.sample_trust, np.float32(0.5)) * stray[pair.sample]
    normals = placed(evidence.pose, pair.sample_patches, False)
    levers = evidence.matches.moved.take(pair.sample, axis=1)
    missing = weak @ solvers.stiffness(normals, weights, levers, evidence.pose) @ weak.T
    aloft = stray & evidence.above & ~evidence.near
    return float(np.linalg.eigvalsh(missing)[-1] / len(weights) + aloft.mean())


def all_firm(pair: Pair) -> Directions:
    return Directions(pair.motions, _NO_ROWS, _ZERO, (), _ZERO)


def keeping_guess(pose: Floats, guess: Floats, directions: Directions) -> Floats:
    """`pose`, moved back to `guess` along the weak directions."""
    motion = se3.motion_between(se3.rigid(pose), se3.rigid(guess))
    return se3.moved_by(pose, directions.weak_part @ motion)


def _split(pair: Pair, pose: Floats, motions: Floats, weak: Floats, slack: Floats) -> Directions:
    # It is the sensor that should stay where the guess put it, so the two sets are made orthogonal
    # about the source's origin, unless that lies far from its points.
    radius, arm = pair.source.radius, se3.turned(pose, pair.source.origin, -1.0)
    if np.linalg.norm(arm) > 3 * radius:
        arm = np.zeros(3)
    to_even = np.diag([1, 1, 1, radius, radius, radius]) @ se3.about(arm)
    even_weak = np.linalg.qr(to_even @ weak.T)[0]
    remainder = (np.eye(6) - even_weak @ even_weak.T) @ to_even @ motions.T
    even_firm = np.linalg.svd(remainder)[0][:, : len(motions) - len(weak)]
    from_even = np.linalg.inv(to_even)
    return Directions(
        np.ascontiguousarray((from_even @ even_firm).T),
        np.ascontiguousarray((from_even @ even_weak).T),
        from_even @ even_weak @ even_weak.T @ to_even,
        _names(even_weak),
        slack,
    )


def _names(basis: Floats) -> tuple[str, ...]:
    """In words, for orthonormal columns. A motion that turns at all is named by its axis."""
    axes, amounts, mixes = np.linalg.svd(basis[3:])
    turning = int(np.count_nonzero(amounts > 0.3))
    shifts = np.linalg.qr(basis[:3] @ mixes[turning:].T)[0]
    return (*_spoken("translation along", shifts), *_spoken("rotation about", axes[:, :turning]))


def _spoken(motion: str, basis: Floats) -> list[str]:
    """Name the span of orthonormal columns by the vectors in it that lie nearest to the axes."""
    projection, names = basis @ basis.T, []
    for _ in range(basis.shape[1]):
        axis = int(np.argmax(projection.diagonal().round(3)))
        vector = projection[axis] / np.linalg.norm(projection[axis])
        projection = projection - np.outer(vector, vector)
        x, y, z = vector.round(2) + 0.0
        names.append(
            f"{motion} {'xyz'[axis] if vector[axis] > 0.998 else f'({x:.2f}, {y:.2f}, {z:.2f})'}"
        )
    return names


@vectorised
def _weights_and_roughness(
    patches: Singles, trust: Singles, explained: Mask
) -> tuple[Singles, float]:
    """Each point's say, and the patches' mean squared roughness by those weights."""
    weights = np.empty(len(trust), np.float32)
    total = squared = np.float32(0)
    for i in range(len(weights)):
        roughness = min(patches[THICKNESS, i] / patches[WIDTH, i], np.float32(1))
        weights[i] = trust[i] * np.float32(explained[i])
        total += weights[i]
        squared += weights[i] * roughness * roughness
    return weights, np.float64(squared) / (np.float64(total) + 1e-30)
