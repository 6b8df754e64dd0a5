"""Real scans: against their given transforms, and against small_gicp with matched settings."""

import numpy as np
import pytest
import small_gicp
from scenes import assert_near

import icp_registration as icp
from icp_registration.geometry import se3

PAIRS = {
    "small_gicp_pair": ("source.ply", "target.ply", "T_target_source.txt", 0.25, 0.05, 0.75),
    "kitti_pair": ("000095.bin", "000094.bin", "T_000094_000095.txt", 0.25, 0.05, 0.1),
    "bunny": ("bun045.ply", "bun000.ply", "T_bun000_bun045.txt", 0.002, 0.001, 0.5),
}


def load(data, name):
    source, target, truth, *rest = PAIRS[name]
    clouds = (icp.crop(icp.read_cloud(data / name / file)).points for file in (source, target))
    return *clouds, se3.rigid(np.loadtxt(data / name / truth)), *rest


@pytest.mark.parametrize("name", PAIRS)
def test_defaults_find_the_given_transform(data, name):
    source, target, truth, _, metres, degrees = load(data, name)
    result = icp.register(source, target)
    assert result.accepted and result.weak_directions == ()
    assert_near(result.transform, truth, metres, degrees)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(
    ("method", "theirs", "voxels", "degrees"),
    [
        ("point_to_point", "ICP", 0.02, 0.02),
        ("point_to_plane", "PLANE_ICP", 0.1, 0.3),
        ("gicp", "GICP", 0.1, 0.3),
    ],
)
def test_matched_settings_agree_with_small_gicp(data, name, method, theirs, voxels, degrees):
    """Both get the same thinned points. Only the neighbourhoods of their normals differ."""
    source, target, truth, voxel, _, _ = load(data, name)
    clouds = [icp.voxel_downsample(points, voxel).points for points in (source, target)]
    textbook = {
        "threshold": "fixed",
        "filters": ["distance"],
        "kernel": "least_squares",
        "levels": 1,
    }
    ours = icp.register(
        *clouds, truth, method=method, max_distance=2 * voxel, downsample=False, accelerate=False,
        step_tolerance=1e-5 * voxel, global_search="never", **textbook,
    )  # fmt: skip
    (source, _), (target, tree) = (small_gicp.preprocess_points(c, voxel / 100) for c in clouds)
    stop = {"max_iterations": 100, "rotation_epsilon": 1e-7, "translation_epsilon": 1e-5 * voxel}
    peer = small_gicp.align(target, source, tree, truth, theirs, 2 * voxel, **stop)
    assert_near(ours.transform, peer.T_target_source, voxels * voxel, degrees)
