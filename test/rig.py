"""A pipeline with ROOM as its map, and a robot around it, driven from one thread."""

import numpy as np
from layouts import cloud_message
from live import ROOM, SCAN, TRUTH
from scenes import assert_near, pose, room, seen_from

from icp_registration.geometry import se3
from icp_registration.options.node import PipelineOptions
from icp_registration.options.spec import specs
from icp_registration.options.tracking import TrackerOptions
from icp_registration.ros import messages
from icp_registration.tracking.frames import Edge
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.outcome import BasePose
from icp_registration.tracking.pipeline import Pipeline

MOUNT = pose(0.3, 0, 1.0, yaw=90)
BASE = TRUTH @ se3.inverse(MOUNT)
DRIFT = pose(0.2, 0.1, yaw=2)
NOTHING = np.empty((0, 3))
WORLD = room(seed=1)


class Rig:
    """Like the node, it hears its own edges."""

    def __init__(self, reference=ROOM, **options):
        self.warnings = []
        frames = {name: options.pop(name) for name in options.keys() & specs(PipelineOptions)}
        groups = TrackerOptions().updated(**options), PipelineOptions().updated(**frames)
        self.pipeline = Pipeline(*groups, self.warnings.append, now=0.0)
        if isinstance(reference, np.ndarray):
            reference = cloud_message(reference, "map")
        if reference is not None:
            self.pipeline.add_reference(reference)

    def tell(self, parent, child, transform, time=None):
        edge = Edge.from_matrix(parent, child, stamp(time or 0), transform)
        self.pipeline.add_transforms(messages.transforms(edge), static=time is None)

    def drive(self, time, odometry_frame="odom"):
        self.tell("base_link", "lidar", MOUNT)
        self.tell(odometry_frame, "base_link", se3.inverse(DRIFT) @ BASE, time)

    def scan(self, time, points=SCAN, frame="lidar"):
        return self.send(cloud_message(points, frame, stamp(time)), time)

    def scan_from(self, time, sensor):
        return self.scan(time, seen_from(sensor, WORLD))

    def send(self, message, now):
        outcome = self.pipeline.add_scan(message, now)
        if outcome.edge:
            self.pipeline.add_transforms(messages.transforms(outcome.edge), static=False)
        return outcome


def stamp(time):
    return round(time * SECOND)


def click(transform, frame="map", time=0):
    """An initial pose with the covariance left zero."""
    return messages.pose(BasePose("", transform, np.zeros((6, 6))), frame, stamp(time))


def assert_edge(edge, parent, child, time, transform):
    assert edge[:3] == (parent, child, stamp(time))
    assert_near(edge.matrix(), transform, 0.02, 0.2)
