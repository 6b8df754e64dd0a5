"""A thinned, indexed cloud whose normals are fitted when they are first needed."""

import functools

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Indices, Singles
from icp_registration.compiled import compiled
from icp_registration.geometry import kdtree, patches
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.parallel import in_chunks

_PROBES = 48
"""Points that stand for the whole cloud when a typical value is measured."""


def spread_rows(total: int, count: int) -> Indices:
    """`count` of `total` rows at even steps, or all of them."""
    if total <= count:
        return np.arange(total, dtype=np.int32)
    return _even_steps(total, count)


@compiled
def _even_steps(total: int, count: int) -> Indices:
    rows = np.empty(count, np.int32)
    for i in range(count):
        rows[i] = (i + 0.5) * (total / count)
    return rows


def median(values: Coordinates) -> float:
    """The upper median. For a few dozen values this is ten times as fast as `np.median`."""
    return float(np.sort(values)[len(values) // 2])


def is_flat(points: Coordinates) -> bool:
    """Whether z is constant, to the precision of float32, which makes this 2D data."""
    tolerance = 1e-6 * np.abs(points[:8, :2] - points[-1, :2]).max()
    return bool(
        abs(points[len(points) // 2, 2] - points[0, 2]) <= tolerance
        and np.ptp(points[:, 2]) <= tolerance
    )


class Surface:
    """At least one finite point. All arrays are in the tree's order and relative to `origin`."""

    def __init__(
        self,
        points: Coordinates,
        origin: Floats,
        voxel_size: float,
        shade: Coordinates | None = None,
        least_radius: float = 0.0,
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
        self._least_radius = least_radius
        """Of a patch. Normals are comparable only between patches of a like size."""
        self._probes = spread_rows(len(self), _PROBES)
        self._patches = np.zeros((len(self), patches.COLUMNS), np.float32)
        self._whole: tuple[Surface, Indices] | None = None

    def sample(self, count: int) -> "Surface":
        """`count` of the points, spread evenly. Their patches are still fitted among all."""
        rows = spread_rows(len(self), count)
        shade = None if self.shade is None else self.shade[rows]
        part = Surface(self.points.take(rows, axis=0), self.origin, self.voxel_size, shade)
        part._whole, part.patch_radius = (self, rows[part.order]), self.patch_radius
        return part

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def radius(self) -> float:
        """The RMS distance from the origin, with stray points pulled in."""
        sample = self.points[:: len(self) // 256 + 1].astype(np.float64)
        squared = np.einsum("ij,ij->i", sample, sample)
        return float(np.sqrt(np.minimum(squared, 100 * median(squared)).mean())) or 1.0

    @functools.cached_property
    def spacing(self) -> float:
        """The typical distance between neighbours, were they on a regular grid."""
        spacing = self.spacing_among(4 if self.flat else 8)
        return max(spacing, self.voxel_size, 1e-6 * self.radius)

    def spacing_among(self, neighbours: int) -> float:
        """The spacing that this many nearest neighbours suggest."""
        # k neighbours fill an area of k·spacing² on a surface, a length of k·spacing on a curve.
        k = min(neighbours, len(self) - 1)
        reach = median(k_nearest(self.tree, self.points[self._probes], k + 1)[1][:, k])
        return reach * (2 / max(k, 1) if self.flat else (np.pi / max(k, 1)) ** 0.5)

    @functools.cached_property
    def patch_radius(self) -> float:
        """Two spacings, or more where noise hides the surface at that size."""
        radius = best = max(2 * self.spacing, self._least_radius)
        least = np.inf
        for _ in range(8 if self.flat else 4):
            # In 2D a patch may have four points, which look straight by chance: so look wider.
            reach = 1.5 * radius if self.flat else radius
            probed = patches.fitted(self.tree, self._probes, reach, self.flat, self._patches)
            self._patches[self._probes] = 0
            roughness = median(probed[patches.THICKNESS] / probed[patches.WIDTH])
            if roughness < 0.25:
                if reach == radius:
                    self._patches[self._probes] = probed.T  # They need no second fit.
                return radius
            if roughness < 0.8 * least and (roughness < 0.4 or not self.flat or radius == best):
                best, least = radius, roughness
            elif not self.flat:  # A 2D scan can be so dense that its patches stay round for long.
                break
            radius *= 1.5
        return best

    @property
    def resolution(self) -> float:
        """The size of the finest detail that the cloud shows."""
        return self.patch_radius / 2

    @functools.cached_property
    def thickness(self) -> float:
        """Of a typical patch. Never zero."""
        thickness = median(self.patches(self._probes)[patches.THICKNESS])
        return max(thickness, 0.01 * self.resolution)

    @functools.cached_property
    def noise(self) -> float:
        """The thickness of its flatter patches, which owe none of it to edges or curvature."""
        thicknesses = np.sort(self.patches(self._probes)[patches.THICKNESS])
        return float(thicknesses[len(thicknesses) // 4])

    @functools.cached_property
    def _roughness(self) -> Singles:
        probed = self.patches(self._probes)
        return np.sort(probed[patches.THICKNESS] / probed[patches.WIDTH])

    def roughness_at(self, quantile: float) -> float:
        """The thickness of a patch as a share of its width."""
        return float(self._roughness[int(quantile * len(self._roughness))])

    @functools.cached_property
    def contrast(self) -> float:
        """The RMS gradient of the shade."""
        gradients = self.gradients(spread_rows(len(self), 8 * _PROBES))
        return float(np.sqrt(3 * np.mean(gradients.astype(np.float64) ** 2)))

    def patches(self, rows: Indices) -> Singles:
        """(6, N): the normals of these rows, then their `THICKNESS`, `WIDTH` and `ROD`."""
        if self._whole is not None:
            return self._whole[0].patches(self._whole[1].take(rows))
        return patches.fitted(self.tree, rows, self.patch_radius, self.flat, self._patches)

    def columns(self, rows: Indices) -> Singles:
        """These points as (3, N)."""
        return np.ascontiguousarray(self.points.take(rows, axis=0).T)

    @functools.cached_property
    def _overview(self) -> tuple[Indices, Singles]:
        rows = spread_rows(len(self), max(len(self) // 128, 2000))
        return rows, self.columns(rows)

    def sample_around(self, centre: Floats, radius: float, count: int) -> Indices:
        """About `count` rows spread over a ball; fewer if it is a small part of a large cloud."""
        rows, columns = self._overview
        offsets = columns - centre[:, None].astype(np.float32)
        rows = rows[np.einsum("ij,ij->j", offsets, offsets) < radius * radius]
        return rows[spread_rows(len(rows), count)]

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
        self.patches(rows)
        patches.fill_gradients(
            self.tree, self.shade, self._patches, rows, self.patch_radius, self._gradients
        )
        return self._gradients.take(rows, axis=0).T
