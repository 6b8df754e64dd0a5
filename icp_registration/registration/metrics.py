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
    """(N, K, 3). A direction's length is the square root of its weight."""
    values: Singles
    """(N, K)."""
    sizes: Singles
    """(N,): the norm of each match's values, for the kernel."""
    levers: Singles
    """(N, 3)."""


def point_to_point(matches: Matches) -> Residuals:
    return _residuals(matches, np.tile(np.eye(3, dtype=np.float32), (len(matches), 1, 1)))


def point_to_plane(matches: Matches) -> Residuals:
    return _residuals(matches, _across(_reference_patches(matches), np.inf))


def point_to_surface(matches: Matches) -> Residuals:
    """Point-to-plane that trusts thick patches less: corners, edges and foliage are not planes."""
    typical = matches.pair.reference.thickness
    return _residuals(matches, _across(_reference_patches(matches), 2 * typical))


def symmetric(matches: Matches) -> Residuals:
    """Along the mean of both normals, with each cloud turning half way (Rusinkiewicz 2019)."""
    directions = _bisectors(matches.source_normals, _reference_patches(matches))
    halfway = (matches.source + matches.reference) * np.float32(0.5)
    return _residuals(matches, directions)._replace(levers=halfway)


def gicp(matches: Matches) -> Residuals:
    return _residuals(matches, _whitening(matches.source_normals, _reference_patches(matches)))


def colored(matches: Matches) -> Residuals:
    """Point-to-plane, and the difference in shade along the surface (Park et al. 2017)."""
    source, reference = matches.pair.source, matches.pair.reference
    assert source.shade is not None and reference.shade is not None
    # Dividing by the typical gradient makes a shade a length, whatever the units of both.
    length = np.float32(matches.pair.options.color_weight**0.5 / (reference.contrast or 1.0))
    directions = np.empty((len(matches), 2, 3), np.float32)
    directions[:, 0] = matches.reference_normals
    directions[:, 1] = reference.gradients(matches.reference_rows) * length
    values = _residuals(matches, directions).values
    values[:, 1] += (
        reference.shade[matches.reference_rows] - source.shade[matches.source_rows]
    ) * length
    return Residuals(directions, values, np.hypot(values[:, 0], values[:, 1]), matches.source)


METRICS: dict[str, Callable[[Matches], Residuals]] = {
    "point_to_point": point_to_point,
    "point_to_plane": point_to_plane,
    "point_to_surface": point_to_surface,
    "symmetric": symmetric,
    "gicp": gicp,
    "colored": colored,
}


def _reference_patches(matches: Matches) -> Singles:
    return matches.pair.reference.patches(matches.reference_rows)


def _residuals(matches: Matches, directions: Singles) -> Residuals:
    return Residuals(
        directions, *_along(directions, matches.source, matches.reference), matches.source
    )


@compiled
def _along(directions: Singles, source: Singles, reference: Singles) -> tuple[Singles, Singles]:
    count, rows = directions.shape[:2]
    values, sizes = np.empty((count, rows), np.float32), np.empty(count, np.float32)
    for i in range(count):
        x, y, z = (
            source[i, 0] - reference[i, 0],
            source[i, 1] - reference[i, 1],
            source[i, 2] - reference[i, 2],
        )
        squared = np.float32(0)
        for k in range(rows):
            value = directions[i, k, 0] * x + directions[i, k, 1] * y + directions[i, k, 2] * z
            values[i, k] = value
            squared += value * value
        sizes[i] = np.sqrt(squared)
    return values, sizes


@compiled
def _across(patches: Singles, half_trusted: float) -> Singles:
    """The normals, weighted by one half where a patch is `half_trusted` thick."""
    directions = np.empty((len(patches), 1, 3), np.float32)
    one, per_thickness = np.float32(1), np.float32(1 / half_trusted)
    for i in range(len(patches)):
        length = one / np.sqrt(one + (patches[i, THICKNESS] * per_thickness) ** 2)
        for axis in range(3):
            directions[i, 0, axis] = patches[i, axis] * length
    return directions


@compiled
def _bisectors(a: Singles, b: Singles) -> Singles:
    directions = np.empty((len(a), 1, 3), np.float32)
    for i in range(len(a)):
        cosine = a[i, 0] * b[i, 0] + a[i, 1] * b[i, 1] + a[i, 2] * b[i, 2]
        sign = np.copysign(np.float32(1), cosine)
        for axis in range(3):
            directions[i, 0, axis] = (sign * a[i, axis] + b[i, axis]) * np.float32(0.5)
    return directions


@compiled
def _whitening(a: Singles, b: Singles) -> Singles:
    """Rows W with WᵀW ∝ (C_a + C_b)⁻¹, where C_n = I − (1 − ε)·nnᵀ.

    The sum's eigenvectors are a + b, a − b and a × b, so no matrix needs inverting.
    """
    directions = np.empty((len(a), 3, 3), np.float32)
    squash = 1 - _GICP_FLATNESS
    for i in range(len(a)):
        cosine = np.float64(a[i, 0] * b[i, 0] + a[i, 1] * b[i, 1] + a[i, 2] * b[i, 2])
        sign = np.copysign(1.0, cosine)
        ux, uy, uz = sign * a[i, 0] + b[i, 0], sign * a[i, 1] + b[i, 1], sign * a[i, 2] + b[i, 2]
        vx, vy, vz = sign * a[i, 0] - b[i, 0], sign * a[i, 1] - b[i, 1], sign * a[i, 2] - b[i, 2]
        uu, vv = ux * ux + uy * uy + uz * uz, vx * vx + vy * vy + vz * vz
        if uu < 2 - 1e-3:  # A point without a normal has the same variance all round.
            vx = vy = vz = vv = 0.0
            uu *= 2
        # With C = 2I − (1 − ε)(uuᵀ + vvᵀ)/2, W = I + p·uuᵀ + q·vvᵀ stretches u and v to whiten it.
        p = (1 / np.sqrt(1 - squash * uu / 4) - 1) / max(ux * ux + uy * uy + uz * uz, 1e-30)
        q = (1 / np.sqrt(1 - squash * vv / 4) - 1) / max(vv, 1e-30)
        u, v = (ux, uy, uz), (vx, vy, vz)
        for row in range(3):
            for column in range(3):
                entry = (row == column) + p * u[row] * u[column] + q * v[row] * v[column]
                directions[i, row, column] = entry * _GICP_FLATNESS**0.5
    return directions
