"""Every real cloud file against a reader that shares no code with ours."""

import laspy
import numpy as np
import pytest
from conftest import required
from numpy.testing import assert_allclose, assert_array_equal

import icp_registration as icp


def clouds(data, pattern):
    paths = sorted(data.glob(pattern))
    assert paths
    return ((path, icp.read_cloud(path)) for path in paths)


def test_pcd_agrees_with_pypcd4(data):
    pypcd4 = required("pypcd4")
    for path, cloud in clouds(data, "**/*.pcd"):
        theirs = pypcd4.PointCloud.from_path(path).pc_data
        ours = {**dict(zip("xyz", cloud.points.T, strict=True)), **cloud.fields}
        if "intensity" in theirs.dtype.names:
            ours["intensity"] = cloud.intensity
        if "normal_x" in theirs.dtype.names:
            ours["normal_x"] = cloud.normals[:, 0]
        for name, values in ours.items():
            assert_array_equal(values.astype(theirs[name].dtype), theirs[name], str(path))
        for name in {"rgb", "rgba"} & {*theirs.dtype.names}:
            assert_array_equal(cloud.colors @ [65536, 256, 1], theirs[name].view("u4") & 0xFFFFFF)


def test_ply_agrees_with_trimesh(data):
    trimesh = required("trimesh")
    for path, cloud in clouds(data, "**/*.ply"):
        # trimesh refuses this binary mesh, but reads its ASCII twin.
        twin = path.with_name(path.name.replace("shelf.ply", "shelf_ascii.ply"))
        with twin.open("rb") as file:
            theirs = trimesh.exchange.ply.load_ply(file)["vertices"]
        assert_allclose(cloud.points, theirs, rtol=1e-7, atol=1e-12, err_msg=str(path))


@pytest.mark.parametrize("pattern", ["formats/*.la[sz]", "*/00000[01].laz"])
def test_las_agrees_with_laspy_reading_it_whole(data, pattern):
    for path, cloud in clouds(data, pattern):
        theirs = laspy.read(path)
        assert_array_equal(cloud.points, theirs.xyz)
        if theirs.intensity.any():
            assert_array_equal(cloud.intensity, theirs.intensity)
        if "green" in theirs.point_format.dimension_names:
            assert_array_equal(cloud.colors[:, 1], theirs.green)


@pytest.mark.parametrize(("pattern", "width"), [("kitti_pair/*.bin", 4), ("newer*/[rd]*.bin", 3)])
def test_raw_scans_also_when_cut_to_a_size_that_fits_every_width(data, tmp_path, pattern, width):
    for path, cloud in clouds(data, pattern):
        table = np.fromfile(path, "<f4").reshape(-1, width)
        assert_array_equal(cloud.points, table[:, :3])
        for count in 600, 18_000:
            table[:count].tofile(tmp_path / "cut.bin")
            assert_array_equal(icp.read_cloud(tmp_path / "cut.bin").points, table[:count, :3])


def test_files_of_times_are_not_taken_for_scans(data):
    for index in range(3):
        with pytest.raises(ValueError, match="times_0"):
            icp.read_cloud(data / f"newer_college_deskew/times_0{index}.bin")


def test_organised_numpy_frames(data):
    for path, cloud in clouds(data, "**/*.npz"):
        with np.load(path) as theirs:
            assert_array_equal(cloud.points, theirs["xyz"].reshape(-1, 3))
            assert_array_equal(cloud.intensity, theirs["reflectivity"].ravel())


def test_text_agrees_with_numpy(data):
    for path, cloud in clouds(data, "formats/*.xyz"):
        assert_array_equal(cloud.points, np.loadtxt(path))
    for _, cloud in clouds(data, "formats/utm17_*.txt"):
        assert_array_equal(cloud.points, np.loadtxt(data / "formats/utm17_2.txt", skiprows=1))
