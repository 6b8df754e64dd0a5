"""Cropping, downsampling, normals and outlier removal, for whole clouds.

Each function takes a `Cloud` or an array, and returns a `Cloud` without the no-returns.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from icp_registration.arrays import Coordinates, Floats, Mask
from icp_registration.geometry import outliers, se3, voxels
from icp_registration.geometry.cloud import Cloud, CloudLike, as_cloud, returns
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.geometry.patches import normals_of
from icp_registration.geometry.sampling import centre_and_size
from icp_registration.geometry.surface import Surface
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs
from icp_registration.parallel import in_chunks


def rounding_step(points: Coordinates, centre: Floats, size: float, name: str) -> float:
    """The grid to which float32 has forced points far from the origin. Zero if it is harmless."""
    farthest = max(map(abs, centre.tolist()))
    if points.dtype != np.float32 or farthest <= 1e4 * size or not size:
        return 0.0
    step = float(np.spacing(np.float32(farthest)))
    warnings.warn(
        f"the {name} is float32 so far from its origin that its coordinates go in steps of"
        f" {step:g}. Keep it in float64, or shift it before rounding.",
        stacklevel=2,
    )
    return step


def inside(points: Coordinates, options: Options) -> Mask:
    """Which points lie within the options' range and box."""
    keep = np.ones(len(points), np.bool_)
    if options.min_range or options.max_range:
        squared = np.einsum("ij,ij->i", points, points)
        keep &= squared >= (options.min_range or 0) ** 2
        keep &= squared <= (options.max_range or np.inf) ** 2
    if options.crop_box:
        for values, low, high in zip(
            points.T, options.crop_box, options.crop_box[3:], strict=False
        ):
            keep &= (values >= low) & (values <= high)
    return keep


def crop(
    cloud: CloudLike,
    min_range: float | None = None,
    max_range: float | None = None,
    box: Sequence[float] | None = None,
) -> Cloud:
    """Keep the points within a range of the origin and inside a box (low x y z, high x y z)."""
    options = Options().updated(min_range=min_range, max_range=max_range, crop_box=box)
    cloud = as_cloud(cloud)
    return cloud.select(returns(cloud.points) & inside(cloud.points, options))


def voxel_downsample(cloud: CloudLike, voxel_size: float) -> Cloud:
    """One mean point for each voxel, with the mean normal, colour and intensity.

    The grid has a corner at the origin. Other fields take the value of one of the voxel's points.
    """
    size = _checked("voxel_size", voxel_size)
    cloud = as_cloud(cloud)
    keep, centre = returns(cloud.points), np.full(3, size / 2)
    means, owners = voxels.voxel_owners(cloud.points, keep, centre, size)

    def averaged(values: NDArray[Any] | None) -> NDArray[Any] | None:
        if values is None:
            return None
        mean = voxels.mean_by_owner(owners, values[keep])
        return (mean if values.dtype.kind == "f" else mean.round()).astype(values.dtype)

    normals = averaged(cloud.normals)
    if normals is not None:
        normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    fields = {}
    if cloud.fields:
        members = np.empty(len(means), np.intp)
        members[owners] = np.flatnonzero(keep)
        fields = {name: values[members] for name, values in cloud.fields.items()}
    return Cloud(means + centre, normals, averaged(cloud.colors), averaged(cloud.intensity), fields)


def estimate_normals(
    cloud: CloudLike, neighbors: int = 20, viewpoint: ArrayLike = (0, 0, 0), threads: int = 1
) -> Cloud:
    """Fit a normal to each point's nearest `neighbors`, and turn it toward `viewpoint`.

    A normal is zero where the neighbours lie on one line.
    """
    k, threads = _checked("outlier_neighbors", neighbors, "neighbors"), _checked("threads", threads)
    place = np.asarray(viewpoint, np.float64)
    if place.shape != (3,) or not np.isfinite(place).all():
        raise ValueError(f"viewpoint must be three finite numbers, not {viewpoint!r}")
    cloud, surface = _indexed(cloud)
    normals = np.zeros((len(cloud), 3), np.float32)
    if surface is not None:
        eye = (place - surface.origin).astype(np.float32)

        def fit(chunk: slice) -> None:
            points = surface.points[chunk]
            near, _ = k_nearest(surface.tree, points, min(k, len(surface)))
            fitted = normals_of(surface.points, near, surface.flat)
            away = np.einsum("ij,ij->i", fitted, eye - points) < 0
            normals[surface.order[chunk]] = np.where(away[:, None], -fitted, fitted)

        in_chunks(fit, len(surface), threads)
    return dataclasses.replace(cloud, normals=normals)


def remove_statistical_outliers(
    cloud: CloudLike, neighbors: int = 20, sigmas: float = 2.0, threads: int = 1
) -> Cloud:
    """Drop points whose mean distance to their `neighbors` is `sigmas` above the cloud's mean."""
    return _without_outliers(
        cloud,
        outlier_filter="statistical",
        outlier_neighbors=_checked("outlier_neighbors", neighbors, "neighbors"),
        outlier_sigmas=_checked("outlier_sigmas", sigmas, "sigmas"),
        threads=threads,
    )


def remove_radius_outliers(
    cloud: CloudLike, radius: float, neighbors: int = 5, threads: int = 1
) -> Cloud:
    """Drop points with fewer than `neighbors` others within `radius`."""
    return _without_outliers(
        cloud,
        outlier_filter="radius",
        outlier_neighbors=_checked("outlier_neighbors", neighbors, "neighbors"),
        outlier_radius=_checked("outlier_radius", radius, "radius"),
        threads=threads,
    )


def _without_outliers(given: CloudLike, **options: Any) -> Cloud:
    settings = Options().updated(**options)
    cloud, surface = _indexed(given)
    if surface is None:
        return cloud
    keep = np.empty(len(cloud), np.bool_)
    keep[surface.order] = outliers.inliers(surface, settings)
    return cloud.select(np.flatnonzero(keep))


def _indexed(given: CloudLike) -> tuple[Cloud, Surface | None]:
    """The cloud without its no-returns, and its index unless nothing is left."""
    cloud = as_cloud(given)
    keep = returns(cloud.points)
    if not keep.any():
        return cloud.select(keep), None
    origin, _ = centre_and_size(cloud.points, keep)
    if not keep.all():
        cloud = cloud.select(np.flatnonzero(keep))
    return cloud, Surface(se3.recentred(cloud.points, origin), origin, 0.0)


def _checked(option: str, value: Any, name: str | None = None) -> Any:
    """Check a required argument by the rules of the option that it corresponds to."""
    return dataclasses.replace(specs(Options)[option], default=...).checked(name or option, value)
