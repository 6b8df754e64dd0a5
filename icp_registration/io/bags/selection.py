"""Which topics and which stretch of a bag are played, offline or live."""

import contextlib
import math
from collections.abc import Collection
from dataclasses import dataclass

from icp_registration.io.bags import codec
from icp_registration.io.bags.bag import Bag
from icp_registration.io.bags.mounts import Mounts
from icp_registration.io.bags.part import END_OF_TIME, Record, Topic


@dataclass(frozen=True)
class Window:
    """Seconds after the start of a recording. The end is left out."""

    start: float = 0.0
    end: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise ValueError(
                f"--start must be 0 or more and before --end, not {self.start:g} and {self.end:g}"
            )

    def times(self, first: int, last: int) -> tuple[int, int]:
        """Its start and stop in a recording that lasts from `first` to `last`, in nanoseconds."""
        duration = (last - first) / 1e9
        if self.start > duration:
            raise ValueError(
                f"--start counts seconds from the start of the recording, which lasts only"
                f" {duration:.1f} s"
            )
        stop = END_OF_TIME if self.end > duration else first + round(self.end * 1e9)
        return first + round(self.start * 1e9), stop


class Selection:
    """A choice that is not clear raises ValueError, which lists what there is to choose from."""

    def __init__(self, bag: Bag, source: str | None, reference: str | None, window: Window) -> None:
        self.bag = bag
        self.reference = None
        if reference is not None:
            self.reference = self._only((codec.CLOUD, codec.GRID), reference, "--reference-topic")
        self.source = self._only((codec.CLOUD, codec.LASER_SCAN), source, "--source-topic")
        self.start, self.stop = window.times(bag.start, bag.end)
        # A robot in a namespace often has its TF there too, and then the scans' is the one.
        self.tf = self._nearest(codec.TRANSFORMS, "tf")
        self.tf_static = self._nearest(codec.TRANSFORMS, "tf_static")
        self.initial_poses = self._nearest(codec.POSE, "initialpose")

    def standing_mounts(self) -> Mounts:
        """Each static transform as it was at the start, or else as it first appears after it."""
        mounts = Mounts()
        for record in self.bag.records(self.tf_static):
            with contextlib.suppress(ValueError):  # It is reported when its time comes.
                mounts.add(codec.decode(record), replace=record.time <= self.start)
        return mounts

    def standing_reference(self) -> Record | None:
        """The reference that was latched at the start, or else the first one after it."""
        standing = None
        for record in self.bag.records([self.reference] if self.reference else []):
            if standing is None or record.time <= self.start:
                standing = record
            if record.time >= self.start:
                break
        return standing

    def _only(self, types: Collection[str], name: str | None, flag: str) -> Topic:
        bag = self.bag
        found = [topic for topic in bag.topics(types, name) if topic != self.reference]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"{bag.path}: choose with {flag} from {bag.listing(found)}")
        kinds = " or ".join(kind.rpartition("/")[2] for kind in types)
        where = "" if name is None else f" on {name}"
        but = " besides the reference" if bag.topics(types, name) else ""
        packets = [t for t in bag.counts if "packet" in (t.name + t.type).lower()]
        hint = ""
        if packets and not bag.topics(types):
            hint = ". Raw packets must go through the sensor's driver first"
        raise ValueError(f"{bag.path} has no {kinds}{where}{but}. It holds {bag.listing()}{hint}")

    def _nearest(self, type_name: str, name: str) -> list[Topic]:
        """The topics of this name in the scans' namespace and in those above it."""
        return [
            topic
            for topic in self.bag.topics([type_name])
            if topic.name.endswith(f"/{name}")
            and self.source.name.startswith(topic.name.removesuffix(name))
        ]
