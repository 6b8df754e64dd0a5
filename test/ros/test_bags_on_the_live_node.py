import numpy as np
import pytest
import recordings as rec
from live import PointCloud2, bench, profile
from rclpy.serialization import deserialize_message
from rosgraph_msgs.msg import Clock
from scenes import assert_near
from tf2_msgs.msg import TFMessage

import icp_registration as icp
from icp_registration.io.bags import codec
from icp_registration.ros import qos, sandbox
from icp_registration.tracking.headers import stamp_of


@pytest.mark.parametrize("odometry", [True, False])
def test_replay_and_the_node_give_the_same_poses(tmp_path, odometry):
    """Each scan waits for the answer to the last, so that a busy machine drops none."""
    items, file = rec.scans_only(), tmp_path / "map.pcd"
    icp.write_cloud(file, rec.warehouse_map())
    parameters = tmp_path / "icp.yaml"
    parameters.write_text(
        f"/**:\n  ros__parameters:\n    odometry: {odometry}\n    reference_file: {file}\n"
        "    initial_pose: [-8.0, -6.4, 1.2, 0.0, 0.0, 0.0]\n"
    )
    bag = rec.write_ros2(tmp_path / "bag", items)
    offline = rec.replay(bag, tmp_path / "run", "--params-file", parameters).poses
    with bench() as node:
        node.start([*sandbox.node_command(), "--params-file", str(parameters)])
        node.wait_for_node()
        node.hear("waiting for scans")
        for _, _, message in items:
            node.ask(deserialize_message(bytes(codec.encode(message)), PointCloud2))
        node.wait(lambda: len(node.poses) == len(items), "every pose")
    assert list(offline) == list(node.poses)
    for stamp, pose in offline.items():
        np.testing.assert_allclose(node.poses[stamp], pose, atol=1e-8)


def test_a_split_bag_plays_through_the_node_with_its_clock_map_and_tf(tmp_path):
    bag = rec.write_split(tmp_path / "bag", rec.robot(30), "MCAP")
    flags = "--reference-topic=map_cloud", "--clock", "--wait-for-node", "--start=1.5"
    with bench() as client:
        ticks, scans = [], []
        client.node.create_subscription(Clock, "/clock", ticks.append, profile(depth=500))
        client.node.create_subscription(
            PointCloud2, "source_cloud", scans.append, profile(depth=50)
        )
        player = client.start(sandbox.publish_command(bag, *flags))
        client.wait(lambda: "Publishing" in client.log(), "it to start")
        client.listen(0.3)
        assert not scans
        client.start_node(use_sim_time=True)
        client.wait(lambda: rec.stamp(29) in client.poses, "the last pose", 120)
        client.wait(lambda: len(scans) == 15, "every scan")
        assert player.wait(30) == 0
    assert [stamp_of(scan) for scan in scans] == [rec.stamp(k) for k in range(15, 30)]
    assert_near(client.poses[rec.stamp(29)], rec.base_pose(29), 0.05, 0.5)
    times = [tick.clock.sec * 10**9 + tick.clock.nanosec for tick in ticks]
    assert times == sorted(times) and rec.stamp(15) <= times[0] < times[-1] <= rec.stamp(30)


def test_a_ros1_bag_loops_in_a_namespace_and_latches_every_mount(tmp_path):
    mounts = [
        ("/tf_static", rec.stamp(k), rec.transform("base_link", child, rec.START, rec.MOUNT))
        for k, child in enumerate(["lidar", "camera"])
    ]
    bag = rec.write_ros1(tmp_path / "drive.bag", mounts + rec.scans_only(3))
    with bench() as client:
        client.start(sandbox.publish_command(bag, "--loop", "--speed=2", "--namespace=robot"))
        scans = client.collect("/robot/source_cloud")
        client.wait(lambda: len(scans) > 6, "a third lap")
        latched = client.collect("/tf_static", qos.TF_STATIC, TFMessage)
        client.wait(lambda: latched, "the mounts")
        assert not client.node.count_publishers("/clock")
    assert [item.child_frame_id for item in latched[0].transforms] == ["lidar", "camera"]
    first = next(scan for scan in scans if stamp_of(scan) == rec.stamp(0))
    assert bytes(first.data) == rec.scan(0).points.tobytes()
