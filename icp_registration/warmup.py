"""Compiling every pass ahead of time, so that none is compiled in the middle of a run."""

import numpy as np

from icp_registration.geometry import preparation, se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs
from icp_registration.registration.register import register


def warm_up() -> None:
    """Compile the engine, or load it from the cache."""
    rng = np.random.default_rng(0)
    points = rng.random((400, 3))
    points[np.arange(400), np.arange(400) % 3] = 0
    for dtype in np.float32, np.float64:
        cloud = Cloud(points.astype(dtype), intensity=points[:, 0])
        cloud.transformed(se3.interpolate(np.eye(4), np.eye(4), 0.5))
        for method in specs(Options)["method"].choices:
            register(cloud, cloud, method=method, voxel_size=0.05)
    filters = specs(Options)["filters"].choices
    register(points, points, filters=filters, outlier_filter="radius")
    preparation.estimate_normals(points)
