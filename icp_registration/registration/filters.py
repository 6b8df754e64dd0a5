"""Ways to drop matches. Each sets the weights of those it drops to zero.

The distance filter is not here: the matcher applies it, since a bounded search is faster.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from icp_registration.arrays import Indices, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry.neighbours import nearest
from icp_registration.options.registration import Part
from icp_registration.registration.matches import Matches, placed

Filter = Callable[[Matches], None]


def make_filters(choices: tuple[Part, ...]) -> list[Filter]:
    return [
        functools.partial(_custom, choice) if callable(choice) else _FILTERS[choice]
        for choice in choices
        if choice != "distance"
    ]


def _one_to_one(matches: Matches) -> None:
    """Of several points that claim one reference point, the nearest stays."""
    _keep_nearest_claims(matches.reference_rows, matches.distances, matches.weights)


def _mutual(matches: Matches) -> None:
    """The source point must also be the nearest to its partner."""
    partners = placed(
        np.linalg.inv(matches.pose).astype(np.float64, order="C"), matches.partners, True
    )
    matches.weights *= nearest(matches.pair.source.tree, partners) == matches.source_rows


def _normal_angle(matches: Matches) -> None:
    cosines = np.einsum("ij,ij->i", matches.source_normals, matches.reference_normals)
    matches.weights *= np.abs(cosines) >= np.cos(np.radians(matches.pair.options.max_normal_angle))


def _sigma(matches: Matches) -> None:
    """Drop distances more than three standard deviations above the mean."""
    kept = matches.distances[matches.weights > 0].astype(np.float64)
    if len(kept):
        matches.weights *= matches.distances <= np.float32(kept.mean() + 3 * kept.std())


def _trimmed(matches: Matches) -> None:
    kept = np.flatnonzero(matches.weights)
    staying = len(kept) - int(matches.pair.options.trim_share * len(kept))
    if staying < len(kept):
        matches.weights[kept[np.argpartition(matches.distances[kept], staying)[staying:]]] = 0


def _custom(function: Callable[..., Any], matches: Matches) -> None:
    weights = np.asarray(function(matches), np.float32)
    if weights.shape != (len(matches),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"a filter must return {len(matches)} booleans or weights of at least 0,"
            f" not {weights!r}"
        )
    matches.weights *= weights


_FILTERS: dict[str, Filter] = {
    "one_to_one": _one_to_one,
    "mutual": _mutual,
    "normal_angle": _normal_angle,
    "sigma": _sigma,
    "trimmed": _trimmed,
}


@compiled
def _keep_nearest_claims(claimed: Indices, distances: Singles, weights: Singles) -> None:
    # A hash table sized by the matches, since an array over a large map would cost its clearing.
    bits = 4
    while (1 << bits) < 8 * len(claimed):
        bits += 1
    holders = np.zeros(1 << bits, np.uint32)  # A match's row plus one.
    last_slot, one = np.uint64(len(holders) - 1), np.uint64(1)
    for i in range(len(claimed)):
        if weights[i] == 0:
            continue
        slot = (np.uint64(claimed[i]) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits)
        while holders[slot] and claimed[holders[slot] - one] != claimed[i]:
            slot = (slot + one) & last_slot
        if holders[slot] == 0:
            holders[slot] = i + 1
        else:
            holder = np.int64(holders[slot] - one)
            winner = i if distances[i] < distances[holder] else holder
            weights[i + holder - winner] = 0
            holders[slot] = winner + 1
