"""What scans are matched against: a map, or the clouds of a second sensor paired by stamp."""

import itertools
import statistics
import threading
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from icp_registration.geometry.cloud import Cloud
from icp_registration.io import laserscan, occupancy, pointcloud2
from icp_registration.io.files import read_cloud
from icp_registration.io.pointcloud2 import Message
from icp_registration.options.node import PipelineOptions
from icp_registration.options.registration import INDEX_OPTIONS, Options
from icp_registration.options.spec import narrowed
from icp_registration.registration.pair import MIN_POINTS
from icp_registration.registration.reference import Reference
from icp_registration.tracking.headers import SECOND, frame_name, frame_of, stamp_of

Origin = Message | Path
"""A PointCloud2, an OccupancyGrid, a cloud file or a map_server YAML."""

MAX_PREVIEW_POINTS = 1_000_000
_LONGEST_PERIOD = 6 * SECOND // 10
_CLOUDS_UNTIL_LIVE = 3
_KEPT_CLOUDS = 20
_FIXED_FRAME_WORDS = ("map", "odom", "world", "earth")


@dataclass(frozen=True, eq=False)
class IndexedReference:
    origin: Origin
    frame: str
    stamp: int
    index: Reference
    index_options: dict[str, Any]
    """As they were asked for."""
    is_grid: bool = False

    def preview(self) -> pointcloud2.Payload:
        """The indexed points, thinned to what RViz can draw."""
        points = self.index.points
        return pointcloud2.encode(Cloud(points[:: len(points) // MAX_PREVIEW_POINTS + 1]))


def decode_scan(message: Message) -> Cloud:
    return (laserscan if laserscan.is_laserscan(message) else pointcloud2).decode(message)


def index_options(options: Options) -> dict[str, Any]:
    return {name: getattr(options, name) for name in INDEX_OPTIONS}


class References:
    """One thread may `add` while another takes `partner`s."""

    def __init__(self) -> None:
        self.indexed: IndexedReference | None = None
        """The map, or the cloud of a live sensor that set the scales for the later ones."""
        self.live = False
        self._recent: deque[Message] = deque(maxlen=_KEPT_CLOUDS)
        self._changed = threading.Condition()

    def add(
        self, origin: Origin, options: Options, settings: PipelineOptions
    ) -> IndexedReference | None:
        """Returns None where nothing had to be indexed. A useless one raises ValueError."""
        current = self.indexed
        is_file = isinstance(origin, Path)
        frame = frame_name(settings.reference_frame) if is_file else frame_of(origin)
        is_grid = (
            origin.suffix.lower() in occupancy.MAP_SUFFIXES
            if is_file
            else occupancy.is_grid(origin)
        )
        if is_file or is_grid:
            with self._changed:
                self.live = False
        else:
            self._remember(origin, settings.reference_mode)
        asked = index_options(options)
        comparable = current and (current.frame, current.index_options) == (frame, asked)
        if current and comparable and (self.live or _same(current.origin, origin)):
            return None
        try:
            index = _indexed(origin, is_grid, narrowed(options, Options))
        except OSError as error:
            raise ValueError(f"{origin}: {error.strerror}") from None
        if index.count < MIN_POINTS:
            kind = "occupied cells" if is_grid else "valid points"
            raise ValueError(f"it has {index.count} {kind}, and a pose needs three")
        stamp = 0 if is_file else stamp_of(origin)
        self.indexed = IndexedReference(origin, frame, stamp, index, asked, is_grid)
        return self.indexed

    def awaits(self, stamp: int, seconds: float = 0.0) -> bool:
        """Whether the live cloud nearest to `stamp` is still to come, after waiting this long."""

        def has_come() -> bool:
            return not self.live or stamp_of(self._recent[-1]) + self._period() // 2 >= stamp

        with self._changed:
            return not self._changed.wait_for(has_come, seconds)

    def partner(self, stamp: int, options: Options) -> Reference:
        """The live cloud nearest to `stamp`. Raises ValueError if none is within a period."""
        assert self.indexed
        with self._changed:
            nearest = min(self._recent, key=lambda message: abs(stamp_of(message) - stamp))
            gap, period = abs(stamp_of(nearest) - stamp), self._period()
        if frame_of(nearest) != self.indexed.frame:
            raise ValueError(f"the live reference has no usable cloud in {frame_of(nearest)} yet")
        if gap > period:
            raise ValueError(
                f"the nearest cloud of the live reference is {gap / SECOND:.2f} s from it: that"
                " sensor has stopped, or the two stamp by different clocks. If it is a map, set"
                " reference_mode to map"
            )
        # A size derived anew from each cloud would make the pose jitter with it.
        size = self.indexed.index.surface(self.indexed.index.options).voxel_size
        held = narrowed(options, Options).updated(voxel_size=size or options.voxel_size)
        return Reference.lazy(pointcloud2.decode(nearest), held)

    def _remember(self, message: Message, mode: str) -> None:
        with self._changed:
            recent, frame = self._recent, frame_of(message)
            if recent and frame_of(recent[-1]) != frame:
                recent.clear()
                self.live = False
            may_be_live = mode == "auto" and not any(w in frame for w in _FIXED_FRAME_WORDS)
            if recent:
                gap = stamp_of(message) - stamp_of(recent[-1])
                streaming = may_be_live and 0 < gap <= _LONGEST_PERIOD
                follows = gap > 0 if self.live else streaming and not _same(recent[-1], message)
                if not follows and message is not recent[-1]:
                    recent.clear()
            if not recent or message is not recent[-1]:
                recent.append(message)
            self.live = mode == "live" or (
                may_be_live and (self.live or len(recent) >= _CLOUDS_UNTIL_LIVE)
            )
            self._changed.notify_all()

    def _period(self) -> int:
        gaps = [b - a for a, b in itertools.pairwise(map(stamp_of, self._recent))]
        return min(statistics.median_low(gaps), SECOND) if gaps else SECOND // 10


def _indexed(origin: Origin, is_grid: bool, options: Options) -> Reference:
    if is_grid:
        walls = occupancy.read_map(origin) if isinstance(origin, Path) else occupancy.decode(origin)
        options = options.updated(voxel_size=options.voxel_size or walls.detail)
        # A straight row of cells looks exact, but places its wall only to half a cell.
        index = Reference.lazy(walls.cloud, options, least_noise=walls.detail / 4)
        index.prepare()
        return index
    cloud = read_cloud(origin) if isinstance(origin, Path) else pointcloud2.decode(origin)
    return Reference(cloud, **options.changes())


def _same(first: Origin, second: Origin) -> bool:
    if first is second or isinstance(first, Path) or isinstance(second, Path):
        return bool(first == second) if isinstance(first, Path) else first is second
    if not occupancy.is_grid(first) and not occupancy.is_grid(second):
        return pointcloud2.same_content(first, second)

    def layout(grid: Message) -> tuple[Any, ...]:
        return grid.info.width, grid.info.resolution, grid.info.origin

    return (
        occupancy.is_grid(first) == occupancy.is_grid(second)
        and layout(first) == layout(second)
        and np.array_equal(first.data, second.data)
    )
