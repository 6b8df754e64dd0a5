"""The `icp` command's frame: it picks a subcommand and turns bad input into one clear line."""

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from icp_registration import __version__

# Each is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
SUBCOMMANDS = {
    "align": "align one cloud file to another",
    "replay": "turn a bag or a folder of scans into a trajectory, a map and a report",
    "publish": "put a cloud file, a folder of them or a bag on ROS 2 topics",
    "compile": "compile the engine now, so that no later start has to",
}
BAD_INPUT = 2
INTERRUPTED = 130
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    args = _parser(argv[0] if argv else None).parse_args(argv)
    # Searching Numba's objects for garbage, at start and at exit, takes longer than an alignment.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python's own flush at exit fails again, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (ValueError, OSError, MemoryError) as error:
        _say("error", _cause(error))
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return status


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="icp",
        description="Fast ICP registration that needs no settings and says when it is wrong.",
        epilog="Exit status: 0 accepted, 1 not accepted, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"icp {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in SUBCOMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"{__package__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
            # Before Python 3.14, argparse takes a number such as -1e-3 for a flag.
            command._negative_number_matcher = re.compile(r"-\.?\d")
    return parser


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", str(message))


def _say(kind: str, message: str) -> None:
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"icp: {kind}: {line}", file=sys.stderr)
