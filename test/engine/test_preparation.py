"""Cropping, the voxel grid, normals and outliers, against slow and obvious code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import assert_near, pose, room, seen_from
from scipy.spatial import cKDTree

import icp_registration as icp


def naive_voxels(points, size):
    _, owners = np.unique(np.floor(points / size), axis=0, return_inverse=True)
    owners = owners.ravel()
    return np.column_stack([np.bincount(owners, axis) / np.bincount(owners) for axis in points.T])


def assert_same_points(found, expected, tolerance):
    assert len(found) == len(expected)
    assert cKDTree(found).query(expected)[0].max() < tolerance


@given(st.integers(0, 1000), st.integers(1, 3000), st.sampled_from([0.01, 0.3, 50]))
def test_voxel_means_agree_with_numpy(seed, count, size):
    points = np.random.default_rng(seed).normal(0, 2, (count, 3))
    assert_same_points(icp.voxel_downsample(points, size).points, naive_voxels(points, size), 1e-9)


def test_the_voxel_table_grows_without_losing_a_voxel():
    points = np.random.default_rng(0).random((400_000, 3))
    assert_same_points(icp.voxel_downsample(points, 0.01).points, naive_voxels(points, 0.01), 1e-9)


@pytest.mark.parametrize("offset", [(2000, 2000, 20), (2**21 * 0.1, 0, 0), (5e5, 5.4e6, 100)])
def test_downsampling_does_not_depend_on_extent(offset):
    """Field case 28."""
    points = np.vstack([room(0), room(1) + offset])
    thinned = icp.voxel_downsample(np.vstack([points, [1e30, 0, 0]]), 0.1).points
    assert_same_points(thinned, naive_voxels(points, 0.1), 1e-6)


@pytest.mark.parametrize("stray", [1e6, 1e12, 1e30])
@pytest.mark.parametrize("options", [{}, {"voxel_size": 0.1}])
def test_a_far_room_and_a_stray_point_do_not_disturb_registration(stray, options):
    """Field case 28."""
    truth = pose(0.3, -0.2, 0.05, yaw=4)
    reference = np.vstack([room(0), room(2) + np.array([2000, 2000, 20]), [stray, 0, 0]])
    source = np.vstack([seen_from(truth, room(1)), [0, stray, 0]])
    result = icp.register(source, reference, np.eye(4), **options)
    assert result.accepted
    assert_near(result.transform, truth, 0.01, 0.1)


def test_voxels_average_attributes_and_keep_their_types():
    cloud = icp.Cloud(
        [[0.1, 0.1, 0.1], [np.nan, 0, 0], [0.3, 0.3, 0.3], [5.5, 0.5, 0.5]],
        normals=np.array([[1.0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]),
        colors=np.array([[250, 0, 10], [9, 9, 9], [254, 0, 20], [1, 2, 3]], np.uint8),
        intensity=np.array([1, 99, 2, 7], np.float32),
        fields={"ring": np.array([4, 5, 4, 6])},
    )
    thinned = icp.voxel_downsample(cloud, 1)
    assert thinned.points == pytest.approx(np.array([[0.2] * 3, [5.5, 0.5, 0.5]]))
    assert thinned.normals[0] == pytest.approx([0.5**0.5, 0.5**0.5, 0])
    assert thinned.colors.tolist() == [[252, 0, 15], [1, 2, 3]] and thinned.colors.dtype == np.uint8
    assert thinned.intensity.tolist() == [1.5, 7] and thinned.fields["ring"].tolist() == [4, 6]


def test_crop_by_range_and_box():
    points = room(count=2000)
    ranges = np.linalg.norm(points, axis=1)
    expected = points[(ranges >= 2) & (ranges <= 5) & (points[:, 0] >= 0) & (points[:, 2] <= 1)]
    assert np.array_equal(icp.crop(points, 2, 5, (0, -9, -9, 9, 9, 1)).points, expected)


def test_crop_options_remove_the_robot_from_its_scan():
    robot = np.random.default_rng(0).normal(0, 0.1, (5000, 3))
    source, reference = np.vstack([seen_from(pose(z=1.5), room(1)), robot]), icp.Reference(room(0))
    whole, cropped = (
        icp.register(source, reference, pose(z=1.4), min_range=r) for r in (None, 0.7)
    )
    assert whole.fitness < 0.995 < cropped.fitness
    assert "inside the crop" in icp.register(source, reference, max_range=1e-3).reason


def test_normals_agree_with_numpy_and_face_the_viewpoint():
    points, eye = room(count=3000), (0, 0, 1.5)
    near = points[cKDTree(points).query(points, 15)[1]]
    near -= near.mean(axis=1, keepdims=True)
    expected = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
    normals = icp.estimate_normals(points, 15, eye).normals
    assert np.abs((normals * expected).sum(axis=1)).min() > 0.9999
    assert ((eye - points) * normals).sum(axis=1).min() >= 0


def test_normals_of_2d_points_lie_in_the_plane():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    cloud = icp.estimate_normals(circle, 5)
    assert cloud.normals == pytest.approx(-cloud.points, abs=1e-4)


@pytest.fixture(scope="module")
def speckled():
    return np.vstack([room(count=9000), np.random.default_rng(0).uniform(-8, 8, (300, 3))])


@pytest.mark.parametrize("threads", [1, 2])
def test_statistical_outliers_agree_with_scipy(speckled, threads):
    means = cKDTree(speckled).query(speckled, 13)[0][:, 1:].mean(axis=1)
    expected = speckled[means <= means.mean() + 1.5 * means.std()]
    found = icp.remove_statistical_outliers(speckled, 12, 1.5, threads).points
    assert np.array_equal(found, expected) and len(found) < len(speckled) - 150


@pytest.mark.parametrize("threads", [1, 2])
def test_radius_outliers_agree_with_scipy(speckled, threads):
    counts = cKDTree(speckled).query_ball_point(speckled, 0.4, return_length=True)
    found = icp.remove_radius_outliers(speckled, 0.4, 4, threads).points
    assert np.array_equal(found, speckled[counts > 4]) and len(found) < len(speckled) - 150


@pytest.mark.parametrize("outlier_filter", ["statistical", "radius"])
def test_the_outlier_option_cleans_both_clouds(speckled, outlier_filter):
    reference = icp.Reference(speckled, outlier_filter=outlier_filter)
    assert (np.abs(reference.points[:, 2] - 1.5) > 3).sum() < 5
    plain = icp.register(speckled, room(1), np.eye(4))
    cleaned = icp.register(speckled, room(1), np.eye(4), outlier_filter=outlier_filter)
    assert plain.fitness < 0.98 and cleaned.fitness > plain.fitness + 0.015


@pytest.mark.parametrize("count", [0, 1, 2])
def test_tiny_clouds_pass_through(count):
    points = np.vstack([room(count=2)[:count], [np.nan] * 3])
    assert len(icp.estimate_normals(points)) == count
    assert len(icp.voxel_downsample(points, 0.01)) == count
    assert len(icp.remove_statistical_outliers(points)) == count
    assert len(icp.remove_radius_outliers(points, 0.1)) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "name"),
    [
        (icp.voxel_downsample, (0,), "voxel_size"),
        (icp.voxel_downsample, (None,), "voxel_size"),
        (icp.estimate_normals, (0,), "neighbors"),
        (icp.estimate_normals, (5, (1, 2)), "viewpoint"),
        (icp.remove_radius_outliers, (-1,), "radius"),
        (icp.remove_statistical_outliers, (5, np.nan), "sigmas"),
        (icp.crop, (5, 1), "min_range"),
    ],
)
def test_bad_arguments_are_named(function, arguments, name):
    with pytest.raises(ValueError, match=name):
        function(room(count=50), *arguments)


def test_a_crop_may_leave_limits_open():
    points, open_box = room(count=2000), (-np.inf, -np.inf, 0.2, np.inf, np.inf, 2)
    expected = points[(points[:, 2] >= 0.2) & (points[:, 2] <= 2)]
    assert np.array_equal(icp.crop(points, 0, np.inf, open_box).points, expected)


def test_a_cloud_takes_a_2d_transform_and_refuses_what_is_none():
    cloud = icp.Cloud([[1.0, 2.0]])
    assert cloud.transformed([[1, 0, 5], [0, 1, 7], [0, 0, 1]]).points.tolist() == [[6, 9, 0]]
    with pytest.raises(ValueError, match="4×4"):
        cloud.transformed(np.eye(2))
