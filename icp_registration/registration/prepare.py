"""From raw clouds to indexed surfaces, with their scales taken from the data."""

import threading
from typing import Any

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Mask
from icp_registration.geometry import outliers, se3, voxels
from icp_registration.geometry.cloud import Cloud, CloudLike, as_cloud, returns
from icp_registration.geometry.preparation import centre_and_size, inside
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import INDEX_OPTIONS, Options

_FEW_POINTS = 10_000
"""A reference this small is fast enough as it is."""
_EAGER_POINTS = 200_000
"""In a larger index, only the points that get matched ever get a normal."""
_KEPT_INDEXES = 3


class Reference:
    """A reference cloud, indexed once. Its options hold for every registration against it."""

    def __init__(self, points: CloudLike, **options: Any) -> None:
        self._load(points, Options().updated(**options))
        surface = self.surface(self.options)
        if surface is not None and len(surface) <= _EAGER_POINTS:
            surface.fit_all_patches(self.options.threads)

    @classmethod
    def lazy(cls, points: CloudLike, options: Options) -> "Reference":
        """A reference for brief use, which prepares only what its registrations turn out to need."""
        reference = cls.__new__(cls)
        reference._load(points, options)
        return reference

    def _load(self, points: CloudLike, options: Options) -> None:
        cloud = as_cloud(points)
        self.options = options
        # The points are kept, in a copy, for options and sources that need another index.
        self._keep = returns(cloud.points)
        self._count = int(np.count_nonzero(self._keep))
        self._origin, self._size = np.zeros(3), 0.0
        if self._count:
            self._origin, self._size = centre_and_size(cloud.points, self._keep)
        self._local = se3.recentred(cloud.points, self._origin)
        self._shade = shade_of(cloud) if options.method == "colored" else None
        self._looks = [None if a is None else a.copy() for a in (cloud.colors, cloud.intensity)]
        self._surfaces: dict[tuple[Any, ...], Surface] = {}
        self._lock = threading.Lock()

    @property
    def points(self) -> Floats:
        """The (N, 3) indexed points, in the reference's frame."""
        surface = self.surface(self.options)
        return np.empty((0, 3)) if surface is None else surface.points + surface.origin

    @property
    def voxel_size(self) -> float:
        """The voxel size of the index: given, or derived from the data."""
        surface = self.surface(self.options)
        return np.nan if surface is None else shown_voxel_size(surface, self.options)

    def surface(self, options: Options, shade_from: str = "") -> Surface | None:
        """The index for these options, built on first use. None if there are no valid points."""
        if not self._count:
            return None
        key = (*(getattr(options, name) for name in INDEX_OPTIONS), shade_from)
        with self._lock:
            if key not in self._surfaces:
                if len(self._surfaces) == _KEPT_INDEXES:
                    self._surfaces.pop(list(self._surfaces)[1])  # The first is the usual one.
                self._surfaces[key] = self._indexed(options, shade_from)
            return self._surfaces[key]
