"""A pose is accepted only if it is right: against wrong ones, rivals and global search."""

import numpy as np
import pytest
from scenes import (
    ROOM_BOXES,
    assert_near,
    assert_right_or_refused,
    on_boxes,
    pose,
    pose_error,
    room,
    seen_from,
)
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3

MODES = ["never", "auto"]


@pytest.fixture(scope="module")
def reference():
    return icp.Reference(room(0))


def ground_and_poles(seed):
    places = np.random.default_rng(7).uniform(-14, 14, (14, 2))
    poles = on_boxes([((x, y, 0), (x + 0.3, y + 0.3, 4)) for x, y in places], 4000, seed)
    return np.vstack([on_boxes([((-15, -15, 0), (15, 15, 0))], 16_000, seed), poles])


def shelves(seed):
    rows = [((x, y, 0), (x + 0.5, y + 2, 2)) for x in range(-8, 8, 2) for y in (-3.5, 0.5)]
    return on_boxes([((-11, -4, 0), (10, 5, 3)), *rows], 40_000, seed)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("start", [pose(5), pose(-3, 4), pose(2), pose(-4, 0.2), pose(yaw=180)])
@pytest.mark.parametrize("scene", [ground_and_poles, shelves, room])
def test_a_good_score_does_not_make_a_wrong_pose_accepted(scene, start, mode):
    """Field case 18."""
    result = icp.register(scene(1), scene(0), start, global_search=mode)
    if mode == "never" and not result.accepted:
        assert result.reason and max(pose_error(result.transform, np.eye(4))) > 0.3
    else:
        assert_right_or_refused(result, np.eye(4), mode)


@pytest.mark.parametrize("mode", MODES)
def test_half_a_view_is_accepted(reference, mode):
    """Field case 18."""
    half = room(1)[room(1)[:, 1] < 0]
    result = icp.register(half, reference, pose(0.3, 0.2, yaw=5), global_search=mode)
    assert_right_or_refused(result, np.eye(4), "auto")


def test_a_third_of_overlap_is_accepted():
    source, target = room(1)[room(1)[:, 0] < 2], room(0)[room(0)[:, 0] > -1]
    result = icp.register(source, target, pose(0.2, 0.1, yaw=3))
    assert result.fitness < 0.4
    assert_right_or_refused(result, np.eye(4), "auto")


def test_clutter_is_told_from_being_lost(reference):
    """Field case 19: the right pose has the lower fitness."""
    corners = np.random.default_rng(0).uniform((-5, -3, 0.4), (4, 2, 1.6), (22, 3))
    clutter = on_boxes([(low, low + np.array([1.2, 1.2, 1])) for low in corners], 13_000, 3)
    right = icp.register(np.vstack([room(1), clutter]), reference, pose(0.2, yaw=3))
    assert_right_or_refused(right, np.eye(4), "auto")
    lost = icp.register(
        room(1), reference, pose(2), max_iterations=1, max_distance=0.3, global_search="never"
    )
    assert not lost.accepted and lost.fitness > right.fitness


UNRELATED = {
    "noise": np.random.default_rng(0).uniform((-6, -4, 0), (6, 4, 3), (8000, 3)),
    "a line": np.linspace((-5, 0, 0), (5, 1, 0), 900)
    + np.random.default_rng(0).normal(0, 0.01, (900, 3)),
    "a handful": room(1)[:25],
    "a smaller room": on_boxes([((-5, -3, 0), (5, 3.5, 2.6)), ((0, 0, 0), (1, 2, 1))], 20_000, 1),
    "a larger room": on_boxes([((-7, -5, 0), (7, 4.5, 3)), ((0, 0, 0), (1, 2, 1))], 20_000, 1),
    "a shorter room": on_boxes([((-6, -4, 0), (3, 4, 3)), ((0, 0, 0), (1, 2, 1))], 20_000, 1),
    "a street": simulation.Lidar().scan(simulation.street(), pose(20, z=1.8)).points,
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("guess", [None, np.eye(4)], ids=["no guess", "guess"])
@pytest.mark.parametrize("name", UNRELATED)
def test_what_does_not_belong_is_never_accepted(reference, name, guess, mode):
    result = icp.register(UNRELATED[name], reference, guess, global_search=mode)
    assert not result.accepted and result.reason
    assert result.covariance[0, 0] > 1


@pytest.mark.parametrize("count", [3000, 60_000, 400_000])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_noise_against_other_noise_is_not_accepted(dimensions, count):
    source, target = np.random.default_rng(0).random((2, count, dimensions))
    assert not icp.register(source, target, np.eye(4)).accepted


@pytest.mark.parametrize("name", ["a line", "a handful"])
def test_a_line_or_a_handful_is_not_accepted_even_against_itself(name):
    assert not icp.register(UNRELATED[name], UNRELATED[name], np.eye(4)).accepted


def test_a_symmetric_room_needs_a_guess():
    source, target = (on_boxes(ROOM_BOXES[:1], 20_000, seed) for seed in (1, 0))
    for start in np.eye(4), pose(3, 1, yaw=70):
        result = icp.register(seen_from(start, source), target)
        assert not result.accepted and "ambiguous" in result.reason
    for truth in np.eye(4), pose(yaw=180):
        assert_right_or_refused(
            icp.register(source, target, truth @ pose(0.3, yaw=4)), truth, "auto"
        )


def test_a_rival_counts_when_the_guess_is_vague_enough():
    source, target = (on_boxes(ROOM_BOXES[:1], 20_000, seed) for seed in (1, 0))
    for yaw_variance, accepted in (0.01, True), (4, False):
        covariance = np.diag([0.1, 0.1, 0.01, 1e-3, 1e-3, yaw_variance])
        assert (
            icp.register(source, target, np.eye(4), initial_covariance=covariance).accepted
            == accepted
        )


def test_two_equal_rooms_are_ambiguous():
    target = np.vstack([room(0), room(2) + np.array([30, 0, 0])])
    result = icp.register(seen_from(pose(15, 20, yaw=100), room(1)), target)
    assert not result.accepted and "ambiguous" in result.reason


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scene", ["room", "warehouse"])
def test_any_rotation_is_found_without_a_guess(scene, seed):
    source, target = room(1), room(0)
    if scene == "warehouse":
        hall, lidar = simulation.warehouse(seed), simulation.Lidar()
        source, target = (
            lidar.scan(hall, hall.route(at), at).transformed(hall.route(at)).points
            for at in (9, 12)
        )
    truth = se3.from_parts(Rotation.random(random_state=seed).as_matrix(), (90, -60, 40))
    result = icp.register(seen_from(truth, source), target)
    assert result.used_global_search
    assert_right_or_refused(result, truth, "auto")


@pytest.mark.parametrize("yaw", [50, 140, 265])
def test_a_2d_scan_is_found_without_a_guess(yaw):
    hall = simulation.warehouse(1)
    truth = pose(*hall.route(yaw / 5)[:2, 3], yaw=yaw)
    scan = simulation.Lidar(1, 720, 0, 0).scan(hall, pose(z=0.3) @ truth)
    plan = hall.map(0.05)
    result = icp.register(scan, plan[np.abs(plan[:, 2] - 0.3) < 0.1, :2])
    assert_right_or_refused(result, truth, "auto")


def test_always_searches_although_local_icp_is_accepted():
    target = np.vstack([room(0), room(2) + np.array([30, 0, 0])])
    assert icp.register(room(1), target, global_search="never").accepted
    assert "ambiguous" in icp.register(room(1), target, global_search="always").reason


def prism(sides, seed, box=True):
    """A room in the shape of a regular polygon, with one box in it."""
    rng = np.random.default_rng(seed)
    turns = 2 * np.pi * np.arange(sides + 1) / sides
    corners = 5 * np.column_stack([np.cos(turns), np.sin(turns)])
    side, along, part = (
        rng.integers(sides, size=20_000),
        rng.random((20_000, 1)),
        rng.random(20_000),
    )
    rim = corners[side] * along + corners[side + 1] * (1 - along)
    walls = np.column_stack([rim, 3 * part])[:10_000]
    floors = np.column_stack([rim * np.sqrt(part)[:, None], 3.0 * rng.integers(2, size=20_000)])[
        10_000:
    ]
    furniture = on_boxes([((0.5, 0.3, 0), (1.5, 1.3, 1.5))], 900 * box, seed)
    return np.vstack([np.vstack([walls, floors]) + rng.normal(0, 0.01, (20_000, 3)), furniture])


@pytest.mark.parametrize("sides", [3, 5, 6])
def test_rooms_without_right_angles_are_not_accepted_turned(sides):
    truth = pose(0.2, yaw=360 / sides + 5)
    assert_right_or_refused(
        icp.register(seen_from(truth, prism(sides, 1)), prism(sides, 0)), truth, "auto"
    )
    assert not icp.register(prism(sides, 1, box=False), prism(sides, 0, box=False)).accepted


@pytest.mark.parametrize("seed", range(4))
def test_stray_points_in_both_clouds_do_not_make_a_good_guess_ambiguous(seed):
    strays = np.random.default_rng(seed).uniform((-6, -4, 0), (6, 4, 3), (2, 2000, 3))
    source, target = (np.vstack([room(2 * seed + k), strays[k]]) for k in range(2))
    assert_right_or_refused(icp.register(source, target, pose(0.15, yaw=2)), np.eye(4), "auto")


@pytest.mark.parametrize("scene", [simulation.warehouse(4), simulation.street(8, 100)])
def test_a_short_range_scan_is_not_accepted_at_a_place_that_only_looks_alike(scene):
    the_map, lidar = icp.Reference(scene.map(0.15, 0.01)), simulation.Lidar(32, 512, max_range=12)
    truths = [scene.route(metres) for metres in range(2, 72, 2)]
    results = [icp.register(lidar.scan(scene, truth), the_map) for truth in truths]
    assert sum(result.accepted for result in results) > 0.8 * len(truths)
    for result, truth in zip(results, truths, strict=True):
        assert not result.accepted or pose_error(result.transform, truth)[0] < 0.1


def dunes(half_width, count, seed):
    xy = np.random.default_rng(seed).uniform(-half_width, half_width, (count, 2))
    return np.column_stack([xy, 0.6 * np.sin(1.3 * xy[:, 0]) * np.sin(0.9 * xy[:, 1])])


@pytest.mark.parametrize("seed", range(4))
def test_curved_shapes_that_repeat_need_a_guess(seed):
    truth, field = pose(4.5, 0.3, yaw=3), icp.Reference(dunes(16, 40_000, seed))
    part = seen_from(truth, dunes(5, 8000, seed + 10))
    result = icp.register(part, field)
    assert not result.accepted and "ambiguous" in result.reason
    result = icp.register(part, field, pose(4.3, 0.2))
    assert result.accepted
    assert_near(result.transform, truth, 0.03, 0.3)


def test_a_repeat_keeps_the_height_of_a_planar_motion():
    part, field = dunes(5, 8000, 0), dunes(16, 40_000, 1)
    # A mound makes one repeat the best.
    for points, x in (part, 0), (field, 2 * np.pi / 1.3):
        points[:, 2] += 1.5 * np.exp(-((points[:, 0] - x) ** 2 + points[:, 1] ** 2) / 2)
    result = icp.register(part, field, planar=True)
    assert result.transform[2, 3] == pytest.approx(0, abs=1e-9)


def test_a_repeat_that_leaves_part_of_the_source_outside_is_no_rival():
    truth = pose(0.2, -0.1, yaw=2)
    result = icp.register(seen_from(truth, dunes(8, 15_000, 0)), dunes(8, 15_000, 1))
    assert result.accepted
    assert_near(result.transform, truth, 0.03, 0.3)


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_sine_is_never_accepted_as_its_twin(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4 * np.pi, (2, 1000))
    source, target = np.stack([x, np.sin(x)], axis=2) + rng.normal(0, 0.013, (2, 1000, 2))
    assert_right_or_refused(icp.register(source, target, pose(0.2, yaw=2)), np.eye(4), "auto")
    assert_near(icp.register(source, target).transform, np.eye(4), 0.05, 0.5)
