"""Telling a bag by its files' names, which needs none of the libraries that read one."""

import re
from pathlib import Path

from icp_registration.io.files import natural_key

METADATA = "metadata.yaml"
_NAME = re.compile(r"[^.].*\.(mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE)


def is_bag(path: Path) -> bool:
    """Whether this is a bag's file, or a folder with such files."""
    return path.name == METADATA or bool(bag_files(path))


def bag_files(path: Path) -> list[Path]:
    files = path.iterdir() if path.is_dir() else [path]
    return sorted((f for f in files if _NAME.fullmatch(f.name) and not f.is_dir()), key=natural_key)
