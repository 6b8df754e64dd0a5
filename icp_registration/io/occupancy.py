"""Occupancy grids to flat clouds: OccupancyGrid messages, and map_server's YAML with its image."""

import itertools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from icp_registration.arrays import Floats, Mask
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import Cloud
from icp_registration.io.pointcloud2 import Message

MAP_SUFFIXES = (".yaml", ".yml")
_MAX_YAML_BYTES = 1 << 16
_OCCUPIED_PERCENT, _FREE_PERCENT = 65, 25
"""The thresholds with which map_saver writes a grid."""
_REACH = 2
"""In cells: faces this near are taken for the two sides of one blurred wall."""


class Walls(NamedTuple):
    cloud: Cloud
    """Flat, with points along the walls."""
    detail: float
    """The finest that the grid can show: two cells."""


def is_grid(message: Message) -> bool:
    return hasattr(message, "info")


def decode(message: Message) -> Walls:
    """An OccupancyGrid's walls. A malformed message raises ValueError."""
    info, cells = message.info, np.asarray(message.data, np.int8)
    if len(cells) != int(info.width) * int(info.height):
        raise ValueError(f"it has {len(cells):,} cells, not {info.width} × {info.height}")
    p, q = info.origin.position, info.origin.orientation
    # Hand-made grids often leave the orientation all zeros, which Nav2 does not mind.
    quaternion = (q.x, q.y, q.z, q.w if q.x or q.y or q.z else 1.0)
    origin = se3.from_quaternion((p.x, p.y, p.z), quaternion)
    return _walls(*_classified(cells.reshape(info.height, info.width)), info.resolution, origin)


def read_map(path: Path) -> Walls:
    """The walls of a map_server map. A fault raises ValueError, which names the file."""
    with path.open("rb") as file:
        text = file.read(_MAX_YAML_BYTES + 1)
    try:
        if len(text) > _MAX_YAML_BYTES:
            raise ValueError(f"it is larger than {_MAX_YAML_BYTES:,} bytes")
        return _described(yaml.safe_load(text), path.parent)
    except KeyError as error:
        raise ValueError(f"{path}: a map_server map needs the key {error}") from None
    except (ValueError, TypeError, OSError, yaml.YAMLError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path}: not a usable map_server map: {error}") from None


def _described(description: Any, folder: Path) -> Walls:
    if not isinstance(description, dict):
        raise ValueError("it has no keys such as image and resolution")
    x, y, yaw = map(float, description["origin"])
    mode = str(description.get("mode", "trinary")).lower()
    if mode not in ("trinary", "scale", "raw"):
        raise ValueError(f"mode must be trinary, scale or raw, not {mode!r}")
    with Image.open(folder / description["image"]) as image:
        shade, opaque = _pixels(image)
    if mode == "raw":
        occupied, free = _classified(shade)
    else:
        darkness = shade if int(description.get("negate", 0)) else 255 - shade
        occupied = darkness > 255 * float(description["occupied_thresh"])
        free = darkness < 255 * float(description["free_thresh"])
    origin = se3.from_xyz_rpy([x, y, 0, 0, 0, yaw])
    # An image's first row is its top, and a grid's is its bottom.
    return _walls(
        (occupied & opaque)[::-1], (free & opaque)[::-1], float(description["resolution"]), origin
    )


def _pixels(image: Image.Image) -> tuple[NDArray[np.uint8], Mask]:
    """Each pixel's grey, and whether it is opaque."""
    if image.mode.startswith("I"):  # Converting 16 bits would clip them instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    channels = np.asarray(image.convert("LA"))
    return channels[..., 0], channels[..., 1] == 255


def _classified(percent: NDArray[Any]) -> tuple[Mask, Mask]:
    occupied = (percent >= _OCCUPIED_PERCENT) & (percent <= 100)
    return occupied, (percent >= 0) & (percent <= _FREE_PERCENT)


def _walls(occupied: Mask, free: Mask, resolution: float, origin: Floats) -> Walls:
    if not (0 < resolution < math.inf and np.isfinite(origin).all()):
        raise ValueError("its resolution must be above 0, and its origin finite")
    if free.any():  # A ray ends beside free space, and never deep within an obstacle.
        occupied = occupied & ndimage.maximum_filter(free, 3)
    centres = _centre_lines(occupied)[:, ::-1] + 0.5
    points = se3.apply(origin, np.pad(centres * resolution, ((0, 0), (0, 1))))
    return Walls(Cloud(points), 2 * float(resolution))


def _centre_lines(faces: Mask) -> Floats:
    """Each cell's row and column, moved to the mean of the cells around it.

    Mapping draws a wall several cells thick and in steps, which has no normal to match against.
    """
    cells, padded = np.argwhere(faces), np.pad(faces, _REACH)
    sums, counts = np.zeros(cells.shape), np.zeros((len(cells), 1))
    for offset in itertools.product(range(-_REACH, _REACH + 1), repeat=2):
        present = padded[tuple((cells + offset + _REACH).T)][:, None]
        sums += present * offset
        counts += present
    return cells + sums / counts
