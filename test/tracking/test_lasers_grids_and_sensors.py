"""References other than a cloud on a topic, and LaserScans as the source."""

import numpy as np
import pytest
from flatland import GRID, RESOLUTION, grid_message, laser_message
from layouts import cloud_message
from live import ROOM, SCAN, TRUTH
from PIL import Image
from rig import WORLD, Rig, assert_edge, click, stamp
from scenes import assert_near, pose, seen_from

import icp_registration as icp
from icp_registration.geometry import se3
from icp_registration.io import laserscan, occupancy, pointcloud2

YAML = """\
image: m.png
resolution: 0.05
origin: [1, 2, 0.5]
occupied_thresh: 0.65
free_thresh: 0.196
"""


def test_rays_that_measured_nothing_become_nan():
    message = laser_message(np.eye(4), 0)
    message.ranges = [1.0, np.inf, -np.inf, np.nan, 0.0, 0.01, message.range_max, 2.0]
    message.angle_min, message.angle_increment = np.pi / 2, -np.pi / 14
    points = laserscan.decode(message).points
    np.testing.assert_allclose(points[[0, 7]], [[0, 1, 0], [2, 0, 0]], atol=1e-6)
    assert np.isnan(points[1:7]).all()
    message.angle_increment = np.nan
    with pytest.raises(ValueError, match="apart"):
        laserscan.decode(message)


@pytest.mark.parametrize("mount", [pose(0.1, 0, 0.3, yaw=90), pose(0.1, 0, 0.3, roll=180)])
@pytest.mark.parametrize("options", [{}, {"time_field": "ray_time"}], ids=str)
def test_a_laser_is_found_in_a_grid_and_stays_level_on_tilting_odometry(mount, options):
    rig, drift = Rig(grid_message(), **options), pose(4, 5, yaw=100)
    rig.tell("base_link", "laser", mount)
    for step in range(8):
        base, time = pose(6 + 0.1 * step, 3, yaw=120 + 2 * step), 4 + step / 5
        tilt = pose(z=0.01 * step, pitch=0.3 * step)
        rig.tell("odom", "base_link", se3.inverse(drift) @ base @ tilt, time)
        message = laser_message(base @ mount, stamp(time))
        message.time_increment = 2e-5
        outcome = rig.send(message, time)
        assert outcome.result.accepted == (step >= 2), outcome.reason
    assert ("ray_time" in outcome.deskew) == bool(options)
    assert_near(outcome.edge.matrix(), drift, 0.06, 0.5)
    np.testing.assert_allclose(outcome.edge.matrix()[2], [0, 0, 1, 0], atol=1e-9)
    assert len(pointcloud2.decode(outcome.aligned())) == len(message.ranges)


@pytest.mark.parametrize("has_map", [True, False])
@pytest.mark.parametrize(
    "first, last, note",
    [
        (0, 0.2, "rays first to last, from the stamp on"),
        (0.2, 0, "rays last to first, from the stamp on"),
        (0, -0.2, "rays last to first, up to the stamp"),
        (0, 0, "off until"),
    ],
)
def test_turns_show_when_a_laser_measures_its_rays(first, last, note, has_map):
    """`first` and `last` are the true times of the first and last ray, after the stamp."""

    def at(time):
        return pose(6 + 0.1 * time, 3.5, yaw=20 * (1 - np.cos(1.5 * max(time - 1, 0))))

    rig = Rig(grid_message() if has_map else None, odometry=not has_map)
    rig.pipeline.add_initial_pose(click(at(0), "map" if has_map else "icp_odom"))
    for time in np.arange(-0.4, 8, 0.05):
        rig.tell("odom", "laser", at(time), 10 + time)
    for time in np.arange(0, 6.3, 0.2):
        poses = [at(time + offset) for offset in np.linspace(first, last, 360)]
        message = laser_message(poses, stamp(10 + time))
        message.time_increment = 0.2 / 360
        outcome = rig.send(message, 10 + time)
    if has_map and first > last:
        note, time = "rays last to first, around the stamp", time + (first + last) / 2
    assert outcome.deskew.startswith(note)
    assert_near(outcome.pose.transform, at(time), 0.05, 1)  # Half a sweep turns by 3°.


def test_deskew_keeps_a_slightly_tilted_laser_flat_without_odometry():
    rig = Rig(None, odometry=True, time_field="ray_time")
    rig.tell("base_link", "laser", pose(z=0.2, roll=0.2, pitch=0.3))
    for step in range(8):
        moved = pose(0.1 * step, yaw=2 * step)
        message = laser_message(pose(6, 3) @ moved, stamp(4 + step / 5))
        message.time_increment = 2e-5
        outcome = rig.send(message, 4)
        assert not outcome.cloud.points[:, 2].any()
        assert_near(outcome.pose.transform, moved, 0.04, 0.5)


def test_a_click_starts_a_laser_at_once_and_odometry_needs_no_grid():
    located, alone = Rig(grid_message()), Rig(None, odometry=True)
    located.pipeline.add_initial_pose(click(pose(6.6, 3.5, yaw=20)))
    for step in range(10):
        moved = pose(0.1 * step, yaw=2 * step)
        message = laser_message(pose(6, 3) @ moved, stamp(step / 5))
        assert_near(located.send(message, 4).pose.transform, pose(6, 3) @ moved, 0.04, 0.5)
        assert_near(alone.send(message, 4).pose.transform, moved, 0.04, 0.5)


def test_a_3d_scan_is_refused_against_a_grid():
    with pytest.raises(ValueError, match="it is 3D"):
        Rig(grid_message()).scan(4)


def test_a_grid_is_indexed_once_and_a_broken_one_is_refused():
    pipeline, short, flat, empty = Rig(grid_message()).pipeline, *(grid_message() for _ in range(3))
    assert pipeline.add_reference(grid_message()) is None
    assert pipeline.reference.index.voxel_size == pytest.approx(2 * RESOLUTION)
    short.info.width += 1
    flat.info.resolution = 0.0
    empty.data = [0] * len(empty.data)
    for message, words in (short, "cells, not"), (flat, "resolution"), (empty, "0 occupied"):
        with pytest.raises(ValueError, match=words):
            pipeline.add_reference(message)
    assert pipeline.add_reference(cloud_message(ROOM, "map"))


def test_a_thick_wall_becomes_its_centre_line():
    cells = np.zeros((20, 60), np.int8)
    cells[8:11] = 100
    points = occupancy.decode(grid_message(cells)).cloud.points
    np.testing.assert_allclose(points[:, 1], 9.5 * RESOLUTION, atol=1e-6)


@pytest.mark.parametrize(
    "extra, shades",
    [
        ("", (0, 254, 205)),
        ("negate: 1", (255, 1, 100)),
        ("mode: raw", (100, 0, 255)),
        ("", np.uint16([500, 65000, 40000])),
    ],
)
def test_a_map_server_file_gives_what_its_message_would(tmp_path, extra, shades):
    shades = shades if isinstance(shades, np.ndarray) else np.uint8(shades)
    pixels = shades[np.select([GRID == 100, GRID == 0], [0, 1], 2)]
    Image.fromarray(pixels[::-1]).save(tmp_path / "m.png")
    (tmp_path / "m.yaml").write_text(YAML + extra)
    origin = se3.from_xyz_rpy([1, 2, 0, 0, 0, 0.5])
    expected = se3.apply(origin, occupancy.decode(grid_message()).cloud.points)
    found = occupancy.read_map(tmp_path / "m.yaml").cloud.points
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "text, words",
    [
        (YAML, "m.png"),
        ("resolution: 1", "needs the key 'origin'"),
        ("[", "not a usable"),
        ("words", "no keys"),
        (YAML + "mode: fancy", "mode must be"),
        (YAML + "#" * 70_000, "larger than"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_a_broken_map_file_is_named(tmp_path, text, words):
    if text:
        (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"(?s)m.yaml.*{words}"):
        Rig(tmp_path / "m.yaml")


def test_a_cloud_file_is_read_once_into_the_named_frame(tmp_path):
    icp.write_cloud(tmp_path / "room.pcd", ROOM)
    rig = Rig(tmp_path / "room.pcd", reference_frame="site")
    assert rig.pipeline.add_reference(str(tmp_path / "room.pcd")) is None
    assert_edge(rig.scan(4).edge, "site", "lidar", 4, TRUTH)


def top_at(time):
    return pose(-3 + 4 * (time - 4), 0, 1.5, yaw=40 * (time - 4))


def top_cloud(time, frame="top"):
    return cloud_message(seen_from(top_at(time), ROOM), frame, stamp(time))


def test_a_second_sensor_on_a_moving_robot_is_paired_by_stamp():
    rig, side = Rig(None), pose(0.1, 0.6, -0.4, pitch=30, yaw=90)
    rig.tell("base_link", "top", pose(z=1.5))
    rig.tell("base_link", "lidar", pose(z=1.5) @ side @ pose(0.1, yaw=5))
    indexed = [rig.pipeline.add_reference(top_cloud(4 + k / 10)) for k in range(6)]
    assert [bool(item) for item in indexed] == [True] * 2 + [False] * 4
    sizes = set()
    for time in 4.2, 4.3, 4.5:
        rig.tell("odom", "base_link", top_at(time), time)
        outcome = rig.scan(time + 0.004, seen_from(top_at(time) @ side, WORLD))
        assert_edge(outcome.edge, "top", "lidar_aligned", time + 0.004, side)
        assert outcome.pose.frame == "lidar"
        sizes.add(outcome.result.voxel_size)
    assert len(sizes) == 1 and rig.pipeline.reference_mode == "live"
    early = cloud_message(SCAN, stamp=stamp(4.6))
    assert rig.pipeline.awaits_partner(early)
    rig.pipeline.add_reference(top_cloud(4.6))
    assert not rig.pipeline.awaits_partner(early)
    with pytest.raises(ValueError, match=r"live reference is 2\.40 s from it"):
        rig.scan(7)


@pytest.mark.parametrize(
    "frame, period, mode, live",
    [
        ("top", 0.1, "map", False),
        ("top", 1.0, "auto", False),
        ("map", 0.1, "auto", False),
        ("map", 1.0, "live", True),
    ],
)
def test_when_a_changing_reference_counts_as_live(frame, period, mode, live):
    pipeline = Rig(None, reference_mode=mode).pipeline
    for k in range(4):
        pipeline.add_reference(top_cloud(4 + k * period, frame))
    assert pipeline.references.live == live


def test_one_cloud_sent_again_and_again_is_a_map():
    pipeline = Rig(None).pipeline
    for k in range(5):
        pipeline.add_reference(cloud_message(ROOM, "top", stamp(k / 10)))
    assert pipeline.reference_mode == "map"
