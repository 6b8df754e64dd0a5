"""A ROS 2 bag of what the node would have published, with the recording's own TF."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer

from icp_registration.io.bags import codec
from icp_registration.io.bags.mounts import Mounts
from icp_registration.io.pointcloud2 import Message
from icp_registration.replay.events import Event, Kind
from icp_registration.replay.steps import NOW, Step
from icp_registration.tracking.headers import stamp_of
from icp_registration.tracking.health import Health
from icp_registration.tracking.messages import Messages
from icp_registration.tracking.pipeline import Pipeline
from icp_registration.tracking.references import IndexedReference

_MESSAGES = Messages(codec.make)
_UNLIMITED = interfaces.QosTime(0, 0)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _UNLIMITED,
    _UNLIMITED,
    interfaces.QosLiveliness.AUTOMATIC,
    _UNLIMITED,
    False,
)


class AlignedBag:
    """Each message is recorded at its header's time, so that players keep them in step."""

    def __init__(self, writer: Writer, pipeline: Pipeline) -> None:
        self._writer, self._pipeline, self._health = writer, pipeline, Health()
        self._connections: dict[str, interfaces.Connection] = {}
        self._mounts = Mounts()
        self._mounts_changed = False
        self._shown: IndexedReference | None = None

    def hear(self, event: Event) -> None:
        if event.kind is Kind.TF and event.message.transforms:
            self._write("/tf", event.message, stamp_of(event.message.transforms[0]))
        elif event.kind is Kind.TF_STATIC:
            self._mounts_changed |= self._mounts.add(event.message)

    def add(self, step: Step) -> None:
        self._latch(step.stamp)
        self._health.count("received")
        if outcome := step.outcome:
            frame = outcome.seen.reference_frame
            self._health.record(outcome, NOW, NOW)
            if outcome.edge:
                self._write("/tf", _MESSAGES.transforms(outcome.edge), step.stamp)
            if outcome.pose and outcome.twist:
                located = _MESSAGES.pose(outcome.pose, frame, step.stamp)
                moving = _MESSAGES.odometry(located, outcome.pose.frame, outcome.twist)
                self._write("/pose", located, step.stamp)
                self._write("/odometry", moving, step.stamp)
            if outcome.result.accepted:
                cloud = _MESSAGES.cloud(outcome.aligned(), frame, step.stamp)
                self._write("/aligned_cloud", cloud, step.stamp)
        else:
            self._health.refuse(f"refused a scan: {step.reason}", NOW)
        status = self._health.status(NOW, "")
        diagnostics = _MESSAGES.diagnostics(status, "icp_registration", step.origin, step.stamp)
        self._write("/diagnostics", diagnostics, step.stamp)

    def _latch(self, stamp: int) -> None:
        if self._mounts_changed:
            self._write("/tf_static", self._mounts.message(), stamp, _LATCHED)
        if (reference := self._pipeline.reference) and reference is not self._shown:
            preview = _MESSAGES.cloud(reference.preview(), reference.frame, stamp)
            self._write("/reference_preview", preview, stamp, _LATCHED)
        self._mounts_changed, self._shown = False, reference

    def _write(self, topic: str, message: Message, stamp: int, *qos: interfaces.Qos) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=codec.typestore(), offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], max(stamp, 0), codec.encode(message))


@contextlib.contextmanager
def aligned_bag(folder: Path, pipeline: Pipeline) -> Iterator[AlignedBag]:
    """Its files replace those in `folder` only once the block has finished without error."""
    with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as partial:
        written = Path(partial, folder.name)
        # Humble cannot read the QoS of version 9.
        with Writer(written, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            yield AlignedBag(writer, pipeline)
        folder.mkdir(exist_ok=True)
        for file in written.iterdir():
            shutil.move(file, folder / file.name)
