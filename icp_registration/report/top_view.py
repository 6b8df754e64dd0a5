"""A path over a map, from above."""

import io

import numpy as np
from PIL import Image

from icp_registration.arrays import Floats, Mask
from icp_registration.report import page
from icp_registration.report.charts import WIDTH, Axes
from icp_registration.report.palette import BLUE, VERMILION

_HEIGHTS = 300, 720
_MOST_POINTS = 2_000_000


def top_view(points: Floats, voxel_size: float, path: Floats, failed: Mask) -> page.Html:
    """`points` are (N, 3), one for each voxel. `path` is (M, 2), with a cross where `failed`."""
    points = points[:: len(points) // _MOST_POINTS + 1, :2]
    axes = _around(points, path)
    start = axes.pixels(path[0])
    crosses = "".join(
        f"M{x - 5:.0f} {y - 5:.0f}l10 10m0 -10l-10 10"
        for x, y in np.unique(axes.pixels(path[failed]).round(), axis=0).tolist()
    )
    content = (
        f'<image width="{WIDTH}" height="{axes.height:.1f}" preserveAspectRatio="none"'
        f' href="{page.png_address(_density(points, voxel_size, axes))}"/>{axes.line(path, 2.5)}'
        f'<circle cx="{start[0]:.1f}" cy="{start[1]:.1f}" r="6" fill="white" stroke="{BLUE}"'
        f' stroke-width="2.5"/><path d="{crosses}" stroke="{VERMILION}" stroke-width="2.5"/>'
    )
    return axes.svg("x to the right, y up", content)


def _around(points: Floats, path: Floats) -> Axes:
    """One scale on both axes, for the path and the map without its strays."""
    sample = points[:: len(points) // 20_000 + 1]
    corners = np.vstack([np.percentile(sample, [0.5, 99.5], axis=0), path])
    middle, size = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0) * 1.08
    scale = max(size[0] / WIDTH, size[1] / _HEIGHTS[1]) or 1 / WIDTH
    height = max(size[1] / scale, _HEIGHTS[0])
    half = np.array([WIDTH, height]) * scale / 2
    return Axes(middle - half, middle + half, height)


def _density(points: Floats, voxel_size: float, axes: Axes) -> bytes:
    """A PNG that is darker where more voxels lie above one another, which makes walls stand out."""
    size = axes.high - axes.low
    shape = np.ceil(size / max(size[0] / WIDTH, voxel_size)).astype(np.int64)
    cells = np.floor((points - axes.low) / size * shape)
    x, y = cells[((cells >= 0) & (cells < shape)).all(axis=1)].astype(np.int64).T
    counts = np.bincount(y * shape[0] + x, minlength=shape.prod()).reshape(shape[::-1])[::-1]
    full = np.percentile(counts[counts > 0], 97) if counts.any() else 1
    grey = 255 - 215 * np.minimum(counts / full, 1) ** 0.75
    image = io.BytesIO()
    Image.fromarray(grey.astype(np.uint8)).save(image, "png", compress_level=3)
    return image.getvalue()
