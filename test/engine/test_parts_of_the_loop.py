"""Each method, matcher, filter, threshold and stopping rule, through `register`."""

import itertools
import time

import numpy as np
import pytest
from painted_room import KERNELS, LOCAL, METHODS, SOURCE, TRUTH, shade, wall
from scenes import assert_near, pose, room, seen_from
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs


@pytest.fixture(scope="module")
def reference():
    return icp.Reference(icp.Cloud(room(0), intensity=shade(room(0))))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("method", METHODS)
def test_each_method_with_each_kernel_recovers_the_pose(reference, method, kernel):
    result = icp.register(SOURCE, reference, method=method, kernel=kernel, **LOCAL)
    assert result.accepted and result.converged and result.reason == ""
    limits = (0.04, 0.4) if method == "point_to_point" else (0.006, 0.06)
    assert_near(result.transform, TRUTH, *limits)


FILTERS = specs(Options)["filters"].choices


@pytest.mark.parametrize("filters", [(), *itertools.combinations(FILTERS, 2), FILTERS], ids=str)
def test_filters_combine(reference, filters):
    result = icp.register(SOURCE, reference, filters=filters, **LOCAL)
    assert_near(result.transform, TRUTH, 0.01, 0.1)


@pytest.mark.parametrize("matcher", ["brute_force", "delaunay"])
def test_exact_matchers_give_the_same_pose(reference, matcher):
    expected = icp.register(SOURCE, reference, **LOCAL).transform
    assert_near(
        icp.register(SOURCE, reference, matcher=matcher, **LOCAL).transform, expected, 1e-6, 1e-5
    )


def test_assignment_recovers_the_pose(reference):
    result = icp.register(
        SOURCE, reference, matcher="assignment", max_points=600, trace=True, **LOCAL
    )
    assert_near(result.transform, TRUTH, 0.01, 0.1)
    assert {step.many_to_one for step in result.trace} == {0}


def test_parts_of_your_own_replace_the_built_in_ones(reference):
    calls = []

    def matcher(source, targets):
        return cKDTree(targets).query(source)[1]

    def near_half(matches):
        calls.append(matches.source_normals.shape)
        return matches.distances < 3 * np.median(matches.distances)

    def kabsch(matches):
        a, b = (np.average(p, 0, matches.weights) for p in (matches.source, matches.reference))
        turn = Rotation.align_vectors(matches.reference - b, matches.source - a, matches.weights)[0]
        return se3.from_parts(turn.as_matrix(), b - turn.apply(a))

    parts = {"matcher": matcher, "filters": ["distance", near_half], "method": kabsch}
    result = icp.register(SOURCE, reference, trace=True, **parts, **LOCAL)
    assert_near(result.transform, TRUTH, 0.04, 0.4)
    assert calls[result.iterations - 1] == (result.points, 3) and result.trace[0].method == "kabsch"


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"matcher": lambda source, targets: np.full(len(source), len(targets))}, "a matcher must"),
        ({"matcher": lambda source, targets: [0]}, "a matcher must"),
        ({"filters": [lambda matches: -matches.distances]}, "a filter must"),
        ({"method": lambda matches: np.zeros((4, 4))}, "an estimator's result"),
    ],
)
def test_a_faulty_part_of_your_own_is_named(reference, part, words):
    with pytest.raises(ValueError, match=words):
        icp.register(SOURCE, reference, **part)


def thresholds(reference, **options):
    result = icp.register(SOURCE, reference, trace=True, **options, **LOCAL)
    assert_near(result.transform, TRUTH, 0.01, 0.1)
    return np.array([step.threshold for step in result.trace]), result


def test_the_adaptive_threshold_starts_wide_and_shrinks_to_a_floor(reference):
    values, result = thresholds(reference)
    assert values[0] == result.max_distance > 2 and (np.diff(values) <= 0).all()
    assert values[-1] == values[-2] == result.threshold > result.voxel_size


def test_a_fixed_threshold_stays(reference):
    assert set(thresholds(reference, threshold="fixed", max_distance=1.5)[0]) == {1.5}


def test_the_annealed_threshold_holds_then_decays(reference):
    values, result = thresholds(reference, threshold="annealed", anneal_hold=4, anneal_rate=0.7)
    assert values[0] == pytest.approx(np.linalg.norm(np.ptp(SOURCE.points, axis=0)) / 10, 0.03)
    assert values[:6] / values[0] == pytest.approx([1, 1, 1, 1, 0.7, 0.49])
    assert values[-1] == result.threshold


@pytest.mark.parametrize("levels", [1, 2, 4])
def test_levels_go_from_few_points_to_all(reference, levels):
    result = thresholds(reference, levels=levels, method="point_to_plane")[1]
    counts = [step.points for step in result.trace]
    assert counts == sorted(counts) and len(set(counts)) == levels and counts[-1] == result.points


def test_each_stopping_rule(reference):
    def run(**options):
        return icp.register(
            SOURCE, reference, method="point_to_point", trace=True, **options, **LOCAL
        )

    usual = run()
    assert usual.stop_reason == "small step" and len(usual.trace) == usual.iterations < 40
    assert np.array_equal(usual.trace[-1].transform, usual.transform)
    assert run(min_iterations=40).iterations == 40
    assert run(step_tolerance=1e-5, error_tolerance=0).trace[-1].step <= 1e-5 < usual.trace[-1].step
    assert run(step_tolerance=1e-12, error_tolerance=1e-3).stop_reason == "steady error"
    target = run(target_mse=0.2**2, levels=1)
    assert target.stop_reason == "target error" and target.converged
    assert target.trace[-1].error <= 0.2 < target.trace[-2].error
    hurried = run(time_budget=1e-6)
    assert (hurried.stop_reason, hurried.iterations, hurried.converged) == ("time budget", 1, False)


def test_the_time_budget_ends_a_slow_run(reference):
    def slow(matches):
        time.sleep(0.02)
        return matches.weights

    result = icp.register(SOURCE, reference, pose(yaw=90), filters=[slow], time_budget=0.05)
    assert result.iterations <= 3 and not result.used_global_search


@pytest.mark.parametrize("scale", [0.9, 1.08])
def test_svd_icp_finds_a_scale(scale):
    points = room(0, 3000)
    result = icp.register(
        seen_from(TRUTH, points) / scale, points, method="point_to_point", estimate_scale=True
    )
    assert result.accepted and result.scale == pytest.approx(scale, 1e-4)
    assert result.transform == pytest.approx(TRUTH @ np.diag([scale] * 3 + [1]), abs=1e-3)


@pytest.mark.parametrize("method", METHODS[:-1])
def test_the_planar_constraint_keeps_height_and_tilt(reference, method):
    guess = pose(0, 0, 0.12, 2.2, -3, 0)
    result = icp.register(SOURCE, reference, guess, method=method, planar=True)
    assert result.transform[2] == pytest.approx(guess[2], abs=1e-7)
    assert_near(result.transform, pose(0.4, -0.3, 0.12, 2.2, -3, 8), 0.04, 0.4)


def floor_plan(seed):
    points = room(seed, 40_000)
    return points[np.abs(points[:, 2] - 0.3) < 0.15, :2]


@pytest.mark.parametrize("method", METHODS[:-1])
def test_2d_clouds_move_in_their_plane(method):
    truth = pose(0.4, -0.3, yaw=8)
    source = seen_from(truth, icp.Cloud(floor_plan(1)).points)
    result = icp.register(source[:, :2], floor_plan(0), method=method)
    assert result.accepted and result.weak_directions == ()
    assert_near(result.transform, truth, 0.01, 0.1)
    assert result.transform[2] == pytest.approx([0, 0, 1, 0], abs=1e-12)
    raised = icp.register(source + np.array([0, 0, 0.2]), icp.Cloud(floor_plan(0)), method=method)
    assert raised.transform == pytest.approx(result.transform, abs=1e-6)


def test_a_2d_scanner_may_hang_upside_down():
    truth = pose(0.4, -0.3, 0, 180, 0, 8)
    source = seen_from(truth, icp.Cloud(floor_plan(1)).points)[:, :2]
    result = icp.register(source, floor_plan(0), pose(z=0.5, roll=180))
    assert result.accepted
    assert_near(result.transform, pose(z=0.5) @ truth, 0.01, 0.1)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_copies_of_random_points_are_aligned_exactly(dimensions):
    points, truth = (
        icp.Cloud(np.random.default_rng(0).random((600, dimensions))).points,
        pose(0.02, -0.01, yaw=2),
    )
    result = icp.register(seen_from(truth, points), points)
    assert result.accepted
    assert_near(result.transform, truth, 1e-5, 1e-3)


@pytest.mark.parametrize("look", ["colors", "intensity"])
@pytest.mark.parametrize("noise", [0, 0.002])
def test_colour_recovers_a_slide_that_geometry_cannot(noise, look):
    truth = pose(0.15, -0.1, yaw=2)
    source, reference = wall(1, noise, look).transformed(se3.inverse(truth)), wall(0, noise, look)
    result = icp.register(source, reference, method="colored")
    assert result.accepted and result.weak_directions == ()
    assert_near(result.transform, truth, 0.003, 0.1)
    if noise:
        geometric = icp.register(source, reference, method="point_to_plane", **LOCAL)
        assert len(geometric.weak_directions) == 3
        assert_near(geometric.transform, np.eye(4), 0.003, 0.1)


def test_noise_in_the_colours_is_no_texture():
    clouds = (wall(seed, 0.002, "colors", textured=False) for seed in (0, 1))
    assert len(icp.register(*clouds, method="colored", **LOCAL).weak_directions) == 3
