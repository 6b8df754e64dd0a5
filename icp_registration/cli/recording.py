"""The flags that pick topics and a stretch of a recording, for `icp replay` and `icp publish`."""

import argparse
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icp_registration.io.bags.selection import Selection

FOLDER_RATE = 10.0
"""Scans a second, where files do not say."""


def add_recording_flags(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("parts of a recording")
    section.add_argument(
        "--source-topic", metavar="T", help="the bag's scans, if it has several such topics"
    )
    section.add_argument(
        "--reference-topic", metavar="T", help="the bag's map, grid or second sensor"
    )
    section.add_argument(
        "--start", type=float, default=0.0, metavar="S", help="seconds after the recording's start"
    )
    section.add_argument("--end", type=float, default=math.inf, metavar="S", help="likewise")


def selection(args: argparse.Namespace) -> "Selection":
    from icp_registration.io.bags.bag import Bag
    from icp_registration.io.bags.selection import Selection, Window

    window = Window(args.start, args.end)
    return Selection(Bag(args.path), args.source_topic, args.reference_topic, window)


def check_positive(args: argparse.Namespace, *names: str) -> None:
    for name in names:
        if (value := getattr(args, name)) is not None and not 0 < value < math.inf:
            raise ValueError(f"--{name.replace('_', '-')} must be a number above 0, not {value}")
