"""The pipeline, driven in order from one thread with real messages."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from layouts import cloud_message
from live import ROOM, SCAN, TRUTH
from rig import BASE, DRIFT, MOUNT, NOTHING, Rig, assert_edge
from scenes import assert_near, pose, room, seen_from

from icp_registration.geometry import se3
from icp_registration.options.node import PipelineOptions
from icp_registration.options.registration import Options
from icp_registration.ros.messages import transforms
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.health import Health, Level
from icp_registration.tracking.outcome import BasePose


def test_a_frame_without_a_parent_is_placed_itself_again_and_again():
    rig = Rig()
    for time in 4, 5, 6:
        outcome = rig.scan(time, frame="/lidar")
        assert_edge(outcome.edge, "map", "lidar", time, TRUTH)
    assert outcome.pose.frame == "lidar" and not rig.warnings


def test_only_tf_is_withheld_at_first_and_it_follows_by_itself():
    rig = Rig()
    outcome, placement = rig.scan(1), rig.pipeline.placement
    assert outcome.edge is None and outcome.pose and placement.overdue(2.9) is None
    assert_edge(placement.overdue(3.1), "map", "lidar", 1, TRUTH)
    assert placement.overdue(3.2) is None


def test_a_named_frame_needs_no_wait():
    assert_edge(Rig(child_frame="lidar").scan(1).edge, "map", "lidar", 1, TRUTH)


def test_clouds_in_one_frame_get_an_aligned_frame():
    assert_edge(Rig().scan(1, frame="map").edge, "map", "map_aligned", 1, TRUTH)


def test_joined_frames_give_the_first_guess():
    rig, far = Rig(), pose(3, 1, 1, yaw=170)
    rig.tell("map", "lidar", far @ pose(0.2, yaw=3))
    assert_edge(rig.scan(1, seen_from(far, room(1))).edge, "map", "lidar_aligned", 1, far)


@pytest.mark.parametrize("root", ["odom", "camera_init"])
def test_an_odometry_frame_is_corrected_and_dated_ahead(root):
    rig = Rig(transform_tolerance=0.3)
    rig.drive(4, root)
    outcome = rig.scan(4)
    assert_edge(outcome.edge, "map", root, 4.3, DRIFT)
    assert outcome.pose.frame == "base_link"
    assert_near(outcome.pose.transform, BASE, 0.02, 0.2)


def test_a_root_that_is_no_odometry_frame_keeps_the_scans_stamp():
    rig = Rig(initial_pose=se3.to_xyz_rpy(BASE))
    rig.tell("base_link", "lidar", MOUNT, time=4)
    assert_edge(rig.scan(4).edge, "map", "base_link", 4, BASE)
    assert rig.scan(4.1, NOTHING).edge is None


def test_a_rejected_scan_repeats_map_to_odom_and_nothing_else():
    rig = Rig()
    rig.drive(4)
    good, bad = rig.scan(4), rig.scan(4.1, NOTHING)
    assert bad.pose is None and bad.edge == good.edge._replace(stamp=good.edge.stamp + SECOND // 10)


def test_our_edge_gives_way_to_a_late_parent():
    rig = Rig()
    rig.scan(4)
    rig.tell("base_link", "lidar", MOUNT)
    assert_edge(rig.scan(5).edge, "map", "base_link", 5, BASE)
    assert rig.warnings == [
        "withdrew map → lidar, because another node now publishes base_link → lidar"
    ]


def test_our_edge_gives_way_to_another_localiser():
    rig = Rig()
    rig.drive(4)
    rig.scan(4)
    rig.tell("map", "odom", DRIFT, time=4.5)
    assert rig.scan(4.1, NOTHING).edge is None
    assert_edge(rig.scan(4.2).edge, "map", "lidar_aligned", 4.2, TRUTH)


@pytest.mark.parametrize(
    "options, time, words",
    [
        ({"child_frame": "base_link"}, 4, "base_link already has the parent odom"),
        ({"child_frame": "map"}, 4, "would close a loop"),
        ({"child_frame": "wheel"}, 4, "does not join wheel and lidar"),
        ({}, 9, "but not at 9.00 s"),
    ],
)
def test_an_edge_that_cannot_be_published_is_explained(options, time, words):
    rig = Rig(**options)
    rig.drive(4)
    outcome = rig.scan(time)
    assert outcome.edge is None and outcome.pose and words in outcome.obstacle


def test_an_unknown_base_costs_the_pose_and_says_so():
    outcome = Rig(base_frame="chassis").scan(4)
    assert outcome.pose is None and "does not join chassis and lidar" in outcome.obstacle


def test_tf_can_be_turned_off():
    outcome = Rig(publish_tf=False).scan(4)
    assert outcome.edge is None and outcome.pose and not outcome.obstacle


def test_a_new_initial_pose_restarts_the_track():
    rig, far = Rig(), pose(3, 1, 1, yaw=170)
    rig.scan(4)
    frames = PipelineOptions().updated(initial_pose=se3.to_xyz_rpy(far @ pose(0.2)))
    rig.pipeline.configure(Options(), frames)
    assert_near(rig.scan(5, seen_from(far, room(1))).pose.transform, far, 0.02, 0.2)


def test_a_bad_transform_is_named_and_ignored():
    rig = Rig()
    bad = Edge("base_link", "lidar", 0, (0.0,) * 3, (0.0,) * 4)
    rig.pipeline.add_transforms(transforms(bad), static=True)
    assert rig.scan(4).edge.child == "lidar" and "unit quaternion" in rig.warnings[0]


def test_a_reference_is_indexed_again_only_for_new_content_or_index_options():
    pipeline, again = Rig().pipeline, cloud_message(ROOM, "map", stamp=5)
    assert pipeline.add_reference(again) is None
    pipeline.configure(Options().updated(max_iterations=7), PipelineOptions())
    assert pipeline.add_reference(again) is None
    pipeline.configure(Options().updated(voxel_size=0.3), PipelineOptions())
    assert pipeline.add_scan(cloud_message(SCAN), 0).result.voxel_size != 0.3
    assert pipeline.add_reference(again).index.voxel_size == 0.3
    assert pipeline.add_scan(cloud_message(SCAN), 0).result.voxel_size == 0.3
    assert pipeline.add_reference(cloud_message(room(2), "map"))


@pytest.mark.parametrize("points, frame", [(NOTHING, "map"), (ROOM * np.nan, "map"), (ROOM, "")])
def test_a_useless_reference_does_not_replace_a_good_one(points, frame):
    rig = Rig()
    with pytest.raises(ValueError, match=r"valid points|frame_id"):
        rig.pipeline.add_reference(cloud_message(points, frame))
    assert rig.scan(4).result.accepted


def test_the_covariance_moves_from_the_sensor_to_the_base():
    sensor, wobble = Rig().scan(4).result, np.array([1, -2, 3, 4, -5, 6]) * 1e-6
    result = dataclasses.replace(sensor, covariance=np.outer(wobble, wobble))
    wobbled = se3.from_xyz_rpy([0, 0, 0, *wobble[3:]]) @ sensor.transform
    wobbled[:3, 3] = sensor.transform[:3, 3] + wobble[:3]
    base = BasePose.from_result(result, "base_link", MOUNT)
    moved = np.r_[(wobbled @ se3.inverse(MOUNT) - base.transform)[:3, 3], wobble[3:]]
    np.testing.assert_allclose(base.covariance, np.outer(moved, moved), rtol=1e-3)


def test_health_follows_the_latest_scan_and_then_goes_stale():
    rig, health = Rig(), Health()
    good = rig.scan(4)
    for outcome, level, message in [
        (good, Level.OK, "tracking"),
        (dataclasses.replace(good, obstacle="no TF"), Level.WARN, "tracking: no TF"),
        (rig.scan(4.1, NOTHING), Level.WARN, "degraded: the source has too few"),
        (rig.scan(4.2, NOTHING), Level.WARN, "degraded: "),
        (rig.scan(4.3, NOTHING), Level.ERROR, "lost: "),
    ]:
        health.record(outcome, arrived=5.0, now=5.1)
        status = health.status(5.2, "")
        assert status.level == level and status.message.startswith(message)
    assert (status.values["processed"], status.values["accepted"]) == (5, 2)
    assert health.status(9.0, "waiting for scans").message == "waiting for scans"
    health.refuse("refused a scan", 9.0)
    assert health.status(9.1, "").level == Level.ERROR


def test_the_pipeline_imports_nothing_of_ros():
    code = (
        "import sys, icp_registration.tracking.pipeline, icp_registration.tracking.health;"
        "print([m for m in sys.modules if m == 'rclpy' or m.endswith('_msgs')])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
