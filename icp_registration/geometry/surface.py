"""A thinned, indexed cloud whose normals are fitted when they are first needed."""

import functools
from typing import NamedTuple

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Indices, Singles
from icp_registration.compiled import compiled, frozen
from icp_registration.geometry import kdtree, patches, sampling
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.geometry.patches import THICKNESS, WIDTH
from icp_registration.geometry.sampling import quantile, spread_rows
from icp_registration.parallel import in_chunks

_PROBES = 48
"""Points that stand for the whole cloud when a typical value is measured."""


class Finish(NamedTuple):
    """What some patches are like. Roughness is a patch's thickness as a share of its width."""

    thickness: float
    roughness: float
    least_thickness: float
    """Of the flatter ones, which owe none of it to edges or curvature: the lower quartile."""
    least_roughness: float


@compiled
def _finish_of(fitted: Singles) -> Finish:
    thicknesses, ratios = np.empty(fitted.shape[1]), np.empty(fitted.shape[1])
    for i in range(len(ratios)):
        thicknesses[i], ratios[i] = fitted[THICKNESS, i], fitted[THICKNESS, i] / fitted[WIDTH, i]
    medians = quantile(thicknesses, 0.5), quantile(ratios, 0.5)
    return Finish(*medians, quantile(thicknesses, 0.25), quantile(ratios, 0.25))


def is_flat(points: Coordinates) -> bool:
    """Whether z is constant, to the precision of float32, which makes this 2D data."""
    return _is_flat(frozen(points))


@compiled
def _is_flat(points: Coordinates) -> bool:
    extent, low, high = 0.0, points[0, 2], points[0, 2]
    for i in range(min(len(points), 8)):
        extent = max(extent, abs(points[i, 0] - points[-1, 0]), abs(points[i, 1] - points[-1, 1]))
    for i in range(len(points)):
        low, high = min(low, points[i, 2]), max(high, points[i, 2])
        if high - low > 1e-6 * extent:
            return False
    return True


class Surface:
    """At least one finite point. All arrays are in the tree's order and relative to `origin`.

    Normals are comparable only between patches of a like size, hence `least_radius`; a
    `patch_radius` fixes the size. `least_noise` is for errors that the points do not show.
    """

    def __init__(
        self,
        points: Coordinates,
        origin: Floats,
        voxel_size: float,
        shade: Coordinates | None = None,
        least_radius: float = 0.0,
        patch_radius: float = 0.0,
        least_noise: float = 0.0,
    ) -> None:
        self.origin = origin
        """Float32 is exact enough only near zero, so this float64 offset is kept apart."""
        self.voxel_size = voxel_size
        self.tree, self.order = kdtree.build(points)
        self.points = self.tree.points
        self.shade = None if shade is None else shade[self.order].astype(np.float32)
        """Brightness of each point, for coloured ICP."""
        self.flat = shade is None and is_flat(self.points)
        """2D data, with normals in the plane. A flat cloud with a texture is a wall instead."""
        self._least_radius, self._given_radius = least_radius, patch_radius
        self._least_noise = least_noise
        self._probes = spread_rows(len(self.points), _PROBES)
        self._whole: tuple[Surface, Indices] | None = None

    def sample(self, count: int) -> "Surface":
        """`count` of the points, spread evenly. Their patches are still fitted among all."""
        rows = spread_rows(len(self), count)
        shade = None if self.shade is None else self.shade[rows]
        points = self.points.take(rows, axis=0)
        part = Surface(points, self.origin, self.voxel_size, shade, patch_radius=self.patch_radius)
        part._whole = self, rows[part.order]
        return part

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def radius(self) -> float:
        """The RMS distance from the origin, with stray points pulled in."""
        return sampling.rms_radius(self.points) or 1.0

    @functools.cached_property
    def spacing(self) -> float:
        """The typical distance between neighbours, were they on a regular grid."""
        spacing = self.spacing_among(4 if self.flat else 8)
        return max(spacing, self.voxel_size, 1e-6 * self.radius)

    def spacing_among(self, neighbours: int) -> float:
        """The spacing that this many nearest neighbours suggest."""
        # k neighbours fill an area of k·spacing² on a surface, a length of k·spacing on a curve.
        k = min(neighbours, len(self) - 1)
        distances = k_nearest(self.tree, self.points.take(self._probes, axis=0), k + 1)[1]
        reach = quantile(distances[:, k].astype(np.float64), 0.5)
        return reach * (2 / max(k, 1) if self.flat else (np.pi / max(k, 1)) ** 0.5)

    @functools.cached_property
    def _fitting(self) -> tuple[float, Singles]:
        """The patches' radius, and their table."""
        if self._given_radius:
            return self._given_radius, self._empty_table()
        radius = best = max(2 * self.spacing, self._least_radius)
        least = np.inf
        for _ in range(8 if self.flat else 4):
            # In 2D a patch may have four points, which look straight by chance: so look wider.
            reach, table = 1.5 * radius if self.flat else radius, self._empty_table()
            probed = patches.fitted(self.tree, self._probes, reach, self.flat, table)
            roughness = _finish_of(probed).roughness
            if roughness < 0.25:
                return radius, self._empty_table() if self.flat else table
            if roughness < 0.8 * least and (roughness < 0.4 or not self.flat or radius == best):
                best, least = radius, roughness
            elif not self.flat:  # A 2D scan can be so dense that its patches stay round for long.
                break
            radius *= 1.5
        return best, self._empty_table()

    def _empty_table(self) -> Singles:
        return np.zeros((len(self.points), patches.COLUMNS), np.float32)

    @property
    def patch_radius(self) -> float:
        """Two spacings, or more where noise hides the surface at that size."""
        return self._fitting[0]

    @functools.cached_property
    def resolution(self) -> float:
        """The size of the finest detail that the cloud shows."""
        return self.patch_radius / 2

    @functools.cached_property
    def finish(self) -> Finish:
        return _finish_of(self.patches(self._probes))

    @functools.cached_property
    def thickness(self) -> float:
        """Of a typical patch. Never zero."""
        return max(self.finish.thickness, 0.01 * self.resolution)

    @property
    def noise(self) -> float:
        return max(self.finish.least_thickness, self._least_noise)

    @functools.cached_property
    def contrast(self) -> float:
        """The RMS gradient of the shade."""
        gradients = self.gradients(spread_rows(len(self), 8 * _PROBES))
        return float(np.sqrt(3 * np.mean(gradients.astype(np.float64) ** 2)))

    def patches(self, rows: Indices) -> Singles:
        """(6, N): the normals of these rows, then their `THICKNESS`, `WIDTH` and `ROD`."""
        if self._whole is not None:
            return self._whole[0].patches(self._whole[1].take(rows))
        radius, table = self._fitting
        return patches.fitted(self.tree, rows, radius, self.flat, table)

    def columns(self, rows: Indices) -> Singles:
        """These points as (3, N)."""
        return sampling.columns_of(self.points, rows)

    @functools.cached_property
    def _overview(self) -> tuple[Indices, Singles]:
        rows = spread_rows(len(self), max(len(self) // 128, 2000))
        return rows, self.columns(rows)

    def sample_around(self, centre: Floats, radius: float, count: int) -> Indices:
        """About `count` rows spread over a ball; fewer if it is a small part of a large cloud."""
        return sampling.spread_in_ball(*self._overview, centre, radius, count)

    def fit_all_patches(self, threads: int) -> None:
        """Do now what would otherwise slow the first registrations."""
        rows = np.arange(len(self), dtype=np.int32)
        self.patches(rows[:1])
        in_chunks(lambda chunk: self.patches(rows[chunk]), len(self), threads)

    @functools.cached_property
    def _gradients(self) -> Singles:
        return np.full((len(self), 3), np.nan, np.float32)

    def gradients(self, rows: Indices) -> Singles:
        """(3, N): the gradient of the shade along the surface, at these rows."""
        assert self.shade is not None
        fitted, gradients = self.patches(rows), self._gradients
        patches.fill_gradients(self.tree, self.shade, fitted, rows, self.patch_radius, gradients)
        return gradients.take(rows, axis=0).T
