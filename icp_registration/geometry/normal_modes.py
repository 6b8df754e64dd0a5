"""The directions that many normals share. Normals are (3, N) columns, of either sign."""

import numpy as np

from icp_registration.arrays import Floats, Indices, Single, Singles
from icp_registration.compiled import compiled, inlined, vectorised
from icp_registration.geometry.patches import THICKNESS, WIDTH

_ROUGH = 0.3
"""A patch this thick for its width is half trusted to be a plane."""
_ALIKE = np.float32(np.cos(np.radians(12)))
_CANDIDATES = 64
_NONE = np.zeros((0, 3))
_UP = np.array([[0.0, 0.0, 1.0]])


@inlined
def planarity(thickness: float, width: float) -> np.float32:
    """From 0 to 1: how much a patch looks like a plane."""
    roughness = np.float32(thickness / (np.float32(_ROUGH) * width))
    return np.float32(1) / (np.float32(1) + (roughness * roughness) * (roughness * roughness))


@compiled
def planarities(patches: Singles) -> Singles:
    trust = np.empty(patches.shape[1], np.float32)
    for i in range(len(trust)):
        trust[i] = planarity(patches[THICKNESS, i], patches[WIDTH, i])
    return trust


def modes(normals: Singles, weights: Singles, count: int) -> Floats:
    """Up to `count` rows: the commonest directions that lie 30° apart, commonest first."""
    found = _NONE
    for _ in range(count):
        mode, share = _commonest(normals, weights, found, np.cos(np.radians(30)))
        if share < 0.05:
            break
        found = np.vstack([found, mode])
    return found


def right_angled_axes(normals: Singles, weights: Singles, upright: bool) -> Floats | None:
    """Three rows, the axes of the scene's planes. None if those are few or not at right angles.

    With `upright`, the third is z.
    """
    if upright:
        first, share = _UP[0], 1.0
    else:
        first, share = _commonest(normals, weights, _NONE, 1.0)
    second, other_share = _commonest(normals, weights, first.reshape(1, 3), 0.2)
    if share < 0.15 or other_share < 0.04:
        return None
    axes = _completed(first, second)
    return axes if _walls_line_up(normals, weights, axes) else None


@compiled
def _walls_line_up(normals: Singles, weights: Singles, axes: Floats) -> bool:
    """Whether nearly half of the normals that are not along the last axis are along another."""
    along = [
        _company(normals, weights, np.float32(x), np.float32(y), np.float32(z)) for x, y, z in axes
    ]
    return bool(along[0] + along[1] > 0.4 * (weights.sum() - along[2]))


@compiled
def _completed(last: Floats, other: Floats) -> Floats:
    """A right-handed frame whose third row is `last`, and whose first is near `other`."""
    axes = np.empty((3, 3))
    along = last[0] * other[0] + last[1] * other[1] + last[2] * other[2]
    for k in range(3):
        axes[0, k], axes[2, k] = (other[k] - along * last[k]) / np.sqrt(1 - along * along), last[k]
    for k in range(3):
        a, b = (k + 1) % 3, (k + 2) % 3
        axes[1, k] = axes[2, a] * axes[0, b] - axes[2, b] * axes[0, a]
    return axes


def frame_around(axis: Floats) -> Floats:
    """A rotation that takes `axis` to z."""
    return _completed(np.ascontiguousarray(axis), np.eye(3)[np.argmin(np.abs(axis))])


@vectorised
def _company(normals: Singles, weights: Singles, x: Single, y: Single, z: Single) -> np.float32:
    """The weight of the normals that are like this one."""
    total = np.float32(0)
    for i in range(len(weights)):
        cosine = normals[0, i] * x + normals[1, i] * y + normals[2, i] * z
        total += weights[i] * np.float32(abs(cosine) > _ALIKE)
    return total


@compiled
def _commonest(
    normals: Singles, weights: Singles, avoid: Floats, limit: float
) -> tuple[Floats, float]:
    """The commonest direction whose cosine with each row of `avoid` is below `limit`; its share."""
    mode, most = np.zeros(3), np.float32(0)
    for i in range(0, len(weights), max(len(weights) // _CANDIDATES, 1)):
        x, y, z = normals[0, i], normals[1, i], normals[2, i]
        allowed = weights[i] > 0.3
        for k in range(len(avoid)):
            allowed &= abs(x * avoid[k, 0] + y * avoid[k, 1] + z * avoid[k, 2]) < limit
        company = _company(normals, weights, x, y, z) if allowed else np.float32(0)
        if company > most:
            mode[0], mode[1], mode[2], most = x, y, z, company
    for cosine_limit in _ALIKE * 1.0, 0.996:  # The mean of those alike, then of those within 5°.
        x, y, z = 1e-9 * mode[0], 1e-9 * mode[1], 1e-9 * mode[2]
        for i in range(len(weights)):
            cosine = normals[0, i] * mode[0] + normals[1, i] * mode[1] + normals[2, i] * mode[2]
            weight = np.copysign(weights[i], cosine) * (abs(cosine) > cosine_limit)
            x, y, z = (
                x + weight * normals[0, i],
                y + weight * normals[1, i],
                z + weight * normals[2, i],
            )
        length = max(np.sqrt(x * x + y * y + z * z), 1e-30)
        mode[0], mode[1], mode[2] = x / length, y / length, z / length
    return mode, np.float64(most) / len(weights)


@compiled
def drawn_evenly(rows: Indices, normals: Singles, weights: Singles, count: int) -> Indices:
    """`count` of the normals' `rows`, so that common and rare directions have a more even say."""
    # Coarse cells on the sphere, the same for both signs.
    counts, cells = np.zeros(27), np.empty(len(weights), np.int32)
    for i in range(len(weights)):
        cells[i] = 0
        for axis in range(3):
            cells[i] = 3 * cells[i] + min(int(2.4 * abs(normals[axis, i])), 2)
        counts[cells[i]] += weights[i]
    sums, total = np.empty(len(weights)), 0.0
    for i in range(len(weights)):
        total += (weights[i] + 0.05) / (counts[cells[i]] + 0.1 * len(weights))
        sums[i] = total
    drawn, i = np.empty(count, np.int32), 0
    for k in range(count):
        while sums[i] < (k + 0.5) * (total / count):
            i += 1
        drawn[k] = rows[i]
    return drawn
