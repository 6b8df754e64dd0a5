"""A ROS 1 bag. Its index comes last, so one that was cut off has to be read record by record."""

import bz2
import io
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import BinaryIO

import lz4.frame
from rosbags.interfaces import Connection
from rosbags.rosbag1 import Reader

from icp_registration.io.bags.part import Contents, Part, Record, Topic

_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"none": bytes,
    b"bz2": bz2.decompress,
    b"lz4": lz4.frame.decompress,
}


class Ros1Part(Part):
    def _read_index(self) -> Contents:
        counts = Counter[Topic]()
        with Reader(self.path) as reader:
            for connection in reader.connections:
                counts[_topic(connection)] += connection.msgcount
            self._indexed = True
            return Contents(counts, reader.start_time, reader.end_time - 1)

    def _seek(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        with Reader(self.path) as reader:
            chosen = [c for c in reader.connections if _topic(c) in topics]
            for connection, time, data in reader.messages(chosen, start, stop):
                yield Record(_topic(connection), time, data)

    def _walk(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            file.readline()
            yield from _messages(file, self.path.stat().st_size, {})
        raise EOFError("it has no index, so its recording did not end properly")


def _topic(connection: Connection) -> Topic:
    return Topic.named(connection.topic, connection.msgtype, "ros1")


def _messages(file: BinaryIO, size: int, topics: dict[bytes, Topic]) -> Iterator[Record]:
    """The messages of a bag or of one of its chunks. `topics` collects their connections."""
    while file.tell() < size:
        header, data = _fields(_block(file, size)), _block(file, size)
        if header[b"op"] == _CHUNK:
            data = _DECOMPRESSORS[header[b"compression"]](data)
            yield from _messages(io.BytesIO(data), len(data), topics)
        elif header[b"op"] == _CONNECTION:
            name, type_name = header[b"topic"].decode(), _fields(data)[b"type"].decode()
            topics[header[b"conn"]] = Topic.named(name, type_name, "ros1")
        elif header[b"op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield Record(topics[header[b"conn"]], seconds * 10**9 + nanoseconds, data)


def _block(file: BinaryIO, size: int) -> bytes:
    """Bytes that follow their own count."""
    end = file.tell() + 4 + (length := int.from_bytes(file.read(4), "little"))
    if end > size:
        raise EOFError("it ends too early")
    return file.read(length)


def _fields(block: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(block), {}
    while file.tell() < len(block):
        name, _, value = _block(file, len(block)).partition(b"=")
        fields[name] = value
    return fields
