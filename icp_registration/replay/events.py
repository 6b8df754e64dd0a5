"""What a recording holds, in the order in which the pipeline is to get it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from icp_registration.io.pointcloud2 import Message


class Kind(Enum):
    SCAN = auto()
    REFERENCE = auto()
    TF = auto()
    TF_STATIC = auto()
    INITIAL_POSE = auto()


@dataclass(frozen=True, eq=False)
class Event:
    kind: Kind
    origin: str
    """The topic or file that it comes from."""
    time: int
    """When it was recorded, in nanoseconds."""
    message: Message = None
    fault: str = ""
    """Why there is no message."""


class Source(Protocol):
    name: str
    """The scans' topic or folder."""
    files: list[Path]
    expected_scans: int

    @property
    def gaps(self) -> list[str]:
        """What is missing from the recording, as far as it has been read."""

    def events(self) -> Iterator[Event]: ...
