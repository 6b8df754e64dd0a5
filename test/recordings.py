"""Simulated drives as bags of every kind, and `icp replay` on them."""

import contextlib
import csv
import functools
import io
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from scenes import assert_near, pose

import icp_registration as icp
from icp_registration import simulation
from icp_registration.cli.main import main
from icp_registration.geometry import se3
from icp_registration.io import pointcloud2
from icp_registration.io.bags import codec
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.messages import Messages

MESSAGES = Messages(codec.make)
START, PERIOD, DELAY = 1_700_000_000 * 10**9 + 123_456_789, 10**8, 3 * 10**7
"""Scans are recorded DELAY after their stamps."""
SCENE = simulation.warehouse()
MOUNT = pose(0.3, 0, 1.0, yaw=90)
T_MAP_ODOM = pose(-8.2, -6.3, yaw=3)


def stamp(number):
    return START + number * PERIOD


def sensor_pose(number):
    return SCENE.route(0.2 * number)


def base_pose(number):
    return sensor_pose(number) @ se3.inverse(MOUNT)


@functools.cache
def scan(number):
    lidar = simulation.Lidar(beams=16, columns=360)
    return icp.Cloud(lidar.scan(SCENE, sensor_pose(number), number).points)


@functools.cache
def warehouse_map():
    return icp.Cloud(SCENE.map(0.3).astype(np.float32))


def cloud(points, frame, time):
    return MESSAGES.cloud(pointcloud2.encode(points), frame, time)


def transform(parent, child, time, matrix):
    return MESSAGES.transforms(Edge.from_matrix(parent, child, time, matrix))


def scans_only(count=12, frame="lidar"):
    """Each item of a recording is a topic, the time of recording, and a message."""
    return [("/points", stamp(k) + DELAY, cloud(scan(k), frame, stamp(k))) for k in range(count)]


def robot(count=12):
    """Scans and wheel odometry. The map and the sensor's mount come once, at the start."""
    items = [
        ("/map_cloud", START, cloud(warehouse_map(), "map", START)),
        ("/tf_static", START, transform("base_link", "lidar", START, MOUNT)),
        *scans_only(count),
    ]
    for k in range(count + 1):
        wheels = se3.inverse(T_MAP_ODOM) @ base_pose(k) @ pose(0.004 * k)
        items.append(("/tf", stamp(k), transform("odom", "base_link", stamp(k), wheels)))
    return sorted(items, key=lambda item: item[1])


def write_ros2(folder, items, storage="MCAP", compression="NONE"):
    """A message given as bytes is written as a damaged cloud."""
    writer, topics = Writer(folder, version=8, storage_plugin=StoragePlugin[storage]), {}
    writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        for topic, time, message in items:
            is_raw = isinstance(message, bytes)
            if topic not in topics:
                kind = codec.CLOUD if is_raw else message.__msgtype__
                topics[topic] = writer.add_connection(topic, kind, typestore=codec.typestore())
            writer.write(topics[topic], time, message if is_raw else codec.encode(message))
    return folder


def write_bare(folder, items, storage):
    """A bag's file without its metadata.yaml."""
    (write_ros2(folder, items, storage) / "metadata.yaml").unlink()
    return next(folder.iterdir())


def write_split(folder, items, storage, parts=3):
    """Numbered from 9, so that the alphabet would put them in the wrong order."""
    folder.mkdir()
    names = []
    for number, rows in enumerate(np.array_split(np.arange(len(items)), parts), 9):
        file = write_bare(folder / "part", [items[row] for row in rows], storage)
        names.append(f"drive_{number}{file.suffix}")
        file.rename(folder / names[-1])
        file.parent.rmdir()
    listing = f"rosbag2_bagfile_information:\n  relative_file_paths: {names}\n"
    (folder / "metadata.yaml").write_text(listing)
    return folder


def _as_ros1(message):
    return bytes(codec.typestore().cdr_to_ros1(codec.encode(message), message.__msgtype__))


def write_ros1(path, items, compression=None):
    writer, topics = rosbag1.Writer(path), {}
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        for topic, time, message in items:
            if topic not in topics:
                kind = message.__msgtype__
                topics[topic] = writer.add_connection(topic, kind, typestore=codec.typestore())
            writer.write(topics[topic], time, _as_ros1(message))
    return path


def write_mcap(path, items, ros1=False, compression="NONE", **layout):
    """By the format's own library, in small chunks."""
    with path.open("wb") as file:
        writer = McapWriter(file, 50_000, CompressionType[compression], **layout)
        writer.start("ros1" if ros1 else "ros2")
        topics = {}
        for topic, time, message in items:
            if topic not in topics:
                kind = message.__msgtype__.replace("/msg/", "/" if ros1 else "/msg/")
                schema = writer.register_schema(kind, "ros1msg" if ros1 else "ros2msg", b"")
                topics[topic] = writer.register_channel(topic, "ros1" if ros1 else "cdr", schema)
            data = _as_ros1(message) if ros1 else bytes(codec.encode(message))
            writer.add_message(topics[topic], time, data, time)
        writer.finish()
    return path


@dataclass
class Replayed:
    status: int
    printed: str
    errors: str
    folder: Path

    def text(self, name):
        return (self.folder / name).read_text("utf-8")

    @property
    def trajectory(self):
        return self.text("trajectory.tum").splitlines()

    @property
    def scans(self):
        return list(csv.DictReader(io.StringIO(self.text("scans.csv"))))

    @property
    def poses(self):
        """By stamp."""
        rows = [line.split() for line in self.trajectory]
        return {
            int(row[0].replace(".", "")): se3.from_quaternion(*np.split(np.float64(row[1:]), [3]))
            for row in rows
        }

    def assert_follows(self, truth, numbers, metres=0.05):
        assert list(self.poses) == [stamp(k) for k in numbers], self.printed + self.errors
        for k in numbers:
            assert_near(self.poses[stamp(k)], truth(k), metres, 0.5)


def replay(path, folder, *flags):
    """The command in this process, which spares each test the start-up."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    printed, errors = io.StringIO(), io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(errors):
            status = main(["replay", str(path), "--out", str(folder), *map(str, flags)])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return Replayed(status, printed.getvalue(), errors.getvalue(), folder)
