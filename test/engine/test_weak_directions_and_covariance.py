"""What the geometry leaves open, and how uncertain the rest is."""

import covariance
import numpy as np
import pytest
from scenes import (
    assert_near,
    assert_right_or_refused,
    on_boxes,
    pose,
    room,
    seen_from,
)
from scipy.stats import chi2

import icp_registration as icp
from icp_registration import simulation
from icp_registration.geometry import se3
from icp_registration.simulation.solids import Shape, Solid, pack

TRUTH = pose(0.4, -0.3, 1.1, 2, -3, 8)


@pytest.fixture(scope="module")
def reference():
    return icp.Reference(room(0))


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


@pytest.mark.parametrize("height", [0.5, 0.9, 1.3, 1.7])
@pytest.mark.parametrize("side", [-0.45, -0.2, 0.1, 0.35])
def test_a_noisy_16_beam_lidar_is_not_held_still_anywhere_across_a_corridor(side, height):
    lidar, hall = simulation.Lidar(16, 1800, -15, 15, 40, 0.03), simulation.corridor(400)
    first, second = (
        lidar.scan(hall, pose(x, side, height, yaw=7), seed) for seed, x in enumerate((150, 150.4))
    )
    result = icp.register(second, first, np.eye(4))
    assert result.weak_directions or not result.accepted


def test_the_covariance_allows_for_the_bulge_of_a_smooth_object():
    _, inside = covariance.row("", (covariance.boulder(seed, 0.01) for seed in range(30)))
    assert np.mean(inside) > 0.65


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
