"""Headerless float32 scans: KITTI's `.bin`, and its relatives with three or five floats a point.

Nothing in such a file states its layout, and its size often fits several. The values do tell: at
the true width each column has a distribution of its own, and at any other they are all one mixture.
"""

import warnings
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from icp_registration.arrays import Singles
from icp_registration.geometry.cloud import Cloud
from icp_registration.io import records
from icp_registration.io.columns import cloud_from_columns, fits_float32

_LAYOUTS = {
    3: ("x", "y", "z"),
    4: ("x", "y", "z", "intensity"),  # KITTI
    5: ("x", "y", "z", "intensity", "ring"),  # nuScenes
}
_WIDER = range(6, 13)
_SAMPLE_FLOATS = 60_000
_BINS = 8
_REMEDY = "load it with numpy.fromfile, reshape it and save it as .npy"


def read(file: BinaryIO) -> Cloud:
    size = records.bytes_left(file)
    records.check_count(size // (4 * max(_LAYOUTS)))
    width = _width(_sample(file, size // 4), size // 4)
    if size % (4 * width):
        raise ValueError(
            f"it is truncated or not a scan: {size:,} bytes are not a whole number of points"
            f" of {width} float32 values"
        )
    file.seek(0)
    table = records.read_binary(file, np.dtype(("<f4", (width,))), size // (4 * width))
    # The halves of float64 values, and most other bytes, give such magnitudes as float32.
    if (np.nan_to_num(np.abs(table[:1000, :3]), posinf=0) > 1e15).any():
        raise ValueError(f"its values are not float32 coordinates: {_REMEDY}")
    return cloud_from_columns(dict(zip(_LAYOUTS[width], table.T, strict=True)))


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    if cloud.points.dtype != np.float32 and not fits_float32(cloud.points):
        raise ValueError("a .bin file's float32 is too coarse this far from the origin: use .ply")
    if cloud.normals is not None or cloud.colors is not None or cloud.fields:
        warnings.warn("a .bin file keeps only x, y, z and intensity", stacklevel=3)
    table = np.zeros((len(cloud), 4), "<f4")
    table[:, :3] = cloud.points
    if cloud.intensity is not None:
        table[:, 3] = cloud.intensity
    file.write(table.data)


def _sample(file: BinaryIO, count: int) -> Singles:
    """Stretches from all over the file, in which each float keeps its column at every width."""
    stretch = int(np.lcm.reduce([*_LAYOUTS, *_WIDER]))
    stretches = _SAMPLE_FLOATS // stretch + 1
    parts = []
    for index in np.unique(np.linspace(0, count // stretch, stretches + 2).astype(int)):
        file.seek(4 * stretch * int(index))
        parts.append(np.fromfile(file, "<f4", stretch))
    return np.concatenate(parts)


def _width(sample: Singles, count: int) -> int:
    """How many floats make a point."""
    if len(sample) == 0:
        return 4  # The caller finds it truncated.
    ordered = np.sort(sample)
    bins = np.searchsorted(ordered[np.arange(1, _BINS) * len(sample) // _BINS], sample)
    evidence = {width: _evidence(bins, width) for width in (*_LAYOUTS, *_WIDER, 2)}
    width, wider = (max(widths, key=evidence.__getitem__) for widths in (_LAYOUTS, _WIDER))
    # A multiple of the true width gains a little where a LiDAR's beams take turns, never double.
    if evidence[wider] > 2 * max(evidence[width], 0):
        raise ValueError(f"it seems to have {wider} floats a point, not 3, 4 or 5: {_REMEDY}")
    if len(sample) > 1000 and evidence[2] > max(evidence[width], 0):
        raise ValueError(f"it seems to have 2 floats a point, not 3, 4 or 5: {_REMEDY}")
    if evidence[width] > 0:
        return width
    fourth = sample[3::4]
    if count % 3 or (count % 4 == 0 and ((fourth >= 0) & (fourth <= 1)).all()):
        return 4
    raise ValueError(f"its values do not show whether a point has 3 or 4 floats: {_REMEDY}")


def _evidence(bins: NDArray[np.intp], width: int) -> float:
    """How much better columns of this width explain the values than one mixture does.

    It is the log-likelihood ratio less the Bayesian information criterion's charge for the extra
    parameters, so chance alone leaves it below zero.
    """
    cells = np.arange(len(bins)) % width * _BINS + bins
    counts = np.bincount(cells, minlength=width * _BINS).reshape(width, _BINS)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(bins)
    seen = counts > 0
    gain = np.sum(counts[seen] * np.log(counts[seen] / expected[seen]))
    return float(gain - (width - 1) * (_BINS - 1) * np.log(len(bins)) / 2)
