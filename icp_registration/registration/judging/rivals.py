"""Other poses that might fit as well: the same walls turned round, or the next shelf.

Where a scene is built of planes at right angles, a wrong pose can fit nine points in ten. Such
poses put the source's planes onto other planes of the reference, so they can be listed from the
planes' offsets along three axes, and tried on a few points each.
"""

import itertools

import numpy as np

from icp_registration.arrays import Floats, Indices, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry import normal_modes
from icp_registration.registration.matches import placed
from icp_registration.registration.pair import Pair
from icp_registration.registration.probing import fit_shares
from icp_registration.registration.thresholds import floor_of

_REFERENCE_POINTS = 400
_SOURCE_PLANES, _REFERENCE_PLANES = 6, 16
_SHIFTS = 3
"""For each pairing of a source axis with a reference axis."""
_TRIED = 24
_MOST_RIVALS = 4

_TURNS = np.array(
    [
        [*order, *signs]
        for order in itertools.permutations(range(3))
        for signs in itertools.product((0, 1), repeat=3)
        if np.linalg.det(np.eye(3)[list(order)]) * (-1) ** sum(signs) > 0
    ],
    np.int32,
)
"""The 24 turns of a cube: the source axis that each reference axis gets, and whether reversed."""
_UPRIGHT_TURNS = _TURNS[(_TURNS[:, 2] == 2) & (_TURNS[:, 5] == 0)]


def has_oblique_facets(pair: Pair) -> bool:
    """Whether the scene is a few planes that are not at right angles, as in a hexagonal room.

    It may then look alike when turned by other angles than those that `lookalikes` tries.
    """
    normals, trust = pair.sample_patches[:3], pair.sample_trust
    facets = normal_modes.modes(pair.sample_patches, trust, 7)
    if len(facets) < 3:
        return False
    cosines = np.abs(facets @ facets.T)
    oblique = ((cosines > 0.1) & (cosines < 0.9)).any()
    on_facets = np.abs(np.einsum("ki,in->kn", facets, normals)).max(axis=0) > 0.98
    return bool(oblique and trust[on_facets].sum() > 0.85 * trust.sum() > 0.5 * len(trust))


def lookalikes(pair: Pair, pose: Floats, near: Floats, reach: float) -> list[Floats]:
    """Poses within `reach` of `near` that fit nearly as many points as `pose`, or more."""
    floor, pivot = floor_of(pair), pose[:3, 3].copy()
    normals = placed(pose, pair.sample_patches, False)
    axes = normal_modes.right_angled_axes(normals, pair.sample_trust, pair.planar)
    if axes is None:
        return []
    points = placed(pose, pair.source.columns(pair.sample), True)
    ours = _planes(points, normals, pair.sample_trust, axes, pivot, floor / 2, _SOURCE_PLANES)
    reference = pair.reference
    rows = reference.sample_around(pivot, 4 * pair.source.radius, _REFERENCE_POINTS)
    patches = reference.patches(rows)
    trust = normal_modes.planarities(patches)
    theirs = _planes(
        reference.columns(rows), patches, trust, axes, pivot, floor / 2, _REFERENCE_PLANES
    )
    turns = _UPRIGHT_TURNS if pair.planar else _TURNS
    poses = _poses(_best_shifts(ours, theirs, floor / 2, pair.planar), turns, axes, pose, 2 * floor)
    return nearly_as_fitting(pair, poses, near, reach)


def nearly_as_fitting(pair: Pair, poses: Floats, near: Floats, reach: float) -> list[Floats]:
    """The few best poses within `reach` of `near` that fit nearly as many points as the first."""
    if reach < np.inf:
        poses = poses[[0, *(k for k in range(1, len(poses)) if pair.gap(poses[k], near) < reach)]]
    for count, share in (32, 0.7), (len(pair.sample), 0.85):
        if len(poses) == 1:
            return []
        fits = fit_shares(pair, poses, count, floor_of(pair)).tolist()
        close = [k for k in range(1, len(fits)) if fits[k] >= share * fits[0]]
        poses = poses.take([0, *sorted(close, key=lambda k: -fits[k])[: 3 * _MOST_RIVALS]], axis=0)
    return list(poses[1 : 1 + _MOST_RIVALS])


@compiled
def _planes(
    points: Singles,
    normals: Singles,
    trust: Singles,
    axes: Floats,
    pivot: Floats,
    width: float,
    most: int,
) -> Floats:
    """(3, most, 2): for the largest planes along each axis, their offset and share of points."""
    planes = np.zeros((3, most, 2))
    found = np.empty((len(trust), 2))
    for axis in range(3):
        x, y, z = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        count, total = 0, 0.0
        for i in range(len(trust)):
            if (
                trust[i] < 0.5
                or abs(normals[0, i] * x + normals[1, i] * y + normals[2, i] * z) < 0.96
            ):
                continue
            offset = (
                (points[0, i] - pivot[0]) * x
                + (points[1, i] - pivot[1]) * y
                + (points[2, i] - pivot[2]) * z
            )
            k = 0
            while k < count and abs(found[k, 0] - offset) > width:
                k += 1
            if k == count:
                found[k, 0], found[k, 1], count = offset, 0.0, count + 1
            found[k, 1] += 1
            found[k, 0] += (offset - found[k, 0]) / found[k, 1]
            total += 1
        for rank in range(min(most, count)):
            largest = 0
            for k in range(count):
                largest = k if found[k, 1] > found[largest, 1] else largest
            planes[axis, rank, 0], planes[axis, rank, 1] = (
                found[largest, 0],
                found[largest, 1] / total,
            )
            found[largest, 1] = 0
    return planes


@compiled
def _best_shifts(ours: Floats, theirs: Floats, width: float, planar: bool) -> Floats:
    """[their axis, our axis, reversed, rank]: a shift that lays planes on planes, and its score."""
    best = np.zeros((3, 3, 2, _SHIFTS, 2))
    for to in range(3):
        for axis in range(3):
            for flipped in range(2):
                sign, kept = 1.0 - 2 * flipped, best[to, axis, flipped]
                if to == axis and (ours[axis, 0, 1] == 0 or (planar and axis == 2)):
                    kept[0, 1] = 1e-3  # Nothing says where along this axis: stay.
                    continue
                for anchor in range(2):
                    for target in range(_REFERENCE_PLANES):
                        if ours[axis, anchor, 1] == 0 or theirs[to, target, 1] == 0:
                            break
                        shift = theirs[to, target, 0] - sign * ours[axis, anchor, 0]
                        score = 0.0
                        for a in range(_SOURCE_PLANES):
                            for b in range(_REFERENCE_PLANES):
                                if abs(sign * ours[axis, a, 0] + shift - theirs[to, b, 0]) < width:
                                    score += np.sqrt(ours[axis, a, 1] * theirs[to, b, 1])
                        _offer(kept, shift, score, 2 * width)
    return best


@compiled
def _offer(kept: Floats, shift: float, score: float, apart: float) -> None:
    """Replace a like shift in `kept`, or else the worst, if this one scores higher."""
    place = 0
    for k in range(len(kept)):
        if kept[k, 1] > 0 and abs(kept[k, 0] - shift) < apart:
            place = k
            break
        place = k if kept[k, 1] < kept[place, 1] else place
    if score > kept[place, 1]:
        kept[place, 0], kept[place, 1] = shift, score


@compiled
def _poses(shifts: Floats, turns: Indices, axes: Floats, pose: Floats, apart: float) -> Floats:
    """`pose`, then the best scoring others."""
    choices = _SHIFTS**3
    scores = np.zeros(len(turns) * choices)
    for number in range(len(scores)):
        turn, product, moves = number // choices, 1.0, number >= choices
        for to in range(3):
            rank = number // _SHIFTS**to % _SHIFTS
            product *= shifts[to, turns[turn, to], turns[turn, 3 + to], rank, 1]
            moves |= abs(shifts[to, turns[turn, to], turns[turn, 3 + to], rank, 0]) > apart
        scores[number] = product * moves
    poses = np.zeros((_TRIED + 1, 4, 4))
    for row in range(4):
        for column in range(4):
            poses[0, row, column] = pose[row, column]
    for count in range(1, _TRIED + 1):
        number = int(np.argmax(scores))
        if scores[number] == 0:
            return poses[:count]
        scores[number], turn, poses[count, 3, 3] = 0, number // choices, 1
        for row in range(3):
            poses[count, row, 3] = pose[row, 3]
            for to in range(3):
                axis, flipped = turns[turn, to], turns[turn, 3 + to]
                rank = number // _SHIFTS**to % _SHIFTS
                poses[count, row, 3] += axes[to, row] * shifts[to, axis, flipped, rank, 0]
                for column in range(3):
                    for k in range(3):
                        turned = (1 - 2 * flipped) * axes[to, row] * axes[axis, k]
                        poses[count, row, column] += turned * pose[k, column]
    return poses
