"""The compiled stand-ins for NumPy's and SciPy's routines agree with those."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from icp_registration.geometry import matrices, patches, se3
from icp_registration.registration.judging import outline
from icp_registration.tracking import twists

seeds = st.integers(0, 10_000)
angles = st.sampled_from([0, 1e-9, 1e-5, 0.3, 2.0, np.pi - 1e-6, np.pi])


def turn(seed, angle):
    return Rotation.from_rotvec(angle * Rotation.random(random_state=seed).apply((1, 0, 0)))


@given(seeds, st.integers(1, 6), st.integers(0, 6), st.sampled_from([1e-200, 1.0, 1e200]))
def test_the_svd_agrees_with_numpy_at_any_rank_and_scale(seed, size, rank, scale):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, rank)) @ rng.normal(size=(rank, size))
    values, left, right = matrices.svd(scale * matrix)
    assert values[::-1] / scale == pytest.approx(np.linalg.svd(matrix)[1], abs=1e-12)
    assert left @ left.T == pytest.approx(np.eye(size), abs=1e-12)
    assert left.T * values / scale @ np.nan_to_num(right) == pytest.approx(matrix, abs=1e-12)


@given(seeds, st.integers(1, 6))
def test_modes_within_a_subspace_agree_with_scipy(seed, count):
    rng = np.random.default_rng(seed)
    rows = np.linalg.qr(rng.normal(size=(6, 6)))[0][:count].copy()
    part, whole = (columns @ columns.T for columns in rng.normal(size=(2, 6, 20)))
    values, modes = matrices.eigenmodes(part, matrices.orthonormal(rows, whole, 0.0))
    assert values == pytest.approx(
        scipy.linalg.eigh(rows @ part @ rows.T, rows @ whole @ rows.T)[0]
    )
    assert modes @ whole @ modes.T == pytest.approx(np.eye(count), abs=1e-9)
    assert modes @ part @ modes.T == pytest.approx(np.diag(values), abs=1e-9)


@given(seeds, st.sampled_from([(1, 1, 0), (1, 0.01, 1e-4), (1, 0.9, 0.5), (1, 0.2, 0.1)]))
def test_normals_agree_with_numpy(seed, spreads):
    rng = np.random.default_rng(seed)
    points = Rotation.random(random_state=seed).apply(rng.normal(size=(100 * 30, 3)) * spreads)
    points = np.ascontiguousarray(points, np.float32)
    rows = np.arange(3000, dtype=np.int32).reshape(100, 30)
    offsets = points[rows].astype(float) - points[rows].mean(axis=1, keepdims=True, dtype=float)
    expected = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]
    normals = patches.normals_of(points, rows, False)
    assert np.abs(np.cross(normals, expected)).max() < 1e-3
    assert np.linalg.norm(normals, axis=1) == pytest.approx(1, abs=1e-5)


@given(seeds, angles)
def test_quaternions_and_angles_agree_with_scipy(seed, angle):
    rotation = turn(seed, angle)
    transform = se3.from_parts(rotation.as_matrix(), (1, 2, 3))
    for factor in 1, -3:
        rebuilt = se3.from_quaternion((1, 2, 3), factor * rotation.as_quat())
        assert rebuilt == pytest.approx(transform, abs=1e-12)
    assert abs(se3.to_quaternion(transform) @ rotation.as_quat()) == pytest.approx(1, abs=1e-12)
    rebuilt = se3.from_xyz_rpy([1, 2, 3, *rotation.as_euler("xyz")])
    assert rebuilt == pytest.approx(transform, abs=1e-9)


@given(seeds, angles.filter(lambda angle: angle < 3))
def test_a_twist_travels_as_the_matrix_exponential_says(seed, angle):
    twist = np.array([3, -1, 2, *turn(seed, angle).as_rotvec()])
    generator = np.zeros((4, 4))
    generator[:3, :3], generator[:3, 3] = np.cross(np.eye(3), twist[3:]), twist[:3]
    end = twists.travelled(twist / 2, 2.0)
    assert end == pytest.approx(scipy.linalg.expm(generator), abs=1e-9)
    assert twists.twist_between(np.eye(4), end, 2.0) == pytest.approx(twist / 2, abs=1e-9)


@given(seeds, st.booleans())
def test_depths_in_a_hull_agree_with_qhull(seed, on_a_lattice):
    corners, points = 3 * np.random.default_rng(seed).normal(size=(2, 2, 60)).astype(np.float32)
    corners = corners.round() if on_a_lattice else corners
    sides = ConvexHull(corners.T).equations
    expected = -(sides[:, :2] @ points + sides[:, 2:]).max(axis=0)
    assert outline._depths_in_hull(corners, points) == pytest.approx(expected, abs=1e-5)
