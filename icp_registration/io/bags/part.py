"""One file of a bag: read by its index if it has one, and else from its start up to any damage."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

END_OF_TIME = 2**63 - 1
_DISORDER = 10**9
"""A recorder writes in order of arrival, give or take this many nanoseconds."""


def with_msg(type_name: str) -> str:
    """sensor_msgs/PointCloud2 as ROS 2 writes it: sensor_msgs/msg/PointCloud2."""
    return type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name


class Topic(NamedTuple):
    name: str
    type: str
    encoding: str
    """cdr, ros1, or something that cannot be decoded."""

    @classmethod
    def named(cls, name: str, type_name: str, encoding: str) -> "Topic":
        return cls("/" + name.lstrip("/"), with_msg(type_name), encoding)


class Record(NamedTuple):
    topic: Topic
    time: int
    """When it was recorded, in nanoseconds."""
    data: bytes


class Contents(NamedTuple):
    counts: Counter[Topic]
    start: int
    end: int


class Part(ABC):
    """Parsers meet damaged bytes with errors of every kind, so every kind counts as damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage = ""
        """Why reading stopped before the end."""
        self._indexed = False
        contents = None
        with contextlib.suppress(Exception):
            contents = self._read_index()
        self.contents = contents or self._survey()

    def records(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        """The topics' messages from `start` until before `stop`."""
        present = {topic for topic in topics if self.contents.counts[topic]}
        if not present or stop <= self.contents.start or start > self.contents.end:
            return
        with self._noting_damage():
            yield from (self._seek if self._indexed else self._sift)(present, start, stop)

    @abstractmethod
    def _read_index(self) -> Contents | None:
        """What the file says that it holds. Sets `_indexed` if `_seek` will work."""

    @abstractmethod
    def _seek(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        """The chosen messages in order of time, by the index."""

    @abstractmethod
    def _walk(self) -> Iterator[Record]:
        """Every message in the order of the file. Raises where that is damaged or cut off."""

    def _survey(self) -> Contents:
        counts, start, end = Counter[Topic](), END_OF_TIME, 0
        with self._noting_damage():
            for topic, time, _ in self._walk():
                counts[topic] += 1
                start, end = min(start, time), max(end, time)
        return Contents(counts, start, end)

    def _sift(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        remaining = sum(self.contents.counts[topic] for topic in topics)
        for record in self._walk():
            if record.topic not in topics:
                continue
            if start <= record.time < stop:
                yield record
            remaining -= 1
            if not remaining or record.time > stop + _DISORDER:
                return

    @contextlib.contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.damage = self.damage or str(error)[:200] or type(error).__name__
