"""`icp publish`: put a cloud file, a folder of them or a bag on topics."""

import argparse
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from icp_registration.cli import recording
from icp_registration.cli.recording import FOLDER_RATE

if TYPE_CHECKING:
    from icp_registration.io.pointcloud2 import Payload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path",
        type=Path,
        metavar="FILE_OR_BAG",
        help="a cloud file is latched until Ctrl-C; a folder of them is played in natural order,"
        " and a bag with its TF, once something subscribes",
    )
    add(
        "--topic",
        help="default: reference_cloud for a file, source_cloud for a folder or a bag, and scan"
        " for a bag's LaserScans",
    )
    add("--namespace", default="", metavar="NS", help="for topics that do not start with /")
    add("--frame", help="for files (default: map on a topic named reference_cloud, else lidar)")
    add(
        "--rate",
        type=float,
        metavar="HZ",
        help=f"clouds a second (default for a folder: {FOLDER_RATE:g}); it makes a file repeat",
    )
    add("--loop", action="store_true", help="start again after the last cloud")
    add("--speed", type=float, metavar="X", help="a factor on a bag's recorded pace")
    add("--clock", action="store_true", help="publish a bag's time on /clock")
    add("--wait-for-node", action="store_true", help="hold a bag until icp_node has its reference")
    recording.add_recording_flags(parser)


def run(args: argparse.Namespace) -> int:
    from icp_registration.io.bags.names import is_bag

    recording.check_positive(args, "rate", "speed")
    (_publish_bag if is_bag(args.path) else _publish_files)(args)
    return 0


def _publish_bag(args: argparse.Namespace) -> None:
    from icp_registration.ros.process import Interruption, ros_context

    if args.rate or args.frame:
        raise ValueError("a bag keeps its own frames and times: --speed changes its pace")
    chosen, interruption = recording.selection(args), Interruption()
    with ros_context([]):
        from icp_registration.ros.bag_player import play_bag
        from icp_registration.ros.player import player_node

        with player_node(args.namespace) as node:
            manner = args.speed or 1.0, args.loop, args.clock, args.wait_for_node
            play_bag(node, chosen, args.topic, *manner, interruption)


def _publish_files(args: argparse.Namespace) -> None:
    from icp_registration.io.files import cloud_files
    from icp_registration.ros.process import Interruption, ros_context

    for_bags = "source_topic", "reference_topic", "start", "speed", "clock", "wait_for_node"
    given = [name for name in for_bags if getattr(args, name)] + ["end"] * (args.end != math.inf)
    if given:
        raise ValueError(f"--{given[0].replace('_', '-')} is for bags, and {args.path} is none")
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
        from icp_registration.ros.player import play, player_node

        with player_node(args.namespace) as node:
            rate = args.rate or FOLDER_RATE
            play(node, payloads, topic, frame, rate, not is_folder, interruption)
    if unreadable:
        raise ValueError(f"{len(unreadable)} of the files in {args.path} could not be read")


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
