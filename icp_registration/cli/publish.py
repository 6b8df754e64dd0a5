"""`icp publish`: put a cloud file, or a folder of them, on a topic."""

import argparse
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icp_registration.io.pointcloud2 import Payload

FOLDER_RATE = 10.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="a file is latched until Ctrl-C; a folder is played in natural order, once"
        " something subscribes",
    )
    parser.add_argument(
        "--topic", help="default: reference_cloud for a file, source_cloud for a folder"
    )
    parser.add_argument(
        "--frame", help="default: map on a topic named reference_cloud, and otherwise lidar"
    )
    parser.add_argument(
        "--rate",
        type=float,
        metavar="HZ",
        help=f"clouds a second (default for a folder: {FOLDER_RATE:g}); it makes a file repeat",
    )
    parser.add_argument("--loop", action="store_true", help="start again after the last cloud")


def run(args: argparse.Namespace) -> int:
    from icp_registration.io.files import cloud_files
    from icp_registration.ros.process import Interruption, ros_context

    if args.rate is not None and not 0 < args.rate < math.inf:
        raise ValueError(f"--rate must be a number above 0, not {args.rate}")
    is_folder = args.path.is_dir()
    topic = args.topic or ("source_cloud" if is_folder else "reference_cloud")
    frame = args.frame or ("map" if topic.split("/")[-1] == "reference_cloud" else "lidar")
    unreadable: set[Path] = set()
    if not is_folder:
        only = _payload(args.path)
        payloads = itertools.repeat(only) if args.rate or args.loop else iter([only])
    elif files := cloud_files(args.path):
        payloads = _play(files, args.loop, unreadable)
    else:
        raise ValueError(f"{args.path}: there is no cloud file in this folder")
    interruption = Interruption()
    with ros_context([]):
        from icp_registration.ros.player import play

        play(payloads, topic, frame, args.rate or FOLDER_RATE, not is_folder, interruption)
    if unreadable:
        raise ValueError(f"{len(unreadable)} of the files in {args.path} could not be read")
    return 0


def _payload(path: Path) -> "Payload":
    from icp_registration.io.files import read_cloud
    from icp_registration.io.pointcloud2 import encode

    return encode(read_cloud(path))


def _play(files: Sequence[Path], loop: bool, unreadable: set[Path]) -> Iterator["Payload"]:
    """Read one file at a time. A bad one is reported once, added to `unreadable` and skipped."""
    for path in itertools.cycle(files) if loop else files:
        if len(unreadable) == len(files):
            return
        if path not in unreadable:
            try:
                yield _payload(path)
            except (ValueError, OSError) as error:
                warnings.warn(f"skipped {error}", stacklevel=1)
                unreadable.add(path)
