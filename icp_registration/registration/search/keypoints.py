"""Both clouds at one coarse scale, where their densities no longer differ."""

import functools
import math
import weakref

import numpy as np

from icp_registration.arrays import Singles
from icp_registration.geometry import fpfh, voxels
from icp_registration.geometry.normal_modes import planarities
from icp_registration.geometry.surface import Surface
from icp_registration.registration.pair import Pair

_SOURCE_KEYPOINTS = 1000
_FLAT_KEYPOINTS = 150
_FEATURE_RADIUS = 5.0
"""In keypoint spacings."""
_KEPT_SCALES = 3


class Keypoints:
    def __init__(self, surface: Surface, size: float) -> None:
        everything = np.ones(len(surface), np.bool_)
        means = voxels.voxel_means(surface.points, everything, np.zeros(3), size)
        self.size = size
        self.surface = Surface(means, surface.origin, size, patch_radius=2 * size)
        rows = np.arange(len(means), dtype=np.int32)
        self.columns, self.patches = self.surface.columns(rows), self.surface.patches(rows)
        self.trust = planarities(self.patches)

    @functools.cached_property
    def descriptors(self) -> Singles:
        return fpfh.describe(self.surface.tree, self.patches, _FEATURE_RADIUS * self.size)


_prepared: "weakref.WeakKeyDictionary[Surface, dict[int, Keypoints]]" = weakref.WeakKeyDictionary()


def keypoints(pair: Pair, coarser: int = 0) -> tuple[Keypoints, Keypoints]:
    """Of the source and the reference. Scales go in steps of √2, so the reference's can be kept."""
    source, reference = pair.source, pair.reference
    wanted = _FLAT_KEYPOINTS if pair.flat else _SOURCE_KEYPOINTS
    size = source.spacing
    if len(source) > 1.5 * wanted:
        everything = np.ones(len(source), np.bool_)
        size = voxels.size_for_count(source.points, everything, np.zeros(3), 2 * size, wanted)
    if pair.flat:
        size = max(size, source.radius / 24)
    step = max(round(2 * math.log2(size / reference.spacing)), 0) + coarser
    scales = _prepared.setdefault(reference, {})
    if step not in scales:
        if len(scales) == _KEPT_SCALES:
            del scales[next(iter(scales))]
        scales[step] = Keypoints(reference, reference.spacing * 2 ** (step / 2))
    return Keypoints(source, scales[step].size), scales[step]
