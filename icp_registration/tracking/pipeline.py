"""From messages to poses and TF edges, without ROS, threads or a clock of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from icp_registration.arrays import Floats
from icp_registration.io import pointcloud2
from icp_registration.io.pointcloud2 import Message
from icp_registration.options.node import PipelineOptions
from icp_registration.options.registration import INDEX_OPTIONS, Options
from icp_registration.options.spec import specs
from icp_registration.registration.reference import Reference
from icp_registration.tracking.frames import FrameError
from icp_registration.tracking.headers import SECOND, frame_of, stamp_of
from icp_registration.tracking.outcome import BasePose, Outcome
from icp_registration.tracking.placement import Placement, Sighting
from icp_registration.tracking.tracker import Tracker


@dataclass(frozen=True, eq=False)
class IndexedReference:
    message: Message
    frame: str
    index: Reference
    index_options: dict[str, Any]


class Pipeline:
    """Call it in order from one thread, or give references, scans and the rest a thread each.

    `now` is in seconds on any steady clock. `warn` gets what a user should be told. A message
    that cannot be used raises ValueError and changes nothing.
    """

    def __init__(
        self, options: Options, frames: PipelineOptions, warn: Callable[[str], None], now: float
    ) -> None:
        self.placement = Placement(frames, warn, now)
        self.reference: IndexedReference | None = None
        self._options = options
        self._warn = warn
        # The rest belongs to `add_scan`, which adopts what the other threads have left above.
        self._tracker = Tracker()
        self._adopted: tuple[IndexedReference, Options] | None = None
        self._track: tuple[Any, ...] = ()
        self._established = False

    def configure(self, options: Options, frames: PipelineOptions) -> None:
        """Use these from the next scan on. Those that shape the index wait for `add_reference`."""
        self._options, self.placement.options = options, frames

    def add_transforms(self, message: Message, static: bool) -> None:
        self.placement.hear(message, static)

    def add_reference(self, message: Message) -> IndexedReference | None:
        """Index a PointCloud2. Returns None if neither it nor the index's options have changed."""
        options, current = self._options, self.reference
        index_options = {name: getattr(options, name) for name in INDEX_OPTIONS}
        if (
            current
            and current.index_options == index_options
            and pointcloud2.same_content(current.message, message)
        ):
            return None
        frame = frame_of(message)
        index = Reference(pointcloud2.decode(message), **options.changes())
        if index.count < 3:
            raise ValueError(f"it has {index.count} valid points, and a pose needs three")
        self.reference = IndexedReference(message, frame, index, index_options)
        return self.reference

    def add_scan(self, message: Message, now: float) -> Outcome:
        """Register a PointCloud2 against the reference."""
        started, reference = time.perf_counter(), self.reference
        if reference is None:
            raise ValueError("there is no reference yet")
        seen = Sighting(reference.frame, frame_of(message), stamp_of(message))
        cloud = pointcloud2.decode(message)
        self._adopt(reference)
        if (guess := self._guess(seen)) is not None:
            self._tracker.reset(guess)
        result = self._tracker.update(cloud, seen.stamp / SECOND)
        seconds = time.perf_counter() - started
        if not result.accepted:
            edge = self.placement.coast(seen)
            return Outcome(seen, message, cloud, result, seconds, None, edge, "")
        self._established = True
        edge = self.placement.place(seen, result.transform, now)
        try:
            pose = BasePose.from_result(result, *self.placement.mount(seen))
            obstacle = self.placement.obstacle
        except FrameError as error:
            pose, obstacle = None, f"no pose is published: {error}"
        return Outcome(seen, message, cloud, result, seconds, pose, edge, obstacle)

    def _adopt(self, reference: IndexedReference) -> None:
        wanted = reference, self._options
        if wanted != self._adopted:
            values = {name: getattr(wanted[1], name) for name in specs(Options)}
            self._tracker.set_reference(reference.index)
            self._tracker.configure(**values | reference.index_options)
            self._adopted = wanted

    def _guess(self, seen: Sighting) -> Floats | None:
        """Where a new track starts. An established one follows the tracker's own prediction."""
        track = seen.reference_frame, seen.scan_frame, self.placement.options.initial_pose
        if track != self._track:
            self._tracker.reset()
            self._track, self._established = track, False
        if self._established:
            return None
        try:
            return self.placement.first_guess(seen)
        except FrameError as error:
            self._warn(f"starting without a guess: {error}")
            return None
