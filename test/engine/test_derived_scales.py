"""No settings are needed, whatever the unit, density, origin or share of strays."""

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

TRUTH = pose(0.4, -0.3, 1.1, 2, -3, 8)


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
