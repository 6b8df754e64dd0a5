"""The steps from a raw cloud to the points that get indexed, for source and reference alike."""

from collections.abc import Callable

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Mask, Singles
from icp_registration.geometry import outliers, voxels
from icp_registration.geometry.cloud import Cloud
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import Options

FEW_POINTS = 10_000
"""Unless a voxel size is given, a cloud this small keeps its points as they are."""


def shade_of(cloud: Cloud, look: str) -> Singles | None:
    """The brightness of each point, from its `colors` or its `intensity`. None for no `look`."""
    if not look:
        return None
    values = getattr(cloud, look)
    if look == "colors":
        full = 1 if values.dtype.kind == "f" else 65535 if values.dtype == np.uint16 else 255
        shade = values[:, 0].astype(np.float32)
        shade += values[:, 1]
        shade += values[:, 2]
        shade *= np.float32(1 / (3 * full))
    else:
        shade = values.astype(np.float32)
    if values.dtype.kind == "f":
        shade[~np.isfinite(shade)] = 0
    return shade


def thinned(
    points: Coordinates,
    keep: Mask,
    origin: Floats,
    voxel_size: float,
    given_shade: Singles | None,
    options: Options,
) -> tuple[Floats, Coordinates | None]:
    """The kept points relative to `origin`, and their shades, after the grid and outlier filter.

    A `voxel_size` of zero merges nothing.
    """
    shade: Coordinates | None = given_shade
    if not voxel_size:
        local = points.compress(keep, axis=0) - origin
        shade = None if shade is None else shade[keep]
    elif given_shade is None:
        local = voxels.voxel_means(points, keep, origin, voxel_size)
    else:
        local, shade = voxels.voxel_means_with(points, keep, origin, voxel_size, given_shade)
    if options.outlier_filter != "none":
        surface = Surface(local, origin, voxel_size)
        rows = surface.order[outliers.inliers(surface, options)]
        if len(rows):  # If every point is isolated, none is an outlier among them.
            local, shade = local[rows], None if shade is None else shade[rows]
    return local, shade


def without_haze(
    index: Callable[[Mask], Surface], points: Coordinates, keep: Mask, origin: Floats
) -> Surface:
    """`index(keep)`, or if stray points hide its surfaces, `index` of the points in fuller voxels.

    The grid gives a stray point as much say as a hundred on a wall, so a tenth of strays in a dense
    cloud can become most of the thinned one.
    """
    surface = index(keep)
    if not surface.voxel_size or surface.finish.least_roughness < 0.35:
        return surface
    owners = voxels.voxel_owners(points, keep, origin, surface.voxel_size)[1]
    solid = keep.copy()
    solid[keep] = np.bincount(owners)[owners] >= 3
    if 2 * np.count_nonzero(solid) < len(owners):
        return surface
    cleared = index(solid)
    return cleared if len(cleared) > 300 and cleared.finish.roughness < 0.3 else surface
