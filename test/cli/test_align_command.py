"""`icp align` as a user calls it."""

import base64
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from scenes import assert_near, pose, room, seen_from

import icp_registration as icp
from icp_registration.cli.main import main
from icp_registration.io.transform_files import read_transform
from icp_registration.options.registration import Options
from icp_registration.options.spec import specs

TRUTH = pose(0.3, -0.2, 0.05, yaw=4)
FAR = pose(20, -30, 0, yaw=120)
PAIR = "source.pcd", "reference.ply"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = seen_from(TRUTH, room(1, 6000)).astype("f4")
    points[:3] = 0
    icp.write_cloud("source.pcd", icp.Cloud(points, intensity=np.arange(6000.0)))
    icp.write_cloud("reference.ply", room(2, 6000))
    icp.write_cloud("far.npy", seen_from(FAR, room(1, 6000)))
    icp.write_cloud("void.npy", np.full((50, 3), np.nan))


@pytest.fixture
def align(capsys):
    def run(*arguments):
        return main(["align", *arguments]), *capsys.readouterr()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_summary_gives_the_verdict_and_the_matrix(align):
    status, out, err = align(*PAIR)
    assert (status, err) == (0, "")
    assert out.startswith("Accepted") and "3 no-returns" in out
    assert_near(np.loadtxt(out.splitlines()[-4:]), TRUTH, 0.02, 0.2)


def test_json_equals_the_python_result_with_the_same_options(align):
    flags = "--method gicp --voxel-size 0.3 --filters distance mutual --no-accelerate --trace"
    options = {"method": "gicp", "voxel_size": 0.3, "filters": ["distance", "mutual"]}
    options |= {"accelerate": False, "trace": True}
    record = strict_json(align(*PAIR, "--json", "--stability", *flags.split())[1])
    result = icp.register(*map(icp.read_cloud, PAIR), **options)
    assert record["options"] == options
    assert_array_equal(record["transform"], result.transform)
    assert_array_equal(record["covariance"], result.covariance)
    assert len(record["trace"]) == len(result.trace) > 0
    assert len(record["stability"]["transforms"]) == 10


def test_the_aligned_cloud_is_whole_and_keeps_its_fields(align):
    transform = np.array(strict_json(align(*PAIR, "--json", "--out", "out.pcd")[1])["transform"])
    source, aligned = icp.read_cloud("source.pcd"), icp.read_cloud("out.pcd")
    assert aligned.points.dtype == np.float32 and np.isnan(aligned.points[:3]).all()
    assert_allclose(aligned.points, source.transformed(transform).points, atol=1e-5)
    assert_array_equal(aligned.intensity, source.intensity)


def test_a_float32_scan_aligned_to_map_coordinates_is_written_as_float64(align):
    origin = np.array([500_000, 5_400_000, 100])
    icp.write_cloud("map.las", room(2, 6000) + origin)
    guess = *map(str, origin), "0", "0", "0"
    assert align("source.pcd", "map.las", "--out", "out.pcd", "--initial", *guess)[0] == 0
    assert_allclose(icp.read_cloud("out.pcd").points[3:] - origin, room(1, 6000)[3:], atol=0.03)


def test_in_map_coordinates_the_summary_speaks_of_the_clouds_middle(tmp_path, capsys):
    paths, utm = [str(tmp_path / name) for name in ("a.ply", "b.ply")], np.array([5e5, 54e5, 100])
    icp.write_cloud(paths[0], room(0) + utm - (0.2, 0, 0))
    icp.write_cloud(paths[1], room(1) + utm)
    assert main(["align", *paths]) == 0
    summary = capsys.readouterr().out
    assert float(summary.partition("Middle moves by")[2].split()[1]) == pytest.approx(0.2, abs=0.01)
    assert 0 < float(summary.partition("Uncertainty")[2].split()[0]) < 0.01


def test_a_rejected_alignment_has_strict_json_a_report_and_no_cloud(align):
    arguments = "void.npy", "reference.ply", "--out", "out.ply"
    status, out, err = align(*arguments, "--json", "--stability", "--report", "r.html")
    record = strict_json(out)
    assert status == 1 and record["accepted"] is False and record["rmse"] is None
    assert f"Not accepted: {record['reason']}" in Page("r.html").text
    assert "--write-rejected" in err and not Path("out.ply").exists()
    assert align(*arguments, "--write-rejected")[0] == 1 and len(icp.read_cloud("out.ply")) == 50


@pytest.mark.parametrize(
    "guess", ["guess.txt", "20 -30 -1e-3 0 0 2.09", "20 -30 0 0 0 -240deg", "20,-30,0,0,0,120°"]
)
def test_a_first_guess_leads_to_a_far_pose(align, guess):
    np.savetxt("guess.txt", FAR)
    arguments = "far.npy", "reference.ply", "--json", "--global-search", "never"
    status, out, _ = align(*arguments, "--initial", *guess.split())
    assert status == 0
    assert_near(np.array(strict_json(out)["transform"]), FAR, 0.1, 0.2)


def test_matrix_files_in_several_forms():
    np.save("a.npy", FAR)
    np.savetxt("kitti.txt", FAR[:3].reshape(1, 12), header="pose 1")
    np.savetxt("a.csv", FAR, delimiter=";")
    np.savetxt("planar.txt", FAR[np.ix_([0, 1, 3], [0, 1, 3])])
    Path("printed.txt").write_text(str(FAR))
    Path("result.json").write_text(json.dumps({"transform": FAR.tolist()}))
    for name in "a.npy", "kitti.txt", "a.csv", "planar.txt", "printed.txt", "result.json":
        assert_allclose(read_transform(Path(name)), FAR, atol=1e-7)


def test_the_report_is_self_contained_and_names_stay_text(align):
    name = "<script>a&b $x^$.pcd"
    Path("source.pcd").rename(name)
    assert align(name, "reference.ply", "--report", "r.html")[0] == 0
    page = Page("r.html")
    assert name in page.text and "script" not in page.tags
    assert len(page.links) == 3
    for link in page.links:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.ply reference.ply", "absent.ply: No such file"),
        (". reference.ply", "Is a directory"),
        ("source.pcd cut.ply", "cut.ply: the file is truncated"),
        ("none.csv reference.ply", "none.csv: the file holds no points"),
        ("--out source.pcd", "is an input"),
        ("--out link.ply", "is an input"),
        ("--initial turned.txt --out turned.txt", "is an input"),
        ("--report cut.ply", "must end in .html"),
        ("--out out.obj", "unknown cloud format"),
        ("--out absent/out.ply", "does not exist"),
        ("--voxel-size -1", "voxel_size must be a number above 0"),
        ("--method best", "method must be one of"),
        ("--initial 1 2 3", "6 numbers"),
        ("--initial 0 0 0 0 0 90", "write 90deg"),
        ("--initial 0 0 nan 0 0 0", "not a finite number"),
        ("--initial turned.txt", "turned.txt: the matrix must be a rigid transform"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(align, tmp_path, arguments, cause):
    Path("cut.ply").write_bytes(Path("reference.ply").read_bytes()[:999])
    Path("none.csv").write_text("x,y,z\n")
    Path("link.ply").symlink_to("reference.ply")
    np.savetxt("turned.txt", FAR.T)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = align(*(PAIR if arguments.startswith("--") else ()), *arguments.split())
    assert (status, out) == (2, "")
    assert cause in err and err.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_offers_every_option_without_loading_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "icp_registration", "align", "--help"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert all(f"--{name.replace('_', '-')}" in run.stdout for name in specs(Options))
    assert not any(heavy in run.stderr for heavy in ("numba", "scipy", "matplotlib"))
