"""A robot around the pipeline: odometry, mounts, first poses, and clocks that misbehave."""

import itertools

import numpy as np
import pytest
from layouts import cloud_message
from live import ROOM, SCAN, TRUTH
from rig import BASE, DRIFT, MOUNT, NOTHING, WORLD, Rig, assert_edge, click, stamp
from scenes import assert_near, on_boxes, pose, room, seen_from

from icp_registration.geometry import se3
from icp_registration.simulation import Lidar, corridor
from icp_registration.tracking.outcome import UNKNOWN_VARIANCE
from icp_registration.tracking.twists import travelled

TWIST = np.array([1.0, 0, 0, 0, 0, 0.3])
TIMES = 4 + np.arange(12) / 10
HALL = [((-6, -4, 0), (6, 4, 3))]
"""It looks the same from both ends, so only a first pose can tell them apart."""


def base_at(time):
    return pose(-2, -1) @ travelled(TWIST, time - 4)


def drift_at(time):
    return DRIFT @ pose(0.1 * (time - 4), yaw=2 * (time - 4))


def step(rig, time, mount=MOUNT):
    rig.tell("odom", "base_link", se3.inverse(drift_at(time)) @ base_at(time), time)
    return rig.scan_from(time, base_at(time) @ mount)


def test_drifting_odometry_is_corrected_and_the_base_keeps_its_parent():
    rig = Rig()
    rig.tell("base_link", "lidar", MOUNT)
    outcomes = [step(rig, time) for time in TIMES]
    for time, outcome in zip(TIMES, outcomes, strict=True):
        assert_edge(outcome.edge, "map", "odom", time + 0.5, drift_at(time))
        assert_near(outcome.pose.transform, base_at(time), 0.02, 0.2)
        assert outcome.prediction == "odometry in odom"
    assert (outcomes[0].twist.covariance.diagonal() == UNKNOWN_VARIANCE).all()
    np.testing.assert_allclose([o.twist.twist for o in outcomes[1:]], [TWIST] * 11, atol=0.05)
    assert 0 < outcomes[-1].twist.covariance.diagonal().max() < 0.1


def test_odometry_carries_the_pose_down_a_corridor():
    scene, lidar = corridor(heading=np.radians(30)), Lidar(16, 600, max_range=15)
    rig = Rig(scene.map(0.1, 0.005), initial_pose=se3.to_xyz_rpy(scene.route(0)))
    for number, way in enumerate(np.cumsum([0, 0.1, 0.1, 0.5, 0.5, 0, 0, -0.4, -0.4])):
        rig.tell("odom", "lidar", DRIFT @ scene.route(way), 4 + number / 10)
        outcome = rig.scan(4 + number / 10, lidar.scan(scene, scene.route(way), number).points)
        assert outcome.state == "degraded" and "does not constrain" in outcome.reason
        assert_near(outcome.pose.transform, scene.route(way), 0.05, 0.5)


def test_a_scan_waits_for_odometry_that_is_near_and_not_for_any_that_has_stopped():
    rig, scan = Rig(), cloud_message(NOTHING, stamp=stamp(5))
    assert not rig.pipeline.awaits_partner(scan)
    for time, waits in (4, False), (4.9, True), (5.02, False):
        rig.drive(time)
        assert rig.pipeline.awaits_partner(scan, 0.01) == waits


def test_a_static_stand_in_is_not_taken_for_odometry():
    rig = Rig()
    rig.tell("odom", "lidar", np.eye(4))
    assert rig.scan(4).prediction == "constant velocity"


def test_odometry_that_stops_is_named_and_the_track_goes_on():
    rig = Rig()
    rig.tell("base_link", "lidar", MOUNT)
    last = [step(rig, time) for time in TIMES[:3]][-1]
    outcome = rig.scan_from(4.7, base_at(4.7) @ MOUNT)
    assert_near(outcome.pose.transform, base_at(4.7), 0.02, 0.2)
    assert "because TF has odom → base_link" in outcome.prediction
    assert outcome.edge == last.edge._replace(stamp=stamp(5.2))


def test_the_transform_stays_fresh_and_in_order_during_a_slow_scan():
    rig = Rig()
    rig.tell("base_link", "lidar", MOUNT)
    edges = [step(rig, 4).edge]
    for time in TIMES[2:]:
        edges += filter(None, [rig.pipeline.skip_scan(cloud_message(NOTHING, stamp=stamp(time)))])
        assert edges[-1].stamp >= stamp(time + 0.2)
    edges += [step(rig, time).edge for time in (TIMES[1], TIMES[2], TIMES[-1])]
    assert len(edges) < 9 and (np.diff([edge.stamp for edge in edges]) > 0).all()


@pytest.mark.parametrize(
    "mount", [MOUNT, pose(0.3, 0, 1, roll=180), pose(0.3, 0, 1, roll=-90, yaw=-90)]
)
def test_a_mount_that_comes_late_is_named_and_awaited(mount):
    rig = Rig(initial_pose=se3.to_xyz_rpy(base_at(1)))
    for time in 1.0, 1.1:
        outcome = step(rig, time, mount)
        assert outcome.pose is None and outcome.edge is None
        assert not outcome.result.accepted or "not join base_link and lidar" in outcome.obstacle
    rig.tell("base_link", "lidar", mount)
    for time in 3.1, 3.2:
        outcome = step(rig, time, mount)
        assert_edge(outcome.edge, "map", "odom", time + 0.5, drift_at(time))
        assert outcome.pose.frame == "base_link" and not outcome.obstacle


def test_a_mount_that_never_comes_is_named():
    outcome = step(Rig(), 4)
    assert outcome.pose.frame == "lidar" and "so the pose is that of lidar" in outcome.obstacle


@pytest.mark.parametrize("options", [{}, {"odometry": True}], ids=str)
def test_the_laps_of_a_looping_bag_agree(options):
    rig, times = Rig(**options), 4 + np.arange(8) * 0.3
    rig.tell("base_link", "lidar", MOUNT)
    laps = [[step(rig, time) for time in times] for _ in range(3)]
    for first, *others in zip(*laps, strict=True):
        assert [other.edge for other in others] == [first.edge] * 2 and first.edge
    assert rig.warnings == ["the scans' clock has jumped back, so tracking starts again"] * 2


def test_a_swapped_scan_is_skipped_and_costs_nothing():
    swapped, plain = Rig(), Rig()
    for rig in swapped, plain:
        for time in 4.0, 4.1, 4.3:
            rig.scan_from(time, base_at(time))
    with pytest.raises(ValueError, match=r"out of order, 0\.100 s older"):
        swapped.scan_from(4.2, base_at(4.2))
    assert swapped.scan_from(4.4, base_at(4.4)).edge == plain.scan_from(4.4, base_at(4.4)).edge


def test_a_small_step_of_the_clock_costs_two_scans():
    rig = Rig()
    rig.scan(5)
    for time in 4.1, 4.2:
        with pytest.raises(ValueError, match="out of order"):
            rig.scan(time)
    assert rig.scan(4.3).pose and rig.scan(4.4).pose


def test_a_stray_stamp_and_a_leap_ahead_keep_the_track():
    rig, world = Rig(on_boxes(HALL, 20_000, 0)), on_boxes(HALL, 20_000, 1)
    rig.pipeline.add_initial_pose(click(base_at(4)))
    for time in 4, 4.1:
        rig.scan(time, seen_from(base_at(time), world))
    assert "ambiguous" in rig.scan(0, seen_from(base_at(4.2), world)).reason
    for time, place in (4.3, 4.3), (1e6, 4.4), (1e6 + 0.1, 4.5):
        outcome = rig.scan(time, seen_from(base_at(place), world))
        assert_near(outcome.pose.transform, base_at(place), 0.02, 0.2)


@pytest.mark.parametrize("storeys, height", [((35,), 35), ((35, 38.4), 38.4), ((-3.4, 0), 0)])
def test_a_rough_click_gets_its_height_from_the_map(storeys, height):
    def storey(z, seed):
        turned = pose(z=z) if z == height else pose(z=z, yaw=180)
        return se3.apply(turned, room(seed))

    rig = Rig(np.concatenate([storey(z, 0) for z in storeys]), global_search="never")
    base = pose(-1, 1, height, yaw=30)
    rig.tell("base_link", "lidar", MOUNT)
    rig.pipeline.add_initial_pose(click(pose(-0.3, 1.7, yaw=50)))
    outcome = rig.scan(4, seen_from(base @ MOUNT, storey(height, 1)))
    assert_near(outcome.pose.transform, base, 0.03, 0.3)


def test_of_storeys_that_are_alike_a_click_takes_the_nearest():
    rig = Rig(np.concatenate([ROOM, ROOM + np.array([0, 0, 3.4])]))
    for z in 0, 3.4:
        rig.pipeline.add_initial_pose(click(pose(0.5, 0.5, z, yaw=15)))
        assert_near(rig.scan(4 + z).pose.transform, pose(z=z) @ TRUTH, 0.03, 0.3)


@pytest.mark.parametrize("order", list(itertools.permutations(["map", "scan", "pose"])), ids=str)
def test_map_scan_and_first_pose_may_come_in_any_order(order):
    rig, truth = Rig(None), pose(2, 1, 1, yaw=170)
    scan = seen_from(truth, on_boxes(HALL, 20_000, 1))
    for item in order:
        if item == "map":
            rig.pipeline.add_reference(cloud_message(on_boxes(HALL, 20_000, 0), "map"))
        elif item == "pose":
            rig.pipeline.add_initial_pose(click(pose(2.5, 1.3, yaw=160)))
        elif rig.pipeline.reference:
            assert rig.scan(4, scan).result.accepted == (order[-1] == "scan")
        else:
            with pytest.raises(ValueError, match="no reference yet"):
                rig.scan(4, scan)
    assert_near(rig.scan(4.1, scan).pose.transform, truth, 0.02, 0.2)


def test_an_old_click_is_carried_forward_by_odometry():
    rig, end = Rig(on_boxes(HALL, 20_000, 0), global_search="never"), pose(3, 1, 1, yaw=170)
    rig.tell("odom", "lidar", DRIFT @ pose(-3, -1, 1), 4)
    rig.tell("odom", "lidar", DRIFT @ end, 9)
    rig.pipeline.add_initial_pose(click(pose(-3, -1), time=4))
    outcome = rig.scan(9, seen_from(end, on_boxes(HALL, 20_000, 1)))
    assert_near(outcome.pose.transform, end, 0.02, 0.2)


@pytest.mark.parametrize(
    "frame, words",
    [("map", "unit quaternion"), ("map", "NaN"), ("odom", "odom, not in map"), ("", "frame_id")],
)
def test_a_bad_first_pose_is_refused_and_the_track_goes_on(frame, words):
    rig, message = Rig(), click(np.eye(4), frame)
    message.pose.pose.orientation.w = 0.0 if "unit" in words else 1.0
    message.pose.pose.position.x = np.nan if words == "NaN" else 0.0
    rig.scan(4)
    with pytest.raises(ValueError, match=words):
        rig.pipeline.add_initial_pose(message)
    assert not rig.scan(4.1).is_first


def test_a_click_in_the_wrong_frame_that_came_before_the_map():
    rig = Rig(None)
    rig.pipeline.add_initial_pose(click(pose(50), "odom"))
    rig.pipeline.add_reference(cloud_message(ROOM, "map"))
    assert rig.scan(4).pose and not rig.scan(4.1).is_first
    assert rig.warnings == ["refused an initial pose: it is in the frame odom, not in map"]


def test_reset_and_relocalise_forget_the_track_while_the_robot_coasts():
    rig, far = Rig(initial_pose=se3.to_xyz_rpy(BASE)), pose(3, 1, 1, yaw=170)
    rig.drive(4)
    rig.scan(4)
    rig.pipeline.relocalise()
    waiting = rig.scan(4.1, NOTHING)
    assert waiting.state == "searching" and waiting.edge.child == "odom"
    found = rig.scan_from(4.2, far)
    assert found.result.used_global_search and found.is_first
    assert_near(found.result.transform, far, 0.02, 0.2)
    rig.pipeline.reset()
    again = rig.scan(4.3, SCAN)
    assert again.is_first and not again.result.used_global_search
    for options in {"odometry": True}, {"global_search": "never"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            Rig(**options).pipeline.relocalise()


def test_odometry_mode_follows_the_same_table():
    rig = Rig(None, odometry=True)
    outcomes = [rig.scan(time, seen_from(base_at(time), WORLD)) for time in TIMES]
    driven = se3.inverse(base_at(4)) @ base_at(TIMES[-1])
    assert_edge(outcomes[-1].edge, "icp_odom", "lidar", TIMES[-1], driven)
    rig = Rig(None, odometry=True)
    rig.tell("base_link", "lidar", MOUNT)
    outcomes = [rig.scan_from(time, base_at(time) @ MOUNT) for time in TIMES]
    assert_edge(outcomes[-1].edge, "icp_odom", "base_link", TIMES[-1], driven)


@pytest.mark.parametrize("sent_at", [0, 4], ids=["unstamped", "once"])
def test_a_mount_on_tf_holds_like_a_static_one(sent_at):
    rig = Rig()
    rig.tell("base_link", "lidar", MOUNT, sent_at)
    outcome = rig.scan(6)
    assert_near(outcome.pose.transform, BASE, 0.02, 0.2)
    assert_edge(outcome.edge, "map", "base_link", 6, BASE)
