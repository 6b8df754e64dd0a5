"""A TurtleBot's bag, played over DDS at its own pace to the node with no parameter but the clock.

    .venv/bin/python benchmarks/turtlebot.py [SECONDS]

The map goes out on `map` as map_server would send it. The figure is the share of scan points that
lie within 5 cm of an occupied cell's centre when TF, as a consumer sees it, places them.
"""

import contextlib
import sys
import time
from dataclasses import dataclass

import numpy as np
import yaml
from cases import DATA
from nav_msgs.msg import OccupancyGrid
from PIL import Image
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock
from scipy.spatial import cKDTree
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from icp_registration.geometry import se3
from icp_registration.io import laserscan
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.tracking.frames import Edge, FrameBuffer, FrameError
from icp_registration.tracking.headers import SECOND, frame_of, stamp_of

FOLDER = DATA / "bag_turtlebot_2d_map"
MAP = FOLDER / "mac_1st_floor_9_23.yaml"
TOPICS = {
    "/scan": (LaserScan, qos.STREAM),
    "/tf": (TFMessage, qos.TF),
    "/tf_static": (TFMessage, qos.TF_STATIC),
}
TOLERANCE = SECOND // 2


@dataclass
class Figures:
    scans: int
    accepted: int
    first: int
    """The number of the first scan for which there was map → odom."""
    longest_gap: float
    """Seconds between two of those edges, from then to the last scan."""
    near: float


def recorded(seconds):
    """The bag's (time, topic, message), for its first `seconds`."""
    with Reader(FOLDER / "macfirst_floor_take_2") as bag:
        return [
            (at, connection.topic, deserialize_message(bytes(raw), TOPICS[connection.topic][0]))
            for connection, at, raw in bag.messages()
            if connection.topic in TOPICS and at - bag.start_time < seconds * SECOND
        ]


def grid():
    """The map as a message, and the centres of its occupied cells."""
    description = yaml.safe_load(MAP.read_text())
    darkness = 1 - np.asarray(Image.open(FOLDER / description["image"]))[::-1] / 255
    occupied = darkness > description["occupied_thresh"]
    cells = np.select([occupied, darkness < description["free_thresh"]], [100, 0], -1)
    message = OccupancyGrid(header=messages.header("map", 0), data=cells.ravel().tolist())
    info, corner = message.info, description["origin"][:2]
    (info.height, info.width), info.resolution = cells.shape, description["resolution"]
    info.origin.position.x, info.origin.position.y = corner
    return message, (np.argwhere(occupied)[:, ::-1] + 0.5) * info.resolution + corner


def play(client, bag, the_map, speed):
    publishers = {
        t: client.node.create_publisher(kind, t, profile) for t, (kind, profile) in TOPICS.items()
    }
    clock = client.node.create_publisher(Clock, "/clock", 1)
    client.node.create_publisher(OccupancyGrid, "map", qos.LATCHED).publish(the_map)
    client.wait_for_node()
    client.wait(lambda: client.count("references"), "the map to be indexed")
    client.wait(publishers["/scan"].get_subscription_count, "a subscriber to /scan")
    client.listen(1)
    started = time.monotonic()
    for at, topic, message in bag:
        client.listen(started + (at - bag[0][0]) / SECOND / speed - time.monotonic())
        clock.publish(Clock(clock=messages.header("", at).stamp))
        publishers[topic].publish(message)
    client.listen(1)


def after_odometry(bag):
    """With each scan held back, as by a node that waits for the odometry of its instant."""
    return sorted(bag, key=lambda item: item[0] + SECOND // 4 * (item[1] == "/scan"))


def measured(bag, edges, cells, accepted):
    scans = [message for _, topic, message in bag if topic == "/scan"]
    ours = {edge.stamp - TOLERANCE: edge for edge in edges if edge[:2] == ("map", "odom")}
    stamps, frames, tree, near = sorted(ours), FrameBuffer(), cKDTree(cells), []
    for _, topic, message in after_odometry(bag):
        if topic != "/scan":
            for edge in map(Edge.from_message, message.transforms):
                frames.add(edge, static=topic == "/tf_static")
        elif known := [stamp for stamp in stamps if stamp <= stamp_of(message)]:
            with contextlib.suppress(FrameError):
                in_odom = frames.lookup("odom", frame_of(message), stamp_of(message))
                points = se3.apply(
                    ours[known[-1]].matrix() @ in_odom, laserscan.decode(message).points
                )
                near.append(tree.query(points[np.isfinite(points[:, 0]), :2])[0] <= 0.05)
    first = sum(stamp_of(scan) < stamps[0] for scan in scans)
    gap = np.diff([*stamps, stamp_of(scans[-1])]).max() / SECOND
    return Figures(len(scans), accepted, first, float(gap), float(np.concatenate(near).mean()))


def run(seconds=np.inf, speed=1.0):
    (the_map, cells), bag = grid(), recorded(seconds)
    with (
        sandbox.private_domain(),
        ros_context([]),
        sandbox.running(sandbox.node_command(use_sim_time=True)) as node,
        contextlib.closing(Client(node)) as client,
    ):
        play(client, bag, the_map, speed)
        return measured(bag, client.edges, cells, client.count("accepted"))


if __name__ == "__main__":
    figures = run(*map(float, sys.argv[1:2]))
    print(
        f"{figures.accepted} of {figures.scans} scans accepted; map → odom from scan"
        f" {figures.first} on, with gaps of {figures.longest_gap:.2f} s at most;"
        f" {figures.near:.1%} of the points within 5 cm of an occupied cell"
    )
