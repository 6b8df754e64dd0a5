"""What `icp replay` writes, what it refuses to overwrite, and what is left when it ends early."""

import gc
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import recordings as rec
from conftest import ROOT
from recordings import replay
from rosbags.highlevel import AnyReader
from scenes import assert_near
from scipy.spatial import cKDTree

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.replay import digest
from icp_registration.replay.merged_map import MergedMap
from icp_registration.tracking.frames import Edge, FrameBuffer
from icp_registration.tracking.pipeline import Pipeline


def from_start(number):
    return se3.inverse(rec.sensor_pose(0)) @ rec.sensor_pose(number)


def write_folder(folder, names):
    folder.mkdir()
    for number, name in enumerate(names):
        icp.write_cloud(folder / name, rec.scan(number))
    return folder


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return rec.write_ros2(tmp_path_factory.mktemp("drive") / "bag", rec.scans_only())


def test_odometry_follows_the_drive_and_needs_neither_ros_nor_matplotlib(tmp_path, bag):
    blocked = dict.fromkeys(["rclpy", "sensor_msgs", "matplotlib"])
    program = f"import sys; sys.modules.update({blocked}); import icp_registration.__main__"
    command = [sys.executable, "-c", program, "replay", bag, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=600)
    run = rec.Replayed(done.returncode, done.stdout, done.stderr, tmp_path)
    assert (run.status, run.errors) == (0, "") and "12 of 12 scans accepted" in run.printed
    assert sorted(os.listdir(tmp_path)) == ["report.html", "scans.csv", "trajectory.tum"]  # noqa: PTH208
    run.assert_follows(from_start, range(12))
    columns = "stamp", "x", "y", "z", "qx", "qy", "qz", "qw"
    assert [" ".join(scan[name] for name in columns) for scan in run.scans] == run.trajectory


def test_a_folder_plays_in_natural_order_and_kitti_keeps_a_line_for_each_scan(tmp_path):
    folder = write_folder(tmp_path / "scans", [f"s{k}.pcd" for k in (1, 2, 9, 10, 11)])
    (folder / "s9.pcd").write_text("not a cloud")
    run = replay(folder, tmp_path / "run", "--rate=4", "--save-kitti")
    assert list(run.poses) == [0, 250_000_000, 750_000_000, 10**9]
    assert run.scans[2]["state"] == "refused" and "repeats the pose" in run.errors
    lines = np.loadtxt(run.folder / "poses_kitti.txt").reshape(-1, 3, 4)
    for line, number in zip(lines, [0, 1, 1, 3, 4], strict=True):
        assert_near(se3.rigid(line), from_start(number), 0.05, 0.5)


@pytest.mark.parametrize("name", ["{}.{:09}", "{}{:09}"])
def test_files_that_are_named_by_time_get_that_stamp(tmp_path, name):
    names = [name.format(*divmod(rec.stamp(k), 10**9)) + ".ply" for k in range(4)]
    run = replay(write_folder(tmp_path / "scans", names), tmp_path / "run", "--start=0.1")
    assert list(run.poses) == [rec.stamp(k) for k in (1, 2, 3)]


def test_scans_that_share_a_stamp_or_change_their_frame_are_pointed_out(tmp_path):
    items = rec.scans_only(4)
    items[1][2].header.stamp, items[3][2].header.frame_id = items[0][2].header.stamp, "other"
    run = replay(rec.write_ros2(tmp_path / "bag", items), tmp_path / "run")
    assert "scan 1 has the same header stamp" in run.errors
    assert "those of lidar until scan 3, and then of other" in run.errors


def test_the_merged_map_lies_on_the_scene_and_localises_its_scans(tmp_path, bag):
    file, start = tmp_path / "a" / "map.pcd", se3.to_xyz_rpy(rec.sensor_pose(0))
    replay(
        bag, tmp_path / "a", "--save-map", file, "--map-voxel-size=0.1", "--initial-pose", *start
    )
    points = icp.read_cloud(file).points
    assert len(np.unique(np.round(points / 0.1), axis=0)) > 0.999 * len(points) > len(rec.scan(0))
    assert np.quantile(cKDTree(rec.SCENE.map(0.1)).query(points)[0], 0.95) < 0.12
    run = replay(bag, tmp_path / "b", "--reference", file, "--initial-pose", *start)
    run.assert_follows(rec.sensor_pose, range(12))


def test_the_new_bag_has_one_tf_tree_that_lays_the_scans_on_the_aligned_clouds(tmp_path):
    recording = rec.write_ros2(tmp_path / "bag", rec.robot(6))
    run = replay(recording, tmp_path / "run", "--reference-topic=map_cloud", "--save-bag")
    topics, frames = {}, FrameBuffer()
    with AnyReader([run.folder / "aligned_bag"]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            topics.setdefault(connection.topic, []).append(message)
            for item in getattr(message, "transforms", []):
                frames.add(Edge.from_message(item), connection.topic == "/tf_static")
        latched = {c.topic for c in reader.connections if c.ext.offered_qos_profiles}
    assert latched == {"/tf_static", "/reference_preview"}
    assert frames.ancestry("lidar") == ["lidar", "base_link", "odom", "map"]
    assert len(topics["/pose"]) == len(topics["/odometry"]) == len(topics["/aligned_cloud"]) == 6
    assert [m.status[0].message for m in topics["/diagnostics"]] == ["tracking"] * 6
    for k, aligned in enumerate(topics["/aligned_cloud"]):
        T_map_lidar = frames.lookup("map", "lidar", rec.stamp(k))
        assert_near(T_map_lidar, run.poses[rec.stamp(k)] @ rec.MOUNT, 1e-6, 1e-5)
        expected = rec.scan(k).transformed(T_map_lidar).points
        np.testing.assert_allclose(pointcloud2.decode(aligned).points, expected, atol=1e-4)


def test_the_nodes_parameter_file_holds_unless_a_flag_overrules_it(tmp_path, bag):
    icp.write_cloud(tmp_path / "map.ply", rec.warehouse_map())
    (tmp_path / "robot.yaml").write_text(f"""
amcl: {{ros__parameters: {{voxel_size: 9}}}}
robot:
  icp_registration:
    ros__parameters:
      use_sim_time: true
      autostart: false
      reference_file: {tmp_path / "map.ply"}
      initial_pose: {se3.to_xyz_rpy(rec.sensor_pose(0)).tolist()}
      voxel_size: 3e-1
      max_distance: 0
      max_iteration: 3
""")
    run = replay(bag, tmp_path / "a", "--params-file", tmp_path / "robot.yaml")
    run.assert_follows(rec.sensor_pose, range(12))
    assert run.scans[0]["voxel_size"] == "0.3"
    assert run.errors.count("\n") == 1 and "did you mean max_iterations" in run.errors
    run = replay(bag, tmp_path / "b", "--params-file", tmp_path / "robot.yaml", "--voxel-size=.4")
    assert run.scans[0]["voxel_size"] == "0.4"


@pytest.mark.parametrize(
    "text, words",
    [
        ("voxel_size: 1", "no ros__parameters"),
        ("/**: {ros__parameters: {voxel_size: big}}", "voxel_size must be"),
        ("a: [", "not YAML"),
        ("a: &a {b: *a}", "more than 1000"),
    ],
)
def test_a_bad_parameter_file_is_refused(tmp_path, bag, text, words):
    (tmp_path / "p.yaml").write_text(text)
    run = replay(bag, tmp_path / "run", "--params-file", tmp_path / "p.yaml")
    assert run.status == 2 and words in run.errors and "p.yaml" in run.errors


def test_scans_of_another_place_give_status_1_and_no_pose(tmp_path, bag):
    icp.write_cloud(tmp_path / "fog.ply", np.random.default_rng(0).uniform(-9, 9, (3000, 3)))
    flags = "--reference", tmp_path / "fog.ply", "--global-search=never"
    run = replay(bag, tmp_path / "run", *flags, "--save-map", tmp_path / "map.pcd")
    assert (run.status, run.trajectory, len(run.scans)) == (1, [], 12)
    assert "<td>0–11</td>" in run.text("report.html") and not (tmp_path / "map.pcd").exists()


def test_names_stay_text(tmp_path):
    name = '=1+1,"<img src=x>\x1b[2J'
    items = [("/" + name, time, message) for _, time, message in rec.scans_only(2, name)]
    run = replay(rec.write_mcap(tmp_path / "<b>.mcap", items), tmp_path / "run")
    assert (run.scans[0]["frame"], run.scans[0]["origin"]) == ("'" + name, "/" + name)
    page = run.text("report.html")
    assert "&lt;img src=x&gt;" in page and "<img" not in page and "<b>" not in page
    assert "\x1b" not in run.printed


def test_an_earlier_run_and_the_inputs_are_kept(tmp_path, bag):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    out, merged = tmp_path / "run", tmp_path / "run" / "map.pcd"
    folder = write_folder(tmp_path / "scans", ["0.pcd", "1.pcd"])
    assert replay(bag, out, "--save-map", merged, "--save-bag", "--save-kitti").status == 0
    before = contents()
    for words, arguments in [
        ("add --overwrite", (bag, out)),
        ("add --overwrite", (bag, tmp_path / "new", "--save-map", merged)),
        ("is an input", (bag, out, "--overwrite", "--reference", merged, "--save-map", merged)),
        ("is an input", (out / "aligned_bag", out, "--overwrite", "--save-bag")),
        ("taken for scans", (folder, folder)),
        ("taken for scans", (folder, out, "--overwrite", "--save-map", folder / "1.pcd")),
        ("no scan between", (bag, out, "--overwrite", "--save-bag", "--start=.01", "--end=.02")),
    ]:
        run = replay(*arguments)
        assert run.status == 2 and words in run.errors and contents() == before
    run = replay(bag, out, "--overwrite", "--save-bag", "--end=0.25")
    assert len(run.trajectory) == 3 and "poses_kitti.txt is left from an earlier run" in run.errors
    assert contents().keys() == before.keys()


def before_scan(monkeypatch, number, action):
    add_scan = Pipeline.add_scan

    def watched(self, message, now):
        if message.header.stamp == rec.MESSAGES.time(rec.stamp(number)):
            action()
        return add_scan(self, message, now)

    monkeypatch.setattr(Pipeline, "add_scan", watched)


def run_out_of_memory():
    raise MemoryError


@pytest.mark.parametrize(
    "action, status, words",
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130, "an interruption ended the run after 5"),
        (lambda: signal.raise_signal(signal.SIGTERM), 130, "an interruption ended the run after 5"),
        (run_out_of_memory, 2, "an error (MemoryError()) ended the run after 5"),
    ],
)
def test_an_early_end_leaves_every_output_valid(tmp_path, bag, monkeypatch, action, status, words):
    before_scan(monkeypatch, 5, action)
    run = replay(bag, tmp_path, "--save-bag", "--save-map", tmp_path / "map.ply")
    assert run.status == status and words in run.errors and words in run.text("report.html")
    run.assert_follows(from_start, range(5))
    assert len(run.scans) == 5 and len(icp.read_cloud(tmp_path / "map.ply")) > 1000
    with AnyReader([tmp_path / "aligned_bag"]) as reader:
        assert reader.topics["/aligned_cloud"].msgcount == 5


def test_memory_does_not_grow_with_the_bag(tmp_path, monkeypatch):
    def held():
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])

    # Padding makes each message far larger than anything else that a scan leaves behind.
    padded = icp.Cloud(rec.scan(0).points, fields={"padding": np.zeros((len(rec.scan(0)), 12))})
    items = [("/a", rec.stamp(k), rec.cloud(padded, "lidar", rec.stamp(k))) for k in range(70)]
    recording, sizes = rec.write_ros2(tmp_path / "bag", items), []
    for number in 10, 60:
        before_scan(monkeypatch, number, held)
    tracemalloc.start()
    try:
        assert len(replay(recording, tmp_path / "run").trajectory) == 70
    finally:
        tracemalloc.stop()
    message_bytes = len(items[0][2].data)
    assert sizes[1] - sizes[0] < 20 * message_bytes and max(sizes) < 45 * message_bytes


def test_a_long_series_keeps_its_size_and_its_spikes():
    series, count = digest.Series(1), 5 * digest.MAX_SAMPLES
    for k in range(count):
        series.add(({777: 50.0, 9001: -50.0, 12_000: np.nan}.get(k, 0.0),))
    lows, highs = series.ranges()
    assert len(lows) * series.stride == count and len(lows) <= digest.MAX_SAMPLES
    assert np.flatnonzero(highs).tolist() == [777 // series.stride]
    assert np.flatnonzero(lows).tolist() == [9001 // series.stride]


def test_a_merged_map_coarsens_to_stay_within_its_limit():
    rng, merged = np.random.default_rng(0), MergedMap(0.01, limit=5000)
    for tile in range(30):
        merged.add(rng.random((10_000, 3)) * (1, 1, 0) + (tile, 0, 0))
    points = merged.points()
    assert 1500 < len(points) <= 5000 and np.ptp(points[:, 0]) > 29.5
