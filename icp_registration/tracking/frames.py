"""What TF says: a forest of frames, each with a short history of its pose in its parent."""

import bisect
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3
from icp_registration.io.pointcloud2 import Message
from icp_registration.tracking.headers import CLOCK_JUMP, SECOND, frame_name, stamp_of

HISTORY = 10 * SECOND
MAX_SAMPLES = 20_000
"""For each frame."""
EXTRAPOLATION = SECOND // 4
"""A scan can overtake the odometry of its instant. If that is still missing, it is extrapolated."""


class FrameError(Exception):
    """TF does not know the transform. The text says why."""


class Edge(NamedTuple):
    """One TF transform, `T_parent_child`, in the numbers of its message."""

    parent: str
    child: str
    stamp: int
    translation: tuple[float, ...]
    quaternion: tuple[float, ...]

    @classmethod
    def from_message(cls, message: Message) -> "Edge":
        """Read a TransformStamped."""
        t, q = message.transform.translation, message.transform.rotation
        parent, child = frame_name(message.header.frame_id), frame_name(message.child_frame_id)
        return cls(parent, child, stamp_of(message), (t.x, t.y, t.z), (q.x, q.y, q.z, q.w))

    @classmethod
    def from_matrix(cls, parent: str, child: str, stamp: int, transform: Floats) -> "Edge":
        translation, quaternion = transform[:3, 3], se3.to_quaternion(transform)
        return cls(parent, child, stamp, tuple(translation.tolist()), tuple(quaternion.tolist()))

    def matrix(self) -> Floats:
        return se3.from_quaternion(self.translation, self.quaternion)


@dataclass
class _History:
    parent: str
    static: bool
    edges: list[Edge] = field(default_factory=list)

    def add(self, edge: Edge) -> None:
        edges = self.edges
        if self.static or (edges and edge.stamp < edges[-1].stamp - CLOCK_JUMP):
            edges.clear()  # Static edges have no history, and a clock that jumps back ends one.
        place = self._place(edge.stamp)
        repeated = place < len(edges) and edges[place].stamp == edge.stamp
        edges[place : place + repeated] = [edge]
        del edges[: max(self._place(edges[-1].stamp - HISTORY), len(edges) - MAX_SAMPLES)]

    def at(self, stamp: int) -> Floats:
        first, last = self.edges[0], self.edges[-1]
        if self.static:
            return last.matrix()
        if not first.stamp - EXTRAPOLATION <= stamp <= last.stamp + EXTRAPOLATION:
            if self._is_mount():
                return last.matrix()
            raise FrameError(
                f"TF has {last.parent} → {last.child} from {first.stamp / SECOND:.2f} to"
                f" {last.stamp / SECOND:.2f} s, but not at {stamp / SECOND:.2f} s"
            )
        if stamp <= first.stamp or first is last:
            return first.matrix()
        if stamp <= last.stamp:
            place = self._place(stamp)
            before, after = self.edges[place - 1 : place + 1]
        else:
            # A baseline as long as the extrapolation keeps it from amplifying noise.
            before, after = self.edges[max(self._place(2 * last.stamp - stamp) - 1, 0)], last
        share = (stamp - before.stamp) / (after.stamp - before.stamp)
        return se3.interpolate(before.matrix(), after.matrix(), share)

    def _is_mount(self) -> bool:
        """Mounts are often sent on /tf: once, seldom or unstamped. Odometry must be up to date."""
        last = self.edges[-1]
        return "odom" not in self.parent and all(
            (edge.translation, edge.quaternion) == (last.translation, last.quaternion)
            for edge in self.edges
        )

    def _place(self, stamp: int) -> int:
        return bisect.bisect_left(self.edges, stamp, key=lambda edge: edge.stamp)


class FrameBuffer:
    """The last ten seconds of TF. As in tf2, a frame's parent is the one named most recently."""

    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def add(self, edge: Edge, static: bool = False) -> None:
        """Record an edge. One that is not a transform between two frames raises ValueError."""
        if not edge.parent or not edge.child or edge.parent == edge.child:
            raise ValueError("it must name two different frames")
        if not (math.isfinite(sum(edge.translation)) and 0.9 < math.hypot(*edge.quaternion) < 1.1):
            raise ValueError("it must be finite and have a unit quaternion")
        history = self._histories.get(edge.child)
        if history is None or (history.parent, history.static) != (edge.parent, static):
            history = self._histories[edge.child] = _History(edge.parent, static)
        history.add(edge)

    def parent(self, frame: str) -> str | None:
        return self._histories[frame].parent if frame in self._histories else None

    def knows(self, frame: str) -> bool:
        return frame in self._histories or any(h.parent == frame for h in self._histories.values())

    def moves(self, frame: str) -> bool:
        """Whether the frame's pose in its parent comes on /tf rather than /tf_static."""
        return frame in self._histories and not self._histories[frame].static

    def lag(self, frames: list[str], stamp: int) -> int:
        """How far the newest poses of these frames are behind `stamp`, at worst."""
        moving = [self._histories[frame] for frame in frames if self.moves(frame)]
        return max((stamp - history.edges[-1].stamp for history in moving), default=0)

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent and so on up to the root. A loop is cut where it closes."""
        chain = [frame]
        while (parent := self.parent(chain[-1])) and parent not in chain:
            chain.append(parent)
        return chain

    def joined(self, first: str, second: str) -> bool:
        return not set(self.ancestry(first)).isdisjoint(self.ancestry(second))

    def lookup(self, target: str, source: str, stamp: int) -> Floats:
        """`T_target_source` at `stamp`, interpolated. Raises FrameError where it is unknown."""
        above_target, above_source = self.ancestry(target), self.ancestry(source)
        common = next((frame for frame in above_source if frame in above_target), None)
        if common is None:
            raise FrameError(f"TF does not join {target} and {source}")

        def in_common(chain: list[str]) -> Floats:
            transform = np.eye(4)
            for frame in chain[: chain.index(common)]:
                transform = self._histories[frame].at(stamp) @ transform
            return transform

        return se3.inverse(in_common(above_target)) @ in_common(above_source)
