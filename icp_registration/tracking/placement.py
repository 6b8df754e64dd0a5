"""Which TF edge expresses a scan's pose without giving any frame a second parent."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.io.pointcloud2 import Message
from icp_registration.options.node import PipelineOptions
from icp_registration.tracking.frames import EXTRAPOLATION, HISTORY, Edge, FrameBuffer, FrameError
from icp_registration.tracking.headers import SECOND, frame_name

LISTENING_SECONDS = 3.0
"""At first, a frame without a parent looks just like one whose TF has not arrived yet."""


class Sighting(NamedTuple):
    """One scan against one reference."""

    reference_frame: str
    scan_frame: str
    stamp: int


class Placement:
    """Listens to TF and answers for it. Any thread may call any method.

    `now` is in seconds on any steady clock. `warn` gets what a user should be told.
    """

    def __init__(self, options: PipelineOptions, warn: Callable[[str], None], now: float) -> None:
        self.options = options
        self.summary = "nothing yet"
        """The edge that is being published, or why there is none."""
        self.obstacle = ""
        """Why there is none, where that needs the user's attention."""
        self._warn = warn
        self._listening_until = now + LISTENING_SECONDS
        self._frames = FrameBuffer()
        self._lock = threading.Condition()
        # rclpy does not say who sent a message, so our own edges are known by their content.
        self._sent: deque[Edge] = deque(maxlen=500)
        self._standing: Edge | None = None
        self._standing_is_odometry = False
        self._kept_alive: int | None = None
        self._withheld: tuple[Sighting, Floats] | None = None

    def hear(self, message: Message, static: bool) -> None:
        """Take in a TFMessage."""
        with self._lock:
            for edge in map(Edge.from_message, message.transforms):
                if edge in self._sent:
                    continue
                try:
                    self._frames.add(edge, static)
                except ValueError as error:
                    self._warn(f"ignored the transform {edge.parent!r} → {edge.child!r}: {error}")
            self._lock.notify_all()
            ours = self._standing
            if ours and (rival := self._frames.parent(ours.child)):
                self._standing = None
                self.summary = (
                    f"withdrew {ours.parent} → {ours.child}, because another node now"
                    f" publishes {rival} → {ours.child}"
                )
                self._warn(self.summary)

    def lookup(self, target: str, source: str, stamp: int) -> Floats:
        """`T_target_source`. Raises FrameError."""
        with self._lock:
            return self._frames.lookup(target, source, stamp)

    def first_guess(self, seen: Sighting) -> tuple[Floats, bool]:
        """`T_reference_scan`, and whether TF knows it. Raises FrameError.

        If not, it puts the root of the scan's tree at the origin: a place to start from, which
        also says how high the sensor is and which way up.
        """
        with self._lock:
            known = self._frames.joined(seen.reference_frame, seen.scan_frame)
            anchor = seen.reference_frame if known else self._frames.ancestry(seen.scan_frame)[-1]
            return self._frames.lookup(anchor, seen.scan_frame, seen.stamp), known

    def odometry_frame(self, seen: Sighting) -> str | None:
        """The frame in which TF has the sensor's smooth motion past the reference, if any."""
        with self._lock:
            frames = self._frames
            chain, shared = frames.ancestry(seen.scan_frame), frames.ancestry(seen.reference_frame)
            for place, frame in enumerate(chain):
                is_root = frame == chain[-1] and frame not in shared
                fits = "odom" in frame or (is_root and self._is_odometry(frame, seen.scan_frame))
                # A static odom → base_link is a common stand-in on robots that have no odometry.
                if fits and place and frames.moves(chain[place - 1]):
                    return frame
                if frame in shared:
                    break
            return None

    def awaits_odometry(self, seen: Sighting, seconds: float) -> bool:
        """Whether the odometry of the scan's instant is still to come, after waiting this long.

        An error in extrapolating it would go straight into map → odom.
        """

        def has_come() -> bool:
            frame, chain = self.odometry_frame(seen), self._frames.ancestry(seen.scan_frame)
            lag = self._frames.lag(chain[: chain.index(frame)], seen.stamp) if frame else 0
            return not 0 < lag <= EXTRAPOLATION  # Odometry that has stopped is not waited for.

        with self._lock:
            return not self._lock.wait_for(has_come, seconds)

    def missing_mount(self, seen: Sighting, now: float) -> str:
        """What to say if there is a robot in TF, but the sensor is not on it.

        While the mount may still be on its way, this raises FrameError instead.
        """
        with self._lock:
            frames = self._frames
            if self.options.base_frame or not frames.knows("base_link"):
                return ""
            if any(frames.joined("base_link", frame) for frame in (seen[0], seen[1])):
                return ""
            missing = f"TF does not join base_link and {seen.scan_frame}"
            if now < self._listening_until:
                raise FrameError(missing)
            return f"{missing}, so the pose is that of {seen.scan_frame}"

    def mount(self, seen: Sighting) -> tuple[str, Floats]:
        """The base's frame and `T_base_scan`. Raises FrameError."""
        with self._lock:
            base = frame_name(self.options.base_frame)
            if not base:
                joined = self._frames.joined("base_link", seen.scan_frame)
                # A reference that is itself on the robot locates the sensor, not the robot.
                carried = "base_link" in self._frames.ancestry(seen.reference_frame)
                base = "base_link" if joined and not carried else seen.scan_frame
            return base, self._frames.lookup(base, seen.scan_frame, seen.stamp)

    def place(self, seen: Sighting, T_reference_scan: Floats, now: float) -> Edge | None:
        """The edge to publish for an accepted scan."""
        with self._lock:
            self._withheld, self.obstacle = None, ""
            if not self.options.publish_tf:
                self.summary, self._standing = "off", None
                return None
            named = frame_name(self.options.child_frame)
            joined = self._frames.joined(seen.reference_frame, seen.scan_frame)
            if not named and not joined and now < self._listening_until:
                self._withheld = seen, T_reference_scan
                self.summary = f"listening to TF for {LISTENING_SECONDS:g} s before publishing"
                return None
            try:
                child, T_child_scan = self._child(seen, named, joined)
            except FrameError as error:
                self.summary = self.obstacle = f"TF cannot be updated: {error}"
                return self.coast(seen)
            self._standing_is_odometry = self._is_odometry(child, seen.scan_frame)
            self.summary = f"{seen.reference_frame} → {child}"
            T_reference_child = T_reference_scan @ se3.inverse(T_child_scan)
            edge = Edge.from_matrix(seen.reference_frame, child, seen.stamp, T_reference_child)
            return self._send(edge)

    def coast(self, seen: Sighting) -> Edge | None:
        """For a scan that is not accepted: map → odom once more, and no other edge."""
        with self._lock:
            ours = self._standing if self.options.publish_tf else None
            if ours and ours.parent == seen.reference_frame and self._standing_is_odometry:
                return self._send(ours._replace(stamp=seen.stamp))
            return None

    def keep_alive(self, reference_frame: str, stamp: int) -> Edge | None:
        """As `coast`, if a slow registration has used up half of the transform's tolerance."""
        with self._lock:
            tolerance = self.options.transform_tolerance * SECOND
            if self._standing is None or self._standing.stamp - stamp > tolerance / 2:
                return None
            edge = self.coast(Sighting(reference_frame, "", stamp))
            self._kept_alive = edge.stamp if edge else None
            return edge

    def forget_stamps(self) -> None:
        with self._lock:
            self._kept_alive = None

    def overdue(self, now: float) -> Edge | None:
        """The edge that was withheld while listening, so that a lone scan gets its TF too."""
        with self._lock:
            return self.place(*self._withheld, now) if self._withheld else None

    def _child(self, seen: Sighting, named: str, joined: bool) -> tuple[str, Floats]:
        """The frame to place, and `T_child_scan`."""
        if named:
            child = carrier = named
        elif joined:
            child, carrier = f"{seen.scan_frame}_aligned", seen.scan_frame
        else:
            child = carrier = self._frames.ancestry(seen.scan_frame)[-1]
        if parent := self._frames.parent(child):
            raise FrameError(f"{child} already has the parent {parent}")
        if child in self._frames.ancestry(seen.reference_frame):
            raise FrameError(f"{seen.reference_frame} → {child} would close a loop")
        return child, self._frames.lookup(carrier, seen.scan_frame, seen.stamp)

    def _is_odometry(self, root: str, scan_frame: str) -> bool:
        """An odometry frame is named so, or has a robot moving in it and is not a robot's base."""
        chain = self._frames.ancestry(scan_frame)
        if root not in chain[1:]:
            return False
        return "odom" in root or (self._frames.moves(chain[-2]) and "base" not in root)

    def _send(self, edge: Edge) -> Edge:
        if self._standing_is_odometry:
            stamp = edge.stamp + round(self.options.transform_tolerance * SECOND)
            kept, self._kept_alive = self._kept_alive, None
            # A slow scan's edge must come after those sent meanwhile, or TF would flicker.
            if kept is not None and 0 <= kept - stamp < HISTORY:
                stamp = self._kept_alive = kept + 1
            edge = edge._replace(stamp=stamp)
        self._standing = edge
        self._sent.append(edge)
        return edge
