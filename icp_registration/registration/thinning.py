"""The steps from a raw cloud to the points that get indexed, for source and reference alike."""

import numpy as np

from icp_registration.arrays import Coordinates, Floats, Mask
from icp_registration.geometry import outliers, voxels
from icp_registration.geometry.cloud import Cloud
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import Options

FEW_POINTS = 10_000
"""Unless a voxel size is given, a cloud this small keeps its points as they are."""


def shade_of(cloud: Cloud, look: str) -> Coordinates | None:
    """The brightness of each point, from its `colors` or its `intensity`. None for no `look`."""
    if not look:
        return None
    values = getattr(cloud, look)
    if look == "colors":
        full = 1 if values.dtype.kind == "f" else 65535 if values.dtype == np.uint16 else 255
        values = (values[:, 0].astype(np.float32) + values[:, 1] + values[:, 2]) / (3 * full)
    return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)


def thinned(
    points: Coordinates,
    keep: Mask,
    origin: Floats,
    voxel_size: float,
    shade: Coordinates | None,
    options: Options,
) -> tuple[Floats, Coordinates | None]:
    """The kept points relative to `origin`, and their shades, after the grid and outlier filter.

    A `voxel_size` of zero merges nothing.
    """
    if not voxel_size:
        local = points.compress(keep, axis=0) - origin
        shade = None if shade is None else shade[keep]
    elif shade is None:
        local = voxels.voxel_means(points, keep, origin, voxel_size)
    else:
        local, owners = voxels.voxel_owners(points, keep, origin, voxel_size)
        shade = voxels.mean_by_owner(owners, shade[keep])
    if options.outlier_filter != "none":
        surface = Surface(local, origin, voxel_size)
        rows = surface.order[outliers.inliers(surface, options)]
        if len(rows):  # If every point is isolated, none is an outlier among them.
            local, shade = local[rows], None if shade is None else shade[rows]
    return local, shade
