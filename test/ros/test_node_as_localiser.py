"""The localiser's inputs, outputs and services over real DDS."""

import numpy as np
import pytest
from flatland import grid_message, laser_message
from layouts import cloud_message
from live import PERIOD, ROOM, TRUTH, bench, profile
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rig import DRIFT, WORLD, Rig, click
from scenes import assert_near, pose, seen_from
from sensor_msgs.msg import LaserScan, PointCloud2
from std_srvs.srv import Empty, Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos
from icp_registration.ros.outputs import Outputs
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.outcome import Outcome


@pytest.fixture(scope="module")
def map_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "room.pcd"
    icp.write_cloud(path, ROOM)
    return path


def test_a_map_file_views_services_and_a_change_to_odometry(map_file):
    with bench() as node:
        node.start_node(reference_file=map_file.with_name("typo.pcd"))
        node.hear("typo.pcd: No such file")
        refused = node.set(reference_file=str(map_file.with_name("another typo.pcd")))
        assert not refused.successful and "there is no file" in refused.reason
        assert node.set(reference_file=str(map_file)).successful
        previews = node.collect("reference_preview", qos.LATCHED)
        kinds = {"odometry": Odometry, "path": Path, "matches": Marker}
        motions, paths, lines = (node.collect(name, kind=kind) for name, kind in kinds.items())
        residuals = node.collect("residuals")
        node.wait(lambda: previews, "the file as a latched preview")
        for step in range(12):
            truth = TRUTH @ pose(0.15 * step)
            found = node.locate(seen_from(truth, WORLD))
        node.wait(lambda: len(motions) == len(lines) == len(residuals) == 12, "the other outputs")
        node.wait(lambda: len(paths) == 2, "a path each second")
        assert (motions[-1].header.frame_id, motions[-1].child_frame_id) == ("map", "lidar")
        assert (
            motions[-1].pose.pose.position.x == found[0, 3] and motions[-1].pose.covariance[0] > 0
        )
        assert motions[-1].twist.twist.linear.x == pytest.approx(1.5, abs=0.1)
        assert len(paths[-1].poses) == 11
        ends = np.array([(p.x, p.y, p.z) for p in lines[-1].points]).reshape(-1, 2, 3)
        assert len(ends) > 100 and np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).max() < 0.5
        colored = pointcloud2.decode(residuals[-1])
        np.testing.assert_allclose(colored.points.max(axis=0), (6, 4, 3), atol=0.1)
        assert 0 < np.median(colored.intensity) < 0.2

        far = pose(3, 1, 1, yaw=170)
        assert node.call(Trigger, "relocalise").success
        assert_near(node.locate(seen_from(far, WORLD)), far, 0.02, 0.2)
        assert node.call(Trigger, "reset").success
        assert_near(node.locate(), TRUTH, 0.02, 0.2)
        node.call(Empty, "/reinitialize_global_localization")
        assert_near(node.locate(seen_from(far, WORLD)), far, 0.02, 0.2)

        assert node.set(odometry=True).successful
        assert_near(node.locate(), np.eye(4), 1e-6, 1e-4)
        answer = node.call(Trigger, "relocalise")
        assert not answer.success and "no reference" in answer.message


def test_with_no_parameter_a_laser_a_grid_and_a_click_give_map_to_odom():
    with bench() as node:
        create = node.node.create_publisher
        create(OccupancyGrid, "map", qos.LATCHED).publish(grid_message())
        node.source = create(LaserScan, "scan", profile(reliable=False))
        mount, first = pose(0.1, 0, 0.3, yaw=90), click(pose(6.5, 3.4, yaw=15))
        fixed, moving = create(TFMessage, "/tf_static", qos.TF_STATIC), create(TFMessage, "/tf", 99)
        fixed.publish(messages.transforms(Edge.from_matrix("base_link", "laser", 0, mount)))
        clicks = create(type(first), "initialpose", 5)
        node.start_node()
        node.wait(lambda: node.count("references") and clicks.get_subscription_count(), "the grid")
        node.hear("waiting for scans: /scan has a publisher")
        clicks.publish(click(np.eye(4), "odom"))
        clicks.publish(first)
        node.wait(lambda: "took an initial pose" in node.log(), "the click")
        assert "refused an initial pose: it is in the frame odom" in node.log()

        def drive_on():
            stamp, base = node.stamp(), pose(6 + 0.01 * node.count("received"), 3)
            wheels = Edge.from_matrix("odom", "base_link", stamp, se3.inverse(DRIFT) @ base)
            moving.publish(messages.transforms(wheels))
            node.listen(0.1)
            assert node.ask(laser_message(base @ mount, stamp))["state"] == "tracking"
            return [edge for edge in node.edges if edge.parent == "map"]

        edge = node.wait(drive_on, "map → odom")[0]
        assert edge.child == "odom"
        assert_near(edge.matrix(), DRIFT, 0.06, 0.5)

        node.give_reference()
        create(PointCloud2, "source_cloud", 5)
        node.wait(lambda: not node.node.count_subscribers("scan"), "clouds to take over")


def test_a_scan_waits_for_the_second_sensors_cloud_of_its_instant():
    side = pose(0.1, 0.3, -0.2, yaw=10)
    with bench() as node:
        node.start_node(reference_mode="live")
        tops, sides = node.publisher("reference_cloud"), node.publisher("source_cloud")
        for step in range(5):
            stamp, top = node.stamp(), pose(-2 + 0.6 * step, 0, 1.5)
            clouds = [
                (tops, cloud_message(seen_from(top, ROOM), "top", stamp + PERIOD // 20)),
                (sides, cloud_message(seen_from(top @ side, WORLD), "side", stamp)),
            ]
            for publisher, message in clouds[:: 1 if step % 2 == 0 else -1]:
                publisher.publish(message)
            node.wait(lambda s=stamp: s in node.poses, "the pose")
            assert_near(node.poses[stamp], side, 0.02, 0.2)
        assert node.count("references") == 1 and node.statuses[-1]["reference_mode"] == "live"


def test_the_aligned_cloud_is_built_only_for_a_subscriber(monkeypatch):
    built, aligned = [], Outcome.aligned
    monkeypatch.setattr(Outcome, "aligned", lambda self: built.append(self) or aligned(self))
    with bench() as node:
        outputs, outcome = Outputs(node.node), Rig().scan(4)
        outputs.scan(outcome)
        node.wait(lambda: node.poses, "the pose")
        assert not built
        clouds = node.collect("aligned_cloud")
        outputs.scan(outcome)
        node.wait(lambda: clouds, "the cloud")
        assert built == [outcome]
