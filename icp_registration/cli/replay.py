"""`icp replay`: a recording through the node's pipeline, without ROS."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icp_registration.cli import recording
from icp_registration.cli.flags import add_option_flags
from icp_registration.cli.main import INTERRUPTED
from icp_registration.options.node import NodeOptions, PipelineOptions
from icp_registration.options.ros_values import from_ros, misspellings, read_parameters
from icp_registration.options.spec import specs
from icp_registration.options.tracking import TrackerOptions

if TYPE_CHECKING:
    from icp_registration.replay.events import Source

_SPECS = {**specs(TrackerOptions), **specs(PipelineOptions), **specs(NodeOptions)}
_NO_FLAG = "odometry", "estimate_scale", "trace"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s INPUT [--source-topic T] [--reference-topic T | --reference FILE] --out DIR"
        " [options]"
    )
    parser.epilog = "Exit status: 0 most scans accepted, 1 not, 2 bad input, 130 interrupted."
    add = parser.add_argument
    add("path", type=Path, metavar="INPUT", help="a ROS 1 or 2 bag, or a folder of cloud files")
    add("--out", type=Path, metavar="DIR", required=True, help="the folder for the results")
    add("--overwrite", action="store_true", help="replace the results of an earlier run")
    add(
        "--reference",
        type=Path,
        metavar="FILE",
        help="a cloud file or map_server YAML to localise in (default: none, for odometry)",
    )
    add("--params-file", type=Path, metavar="FILE", help="the node's YAML; flags overrule it")
    add(
        "--rate",
        type=float,
        metavar="HZ",
        help="a folder's scans a second (default: by their names if those are Unix times, and"
        f" else {recording.FOLDER_RATE:g})",
    )
    add("--save-kitti", action="store_true", help="also write DIR/poses_kitti.txt")
    add("--save-bag", action="store_true", help="also write DIR/aligned_bag, for RViz or Foxglove")
    add("--save-map", type=Path, metavar="FILE", help="also write the merged scans as a cloud")
    add("--map-voxel-size", type=float, metavar="X", help="default: half of that of the matching")
    recording.add_recording_flags(parser)
    add_option_flags(parser, PipelineOptions, (*_NO_FLAG, "transform_tolerance"), "frames")
    add_option_flags(parser, TrackerOptions, _NO_FLAG)


def run(args: argparse.Namespace) -> int:
    recording.check_positive(args, "rate", "map_voxel_size")
    if args.reference and args.reference_topic:
        raise ValueError("give --reference or --reference-topic, not both")
    values = _from_file(args.params_file) if args.params_file else {}
    values |= {name: value for name, value in vars(args).items() if name in _SPECS}
    # Dating TF ahead serves live lookups. In a bag it would put the robot beside its scans.
    values["transform_tolerance"] = 0.0
    options = TrackerOptions().updated(**_among(values, TrackerOptions))
    frames = PipelineOptions().updated(**_among(values, PipelineOptions))
    reference = args.reference or args.reference_topic
    if reference is None and values.get("reference_file") and not frames.odometry:
        reference = Path(values["reference_file"]).expanduser()
    inputs = [path for path in (reference, args.params_file) if isinstance(path, Path)]
    for path in inputs:
        path.stat()
    source = _source(args)

    from icp_registration.replay.destination import REPORT, Destination
    from icp_registration.replay.job import Job
    from icp_registration.ros.process import Interruption

    destination = Destination(
        args.out, args.save_kitti, args.save_bag, args.save_map, args.map_voxel_size, args.overwrite
    )
    destination.prepare(source.files + inputs)
    interruption = Interruption()
    job = Job(source, reference, options, frames, destination)
    finished = job.run(str(args.path), interruption)
    print(f"{finished.as_text()}\n\nSee {args.out / REPORT}")
    if interruption.requested:
        return INTERRUPTED
    return 0 if 2 * finished.digest.accepted > finished.digest.scans else 1


def _source(args: argparse.Namespace) -> "Source":
    from icp_registration.io.bags.names import is_bag
    from icp_registration.io.bags.selection import Window
    from icp_registration.replay.sources import BagSource, FolderSource

    if not args.path.is_dir() or is_bag(args.path):
        if args.rate:
            raise ValueError("--rate is for a folder of cloud files: a bag has its own stamps")
        return BagSource(recording.selection(args))
    if args.source_topic or args.reference_topic:
        raise ValueError(f"{args.path} holds no bag, and so has no topics")
    for place in args.out, args.save_map and args.save_map.parent:
        if place and place.exists() and place.samefile(args.path):
            raise ValueError(f"results in {place} would be taken for scans: choose another folder")
    return FolderSource(args.path, args.rate, recording.FOLDER_RATE, Window(args.start, args.end))


def _from_file(path: Path) -> dict[str, Any]:
    try:
        given = read_parameters(path)
        for hint in misspellings(given, _SPECS):
            warnings.warn(hint, stacklevel=1)
        return {
            name: from_ros(spec, name, given[name])
            for name, spec in _SPECS.items()
            if name in given and spec.live
        }
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _among(values: dict[str, Any], group: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in specs(group)}
