"""The tracker through its public interface: states, upsets and odometry."""

import numpy as np
import pytest
from scenes import assert_near, on_boxes, pose, room, seen_from

import icp_registration as icp
from icp_registration.simulation import Lidar, Scene, corridor, street, warehouse
from icp_registration.simulation.solids import Shape, Solid, pack
from icp_registration.tracking import recovery

SCENE, LIDAR = warehouse(), Lidar(16, 900, -15, 15, noise=0.02)
BLIND = np.full((100, 3), np.nan)


@pytest.fixture(scope="module")
def hall():
    return icp.Reference(SCENE.map(0.12, 0.01))


def drive(tracker, truths, scene=SCENE, start=0):
    """Each scan's state. None may be accepted with a wrong pose."""
    states = []
    for step, truth in enumerate(truths, start):
        scan = BLIND if truth is None else LIDAR.scan(scene, truth, step).points
        result = tracker.update(scan, step / 10)
        if result.accepted:
            assert_near(result.transform, truth, 0.1, 0.5)
        assert bool(tracker.reason) == (tracker.state != "tracking")
        states.append(tracker.state.value)
    return states


def along(ways):
    return [SCENE.route(way) for way in ways]


def test_states_from_waiting_to_lost_and_back(hall):
    tracker = icp.Tracker(hall)
    assert tracker.state == "waiting" and tracker.pose is None
    truths = [None, *along([20, 20.15, 20.3]), *[None] * 20, *along([23.45])]
    expected = ["searching"] + ["tracking"] * 3 + ["degraded"] * 2 + ["lost"] * 18 + ["tracking"]
    assert drive(tracker, truths) == expected


@pytest.mark.parametrize(
    "steps",
    [[0, 1, 1, 1, 0, 0], [0, 0, 0, 1.5, 1.5], [0, 1, 1, -1, -1, 1], [0, 0.5, 0.5, -1.5, 0.5]],
    ids=["stop", "start", "reversal", "jolt"],
)
def test_abrupt_changes_of_speed_need_no_search(hall, steps):
    tracker = icp.Tracker(hall, SCENE.route(5), global_search="never")
    assert set(drive(tracker, along(5 + np.cumsum(steps)))) == {"tracking"}


def test_a_sudden_turn_at_half_a_circle_a_second(hall):
    yaws = np.cumsum([0, 0, 0, 18, 18, 18, 18, -18, -18, 0])
    truths = [SCENE.route(5) @ pose(yaw=yaw) for yaw in yaws]
    assert set(drive(icp.Tracker(hall, truths[0]), truths)) == {"tracking"}


@pytest.mark.parametrize("jump", [5, 15, SCENE.route_length / 2 + 1], ids=["5", "15", "twin"])
def test_carried_away_it_says_so_and_comes_back(hall, jump):
    ways = 3 + 0.15 * np.arange(12) + jump * (np.arange(12) >= 4)
    states = drive(icp.Tracker(hall, SCENE.route(3)), along(ways))
    assert states[:4] == ["tracking"] * 4 == states[-4:]


def test_a_lone_scan_from_elsewhere_does_not_move_the_track(hall):
    states = drive(icp.Tracker(hall, SCENE.route(3)), along([3, 3.1, 3.2, 25, 3.4, 3.5]))
    assert states == ["tracking"] * 3 + ["degraded"] + ["tracking"] * 2


def test_in_another_place_it_backs_off_and_accepts_nothing(hall, monkeypatch):
    searches, search = [], recovery.search
    monkeypatch.setattr(recovery, "search", lambda *a: searches.append(1) or search(*a))
    tracker, elsewhere = icp.Tracker(hall), seen_from(pose(z=1), room(count=3000))
    assert not any(tracker.update(elsewhere, step / 10).accepted for step in range(12))
    assert tracker.state == "searching" and 2 <= len(searches) <= 5


def test_odometry_starts_at_speed_and_bridges_a_blind_spell():
    scene = street(0, 60)
    truths = [None if 8 <= k < 10 else scene.route(1.5 * k) for k in range(16)]
    tracker = icp.Tracker(initial=truths[0])
    assert drive(tracker, truths, scene) == ["tracking"] * 8 + ["degraded"] * 2 + ["tracking"] * 6
    assert np.linalg.norm(tracker.twist[:3]) == pytest.approx(15, abs=0.5)


def test_a_few_pillars_carry_odometry_along_a_corridor():
    pillars = [Solid(Shape.BOX, (x, 0.9, 1.5), (0.3, 0.2, 3)) for x in (3, 14.5, 22)]
    solids = pack([Solid(Shape.SHELL, (30, 0, 1.5), (100, 2, 3)), *pillars])
    hall, route = Scene(solids, corridor().route, 60), corridor().route
    truths = [route(x) for x in 5 + np.cumsum(np.minimum(np.arange(80) / 100, 0.1))]
    tracker = icp.Tracker(initial=truths[0])
    for step, truth in enumerate(truths):
        result = tracker.update(Lidar().scan(hall, truth, step), step / 10)
    assert_near(result.transform, truths[-1], 0.1, 0.5)


def test_sweeps_of_two_sizes_are_compared_while_a_found_pose_is_confirmed():
    lidar = Lidar(32, 512, max_range=12)
    tracker = icp.Tracker(SCENE.map(0.15, 0.01), SCENE.route(51))
    for step in range(8):
        start = 51 + SCENE.route_length / 2 * (step >= 3)
        route = lambda time, start=start: SCENE.route(start + 3 * time)  # noqa: E731
        result = tracker.update(lidar.sweep(SCENE, route, step / 10, step), step / 10)
    assert result.accepted
    assert_near(result.transform, route(0.7), 0.05, 0.5)


def test_odometry_starts_a_new_map_where_nothing_fits_and_says_so():
    tracker, other = icp.Tracker(), seen_from(pose(z=1), room() * (0.5, 0.4, 0.7))
    for step in range(3):
        tracker.update(LIDAR.scan(SCENE, SCENE.route(0), step).points, step / 10)
    results = [tracker.update(other, step / 10) for step in range(3, 7)]
    assert [result.accepted for result in results] == [False, False, False, True]
    assert "a new local map starts here" in results[2].reason


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"stamp": np.nan}, "stamp"),
        ({"stamp": 1, "twist": [1, 2]}, "twist"),
        ({"stamp": 1, "odometry": np.zeros((4, 4))}, "odometry"),
    ],
)
def test_a_bad_argument_raises_and_costs_no_state(arguments, words):
    tracker = icp.Tracker(room(0), np.eye(4))
    tracker.update(room(1), 0)
    with pytest.raises(ValueError, match=words):
        tracker.update(room(1), **arguments)
    assert tracker.state == "tracking"
    assert_near(tracker.pose, np.eye(4), 0.02, 0.2)


def test_the_first_scan_of_a_new_reference_is_found_at_once(hall):
    tracker, truth = icp.Tracker(hall), pose(-2, 1, 1, yaw=150)
    assert drive(tracker, along([20, 20.15])) == ["tracking"] * 2
    tracker.set_reference(room(seed=0))
    result = tracker.update(seen_from(truth, room(seed=1)), 0.2)
    assert result.accepted and result.used_global_search
    assert_near(result.transform, truth, 0.02, 0.2)


@pytest.mark.parametrize("yaw", [20, 70])
def test_a_jump_into_a_similar_room_is_not_accepted(yaw):
    tracker = icp.Tracker(room(0), np.eye(4))
    assert all(tracker.update(room(k), k / 10).accepted for k in (1, 2, 3))
    other = on_boxes([((-6, -4, 0), (3, 5, 3)), ((0, 0, 0), (1, 2, 1))], 20_000, 1)
    assert not tracker.update(seen_from(pose(2, -1, yaw=yaw), other), 0.4).accepted
