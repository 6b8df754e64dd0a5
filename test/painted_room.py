"""A room and a wall with a texture, on which every method can be tried."""

import numpy as np
from scenes import pose, room, seen_from

import icp_registration as icp
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs

TRUTH = pose(0.4, -0.3, 0.1, 2, -3, 8)
METHODS, KERNELS = (specs(Options)[name].choices for name in ("method", "kernel"))
LOCAL = {"initial": np.eye(4), "global_search": "never"}


def shade(points):
    return np.sin(2 * points[:, 0]) + np.cos(3 * points[:, 1]) + np.sin(2 * points[:, 2])


SOURCE = icp.Cloud(seen_from(TRUTH, room(1)), intensity=shade(room(1)))


def wall(seed, noise, look, textured=True):
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.uniform(-2, 2, (30_000, 2)), rng.normal(0, noise, 30_000)])
    grey = 0.5 + 0.2 * np.sin(5 * points[:, 0]) * np.cos(4 * points[:, 1]) * textured
    grey += rng.normal(0, 0.02, len(grey))
    if look == "intensity":
        return icp.Cloud(points, intensity=4000 * grey)
    return icp.Cloud(points, colors=(255 * grey).astype(np.uint8)[:, None].repeat(3, axis=1))
