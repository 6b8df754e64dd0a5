"""The real node as a process on a private domain, with a client beside it."""

import contextlib
import itertools
import tempfile
from pathlib import Path

from conftest import missing
from layouts import cloud_message
from scenes import pose, room, seen_from

try:
    from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
    from sensor_msgs.msg import PointCloud2

    from icp_registration.ros import qos, sandbox
    from icp_registration.ros.client import Client
    from icp_registration.ros.process import ros_context
except ImportError as error:
    missing(f"ROS 2 ({error})")

TRUTH = pose(0.3, -0.2, 0.1, yaw=4)
ROOM = room(seed=0)
SCAN = seen_from(TRUTH, room(seed=1))
PERIOD = 10**8


def profile(reliable=True, latched=False, depth=5):
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class Bench(Client):
    def __init__(self, stack):
        super().__init__()
        self._stack = stack
        self._log = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        self._stamps = itertools.count(1_700_000_000 * 10**9 + 1, PERIOD)
        self.source = None

    def start(self, command):
        process = self._stack.enter_context(sandbox.running(command, self._log))
        self.watched.append(process)
        return process

    def start_node(self, **parameters):
        self.process = self.start(sandbox.node_command(**parameters))
        if parameters.get("autostart", True):
            self.wait_for_node()

    def log(self):
        return Path(self._log.name).read_text()

    def stamp(self):
        return next(self._stamps)

    def give_reference(self, points=ROOM):
        """Latch a reference in the frame `map`, and wait until it is indexed."""
        before = self.count("references")
        self.references = self.node.create_publisher(PointCloud2, "reference_cloud", qos.LATCHED)
        self.references.publish(cloud_message(points, "map"))
        self.wait(lambda: self.count("references") > before, "the reference to be indexed")

    def ask(self, message):
        """Send one scan, and return the status that answers it."""
        self.source = self.source or self.publisher("source_cloud")
        before, seen = self.count("processed") + self.count("refused"), len(self.statuses)
        self.source.publish(message)

        def answers():
            later = self.statuses[seen:]
            return [s for s in later if int(s["processed"]) + int(s["refused"]) > before]

        return self.wait(answers, "an answer to the scan")[0]

    def locate(self, points=SCAN, **message_arguments):
        """Send one scan, which must be accepted, and return its pose."""
        stamp = message_arguments.pop("stamp", None) or self.stamp()
        status = self.ask(cloud_message(points, stamp=stamp, **message_arguments))
        assert status["state"] == "tracking", status
        self.wait(lambda: stamp in self.poses, "the pose")
        return self.poses[stamp]

    def collect(self, topic, qos_profile=qos.STREAM, kind=PointCloud2):
        """A list that fills with the topic's messages. The default QoS is RViz's."""
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos_profile)
        self.wait(lambda: self.node.count_publishers(topic), f"a publisher of {topic}")
        self.listen(0.5)  # Jazzy cannot ask whether the publisher has found us too.
        return messages

    def hear(self, words):
        """Wait for a new status whose reason contains `words`."""
        seen = len(self.statuses)
        self.wait(lambda: any(words in s["reason"] for s in self.statuses[seen:]), repr(words))


@contextlib.contextmanager
def bench():
    """Whatever it starts must end with status 0 on Ctrl-C, and print no traceback."""
    with sandbox.private_domain(), ros_context([]), contextlib.ExitStack() as stack:
        client = Bench(stack)
        stack.callback(client.close)
        try:
            with contextlib.ExitStack() as client._stack:
                yield client
        finally:
            print(client.log())
        assert [process.returncode for process in client.watched] == [0] * len(client.watched)
        assert "Traceback" not in client.log()


@contextlib.contextmanager
def localiser(**parameters):
    """A node that has ROOM for its reference."""
    with bench() as client:
        client.start_node(**parameters)
        client.give_reference()
        yield client
