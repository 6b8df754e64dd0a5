"""What is written comes back, here and in other libraries, and a failed write costs nothing."""

import dataclasses
import warnings

import laspy
import numpy as np
import pytest
from conftest import required
from numpy.testing import assert_allclose, assert_array_equal

import icp_registration as icp
from icp_registration.io import records
from icp_registration.io.files import cloud_files

MAP_ORIGIN = np.array([500_000.0, 5_400_000.0, 100.0])
FORMATS = [
    *[(".pcd", encoding) for encoding in ("binary", "ascii", "binary_compressed")],
    *[(".ply", encoding) for encoding in ("binary", "ascii")],
    *[(s, None) for s in (".las", ".laz", ".npy", ".npz", ".xyz", ".csv", ".tsv", ".pts")],
]
every_format = pytest.mark.parametrize(("suffix", "encoding"), FORMATS)


def full_cloud(count=200):
    rng = np.random.default_rng(0)
    normals = rng.normal(size=(count, 3))
    return icp.Cloud(
        MAP_ORIGIN + rng.uniform(-10, 10, (count, 3)),
        normals / np.linalg.norm(normals, axis=1, keepdims=True),
        rng.integers(0, 256, (count, 3), dtype=np.uint8),
        rng.random(count),
        {
            "ring": rng.integers(0, 64, count, dtype=np.uint16),
            "gps_time": 1.7e9 + rng.random(count),
        },
    )


@pytest.fixture
def round_trip(tmp_path):
    def write_and_read(cloud, suffix, encoding=None):
        icp.write_cloud(tmp_path / f"cloud{suffix}", cloud, encoding=encoding)
        return icp.read_cloud(tmp_path / f"cloud{suffix}")

    return write_and_read


@every_format
def test_every_attribute_survives(round_trip, suffix, encoding):
    cloud = full_cloud()
    back = round_trip(cloud, suffix, encoding)
    assert_allclose(back.points, cloud.points, rtol=0, atol=1e-8 if "la" in suffix else 0)
    for name in "normals", "colors", "intensity":
        assert_array_equal(getattr(back, name), getattr(cloud, name))
    assert back.colors.dtype == np.uint8
    assert back.fields.keys() == cloud.fields.keys()
    for name, values in cloud.fields.items():
        assert_array_equal(back.fields[name], values)


@every_format
@pytest.mark.parametrize("count", [0, 1, 3])
def test_tiny_clouds_survive(round_trip, suffix, encoding, count):
    cloud = full_cloud(count)
    for given in cloud, cloud.points:
        assert_allclose(round_trip(given, suffix, encoding).points, cloud.points, rtol=0, atol=1e-8)


@every_format
def test_fine_colours_survive(round_trip, suffix, encoding):
    shades = np.random.default_rng(0).random((200, 3))
    deep = (shades * 65535).astype(np.uint16)
    back = round_trip(dataclasses.replace(full_cloud(), colors=deep), suffix, encoding)
    assert_array_equal(back.colors, deep)
    back = round_trip(dataclasses.replace(full_cloud(), colors=shades), suffix, encoding)
    assert_allclose(back.colors / (65535 if "la" in suffix else 1), shades, atol=1e-5)


@every_format
def test_no_returns_stay_or_are_announced(round_trip, suffix, encoding):
    points = np.float32([[0.1, 2, 3], [np.nan] * 3, [0, 0, 0], [0, 0, 0]])
    if "la" in suffix:
        with pytest.warns(UserWarning, match="1 no-returns are left out"):
            assert_allclose(round_trip(points, suffix).points, points[[0, 2, 3]], atol=1e-8)
    else:
        assert_array_equal(round_trip(points, suffix, encoding).points.astype("f4"), points)


@every_format
def test_a_field_with_several_values_and_an_awkward_name(round_trip, suffix, encoding):
    values = np.arange(12.0).reshape(4, 3)
    back = round_trip(icp.Cloud(values / 7, fields={"=a b,\nc": values}), suffix, encoding)
    assert all(name.startswith("_a_b__c") for name in back.fields)
    assert_array_equal(np.column_stack(list(back.fields.values())), values)


def test_kitti_keeps_intensity_and_says_what_it_cannot_keep(round_trip):
    cloud = full_cloud()
    with pytest.raises(ValueError, match="too coarse this far from the origin"):
        round_trip(cloud, ".bin")
    near = dataclasses.replace(cloud, points=cloud.points - MAP_ORIGIN)
    with pytest.warns(UserWarning, match="keeps only"):
        back = round_trip(near, ".bin")
    assert_array_equal(back.points, near.points.astype("f4"))
    assert_array_equal(back.intensity, near.intensity.astype("f4"))


def test_ply_warns_only_when_it_rounds_an_integer(round_trip):
    def with_stamp(stamp):
        return icp.Cloud(np.ones((1, 3)), fields={"t": np.array([stamp], np.uint64)})

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert round_trip(with_stamp(2**50 + 1), ".ply").fields["t"] == 2**50 + 1
    with pytest.warns(UserWarning, match="'t' is rounded"):
        round_trip(with_stamp(2**60 + 1), ".ply")


@pytest.mark.parametrize("encoding", ["binary", "ascii", "binary_compressed"])
def test_pypcd4_reads_our_pcd(tmp_path, encoding):
    pypcd4, cloud = required("pypcd4"), full_cloud()
    icp.write_cloud(tmp_path / "a.pcd", cloud, encoding=encoding)
    theirs = pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert_array_equal(theirs.numpy(("x", "y", "z")), cloud.points)
    assert_array_equal(theirs.pc_data["normal_z"], cloud.normals[:, 2])
    assert_array_equal(theirs.pc_data["rgb"] >> 16, cloud.colors[:, 0])


def test_las_uses_the_standard_fields_where_the_values_fit(tmp_path):
    cloud = dataclasses.replace(full_cloud(), intensity=np.arange(200.0))
    cloud.fields["classification"] = np.full(200, 2)
    icp.write_cloud(tmp_path / "a.laz", cloud)
    theirs = laspy.read(tmp_path / "a.laz")
    assert theirs.header.are_points_compressed
    assert_allclose(theirs.header.mins, cloud.points.min(axis=0), rtol=0, atol=1e-7)
    assert_array_equal(theirs.intensity, cloud.intensity)
    assert_array_equal(theirs.red >> 8, cloud.colors[:, 0])
    assert set(theirs.classification) == {2}
    assert set(theirs.return_number) == {1}


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(file, columns):
        file.write(b"half")
        raise KeyboardInterrupt

    path = tmp_path / "a.ply"
    path.write_bytes(b"old")
    monkeypatch.setattr(records, "write_binary", interrupt)
    with pytest.raises(KeyboardInterrupt):
        icp.write_cloud(path, full_cloud())
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_a_link_is_written_through_and_permissions_stay(tmp_path):
    target, link = tmp_path / "a.npy", tmp_path / "link.npy"
    target.touch(0o600)
    link.symlink_to(target)
    icp.write_cloud(link, np.ones((2, 3)))
    assert link.is_symlink() and np.load(target).shape == (2, 3)
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "fields", "encoding", "cause"),
    [
        ("a.obj", {}, None, "unknown cloud format"),
        ("a.ply", {}, "binary_compressed", "encoding must be one of binary, ascii"),
        ("a.csv", {}, "ascii", "left out"),
        ("a.pcd", {"label": np.array(["car"])}, None, "'label' must hold a number"),
        ("a.pcd", {"x": np.ones(1)}, None, "two fields"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, name, fields, encoding, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        icp.write_cloud(tmp_path / name, icp.Cloud([[1, 2, 3]], fields=fields), encoding=encoding)
    assert not list(tmp_path.iterdir())


def test_a_folder_lists_its_scans_in_natural_order(tmp_path):
    for name in "scan_10.PCD", "scan_2.pcd", "Scan_1.pcd", "poses.txt", "._scan_2.pcd", "notes.md":
        (tmp_path / name).touch()
    assert [p.name for p in cloud_files(tmp_path)] == ["Scan_1.pcd", "scan_2.pcd", "scan_10.PCD"]


def test_time_stamps_as_names_sort_by_value(tmp_path):
    names = ["99.9.xyz", "100.05.xyz", "100.123.xyz", "100.5.xyz"]
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in cloud_files(tmp_path)] == names
