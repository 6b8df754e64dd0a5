"""`icp align`: register one cloud file to another, and say how far to trust the result."""

import argparse
import contextlib
import dataclasses
import json
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import icp_registration as icp
from icp_registration.cli.flags import add_option_flags, given_options
from icp_registration.options.registration import Options

if TYPE_CHECKING:
    from icp_registration.report.alignment import Alignment

_PATIENCE_SECONDS = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE REFERENCE [--json] [--out FILE] [--report FILE] [options]"
    parser.epilog = "Exit status: 0 accepted, 1 not accepted, 2 bad input."
    parser.add_argument("source", type=Path, metavar="SOURCE", help="the cloud to move")
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the cloud that stays")
    parser.add_argument(
        "--initial",
        nargs="+",
        metavar="GUESS",
        help="a first guess: a matrix file, or x y z roll pitch yaw (radians, or as in 90deg)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="write the aligned source, if it is accepted"
    )
    parser.add_argument(
        "--write-rejected", action="store_true", help="write --out even if it is not accepted"
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    parser.add_argument(
        "--stability", action="store_true", help="restart ten times within 5° and give the spread"
    )
    add_option_flags(parser, Options)


def run(args: argparse.Namespace) -> int:
    from icp_registration.io.files import format_module, read_cloud
    from icp_registration.io.output import check_outputs
    from icp_registration.io.transform_files import parse_transform, read_transform
    from icp_registration.report.alignment import Alignment

    options = given_options(args, Options)
    guess_file = _guess_file(args.initial)
    inputs = filter(None, [args.source, args.reference, guess_file])
    check_outputs(filter(None, [args.out, args.report]), inputs)
    if args.out:
        format_module(args.out)
    if args.report and args.report.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{args.report}: the report's name must end in .html")
    initial = None
    if args.initial:
        initial = read_transform(guess_file) if guess_file else parse_transform(args.initial)

    source, reference = read_cloud(args.source), read_cloud(args.reference)
    for path, cloud in (args.source, source), (args.reference, reference):
        if len(cloud) == 0:
            raise ValueError(f"{path}: the file holds no points")
    for_report = {"trace": True} if args.report else {}
    with _explaining_a_wait():
        result = icp.register(source, reference, initial, **(options | for_report))
    stability = None
    if args.stability:
        stability = icp.stability(source, reference, result.transform, **options)
    names = str(args.source), str(args.reference)
    alignment = Alignment(*names, source, reference, initial, options, result, stability)
    # The result comes first, so that a failure to write a file does not cost it.
    if args.json:
        print(json.dumps(alignment.as_json(), allow_nan=False), flush=True)
    else:
        print(alignment.as_text(), flush=True)
    _write_files(args, alignment)
    return 0 if alignment.result.accepted else 1


@contextlib.contextmanager
def _explaining_a_wait() -> Iterator[None]:
    text = "icp: still working; a first run compiles the engine, for up to a minute"
    timer = threading.Timer(_PATIENCE_SECONDS, print, [text], {"file": sys.stderr})
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _guess_file(words: list[str] | None) -> Path | None:
    """One word is a file, unless it is several numbers in quotes or joined by commas."""
    if not words or len(words) > 1:
        return None
    is_numbers = len(words[0].replace(",", " ").split()) >= 6
    return None if is_numbers and not Path(words[0][:255]).exists() else Path(words[0])


def _write_files(args: argparse.Namespace, alignment: "Alignment") -> None:
    from icp_registration.io.columns import fits_float32
    from icp_registration.io.files import write_cloud

    if args.out and (alignment.result.accepted or args.write_rejected):
        aligned = alignment.source.transformed(alignment.result.transform)
        # PCL's point types hold only float32, so use it wherever it costs nothing.
        narrow = args.out.suffix.lower() == ".pcd" or alignment.source.points.itemsize == 4
        if narrow and fits_float32(aligned.points):
            aligned = dataclasses.replace(aligned, points=aligned.points.astype("float32"))
        write_cloud(args.out, aligned)
    elif args.out:
        print(f"icp: {args.out} is not written without --write-rejected", file=sys.stderr)
    if args.report:
        from icp_registration.report.alignment_page import write_alignment_page

        write_alignment_page(args.report, alignment)
