"""A reference cloud and its index."""

import functools
import operator
import threading
from typing import Any

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.geometry import se3, voxels
from icp_registration.geometry.cloud import Cloud, CloudLike, as_cloud, returns
from icp_registration.geometry.preparation import rounding_step
from icp_registration.geometry.sampling import centre_and_size
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import INDEX_OPTIONS, Options
from icp_registration.registration.thinning import FEW_POINTS, shade_of, thinned, without_haze

_EAGER_POINTS = 200_000
"""In a larger index, only the points that get matched ever get a normal."""
_KEPT_INDEXES = 3
_index_values = operator.attrgetter(*INDEX_OPTIONS)


def _index_key(options: Options, look: str) -> tuple[Any, ...]:
    return _index_values(options), look


class Reference:
    """A reference cloud, indexed once. Its options hold for every registration against it."""

    def __init__(self, points: CloudLike, **options: Any) -> None:
        self._load(as_cloud(points), Options().updated(**options))
        self.prepare()

    @classmethod
    def lazy(cls, points: CloudLike, options: Options, least_noise: float = 0.0) -> "Reference":
        """A reference for brief use. It prepares only what its registrations turn out to need.

        `least_noise` is for points that look more exact than they are.
        """
        reference = cls.__new__(cls)
        reference._load(as_cloud(points), options, least_noise)
        return reference

    def prepare(self) -> None:
        """Do now what would otherwise slow the first registrations."""
        if self.count:
            colored = self.options.method == "colored"
            surface = self.surface(self.options, self.looks[0] if colored and self.looks else "")
            if len(surface) <= _EAGER_POINTS:
                surface.fit_all_patches(self.options.threads)

    @classmethod
    def of_thinned(cls, points: CloudLike, voxel_size: float, options: Options) -> "Reference":
        """A lazy reference whose points have already been through a voxel grid of this size.

        With colours or intensity, it is for coloured ICP.
        """
        reference = cls.lazy(points, options)
        look = reference.looks[0] if reference.looks else ""
        cloud = reference._cloud
        if reference.count < len(cloud):
            cloud = cloud.select(reference._keep)
        surface = Surface(cloud.points, reference._origin, voxel_size, shade_of(cloud, look))
        reference._surfaces[_index_key(options, look)] = surface
        return reference

    def _load(self, cloud: Cloud, options: Options, least_noise: float = 0.0) -> None:
        self.options, self._least_noise = options, least_noise
        self._keep = returns(cloud.points)
        self.count = int(np.count_nonzero(self._keep))
        """Valid points, before downsampling."""
        self._origin, self._size = centre_and_size(cloud.points, self._keep)
        self.rounding = rounding_step(cloud.points, self._origin, self._size, "reference")
        # A copy stays here, for sources and options that need another index.
        looks = {name: getattr(cloud, name) for name in ("colors", "intensity")}
        looks = {name: values.copy() for name, values in looks.items() if values is not None}
        self._cloud = Cloud(se3.recentred(cloud.points, self._origin), **looks)
        self.looks = tuple(looks)
        """Which of `colors` and `intensity` it has."""
        self._surfaces: dict[tuple[Any, ...], Surface] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def points(self) -> Floats:
        """The (N, 3) indexed points, in the reference's frame."""
        return self.surface(self.options).points + self._origin if self.count else np.empty((0, 3))

    @property
    def voxel_size(self) -> float:
        """The index's voxel size. If it needed no thinning, the spacing of its points."""
        if not self.count:
            return np.nan
        surface = self.surface(self.options)
        return surface.voxel_size or surface.spacing

    def surface(self, options: Options, look: str = "") -> Surface:
        """The index for these options, built on first use. It needs at least one valid point."""
        key = _index_key(options, look)
        with self._lock:
            if key not in self._surfaces:
                if len(self._surfaces) == _KEPT_INDEXES:
                    del self._surfaces[list(self._surfaces)[1]]  # The first is the usual one.
                size = (options.voxel_size or self._derived_voxel_size) if options.downsample else 0
                shade = shade_of(self._cloud, look)
                surface = self._indexed(size, shade, options)
                if options.downsample and not options.voxel_size:
                    # The scans of a sensor at rest pile up in clumps, which are no surfaces.
                    between = surface.spacing_among(40)
                    if between > 5 * max(surface.spacing_among(4), size):
                        surface = self._indexed(between, shade, options)
                self._surfaces[key] = surface
            return self._surfaces[key]

    def _indexed(self, size: float, shade: Singles | None, options: Options) -> Surface:
        # Repeats of a point would pass for its neighbours.
        grid = size or (1e-6 * self._size if options.downsample else 0.0)

        def index(keep: Mask) -> Surface:
            points, shades = thinned(self._cloud.points, keep, np.zeros(3), grid, shade, options)
            return Surface(points, self._origin, size, shades, least_noise=self._least_noise)

        return without_haze(index, self._cloud.points, self._keep, np.zeros(3))

    @functools.cached_property
    def _derived_voxel_size(self) -> float:
        if self.count <= FEW_POINTS or not self._size:
            return 0.0
        # One scan keeps about ten thousand points. A large cloud is probably a map, of which a
        # scan sees only a part, so it keeps up to a quarter.
        target = 8000 + self.count**2 // (4 * self.count + 3_000_000)
        first = 4 * self._size / target**0.5
        return voxels.size_for_count(self._cloud.points, self._keep, np.zeros(3), first, target)
