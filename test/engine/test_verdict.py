"""Never confidently wrong: the verdict, weak directions, the covariance and global search."""

import numpy as np
import pytest
from scenes import ROOM_BOXES, assert_near, on_boxes, pose, pose_error, room, seen_from
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3
from icp_registration.simulation.solids import Shape, Solid, pack

MODES = ["never", "auto"]
TRUTH = pose(0.4, -0.3, 1.1, 2, -3, 8)


@pytest.fixture(scope="module")
def reference():
    return icp.Reference(room(0))


def assert_right_or_refused(result, truth, mode):
    """With the search on it must be right. Without, it may be wrong, but must say so."""
    if mode == "auto" or result.accepted:
        assert result.accepted, result.reason
        assert_near(result.transform, truth, 0.05, 0.5)
    else:
        assert result.reason and pose_error(result.transform, truth)[0] > 0.3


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


HEADING = np.radians(30)
ALONG = np.array([np.cos(HEADING), np.sin(HEADING), 0])


@pytest.mark.parametrize("method", ["auto", "point_to_point", "point_to_plane", "gicp"])
@pytest.mark.parametrize("yaw", [0, 75, 200])
def test_a_corridor_keeps_the_guess_along_it_and_says_so(method, yaw):
    """Field cases 21 and 25."""
    scene = simulation.corridor(100, HEADING)
    truth = scene.route(20) @ pose(yaw=yaw)
    scan, target = simulation.Lidar(max_range=15).scan(scene, truth), scene.map(0.1, 0.01)
    offset = 0.7 * ALONG + 0.15 * np.cross(ALONG, (0, 0, 1)) + (0, 0, 0.1)
    result = icp.register(scan, target, pose(*offset) @ truth @ pose(yaw=3), method=method)
    assert result.accepted and result.weak_directions == ("translation along (0.87, 0.50, 0.00)",)
    assert_near(result.transform, pose(*0.7 * ALONG) @ truth, 0.03, 0.5)
    variances, axes = np.linalg.eigh(result.covariance[:3, :3])
    assert abs(axes[:, 2] @ ALONG) > 0.999 and variances[2] > 0.7**2 and variances[1] < 0.05**2
    unguided = icp.register(scan.transformed(truth), target, method=method)
    assert not unguided.accepted and "no guess" in unguided.reason


@pytest.mark.parametrize("width", [2, 6])
@pytest.mark.parametrize(
    "lidar",
    [
        simulation.Lidar(max_range=15),
        simulation.Lidar(16, 900, -15, 15, 30, 0.005),
        simulation.Lidar(64, 1024, max_range=15, noise=0.03),
    ],
    ids=["32 beams", "16 beams", "64 beams"],
)
def test_a_lidars_rings_do_not_hold_it_still_in_a_corridor(lidar, width):
    """Field case 21: two scans of a corridor look exactly alike, wherever they were taken."""
    hall = simulation.Scene(pack([Solid(Shape.SHELL, (0, 0, 1.5), (200, width, 3))]), pose, 0)
    first, second = (lidar.scan(hall, pose(x, 0.2, 1.1), seed) for seed, x in enumerate((0, 0.5)))
    for guess in pose(0), pose(0.5):
        result = icp.register(second, first, guess)
        assert result.weak_directions[0] == "translation along x"
        # Sixteen beams barely reach the floor of a narrow corridor, so the height is open too.
        if (lidar.beams, width) != (16, 2):
            assert result.accepted and len(result.weak_directions) == 1
        if result.accepted:
            assert_near(result.transform, guess, 0.02, 0.5)


def test_the_covariance_along_a_corridor_is_the_guesss():
    source, target = (on_boxes([((-50, -1, 0), (50, 1, 3))], 60_000, seed) for seed in (1, 0))
    source = source[np.abs(source[:, 0]) < 15]
    result = icp.register(
        source, target, pose(0.2), initial_covariance=np.diag([0.3**2] * 3 + [1e-3] * 3)
    )
    assert result.accepted and result.covariance[0, 0] == pytest.approx(0.3**2, 0.02)


def plane(seed):
    return on_boxes([((-6, -5, 0), (6, 5, 0))], 20_000, seed)


def cylinder(seed):
    rng = np.random.default_rng(seed)
    x, turn = rng.uniform(-15, 15, 20_000), rng.uniform(0, 2 * np.pi, 20_000)
    return np.column_stack([x, 2 * np.cos(turn), 2 * np.sin(turn)]) + rng.normal(
        0, 0.01, (20_000, 3)
    )


@pytest.mark.parametrize("method", ["auto", "point_to_point"])
@pytest.mark.parametrize(
    ("scene", "kept", "names"),
    [
        (
            plane,
            pose(0.5, 0.2, yaw=3),
            ("translation along x", "translation along y", "rotation about z"),
        ),
        (cylinder, pose(0.5, roll=2), ("translation along x", "rotation about x")),
    ],
)
def test_a_plane_and_a_cylinder_name_their_weak_directions(scene, kept, names, method):
    """Field case 21."""
    result = icp.register(scene(1), scene(0), pose(0.5, 0.2, 0.15, 2, -1, 3), method=method)
    assert result.accepted and result.weak_directions == names
    assert_near(result.transform, kept, 0.03, 0.3)


def test_the_95_percent_region_holds_the_truth_about_that_often():
    """Field case 25."""
    inside = []
    for seed in range(200):
        noise, truth = (0.005, 0.01, 0.02)[seed % 3], pose(1, 2, 0.5, yaw=37 * seed)
        source = seen_from(truth, room(2 * seed, noise=noise))
        guess = {"initial": truth @ pose(0.1, yaw=2), "initial_covariance": 1e-4 * np.eye(6)}
        result = icp.register(source, room(2 * seed + 1, noise=noise), **guess)
        error = se3.motion_between(truth, result.transform)
        assert result.accepted and np.array_equal(result.covariance, result.covariance.T)
        inside.append(error @ np.linalg.solve(result.covariance, error) < chi2.ppf(0.95, 6))
    assert 0.90 <= np.mean(inside) <= 0.99


def test_the_covariance_of_svd_icp_admits_its_larger_error(reference):
    source = seen_from(TRUTH, room(1))
    svd, refined = (
        icp.register(source, reference, TRUTH, method=m) for m in ("point_to_point", "auto")
    )
    error = se3.motion_between(TRUTH, svd.transform)
    assert error @ np.linalg.solve(svd.covariance, error) < chi2.ppf(0.999, 6)
    assert svd.covariance.trace() > 3 * refined.covariance.trace()


def test_the_covariance_is_about_the_sources_origin(reference):
    near, far = (
        icp.register(seen_from(t, room(1)), reference, t).covariance for t in (pose(), pose(1000))
    )
    assert far[1, 1] == pytest.approx(1000**2 * near[5, 5], 0.05)
    assert far[1, 5] == pytest.approx(1000 * near[5, 5], 0.05)


@pytest.mark.parametrize("scale", [0.02, 1, 20, 1000])
def test_no_settings_are_needed_at_any_scale(scale):
    """Field case 26."""
    source = seen_from(pose(0.8, -0.6, 0.2, 4, -3, 20), room(1))
    usual, scaled = (icp.register(source * s, room(0) * s) for s in (1, scale))
    assert scaled.accepted and scaled.voxel_size == pytest.approx(scale * usual.voxel_size, 0.01)
    assert scaled.max_distance == pytest.approx(scale * usual.max_distance, 0.02)
    scaled.transform[:3, 3] /= scale
    assert_near(scaled.transform, pose(0.8, -0.6, 0.2, 4, -3, 20), 0.005, 0.05)


@pytest.mark.parametrize(("source_count", "reference_count"), [(800, 300_000), (300_000, 2000)])
def test_densities_may_differ(source_count, reference_count):
    result = icp.register(
        seen_from(TRUTH, room(1, source_count)), room(0, reference_count), pose(z=1)
    )
    assert_right_or_refused(result, TRUTH, "auto")


def test_a_small_scan_finds_its_place_in_a_large_map():
    scene = simulation.street(3, 300)
    truth = scene.route(170)
    result = icp.register(simulation.Lidar(max_range=30).scan(scene, truth), scene.map(0.2, 0.01))
    assert result.used_global_search
    assert_right_or_refused(result, truth, "auto")


def test_a_scan_far_smaller_than_the_maps_voxels_gets_a_finer_index():
    things = [((0, 0, 0), (0.3, 0.2, 0.15)), ((0.35, -0.1, 0), (0.45, 0.1, 0.3))]
    hall = icp.Reference(np.vstack([room(0, 1_500_000, 0.001), on_boxes(things, 2400, 0, 0.001)]))
    result = icp.register(on_boxes(things, 5000, 1, 0.001), hall, pose(0.02, yaw=2))
    assert result.accepted and result.voxel_size < 0.6 * hall.voxel_size
    assert_near(result.transform, np.eye(4), 0.003, 0.5)


UTM = pose(500_000, 5_400_000, 100)


def test_utm_coordinates_give_the_same_result():
    """Field case 27."""
    source, guess = seen_from(TRUTH, room(1)), pose(z=1)
    usual = icp.register(source, room(0), guess).transform
    target = se3.apply(UTM, room(0))
    assert_near(icp.register(source, target, UTM @ guess).transform, UTM @ usual, 1e-3, 1e-3)
    both = icp.register(se3.apply(UTM, source), target, UTM @ guess @ se3.inverse(UTM))
    assert_near(se3.inverse(UTM) @ both.transform @ UTM, usual, 1e-3, 1e-3)
    found = icp.register(source, target)
    assert found.accepted and found.used_global_search
    assert_near(found.transform, UTM @ TRUTH, 0.005, 0.05)


def test_float32_at_utm_coordinates_gets_a_warning_and_an_honest_result():
    """Field case 27: such points lie on a grid of half a metre."""
    with pytest.warns(UserWarning, match="float32.*steps of 0.5"):
        result = icp.register(room(1), se3.apply(UTM, room(0)).astype(np.float32), UTM @ pose(0.1))
    error = se3.motion_between(UTM, result.transform)
    assert result.covariance[1, 1] > 0.1**2
    assert error @ np.linalg.solve(result.covariance, error) < chi2.ppf(0.99, 6)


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


def test_a_haze_of_strays_does_not_hide_dense_surfaces():
    strays = np.random.default_rng(0).uniform((-9, -7, -3), (9, 7, 6), (2, 30_000, 3))
    source, target = (np.vstack([room(k, 250_000), strays[k]]) for k in range(2))
    assert_right_or_refused(icp.register(source, target, pose(0.15, yaw=2)), np.eye(4), "auto")


@pytest.mark.parametrize(("repeats", "jitter"), [(3, 0), (9, 0), (10, 0.003), (30, 0.003)])
def test_repeated_points_do_not_spoil_the_scale(repeats, jitter):
    target = np.tile(room(0, 1000), (repeats, 1))
    target += np.random.default_rng(0).normal(0, jitter, target.shape)
    assert_right_or_refused(icp.register(room(1), target, pose(0.15, yaw=2)), np.eye(4), "auto")


def test_a_curve_that_is_denser_than_its_noise_is_accepted():
    x = np.random.default_rng(0).uniform(0, 6, (2, 3000))
    source, target = np.stack([x, np.sin(x)], axis=2) + np.random.default_rng(1).normal(
        0, 0.01, (2, 3000, 2)
    )
    assert_right_or_refused(icp.register(source, target, pose(0.1, yaw=2)), np.eye(4), "auto")


def test_gentle_hills_constrain_all_directions():
    def hills(seed):
        x, y = np.random.default_rng(seed).uniform(-50, 50, (2, 30_000))
        return np.column_stack(
            [x, y, 0.4 * np.sin(x / 7) * np.cos(y / 9) + 0.2 * np.sin(x / 5 + y / 4)]
        )

    result = icp.register(hills(1), hills(0), pose(0.8, -0.5, 0.1, yaw=1))
    assert result.weak_directions == ()
    assert_right_or_refused(result, np.eye(4), "auto")


@pytest.mark.parametrize("height", [1.0, 1.5])
@pytest.mark.parametrize("width", [1.5, 2.4, 8])
def test_in_a_corridor_the_covariance_holds_the_truth(width, height):
    hall = simulation.Scene(pack([Solid(Shape.SHELL, (0, 0, 1.5), (400, width, 3))]), pose, 0)
    lidar, truth = simulation.Lidar(16, 900, -15, 15, 30), pose(0.6, 0.05, yaw=2)
    first, second = (
        lidar.scan(hall, pose(z=height) @ at, seed) for seed, at in enumerate((pose(), truth))
    )
    result = icp.register(second, first, np.eye(4))
    error = se3.motion_between(truth, result.transform)
    assert error @ np.linalg.solve(result.covariance, error) < chi2.ppf(0.999, 6)


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_sine_is_never_accepted_as_its_twin(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 4 * np.pi, (2, 1000))
    source, target = np.stack([x, np.sin(x)], axis=2) + rng.normal(0, 0.013, (2, 1000, 2))
    assert_right_or_refused(icp.register(source, target, pose(0.2, yaw=2)), np.eye(4), "auto")
    assert_near(icp.register(source, target).transform, np.eye(4), 0.05, 0.5)
