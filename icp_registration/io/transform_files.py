"""One rigid transform from a file or from typed words."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from icp_registration.arrays import Floats
from icp_registration.geometry import se3

_MAX_BYTES = 1 << 24


def read_transform(path: Path) -> Floats:
    """A matrix as text or .npy, x y z roll pitch yaw as text, or what `icp align --json` wrote."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is too large to be one transform")
        if path.suffix.lower() == ".npy":
            return parse_transform([str(v) for v in np.load(path, mmap_mode="r").flat])
        text = path.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("{"):
            return se3.checked(json.loads(text).get("transform"), 'its "transform"')
        return parse_transform([re.sub(r"#.*", "", text)])
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path}: {error}") from error


def parse_transform(words: Sequence[str]) -> Floats:
    """x y z roll pitch yaw, or the rows of a 4×4, 3×4 or (in 2D) 3×3 matrix.

    Angles are radians unless they end in `deg` or `°`.
    """
    cells = re.findall(r"[^\s,;\[\]]+", " ".join(words))
    if len(cells) == 6:
        pose = [*map(_number, cells[:3]), *map(_angle, cells[3:])]
        return se3.from_xyz_rpy(pose)
    if len(cells) not in (9, 12, 16):
        raise ValueError(
            "a transform is 6 numbers (x y z roll pitch yaw) or a matrix of 16, 12 or 9,"
            f" not {len(cells)}"
        )
    numbers = [*map(_number, cells), *([0, 0, 0, 1] if len(cells) == 12 else [])]
    return se3.checked(np.reshape(numbers, (math.isqrt(len(numbers)), -1)), "the matrix")


def _number(cell: str) -> float:
    try:
        if math.isfinite(number := float(cell)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{cell[:40]!r} in the transform is not a finite number")


def _angle(cell: str) -> float:
    if degrees := re.fullmatch(r"(.*)(deg|°)", cell):
        return math.radians(_number(degrees[1]))
    if abs(radians := _number(cell)) > 2 * math.pi + 0.01:
        raise ValueError(f"angles are in radians, and {cell} is over a full turn: write {cell}deg")
    return radians
