"""The mathematics of one step: poses, Jacobians, kernels and the closed form."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import pose, room
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import neighbours, se3
from icp_registration.registration import kernels, solvers
from icp_registration.registration.filters import make_filters
from icp_registration.registration.matches import collect, placed
from icp_registration.registration.metrics import METRICS
from icp_registration.registration.pair import prepare

seeds = st.integers(0, 10_000)


def painted(points):
    return icp.Cloud(points, intensity=np.sin(points[:, 0]) + np.cos(points @ (0, 1, 1)))


@pytest.fixture
def matches():
    reference = icp.Reference(painted(room(0, 3000)), method="colored")
    pair = prepare(painted(room(1, 2000)), reference, reference.options)
    local = pair.local(pose(0.05, 0.03, -0.04, 1, -1, 2))
    moved = placed(local, pair.source_columns, True)
    found = neighbours.nearest(pair.reference.tree, moved)
    return collect(pair, local, 0.4, pair.source_rows, moved, found)


def turned(vector, points, linear):
    return (
        points + np.cross(vector, points) if linear else Rotation.from_rotvec(vector).apply(points)
    )


def cost(method, matches, motion, linear=False):
    """Each method's objective as its paper gives it, with matches and normals held fixed."""
    pivot, pair = matches.pose[:3, 3], matches.pair
    p, q = matches.source - pivot, matches.reference - pivot
    a, b = (n.astype(float) for n in (matches.source_normals, matches.reference_normals))
    error = turned(motion[3:], p, linear) + motion[:3] - q
    across = (error * b).sum(axis=1)
    if method == "point_to_point":
        squares = (error**2).sum(axis=1)
    elif method == "point_to_plane":
        squares = across**2
    elif method == "point_to_surface":
        squares = across**2 / (
            1 + (matches.reference_patches()[3] / pair.reference.thickness / 2) ** 2
        )
    elif method == "symmetric":
        halves = turned(motion[3:] / 2, p, linear) - turned(-motion[3:] / 2, q, linear)
        normals = (a * np.where((a * b).sum(axis=1) < 0, -1, 1)[:, None] + b) / 2
        squares = ((halves + motion[:3]) * normals).sum(axis=1) ** 2
    elif method == "gicp":
        summed = sum(np.eye(3) - 0.999 * n[:, :, None] * n[:, None] for n in (a, b))
        squares = 2e-3 * np.einsum("ni,nij,nj->n", error, np.linalg.inv(summed), error)
    else:
        rows, reference = matches.reference_rows, pair.reference
        expected = reference.shade[rows] + (reference.gradients(rows).T * error).sum(axis=1)
        squares = across**2 + ((expected - pair.source.shade) / reference.contrast) ** 2
    return (matches.weights * squares).sum() / 2


@pytest.mark.parametrize("method", METRICS)
def test_the_linear_system_agrees_with_finite_differences(method, matches):
    matches.weights *= np.random.default_rng(0).random(len(matches))
    directions, values, _, levers = METRICS[method](matches)
    system = solvers.gram(
        solvers.jacobians(directions, values, levers, matches.weights, matches.pose)
    )
    steps = 1e-4 * np.eye(6)

    def at(motion, linear=True):
        return cost(method, matches, motion, linear)

    assert system[6, 6] / 2 == pytest.approx(at(np.zeros(6)), 1e-3)
    gradient = np.array([(at(step, False) - at(-step, False)) / 2e-4 for step in steps])
    assert system[:6, 6] == pytest.approx(gradient, abs=1e-3 * np.abs(gradient).max())
    # Gauss-Newton's Hessian is that of the cost with the rotation linearised.
    hessian = np.array(
        [[(at(u + v) - at(u - v) - at(v - u) + at(-u - v)) / 4e-8 for v in steps] for u in steps]
    )
    scale = np.sqrt(np.outer(hessian.diagonal(), hessian.diagonal()))
    assert np.abs((system[:6, :6] - hessian) / scale).max() < 1e-3


@given(seeds)
def test_the_solver_agrees_with_numpy(seed):
    rows = np.random.default_rng(seed).normal(size=(7, 40))
    system = rows @ rows.T
    expected = -np.linalg.solve(system[:6, :6], system[:6, 6])
    assert solvers.gauss_newton_step(system, np.eye(6))[:6] == pytest.approx(expected, abs=1e-4)


def closed_form(source, reference, weights=None, scaled=False):
    weights = np.ones(len(source)) if weights is None else weights
    columns = (np.ascontiguousarray(a.T, np.float32) for a in (source, reference, weights))
    return se3.moved_by(np.eye(4), solvers.svd_step(*columns, np.eye(4), False, scaled))


@given(seeds)
def test_the_closed_form_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    source, weights = rng.normal(size=(50, 3)), rng.random(50)
    reference = Rotation.random(random_state=seed).apply(source) + rng.normal(1, 0.2, (50, 3))
    a, b = (np.average(points, 0, weights) for points in (source, reference))
    turn = Rotation.align_vectors(reference - b, source - a, weights)[0]
    expected = se3.from_parts(turn.as_matrix(), b - turn.apply(a))
    assert closed_form(source, reference, weights) == pytest.approx(expected, abs=1e-4)


@given(seeds, st.sampled_from([(1, 1, 1), (1, 1, 0), (1, 0, 0), (0, 0, 0)]), st.booleans())
def test_the_closed_form_never_reflects(seed, extent, scaled):
    """Field case 24: mirrored, coplanar, collinear and coincident points."""
    source = np.random.default_rng(seed).normal(size=(30, 3)) * extent
    rotation = closed_form(source, source * (-1, 1, 1), scaled=scaled)[:3, :3]
    rotation = rotation / np.cbrt(abs(np.linalg.det(rotation)))
    assert np.linalg.det(rotation) == pytest.approx(1)
    assert rotation @ rotation.T == pytest.approx(np.eye(3), abs=1e-9)


def test_a_hundred_thousand_updates_leave_a_rotation():
    """Field case 24."""
    transform = np.eye(4)
    for motion in np.random.default_rng(0).normal(0, 0.1, (100_000, 6)):
        transform = se3.moved_by(transform, motion)
    assert transform[:3, :3] @ transform[:3, :3].T == pytest.approx(np.eye(3), abs=1e-11)
    assert np.linalg.det(transform[:3, :3]) == pytest.approx(1)


@given(seeds, st.sampled_from([0, 1e-9, 0.3, 3.1, np.pi]))
def test_motions_agree_with_scipy_up_to_a_half_turn(seed, angle):
    axis = np.random.default_rng(seed).normal(size=3)
    motion = np.array([1, 2, 3, *(axis / np.linalg.norm(axis) * angle)])
    start = pose(4, 5, 6, 10, 20, 30)
    end = se3.moved_by(start, motion)
    assert end[:3, :3] == pytest.approx(
        Rotation.from_rotvec(motion[3:]).as_matrix() @ start[:3, :3]
    )
    assert se3.moved_by(start, se3.motion_between(start, end)) == pytest.approx(end, abs=1e-7)
    assert se3.from_xyz_rpy(se3.to_xyz_rpy(end)) == pytest.approx(end)


TEXTBOOK_WEIGHTS = {
    "least_squares": lambda r: np.ones_like(r),
    "huber": lambda r: np.minimum(1, 1.345 / r),
    "tukey": lambda r: np.maximum(1 - (r / 4.685) ** 2, 0) ** 2,
    "cauchy": lambda r: 1 / (1 + (r / 2.385) ** 2),
    "welsch": lambda r: np.exp(-((r / 2.985) ** 2)),
    "geman_mcclure": lambda r: 1 / (1 + (r / 3.787) ** 2) ** 2,
}


@pytest.mark.parametrize("kernel", TEXTBOOK_WEIGHTS)
@pytest.mark.parametrize("noise", [1e-5, 20])
def test_kernels_take_their_scale_from_the_residuals(kernel, noise):
    sizes = np.abs(np.random.default_rng(0).standard_t(3, 4000) * noise).astype(np.float32)
    weights = np.ones(4000, np.float32)
    sigma = kernels.weigh(kernels.NUMBERS[kernel], sizes, weights, 0.0)
    assert sigma == pytest.approx(1.4826 * np.median(sizes), 0.02)
    assert weights == pytest.approx(TEXTBOOK_WEIGHTS[kernel](sizes / sigma), abs=1e-5)


def expected_survivors(name, m):
    alive, distances = m.weights > 0, m.distances
    if name == "one_to_one":
        rivals = (m.reference_rows[:, None] == m.reference_rows) & alive
        return alive & (distances <= np.where(rivals, distances, np.inf).min(axis=1))
    if name == "mutual":
        gaps = np.linalg.norm(m.reference[:, None] - m.source, axis=2)
        return alive & (gaps.argmin(axis=1) == np.arange(len(m)))
    if name == "normal_angle":
        return alive & (np.abs((m.source_normals * m.reference_normals).sum(axis=1)) >= 0.5**0.5)
    if name == "sigma":
        return alive & (distances <= distances[alive].mean() + 3 * distances[alive].std())
    return alive & (distances <= np.sort(distances[alive])[-int(0.2 * alive.sum()) - 1])


@pytest.mark.parametrize("name", ["one_to_one", "mutual", "normal_angle", "sigma", "trimmed"])
def test_each_filter_drops_what_it_says(name, matches):
    matches = dataclasses.replace(matches, distances=matches.distances**2)  # A tail for 3σ to cut.
    before, expected = (matches.weights > 0).sum(), expected_survivors(name, matches)
    make_filters((name,))[0](matches)
    assert np.array_equal(matches.weights > 0, expected) and 0 < expected.sum() < before
