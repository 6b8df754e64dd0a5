"""Compiling every pass ahead of time, so that none is compiled in the middle of a run."""

import numpy as np

from icp_registration.geometry import preparation, se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs
from icp_registration.registration.register import register
from icp_registration.tracking.tracker import Tracker
from icp_registration.tracking.twists import twist_between


def warm_up() -> None:
    """Compile the engine, or load it from the cache."""
    rng = np.random.default_rng(0)
    box = rng.random((900, 3))
    box[np.arange(900), np.arange(900) % 3] = rng.integers(0, 2, 900)
    box *= (3, 2, 1.5)
    for dtype in np.float32, np.float64:
        cloud = Cloud(box.astype(dtype), intensity=box[:, 0])
        cloud.transformed(se3.inverse(se3.rigid(se3.interpolate(np.eye(4), np.eye(4), 0.5))))
        register(cloud, cloud, np.eye(4), method="colored", voxel_size=0.05, global_search="never")
    known, local = specs(Options), {"initial": np.eye(4), "global_search": "never"}
    for name in "method", "matcher":
        for choice in known[name].choices:
            register(cloud.select(slice(300)), cloud, **{name: choice}, **local)  # type: ignore[arg-type]
    register(box, box, filters=known["filters"].choices, outlier_filter="radius")
    register(box * (1.2, 1.3, 1.4), box, max_iterations=8)  # Nothing fits, so every search runs.
    walls = rng.random((900, 3)) ** (3, 1, 1) * (30, 0, 2) + np.outer(np.arange(900) % 2, (0, 2, 0))
    register(walls, walls, np.eye(4))  # A corridor, scanned from one end.
    for dtype in np.float32, np.float64:
        sweep = Cloud(box.astype(dtype), fields={"time": box[:, 0] / 30})
        Tracker().update(sweep, 0.0, twist=twist_between(np.eye(4), np.eye(4), 1.0))
    Tracker(box, np.eye(4)).update(sweep, 0.0)  # It has to find the twist.
    preparation.estimate_normals(box)
    preparation.voxel_downsample(rng.random((50_000, 3)), 0.001)
