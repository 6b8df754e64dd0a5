"""One recording gives one trajectory however it is stored, and as much of it as can be read."""

import itertools
import shutil
import sqlite3

import numpy as np
import pytest
import recordings as rec
from recordings import replay
from scenes import assert_near

from icp_registration.geometry import se3
from icp_registration.io.bags import codec

IN_MAP = "--reference-topic", "map_cloud"
STORAGE = {
    "db3": lambda p, items: rec.write_ros2(p, items, "SQLITE3"),
    "bare db3": lambda p, items: rec.write_bare(p, items, "SQLITE3"),
    "bare mcap": lambda p, items: rec.write_bare(p, items, "MCAP"),
    "metadata.yaml": lambda p, items: rec.write_ros2(p, items) / "metadata.yaml",
    "three db3 parts": lambda p, items: rec.write_split(p, items, "SQLITE3"),
    "three mcap parts": lambda p, items: rec.write_split(p, items, "MCAP"),
    "zstd chunks": lambda p, items: rec.write_ros2(p, items, "MCAP", "STORAGE"),
    "zstd file": lambda p, items: rec.write_ros2(p, items, "SQLITE3", "FILE"),
    "zstd messages": lambda p, items: rec.write_ros2(p, items, "SQLITE3", "MESSAGE"),
    "lz4 chunks": lambda p, items: rec.write_mcap(p, items, compression="LZ4"),
    "no chunks": lambda p, items: rec.write_mcap(p, items, use_chunking=False),
    "no statistics": lambda p, items: rec.write_mcap(p, items, use_statistics=False),
    "ROS 1 in mcap": lambda p, items: rec.write_mcap(p, items, ros1=True),
    "ROS 1": rec.write_ros1,
    "ROS 1 lz4": lambda p, items: rec.write_ros1(p, items, "LZ4"),
    "ROS 1 topic by topic": lambda p, items: rec.write_ros1(p, sorted(items, key=lambda i: i[0])),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    run = replay(rec.write_ros2(folder / "bag", rec.robot()), folder / "run", *IN_MAP)
    run.assert_follows(rec.base_pose, range(12))
    return run.trajectory


@pytest.mark.parametrize("storage", STORAGE)
def test_every_storage_gives_the_same_trajectory(tmp_path, expected, storage):
    (tmp_path / "plain").mkdir()
    bag = STORAGE[storage](tmp_path / "plain" / "bag", rec.robot()).relative_to(tmp_path / "plain")
    awkward = (tmp_path / "plain").rename(tmp_path / "a?b #1%20")
    run = replay(awkward / bag, tmp_path / "run", *IN_MAP)
    assert (run.status, run.errors, run.trajectory) == (0, "", expected)


def test_the_thread_count_changes_nothing(tmp_path, expected):
    bag = rec.write_ros2(tmp_path / "bag", rec.robot())
    assert replay(bag, tmp_path / "run", *IN_MAP, "--threads=3").trajectory == expected


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_start_in_the_last_part_has_the_map_and_mount_of_the_first(tmp_path, storage):
    bag = rec.write_split(tmp_path / "bag", rec.robot(30), storage)
    run = replay(bag, tmp_path / "run", *IN_MAP, "--start=2.3", "--end=2.8")
    run.assert_follows(rec.base_pose, range(23, 28))


def test_a_map_and_mount_that_were_recorded_late_hold_from_the_start(tmp_path, expected):
    once = "/map_cloud", "/tf_static"
    items = [(topic, rec.stamp(99) if topic in once else t, m) for topic, t, m in rec.robot()]
    bag = rec.write_split(tmp_path / "bag", sorted(items, key=lambda item: item[1]), "MCAP")
    assert replay(bag, tmp_path / "run", *IN_MAP).trajectory == expected


def test_a_robot_in_a_namespace_gets_its_own_tf(tmp_path, expected):
    items = [("/one" + topic, time, message) for topic, time, message in rec.robot()]
    rival = rec.transform("base_link", "lidar", rec.START, np.eye(4))
    bag = rec.write_ros2(tmp_path / "bag", [("/two/tf_static", rec.START, rival), *items])
    assert replay(bag, tmp_path / "run", "--reference-topic=/one/map_cloud").trajectory == expected


def test_a_missing_part_and_a_lone_part_are_pointed_out(tmp_path):
    bag = rec.write_split(tmp_path / "bag", rec.scans_only(9), "MCAP")
    assert "one of 3 parts" in replay(bag / "drive_10.mcap", tmp_path / "one").errors
    (bag / "drive_10.mcap").unlink()
    run = replay(bag, tmp_path / "two")
    assert "drive_10.mcap is missing" in run.errors and len(run.scans) == 6


def test_two_recordings_in_one_folder_are_not_joined(tmp_path):
    for name in "monday.mcap", "tuesday.mcap":
        rec.write_mcap(tmp_path / name, rec.scans_only(2))
    run = replay(tmp_path, tmp_path / "run")
    assert run.status == 2 and "monday.mcap, tuesday.mcap" in run.errors


@pytest.mark.parametrize("storage", ["bare db3", "lz4 chunks", "no chunks", "ROS 1", "ROS 1 lz4"])
def test_a_truncated_bag_gives_what_it_still_holds(tmp_path, expected, storage):
    file = STORAGE[storage](tmp_path / "bag", rec.robot())
    file.write_bytes(file.read_bytes()[:-250_000])
    run = replay(file, tmp_path / "run", *IN_MAP)
    assert run.status == 0 and "truncated" in run.errors and "truncated" in run.text("report.html")
    assert 5 <= len(run.trajectory) < 12
    assert run.trajectory[:-1] == expected[: len(run.trajectory) - 1]


@pytest.mark.parametrize("storage", ["bare db3", "lz4 chunks", "no chunks", "ROS 1"])
def test_damage_anywhere_ends_in_a_result_or_a_message(tmp_path, storage):
    file = STORAGE[storage](tmp_path / "bag", rec.scans_only(3))
    intact, rng = file.read_bytes(), np.random.default_rng(0)
    for place in [*rng.integers(8, 600, 5), *rng.integers(-900, -30, 5), len(intact) // 2]:
        file.write_bytes(intact[:place] + b"\xff" * 24 + intact[place + 24 :])
        run = replay(file, tmp_path / "run", "--overwrite")
        assert "icp: error:" in run.errors if run.status == 2 else 1 <= len(run.scans) <= 3


def test_messages_that_a_crash_left_in_the_write_ahead_log_are_read(tmp_path):
    items = rec.scans_only(4)
    file, crashed = rec.write_bare(tmp_path / "bag", items[:2], "SQLITE3"), tmp_path / "crashed"
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode = WAL")
    rows = [(time, codec.encode(message)) for _, time, message in items[2:]]
    database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)
    database.commit()
    shutil.copytree(file.parent, crashed)
    database.close()
    assert len(replay(crashed, tmp_path / "run").trajectory) == 4


def test_bad_scans_are_listed_and_the_rest_go_on(tmp_path):
    items = rec.scans_only(9)
    items[3] = *items[3][:2], b"\0\1\0\0rubbish"
    items[4][2].data = items[4][2].data[:100]
    run = replay(rec.write_ros2(tmp_path / "bag", items), tmp_path / "run")
    run.assert_follows(
        lambda k: se3.inverse(rec.sensor_pose(0)) @ rec.sensor_pose(k), [0, 1, 2, 5, 6, 7, 8]
    )
    assert [scan["state"] for scan in run.scans[2:6]] == ["tracking", *["refused"] * 2, "tracking"]
    assert "damaged" in run.scans[3]["reason"] and "truncated" in run.scans[4]["reason"]
    assert "<td>3–4</td>" in run.text("report.html") and "7 of 9" in run.printed


def test_a_second_sensor_is_paired_by_stamp_from_the_first_scan(tmp_path):
    between = rec.pose(0.2, 0.1, 0.05, yaw=3)
    items = rec.scans_only(8, "top")
    for k in range(8):
        side = rec.cloud(rec.scan(k).transformed(se3.inverse(between)), "side", rec.stamp(k))
        items.append(("/side", rec.stamp(k), side))
    bag = rec.write_ros2(tmp_path / "bag", sorted(items, key=lambda item: item[1]))
    run = replay(bag, tmp_path / "run", "--reference-topic=/points")
    run.assert_follows(lambda _: between, range(8), 0.01)


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "choose with --source-topic from /map_cloud (1 × sensor_msgs/msg/PointCloud2), /poi"),
        (["--source-topic=/tf"], "no PointCloud2 or LaserScan on /tf. It holds /map_cloud"),
        (["--reference-topic=/map"], "no PointCloud2 or OccupancyGrid on /map. It holds"),
        ([*IN_MAP, "--source-topic=map_cloud"], "besides the reference"),
        ([*IN_MAP, "--start=1700000000"], "lasts only 0.2 s"),
        ([*IN_MAP, "--start=2", "--end=1"], "before --end"),
        ([*IN_MAP, "--start=nan"], "before --end"),
        ([*IN_MAP, "--end=0.01"], "no scan between"),
        ([*IN_MAP, "--rate=5"], "its own stamps"),
        ([*IN_MAP, "--reference=a.pcd"], "not both"),
        ([*IN_MAP, "--voxel-size=-1"], "voxel_size must be"),
        ([*IN_MAP, "--save-map=map.png"], "unknown cloud format"),
        (["--source-topic=points", "--reference=absent.pcd"], "absent.pcd: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, flags, words):
    run = replay(rec.write_ros2(tmp_path / "bag", rec.robot(2)), tmp_path / "run", *flags)
    assert run.status == 2 and words in run.errors and run.errors.count("\n") == 1
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.parametrize(
    "name, topic, scans",
    [
        ("bags/ouster_os1_ros1profile.mcap", "/os1_cloud_node/points", 2),
        ("bags/luminar_ros1.bag", "/luminar_pointcloud", 5),
        ("bags/sick_lms1xx_ros1.bag", "/sick_lms_1xx/scan", 89),
        ("bags/sick_lms1xx_ros1.bag", "/cloud", 89),
    ],
)
def test_real_bags_replay(tmp_path, data, name, topic, scans):
    run = replay(data / name, tmp_path, "--source-topic", topic)
    assert len(run.scans) == scans and len(run.trajectory) >= 0.95 * scans, run.printed


@pytest.fixture(scope="module")
def turtlebot(tmp_path_factory, data):
    """Its runs without and with the map."""
    folder, out = data / "bag_turtlebot_2d_map", tmp_path_factory.mktemp("turtlebot")
    bag, grid = folder / "macfirst_floor_take_2", folder / "mac_1st_floor_9_23.yaml"
    return replay(bag, out / "a"), replay(bag, out / "b", "--reference", grid)


def test_the_turtlebots_bag_replays_without_and_with_its_map(turtlebot):
    assert [(run.status, len(run.scans)) for run in turtlebot] == [(0, 357)] * 2


def test_the_turtlebots_odometry_agrees_with_its_place_in_the_map(turtlebot):
    free, mapped = (run.poses for run in turtlebot)
    stamps = [stamp for stamp in free if stamp in mapped]
    T_map_start = mapped[stamps[0]] @ se3.inverse(free[stamps[0]])
    assert stamps[-1] - stamps[0] > 45e9 and len(stamps) > 0.95 * 357
    # This laser's sweeps end at their stamps, and a pose in the map is that of a sweep's middle.
    for before, stamp in itertools.pairwise(stamps):
        if stamp - before < 0.3e9:
            middle = se3.interpolate(free[before], free[stamp], 0.5)
            assert_near(T_map_start @ middle, mapped[stamp], 0.25, 5)


@pytest.mark.parametrize(
    "name, words",
    [
        ("ouster_packets_only_ros1.bag", "/os_node0/lidar_packets (32 × "),
        ("velodyne_packets_only_ros2", "the sensor's driver"),
        ("pointcloud2_step26.cdr", "is not an MCAP, SQLite or ROS 1"),
    ],
)
def test_real_files_without_clouds_say_what_they_are(tmp_path, data, name, words):
    run = replay(data / "bags" / name, tmp_path / "run")
    assert run.status == 2 and words in run.errors and not run.folder.exists()
