"""A long, seeded run of the node over DDS, with everything that goes wrong on a robot.

    .venv/bin/python benchmarks/soak.py [SCANS [SEED]]

Between good scans come malformed, blind and late ones, bursts, new maps, parameter changes, clock
jumps and restarts of the publisher. The exit status is 1 if a scan is not accounted for, a pose
is wrong, or the node's memory has grown by a tenth over the run's second half. Linux only.
"""

import collections
import contextlib
import re
import sys
from pathlib import Path

import numpy as np

from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import pointcloud2
from icp_registration.ros import messages, qos, sandbox
from icp_registration.ros.client import Client
from icp_registration.ros.process import ros_context
from icp_registration.simulation import Lidar, warehouse
from icp_registration.tracking.headers import SECOND

PLACES = 60
PERIOD = SECOND // 10
ENDS = "processed", "dropped", "refused"
PARAMETERS = {
    "voxel_size": [0.0, 0.3, 0.4, -1.0],
    "max_points": [1000, 3000],
    "method": ["auto", "point_to_plane", "fastest"],
    "deskew": [True, False],
    "publish_tf": [True, False],
}


class Soak:
    def __init__(self, client, seed):
        self.client, self.rng, self.scene = client, np.random.default_rng(seed), warehouse()
        ways = 1 - np.cos(2 * np.pi * np.arange(PLACES) / PLACES)
        self.truths = [self.scene.route(way) for way in ways]
        lidar = Lidar(16, 360)
        self.scans = [Cloud(lidar.scan(self.scene, truth).points) for truth in self.truths]
        self.sent, self.stamp, self.wrong, self.expected = 0, 10**6 * SECOND, 0, {}
        self.events = collections.Counter()
        self.maps = client.publisher("reference_cloud", qos.LATCHED)
        self.source = client.publisher("source_cloud")
        self.new_map()
        client.wait(lambda: client.count("references"), "the map to be indexed")

    def run(self, scans, calm):
        """Until so many scans have gone out, with an upset after `calm` good ones on average."""
        upsets = [self.malformed, self.blind, self.late, self.burst, self.new_map, self.bad_map]
        upsets += [self.new_parameter, self.clock_jump, self.restart]
        while self.sent < scans:
            for upset in self.rng.permutation(upsets):
                for _ in range(self.rng.integers(2 * calm + 1)):
                    self.send(self.next_scan())
                    self.settle()
                self.events[upset.__name__] += 1
                upset()
                self.settle()

    def next_scan(self, cloud=None):
        self.stamp += PERIOD
        place = self.sent % PLACES
        self.expected[self.stamp] = self.truths[place]
        return messages.cloud(pointcloud2.encode(cloud or self.scans[place]), "lidar", self.stamp)

    def send(self, message):
        self.sent += 1
        self.source.publish(message)

    def settle(self):
        client = self.client
        client.wait(lambda: sum(map(client.count, ENDS)) >= self.sent, "every scan's end", 120)
        for stamp, found in client.poses.items():
            self.wrong += np.linalg.norm(found[:3, 3] - self.expected[stamp][:3, 3]) > 0.3
        client.poses.clear()
        del client.statuses[:-1], client.edges[:]

    def malformed(self):
        message = self.next_scan()
        message.data = message.data[: self.rng.integers(len(message.data))]
        self.send(message)

    def blind(self):
        self.send(self.next_scan(Cloud(np.full((500, 3), self.rng.choice([0, np.nan, np.inf])))))

    def late(self):
        early = self.next_scan()
        self.send(self.next_scan())
        self.send(early)

    def burst(self):
        for message in [self.next_scan() for _ in range(4)]:
            self.send(message)

    def new_map(self):
        points = self.scene.map(0.25, 0.01, self.rng.integers(1 << 30))
        self.maps.publish(messages.cloud(pointcloud2.encode(Cloud(points)), "map", self.stamp))

    def bad_map(self):
        self.maps.publish(messages.cloud(pointcloud2.encode(Cloud(np.zeros((9, 3)))), "map", 0))

    def new_parameter(self):
        name = str(self.rng.choice(list(PARAMETERS)))
        self.client.set(**{name: self.rng.choice(PARAMETERS[name]).item()})

    def clock_jump(self):
        # The odd nanoseconds keep new stamps apart from those that were used before the jump.
        self.stamp += int(self.rng.choice([-50, -3, 5, 1000])) * SECOND + 1

    def restart(self):
        self.client.node.destroy_publisher(self.source)
        self.source = self.client.publisher("source_cloud")
        self.client.listen(0.3)  # Jazzy cannot ask whether the node has found the publisher too.


def megabytes(process, kind="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{kind}:\s*(\d+)", status)[1]) // 1024


def soak(scans, seed=0, calm=20, log=None):
    """The node's counters at the end, with `sent`, `wrong` and its memory along the way."""
    start = se3.to_xyz_rpy(warehouse().route(1)).tolist()
    with (
        sandbox.private_domain(),
        ros_context([]),
        sandbox.running(sandbox.node_command(initial_pose=start), log) as node,
        contextlib.closing(Client(node)) as client,
    ):
        client.wait_for_node()
        run, memory = Soak(client, seed), []
        for tenth in range(1, 11):
            run.run(scans * tenth // 10, calm)
            memory.append(megabytes(node))
        counts = {key: client.count(key) for key in ("received", "accepted", *ENDS)}
    figures = {"sent": run.sent, "wrong": int(run.wrong), "megabytes": memory}
    return counts | figures | {"exit": node.returncode, "upsets": run.events.total()}


def is_sound(figures):
    counted = figures["sent"] == figures["received"] == sum(figures[end] for end in ENDS)
    return counted and not figures["wrong"] and figures["exit"] == 0


if __name__ == "__main__":
    figures = soak(*map(int, sys.argv[1:] or [20_000]))
    print(figures)
    grown = max(figures["megabytes"][5:]) > 1.1 * max(figures["megabytes"][:5])
    sys.exit(grown or not is_sound(figures))
