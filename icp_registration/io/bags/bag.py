"""A bag of one file or several, and the choice of a topic in it."""

import importlib
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import zstandard

from icp_registration.io.bags.codec import type_of
from icp_registration.io.bags.names import METADATA, bag_files
from icp_registration.io.bags.part import END_OF_TIME, Part, Record, Topic

# Each module loads on first use, which spares the others' libraries.
_FORMATS = {
    b"\x89MCAP0\r\n": ("mcap_part", "McapPart"),
    b"SQLite format 3\0": ("sqlite_part", "SqlitePart"),
    b"#ROSBAG V2.0\n": ("ros1_part", "Ros1Part"),
}


class Bag:
    """All parts of a recording. Something that is no bag raises ValueError.

    metadata.yaml only lists the parts: what they hold is read from the files themselves.
    """

    def __init__(self, path: Path) -> None:
        path.stat()
        self.path = path.parent if path.name == METADATA else path
        self._notes: list[str] = []
        self.files = self._files()
        self._parts: list[tuple[Path, Part]] = []
        self._unpacked: tempfile.TemporaryDirectory[str] | None = None
        for file in self.files:
            try:
                self._parts.append((file, _open(self._plain(file))))
            except ValueError as error:
                self._notes.append(f"{file.name} {error}")
        if not self._parts:
            where = f"{self.path}: " * self.path.is_dir()
            raise ValueError(where + ("; ".join(self._notes) or "it holds no bag file"))
        contents = [part.contents for _, part in self._parts]
        self.counts = sum((held.counts for held in contents), Counter[Topic]())
        """Messages for each topic that has any."""
        self.start = min(held.start for held in contents)
        self.end = max(held.end for held in contents)

    @property
    def gaps(self) -> list[str]:
        """What is missing from the recording, as far as it has been read."""
        return self._notes + [
            f"{file.name} is truncated or damaged ({part.damage}), and was read up to there"
            for file, part in self._parts
            if part.damage
        ]

    def records(
        self, topics: Collection[Topic], start: int = 0, stop: int = END_OF_TIME
    ) -> Iterator[Record]:
        for _, part in self._parts:
            yield from part.records(topics, start, stop)

    def topics(self, types: Collection[str], name: str | None = None) -> list[Topic]:
        """The topics of these types, and of this name if one is given."""
        return sorted(
            topic
            for topic in self.counts
            if type_of(topic) in types and (name is None or topic.name == "/" + name.lstrip("/"))
        )

    def listing(self, topics: Collection[Topic] = ()) -> str:
        """These topics or else all, with their types and counts, and any gaps, for a message."""
        items = [
            f"{topic.name} ({self.counts[topic]:,} × {topic.type}"
            f"{'' if type_of(topic) else f', encoded as {topic.encoding}'})"
            for topic in sorted(topics or self.counts)
        ]
        return "; ".join([", ".join(items) or "no messages", *self.gaps])

    def _files(self) -> list[Path]:
        if not self.path.is_dir():
            stem = re.sub(r"_\d+$", "", self.path.name.partition(".")[0])
            if (self.path.parent / METADATA).exists():
                parts = [f for f in bag_files(self.path.parent) if f.name.startswith(f"{stem}_")]
                if len(parts) > 1 and self.path in parts:
                    self._notes.append(
                        f"{self.path.name} is one of {len(parts)} parts: give their folder for"
                        " the whole recording, with its static TF and latched topics"
                    )
            return [self.path]
        files = bag_files(self.path)
        # rosbag2 numbers the parts from 0, and ROS 1 adds a date as well.
        if len({re.sub(r"\d+", "", file.name.partition(".")[0]) for file in files}) > 1:
            names = ", ".join(file.name for file in files)
            raise ValueError(f"{self.path} holds several recordings; give one of {names}")
        present = {file.name.removesuffix(".zstd") for file in files}
        self._notes += [
            f"the part {name} is missing" for name in _listed(self.path) if name not in present
        ]
        # A part that was being compressed when the recorder stopped is there twice.
        return [file for file in files if not (_is_packed(file) and file.with_suffix("") in files)]

    def _plain(self, file: Path) -> Path:
        """A file that was compressed as a whole cannot be searched, so it is unpacked."""
        if not _is_packed(file):
            return file
        self._unpacked = self._unpacked or tempfile.TemporaryDirectory(prefix="icp-bag-")
        plain = Path(self._unpacked.name, file.stem)
        with file.open("rb") as packed, plain.open("wb") as target:
            try:
                reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
                shutil.copyfileobj(reader, target)
            except zstandard.ZstdError as error:
                self._notes.append(f"{file.name} is damaged ({error})")
        return plain


def _is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".zstd"


def _listed(folder: Path) -> list[str]:
    """The parts that metadata.yaml names. Without a usable one, nothing is known to be missing."""
    import yaml

    try:
        metadata = yaml.safe_load((folder / METADATA).read_bytes())
        names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        return [Path(name).name.removesuffix(".zstd") for name in names]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        return []


def _open(path: Path) -> Part:
    with path.open("rb") as file:
        start = file.read(64)
    for magic, (module, name) in _FORMATS.items():
        if start.startswith(magic):
            return getattr(importlib.import_module(f"{__package__}.{module}"), name)(path)
    raise ValueError("is not an MCAP, SQLite or ROS 1 (version 2.0) bag" if start else "is empty")
