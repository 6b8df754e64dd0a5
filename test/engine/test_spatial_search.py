"""The compiled searches against SciPy, on clouds made to be awkward."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import icp_registration as icp
from icp_registration.geometry import kdtree, neighbours, sampling
from icp_registration.geometry.k_nearest import k_nearest
from icp_registration.registration.matchers import make_matcher
from icp_registration.registration.pair import prepare

SHAPES = {
    "volume": lambda rng, n: rng.normal(size=(n, 3)),
    "plane": lambda rng, n: rng.normal(size=(n, 2)) @ rng.normal(size=(2, 3)),
    "flat": lambda rng, n: rng.random((n, 3)) * (1, 1, 0) + (0, 0, 1),
    "line": lambda rng, n: np.outer(np.sort(rng.random(n)), (1, 2, 3)) + 1,
    "lattice": lambda rng, n: rng.integers(1, 6, (n, 3)).astype(float),
    "clumps": lambda rng, n: rng.integers(1, 3, (n, 3)) + rng.normal(0, 1e-3, (n, 3)),
}


@st.composite
def clouds(draw, least=1):
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    shape, scale = draw(st.sampled_from(list(SHAPES))), draw(st.sampled_from([1e-3, 1, 1e4]))
    points = SHAPES[shape](rng, draw(st.integers(least, 600))) * scale
    queries = points[rng.integers(len(points), size=80)] + rng.normal(0, 0.3 * scale, (80, 3))
    return points.astype(np.float32), queries.astype(np.float32), scale


def gaps(queries, points, rows):
    return np.linalg.norm(queries.astype(float) - points[rows], axis=1)


@given(clouds())
def test_the_tree_holds_every_point_once(cloud):
    tree, order = kdtree.build(cloud[0])
    assert sorted(order) == list(range(len(cloud[0])))
    assert np.array_equal(tree.points, cloud[0][order])


@given(clouds(), st.sampled_from([0.2, np.inf]))
def test_nearest_agrees_with_scipy(cloud, reach):
    points, queries, scale = cloud
    tree, _ = kdtree.build(points)
    expected = cKDTree(points).query(queries)[0]
    rows = neighbours.nearest(tree, queries.T, reach * scale)
    assert np.array_equal(rows >= 0, expected <= reach * scale)
    assert gaps(queries, tree.points, rows)[rows >= 0] == pytest.approx(expected[rows >= 0], 1e-5)


@pytest.mark.parametrize("count", [32, 33, 1024, 1025, 9000, 32_768, 40_000])
@pytest.mark.parametrize("shape", ["volume", "plane", "clumps"])
def test_searches_are_exact_at_every_depth_of_the_tree(shape, count):
    rng = np.random.default_rng(count)
    points = SHAPES[shape](rng, count).astype(np.float32)
    queries = (points[:200] + rng.normal(0, 0.3, points[:200].shape)).astype(np.float32)
    tree, expected = kdtree.build(points)[0], cKDTree(points).query(queries, 5)[0]
    rows = neighbours.nearest(tree, queries.T)
    assert gaps(queries, tree.points, rows) == pytest.approx(expected[:, 0], 1e-5)
    assert k_nearest(tree, queries, 5)[1] == pytest.approx(expected, 1e-4)


@given(clouds())
def test_remembered_searches_stay_exact_while_queries_and_reach_change(cloud):
    points, queries, scale = cloud
    tree, _ = kdtree.build(points)
    memory, oracle = neighbours.new_memory(len(queries)), cKDTree(points)
    rng = np.random.default_rng(0)
    for step, reach in (0.3, 1), (0.01, 0.2), (0.001, 0.2), (0, 3), (0.05, 0.1), (0.002, 0.4):
        queries = (queries + rng.normal(0, step * scale, queries.shape)).astype(np.float32)
        rows = neighbours.nearest_again(tree, queries.T.copy(), float(reach * scale), memory)
        expected, found = oracle.query(queries)[0], rows >= 0
        assert np.array_equal(found, expected <= reach * scale)
        assert gaps(queries, tree.points, rows)[found] == pytest.approx(expected[found], 1e-5)


@given(clouds(), st.integers(1, 25))
def test_k_nearest_agrees_with_scipy(cloud, k):
    points, queries, scale = cloud
    tree, _ = kdtree.build(points)
    k, queries = min(k, len(points)), np.vstack([queries, points[:20]])
    rows, distances = k_nearest(tree, queries, k)
    expected = cKDTree(points).query(queries, list(range(1, k + 1)))[0]
    assert distances == pytest.approx(expected, rel=1e-4, abs=1e-9 * scale)
    assert all(len(set(row)) == k for row in rows)


def test_k_nearest_ends_on_a_heap_of_equal_points():
    points = np.vstack([np.ones((2000, 3)), [[5, 1, 1]]]).astype(np.float32)
    distances = k_nearest(kdtree.build(points)[0], points[-2:], 4)[1]
    assert distances == pytest.approx(np.array([[0, 0, 0, 0], [0, 4, 4, 4]]))


def matched(points, queries, matcher, threshold=np.inf):
    reference = icp.Reference(points, matcher=matcher, downsample=False)
    pair = prepare(icp.Cloud(points), reference, reference.options)
    queries = (queries - pair.reference.origin).astype(np.float32)
    rows = make_matcher(pair, len(queries))(queries.T.copy(), threshold)
    return queries, pair.reference.points, rows


@pytest.mark.parametrize("matcher", ["kdtree", "brute_force", "delaunay"])
@given(clouds(least=3))
def test_each_exact_matcher_agrees_with_scipy(matcher, cloud):
    queries, points, rows = matched(*cloud[:2], matcher)
    assert gaps(queries, points, rows) == pytest.approx(cKDTree(points).query(queries)[0], 1e-5)


@given(st.integers(0, 1000))
def test_assignment_is_one_to_one_and_optimal(seed):
    from scipy.optimize import linear_sum_assignment

    rng = np.random.default_rng(seed)
    queries, points, rows = matched(rng.random((40, 3)), rng.random((30, 3)), "assignment", 0.4)
    found = rows >= 0
    assert len(set(rows[found])) == found.sum()
    costs = ((queries[:, None] - points) ** 2).sum(axis=2)
    costs[costs > np.sort(costs, axis=1)[:, [4]]] = 1e3
    costs = np.hstack([costs, np.full((30, 30), 0.4**2)])
    ours = (gaps(queries, points, rows)[found] ** 2).sum() + (~found).sum() * 0.4**2
    assert ours == pytest.approx(costs[linear_sum_assignment(costs)].sum(), 1e-4)


@given(st.integers(0, 10_000), st.integers(1, 5000), st.sampled_from([1.0, 0.5, 0.01]))
def test_no_returns_do_not_change_which_points_set_the_centre(seed, count, share):
    rng = np.random.default_rng(seed)
    points, keep = rng.integers(-5, 5, (count, 3)).astype(float), rng.random(count) < share
    keep[rng.integers(count)] = True
    kept = points[keep][sampling.spread_rows(int(keep.sum()), 255)]
    middle = np.sort(kept, axis=0)[len(kept) // 2]
    centre, size = sampling.centre_and_size(points, keep)
    assert centre == pytest.approx(middle)
    assert size == pytest.approx(np.sort(np.linalg.norm(kept - middle, axis=1))[len(kept) // 2])
