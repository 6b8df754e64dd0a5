"""Cloud files: which module handles which extension, and what all of them have in common."""

import importlib
import os
import re
from decimal import Decimal
from pathlib import Path
from types import ModuleType

from icp_registration.geometry.cloud import Cloud, CloudLike, as_cloud
from icp_registration.io.output import atomic_output

# Each module loads on first use. It has `read(file)` and `write(file, cloud, variant)`, where the
# variant is one of its `ENCODINGS` or, if it has none, the extension.
_MODULES = {
    ".pcd": "pcd",
    ".ply": "ply",
    ".las": "las",
    ".laz": "las",
    ".bin": "raw_floats",
    ".npy": "numpy_files",
    ".npz": "numpy_files",
    ".xyz": "text",
    ".txt": "text",
    ".csv": "text",
    ".tsv": "text",
    ".asc": "text",
    ".pts": "text",
}


def read_cloud(path: str | os.PathLike[str]) -> Cloud:
    """A file's points as they are, no-returns included. The extension gives the format.

    A damaged, unknown or ambiguous file raises ValueError, which names the file and the cause.
    """
    path = Path(path)
    with path.open("rb") as file:
        module = format_module(path)
        try:
            if not file.peek(1):
                raise ValueError("the file is empty")
            if file.peek(64).startswith(b"version https://git-lfs"):
                raise ValueError("this is a Git LFS pointer: run `git lfs pull` to get the cloud")
            return module.read(file)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error


def write_cloud(
    path: str | os.PathLike[str], cloud: CloudLike, *, encoding: str | None = None
) -> None:
    """Write the whole file or nothing. The extension gives the format.

    `encoding` is for PCD and PLY: binary (the default), ascii, or for PCD binary_compressed.
    Whatever the format cannot hold is named in a warning.
    """
    path = Path(path)
    module = format_module(path)
    encodings = getattr(module, "ENCODINGS", ())
    try:
        if encoding is not None and encoding not in encodings:
            allowed = f"one of {', '.join(encodings)}" if encodings else "left out for this format"
            raise ValueError(f"encoding must be {allowed}, not {encoding!r}")
        variant = (encoding or encodings[0]) if encodings else path.suffix.lower()
        with atomic_output(path) as file:
            module.write(file, as_cloud(cloud), variant)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def cloud_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The folder's cloud files in natural order, so that scan_2 comes before scan_10.

    Text files count only where there is no other kind: beside scans they hold poses or times.
    """
    files = [
        path
        for path in Path(folder).iterdir()
        if path.suffix.lower() in _MODULES and not path.name.startswith(".") and path.is_file()
    ]
    scans = [path for path in files if _MODULES[path.suffix.lower()] != "text"]
    return sorted(scans or files, key=natural_key)


def format_module(path: Path) -> ModuleType:
    """The module that reads and writes `path`. An unknown extension raises ValueError."""
    if path.suffix.lower() not in _MODULES:
        raise ValueError(f"{path}: unknown cloud format: the name must end in {' '.join(_MODULES)}")
    return importlib.import_module(f"{__package__}.{_MODULES[path.suffix.lower()]}")


def natural_key(path: Path) -> tuple[list[str | Decimal], str]:
    parts = re.split(r"(\d+(?:\.\d+)?)", path.stem.casefold())
    return [Decimal(part) if i % 2 else part for i, part in enumerate(parts)], path.name
