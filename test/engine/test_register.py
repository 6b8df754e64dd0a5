"""What `register` takes and gives: arrays, references, awkward clouds and bad arguments."""

import pickle

import numpy as np
import pytest
from painted_room import LOCAL, METHODS, SOURCE, TRUTH, shade, wall
from scenes import assert_near, room
from scipy.spatial import cKDTree

import icp_registration as icp
from icp_registration.geometry import se3


@pytest.fixture(scope="module")
def reference():
    return icp.Reference(icp.Cloud(room(0), intensity=shade(room(0))))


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
