"""`register` as its users call it: every method, option and kind of input."""

import itertools
import pickle
import time

import numpy as np
import pytest
from scenes import assert_near, pose, room, seen_from
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs

TRUTH = pose(0.4, -0.3, 0.1, 2, -3, 8)
METHODS, KERNELS = (specs(Options)[name].choices for name in ("method", "kernel"))
LOCAL = {"initial": np.eye(4), "global_search": "never"}


def shade(points):
    return np.sin(2 * points[:, 0]) + np.cos(3 * points[:, 1]) + np.sin(2 * points[:, 2])


SOURCE = icp.Cloud(seen_from(TRUTH, room(1)), intensity=shade(room(1)))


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


@pytest.mark.parametrize("method", METHODS[:-1])
def test_shuffling_changes_the_pose_by_no_more_than_the_noise(method):
    rng = np.random.default_rng(0)
    plain = icp.register(SOURCE.points, room(0), method=method, **LOCAL)
    shuffled = icp.register(
        rng.permutation(SOURCE.points), rng.permutation(room(0)), method=method, **LOCAL
    )
    # SVD ICP pairs samples, not surfaces, so its noise is that of the points' spacing.
    assert_near(
        shuffled.transform,
        plain.transform,
        *((0.05, 0.4) if method == "point_to_point" else (0.01, 0.1)),
    )


@pytest.mark.parametrize(
    "options", [{}, {"downsample": False, "method": "gicp"}, {"global_search": "always"}], ids=str
)
def test_results_repeat_exactly_for_any_thread_count(options):
    one, two = (icp.register(SOURCE, room(0), threads=threads, **options) for threads in (1, 2))
    assert np.array_equal(one.transform, two.transform)
    assert np.array_equal(one.covariance, two.covariance)


def test_a_prepared_reference_gives_what_a_raw_one_does_and_keeps_its_options():
    points = room(0)
    prepared = icp.Reference(points, voxel_size=0.3, max_iterations=40)
    raw = icp.register(SOURCE, points, voxel_size=0.3, max_iterations=40)
    finer = icp.register(SOURCE, points, voxel_size=0.15)
    points[:] = 0  # The reference owns its data.
    assert np.array_equal(icp.register(SOURCE, prepared).transform, raw.transform)
    overridden = icp.register(SOURCE, prepared, voxel_size=0.15)
    assert overridden.voxel_size == 0.15 and np.array_equal(overridden.transform, finer.transform)
    assert prepared.voxel_size == raw.voxel_size == 0.3


def test_a_reference_can_be_sent_to_another_process(reference):
    copy = pickle.loads(pickle.dumps(reference))
    assert np.array_equal(*(icp.register(SOURCE, r).transform for r in (reference, copy)))


LAYOUTS = {
    "float32": lambda p: p.astype(np.float32),
    "column-major": np.asfortranarray,
    "strided": lambda p: np.column_stack([p, p])[:, :3],
    "read-only": lambda p: np.frombuffer(p.tobytes()).reshape(-1, 3),
    "big-endian": lambda p: p.astype(">f4"),
    "unaligned": lambda p: np.frombuffer(b"0" + p.tobytes(), offset=1).reshape(-1, 3),
    "list": lambda p: p.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_will_do(layout):
    source, reference = (LAYOUTS[layout](points) for points in (SOURCE.points, room(0)))
    assert_near(icp.register(source, reference, **LOCAL).transform, TRUTH, 0.006, 0.06)


@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf, 0.0])
def test_no_returns_change_nothing(junk):
    """Field case 15."""
    rng = np.random.default_rng(0)
    source, reference = (
        np.insert(p, rng.integers(0, 20_000, 9000), junk, 0) for p in (SOURCE.points, room(0))
    )
    clean, dirty = icp.register(SOURCE.points, room(0)), icp.register(source, reference)
    assert dirty.transform == pytest.approx(clean.transform, abs=1e-9)
    assert (clean.no_returns, dirty.no_returns) == (0, 9000)
    for clouds in (np.full((500, 3), junk), reference), (source, np.full((500, 3), junk)):
        result = icp.register(*clouds)
        assert not result.accepted and "too few valid points" in result.reason


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 30])
def test_tiny_clouds_are_refused_not_raised(reference, count, method):
    """Field case 17."""
    few = room(0)[:count]
    for clouds in (few, reference), (SOURCE, few), (few, few):
        result = icp.register(*clouds, np.eye(4), method=method)
        assert not result.accepted and result.reason
        assert np.isfinite(result.transform).all() and np.isfinite(result.covariance).all()


DEGENERATE = {
    "one place": np.ones((500, 3)),
    "two places": np.repeat([[1.0, 2, 3], [4, 5, 6]], 300, axis=0),
    "collinear": np.outer(np.linspace(1, 5, 500), (1, 2, 3)),
    "coplanar": room(0, 2000, 0)[:, :2] @ [[1, 0, 1], [0, 1, 1]],
    "mirrored": room(0, 2000) * (1, -1, 1),
    "many copies": np.tile(room(0, 30), (500, 1)),
}


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_clouds_give_a_proper_rotation(name, method):
    """Field case 24."""
    cloud = DEGENERATE[name]
    for clouds in (cloud, cloud + 0.01), (cloud, room(1, 2000)):
        result = icp.register(*clouds, method=method, max_iterations=20)
        rotation = result.transform[:3, :3]
        assert rotation @ rotation.T == pytest.approx(np.eye(3), abs=1e-9)
        assert np.linalg.det(rotation) == pytest.approx(1)
        assert np.linalg.eigvalsh(result.covariance)[0] > 0


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_cloud_against_itself_converges_with_full_fitness(method):
    """Field case 20."""
    result = icp.register(room(0), room(0), method=method)
    assert result.converged and result.accepted and result.fitness == 1 and result.rmse < 1e-5
    assert result.transform == pytest.approx(np.eye(4), abs=1e-6)


def test_without_matches_the_rmse_is_nan(reference):
    """Field case 20."""
    result = icp.register(room(1) + np.array([100, 0, 0]), reference, global_search="never")
    assert not result.accepted and not result.converged and result.stop_reason == "too few matches"
    assert result.fitness == 0 and np.isnan(result.rmse)
    assert result.transform == pytest.approx(np.eye(4))


def test_reaching_the_cap_is_not_convergence(reference):
    """Field case 20."""
    result = icp.register(SOURCE, reference, max_iterations=1, **LOCAL)
    assert (result.iterations, result.converged, result.stop_reason) == (1, False, "iteration cap")
    assert not result.accepted


def test_fitness_and_rmse_are_taken_over_the_source(reference):
    """Field case 20: a crop of the reference fits wholly, but the room does not fit its crop."""
    crop = room(1)[room(1)[:, 0] < -2]
    assert icp.register(crop, reference, **LOCAL).fitness > 0.99
    result = icp.register(room(0), crop, downsample=False, **LOCAL)
    gaps = cKDTree(crop).query(se3.apply(result.transform, room(0)))[0]
    inliers = gaps[gaps <= result.threshold]
    assert (
        result.fitness == pytest.approx(len(inliers) / 20_000, abs=1e-3) and result.fitness < 0.45
    )
    assert result.rmse == pytest.approx(np.sqrt(np.mean(inliers**2)), 1e-3)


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
    assert run(step_tolerance=1e-5).trace[-1].step <= 1e-5 < usual.trace[-1].step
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


def wall(seed, noise, look, textured=True):
    rng = np.random.default_rng(seed)
    points = np.column_stack([rng.uniform(-2, 2, (30_000, 2)), rng.normal(0, noise, 30_000)])
    grey = 0.5 + 0.2 * np.sin(5 * points[:, 0]) * np.cos(4 * points[:, 1]) * textured
    grey += rng.normal(0, 0.02, len(grey))
    if look == "intensity":
        return icp.Cloud(points, intensity=4000 * grey)
    return icp.Cloud(points, colors=(255 * grey).astype(np.uint8)[:, None].repeat(3, axis=1))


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


def test_distances_are_exact_and_nan_for_no_returns(reference):
    source = np.vstack([SOURCE.points, [np.nan] * 3])
    found = icp.distances(source, reference, TRUTH)
    assert found[:-1] == pytest.approx(cKDTree(room(0)).query(room(1))[0], abs=1e-5)
    assert np.isnan(found[-1])


def test_stability_tells_a_firm_pose_from_a_loose_one(reference):
    firm = icp.stability(SOURCE, reference, TRUTH)
    assert firm.stable and len(firm.transforms) == 10
    assert firm.translation_spread < 0.005 and firm.rotation_spread < 1e-3
    loose = icp.stability(*(wall(seed, 0.002, "colors") for seed in (0, 1)), np.eye(4))
    assert not loose.stable and loose.rotation_spread > np.radians(1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"source": np.zeros((3, 100))}, "transpose"),
        ({"source": np.zeros((100, 4))}, r"points\[:, :3\]"),
        ({"source": "scan.pcd"}, "array of numbers"),
        ({"reference": None}, "array of numbers"),
        ({"initial": np.eye(2)}, "initial must be a 4×4"),
        ({"initial": np.full((4, 4), np.nan)}, "initial must be finite"),
        ({"initial": np.diag([1, 1, -1, 1])}, "proper rotation"),
        ({"initial": TRUTH.T}, "last column"),
        ({"initial_covariance": np.eye(6)}, "needs an initial"),
        ({"initial": TRUTH, "initial_covariance": -np.eye(6)}, "negative variance"),
        ({"voxelsize": 1}, "did you mean voxel_size"),
        ({"voxel_size": 0}, "voxel_size must be a number above 0"),
        ({"max_distance": np.nan}, "max_distance"),
        ({"max_iterations": 2.5}, "an integer"),
        ({"threads": True}, "an integer"),
        ({"method": "ndt"}, "one of auto, point_to_point"),
        ({"filters": ["distance", "magic"]}, "filters must be a list"),
        ({"estimate_scale": True}, "needs method"),
        ({"min_iterations": 9, "max_iterations": 3}, "must not be above"),
        ({"method": "colored"}, "needs colors in both"),
    ],
)
def test_invalid_arguments_say_what_was_expected(arguments, words):
    with pytest.raises(ValueError, match=words):
        icp.register(**{"source": room(1, 200), "reference": room(0, 200), **arguments})
