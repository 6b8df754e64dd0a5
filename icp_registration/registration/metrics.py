"""What each method minimises, in one form: K weighted distances along directions, for each match.

Residual k of a match is `direction_k · (source − reference)`, plus an offset for colour. A motion
(t, ω) about the pivot changes it by `direction_k · (t + ω × (lever − pivot))`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from icp_registration.arrays import Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.patches import THICKNESS
from icp_registration.registration.matches import Matches

_GICP_FLATNESS = 1e-3
"""A patch's variance across its plane, relative to that along it (Segal et al. 2009)."""


class Residuals(NamedTuple):
    directions: Singles
    """(K, 3, N). A direction's length is the square root of its weight."""
    values: Singles
    """(K, N)."""
    sizes: Singles
    """(N,): the norm of each match's values, for the kernel."""
    levers: Singles
    """(3, N)."""


def point_to_point(matches: Matches) -> Residuals:
    return _residuals(matches, np.eye(3, dtype=np.float32)[:, :, None].repeat(len(matches), axis=2))


def point_to_plane(matches: Matches) -> Residuals:
    return _residuals(matches, matches.reference_patches()[None, :3])


def point_to_surface(matches: Matches) -> Residuals:
    """Point-to-plane that trusts thick patches less: corners, edges and foliage are not planes."""
    return to_trusted_planes(matches, matches.reference_patches())


def to_trusted_planes(matches: Matches, patches: Singles) -> Residuals:
    return _residuals(matches, _trusted_normals(patches, 2 * matches.pair.reference.thickness))


def symmetric(matches: Matches) -> Residuals:
    """Along the mean of both normals, with each cloud turning half way (Rusinkiewicz 2019)."""
    directions = _bisectors(matches.turned_normals(), matches.reference_patches())
    halfway = (matches.moved + matches.partners) * np.float32(0.5)
    return _residuals(matches, directions)._replace(levers=halfway)


def gicp(matches: Matches) -> Residuals:
    return _residuals(matches, _whitening(matches.turned_normals(), matches.reference_patches()))


def colored(matches: Matches) -> Residuals:
    """Point-to-plane, and the difference in shade along the surface (Park et al. 2017)."""
    source, reference = matches.pair.source, matches.pair.reference
    assert source.shade is not None and reference.shade is not None
    # Dividing by the typical gradient makes a shade a length, whatever the units of both.
    length = np.float32(matches.pair.options.color_weight**0.5 / (reference.contrast or 1.0))
    directions = np.empty((2, 3, len(matches)), np.float32)
    directions[0] = matches.reference_patches()[:3]
    directions[1] = reference.gradients(matches.reference_rows) * length
    values = _residuals(matches, directions).values
    difference = reference.shade.take(matches.reference_rows) - source.shade.take(
        matches.source_rows
    )
    values[1] += difference * length
    return Residuals(directions, values, np.sqrt(values[0] ** 2 + values[1] ** 2), matches.moved)


METRICS: dict[str, Callable[[Matches], Residuals]] = {
    "point_to_point": point_to_point,
    "point_to_plane": point_to_plane,
    "point_to_surface": point_to_surface,
    "symmetric": symmetric,
    "gicp": gicp,
    "colored": colored,
}


def _residuals(matches: Matches, directions: Singles) -> Residuals:
    values, sizes = _along(directions, matches.moved, matches.partners)
    return Residuals(directions, values, sizes, matches.moved)


@compiled
def _along(directions: Singles, moved: Singles, partners: Singles) -> tuple[Singles, Singles]:
    rows, _, count = directions.shape
    values, sizes = np.zeros((rows, count), np.float32), np.zeros(count, np.float32)
    for k in range(rows):
        for axis in range(3):
            for i in range(count):
                values[k, i] += directions[k, axis, i] * (moved[axis, i] - partners[axis, i])
        for i in range(count):
            sizes[i] += values[k, i] * values[k, i]
    for i in range(count):
        sizes[i] = np.sqrt(sizes[i])
    return values, sizes


@compiled
def _trusted_normals(patches: Singles, half_trusted: float) -> Singles:
    """The normals, weighted by one half where a patch is `half_trusted` thick."""
    directions = np.empty((1, 3, patches.shape[1]), np.float32)
    one, per_thickness = np.float32(1), np.float32(1 / half_trusted)
    for axis in range(3):
        for i in range(patches.shape[1]):
            excess = patches[THICKNESS, i] * per_thickness
            directions[0, axis, i] = patches[axis, i] / np.sqrt(one + excess * excess)
    return directions


@compiled
def _bisectors(a: Singles, b: Singles) -> Singles:
    """Half the sum of two normals, the first flipped to agree with the second."""
    directions = np.empty((1, 3, a.shape[1]), np.float32)
    for axis in range(3):
        for i in range(a.shape[1]):
            cosine = a[0, i] * b[0, i] + a[1, i] * b[1, i] + a[2, i] * b[2, i]
            agreeing = a[axis, i] if cosine >= 0 else -a[axis, i]
            directions[0, axis, i] = (agreeing + b[axis, i]) * np.float32(0.5)
    return directions


@compiled
def _whitening(a: Singles, b: Singles) -> Singles:
    """Rows W with WᵀW = 2ε·(C_a + C_b)⁻¹, where C_n = I − (1 − ε)·nnᵀ.

    With u and v half the sum and half the difference of the normals, which are orthogonal,
    (C_a + C_b)/2 = I − (1 − ε)(uuᵀ + vvᵀ). So W only has to stretch each of the two.
    """
    count = a.shape[1]
    one, squash = np.float32(1), np.float32(1 - _GICP_FLATNESS)
    halves = np.empty((2, 3, count), np.float32)
    for axis in range(3):
        for i in range(count):
            halves[0, axis, i] = (a[axis, i] + b[axis, i]) * np.float32(0.5)
            halves[1, axis, i] = (a[axis, i] - b[axis, i]) * np.float32(0.5)
    stretches = np.empty((2, count), np.float32)
    for k in range(2):
        for i in range(count):
            x, y, z = halves[k, 0, i], halves[k, 1, i], halves[k, 2, i]
            root = np.sqrt(one - squash * (x * x + y * y + z * z))
            stretches[k, i] = squash / (root * (one + root))  # (1/root − 1) / |half|², but finite.
    directions = np.empty((3, 3, count), np.float32)
    unit = np.float32(_GICP_FLATNESS**0.5)
    for row in range(3):
        for column in range(3):
            for i in range(count):
                directions[row, column, i] = unit * (
                    np.float32(row == column)
                    + stretches[0, i] * halves[0, row, i] * halves[0, column, i]
                    + stretches[1, i] * halves[1, row, i] * halves[1, column, i]
                )
    return directions
