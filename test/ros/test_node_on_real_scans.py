import numpy as np
import pytest
from layouts import LAYOUTS, cloud_message, records_of, xyz_of
from live import bench
from scenes import assert_near
from scipy.spatial import cKDTree

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import returns
from icp_registration.tracking.headers import stamp_of


@pytest.mark.parametrize(
    "folder, source, reference, truth, degrees",
    [
        ("small_gicp_pair", "source.ply", "target.ply", "T_target_source.txt", 0.75),
        ("kitti_pair", "000095.bin", "000094.bin", "T_000094_000095.txt", 0.1),
    ],
)
def test_a_real_pair_with_no_parameters(data, folder, source, reference, truth, degrees):
    source, reference = (icp.read_cloud(data / folder / name) for name in (source, reference))
    layout, valid = LAYOUTS["robosense_xyzi"]._replace(width=None), returns(source.points)
    with bench() as node:
        node.start_node()
        node.give_reference(reference.points)
        clouds, stamp = node.collect("aligned_cloud"), node.stamp()
        status = node.ask(cloud_message(source.points, "lidar", stamp, layout))
        node.wait(lambda: node.edges and clouds and node.poses, "TF, cloud and pose")
    (edge,), (aligned,) = node.edges, clouds

    assert edge[:3] == ("map", "lidar", stamp)
    assert_near(edge.matrix(), np.loadtxt(data / folder / truth), 0.05, degrees)
    np.testing.assert_allclose(node.poses[stamp], edge.matrix(), atol=1e-9)

    assert (aligned.header.frame_id, stamp_of(aligned)) == ("map", stamp)
    points = xyz_of(aligned, layout)
    assert len(records_of(aligned, layout)) == len(source) and np.isnan(points[~valid]).all()
    expected = se3.apply(edge.matrix(), source.points[valid])
    np.testing.assert_allclose(points[valid], expected, atol=1e-4)

    assert status["state"] == "tracking" and int(status["no_returns"]) == (~valid).sum()
    fitness, threshold = float(status["fitness"]), float(status["threshold"])
    assert fitness == pytest.approx(int(status["inliers"]) / int(status["points"]), abs=1e-5)
    assert 0 < float(status["rmse"]) < threshold and int(status["iterations"]) > 0
    # The node's figures are for thinned clouds, so thin the aligned cloud alike.
    thinned = icp.voxel_downsample(points[valid], float(status["voxel_size"])).points
    gaps, _ = cKDTree(reference.points[returns(reference.points)]).query(thinned)
    assert np.mean(gaps < threshold) == pytest.approx(fitness, abs=0.1)
