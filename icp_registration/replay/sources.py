"""A bag, or a folder of cloud files, as events."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

from icp_registration.io import pointcloud2
from icp_registration.io.bags import codec
from icp_registration.io.bags.names import is_bag
from icp_registration.io.bags.part import Record
from icp_registration.io.bags.selection import Selection, Window
from icp_registration.io.files import cloud_files, read_cloud
from icp_registration.replay.events import Event, Kind
from icp_registration.tracking.headers import SECOND
from icp_registration.tracking.messages import Messages
from icp_registration.tracking.placement import LISTENING_SECONDS

FOLDER_FRAME = "lidar"
_LOOK_AHEAD = SECOND // 4
"""A scan waits for the TF and the live reference that were recorded this much later."""
_MOST_WAITING = 16
"""Scans. It bounds the memory where a script has recorded them all at one time."""
_PLAIN = Messages(lambda _, **fields: SimpleNamespace(**fields))


class BagSource:
    """Static TF, the reference and the first seconds of TF come first, from whichever part."""

    def __init__(self, selection: Selection) -> None:
        self._chosen, bag = selection, selection.bag
        self.name, self.files = selection.source.name, bag.files
        share = (min(selection.stop, bag.end + 1) - selection.start) / (bag.end + 1 - bag.start)
        self.expected_scans = round(bag.counts[selection.source] * share)
        self._kinds = {
            **dict.fromkeys(selection.tf, Kind.TF),
            **dict.fromkeys(selection.tf_static, Kind.TF_STATIC),
            selection.source: Kind.SCAN,
        }
        if selection.reference:
            self._kinds[selection.reference] = Kind.REFERENCE
        self._kinds |= dict.fromkeys(selection.initial_poses, Kind.INITIAL_POSE)

    @property
    def gaps(self) -> list[str]:
        return self._chosen.bag.gaps

    def events(self) -> Iterator[Event]:
        chosen, records = self._chosen, self._chosen.bag.records
        if mounts := chosen.standing_mounts():
            yield Event(Kind.TF_STATIC, chosen.tf_static[0].name, chosen.start, mounts.message())
        # The node listens to TF for this long before it trusts the shape of the tree.
        heard = {Kind.TF: chosen.start + round(LISTENING_SECONDS * SECOND)}
        yield from map(
            self._event, records(chosen.tf, max(chosen.start - SECOND, 0), heard[Kind.TF])
        )
        if standing := chosen.standing_reference():
            heard[Kind.REFERENCE] = standing.time + 1
            yield self._event(standing)

        waiting: deque[Record] = deque()
        for record in records(self._kinds, chosen.start, chosen.stop):
            while waiting and (
                waiting[0].time + _LOOK_AHEAD < record.time or len(waiting) > _MOST_WAITING
            ):
                yield self._event(waiting.popleft())
            kind = self._kinds[record.topic]
            if kind in (Kind.SCAN, Kind.INITIAL_POSE):
                waiting.append(record)
            elif record.time >= heard.get(kind, 0):
                yield self._event(record)
        yield from map(self._event, waiting)

    def _event(self, record: Record) -> Event:
        label = self._kinds[record.topic], record.topic.name, record.time
        try:
            return Event(*label, codec.decode(record))
        except ValueError as error:
            return Event(*label, fault=str(error))


class FolderSource:
    """Its files are `1 / rate` seconds apart, or without a rate as their names say."""

    def __init__(
        self, folder: Path, rate: float | None, default_rate: float, window: Window
    ) -> None:
        self.name, self.files = str(folder), cloud_files(folder)
        self.gaps: list[str] = []
        if not self.files:
            inner = [path for path in sorted(folder.iterdir()) if is_bag(path)]
            hint = f"; did you mean {inner[0]}?" if inner else ""
            raise ValueError(f"{folder}: there is no bag and no cloud file in this folder{hint}")
        stamps = [] if rate else _stamps_in_names(self.files)
        stamps = stamps or [round(k * 1e9 / (rate or default_rate)) for k in range(len(self.files))]
        start, stop = window.times(min(stamps), max(stamps))
        self._scans = [
            scan for scan in zip(stamps, self.files, strict=True) if start <= scan[0] < stop
        ]
        self.expected_scans = len(self._scans)

    def events(self) -> Iterator[Event]:
        for stamp, path in self._scans:
            try:
                payload = pointcloud2.encode(read_cloud(path))
            except (ValueError, OSError) as error:
                yield Event(Kind.SCAN, path.name, stamp, fault=str(error))
            else:
                yield Event(Kind.SCAN, path.name, stamp, _PLAIN.cloud(payload, FOLDER_FRAME, stamp))


def _stamps_in_names(files: Sequence[Path]) -> list[int]:
    """Unix times in seconds, ms, µs or ns, such as 1630577758.569.pcd, if all are named so."""
    names = [re.fullmatch(r"(1\d{9})(?:\.(\d+)|((?:\d{3}){0,3}))", file.stem) for file in files]
    stamps = [int(Decimal(f"{n[1]}.{n[2] or n[3] or 0}") * SECOND) for n in names if n]
    return stamps if len(stamps) == len(files) else []
