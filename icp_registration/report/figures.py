"""Pictures of an alignment. They use no pyplot, so they need no display and keep no state."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from icp_registration.arrays import Coordinates, Floats
from icp_registration.geometry import se3
from icp_registration.geometry.cloud import CloudLike, as_cloud, returns
from icp_registration.registration.result import Iteration
from icp_registration.report.palette import BLUE, ORANGE, VERMILION

REFERENCE_COLOR, SOURCE_COLOR, ALIGNED_COLOR = BLUE, VERMILION, ORANGE
MAX_DRAWN = 40_000
WIDTH_INCHES = 11.0

_VIEWS = {"top": [0, 1], "side": [0, 2]}


def before_after(
    source_points: CloudLike,
    reference_points: CloudLike,
    transform: Floats,
    initial: Floats | None = None,
) -> Figure:
    """Both clouds from the top and the side, with the source at `initial` and at `transform`."""
    source, reference = (as_cloud(cloud).points for cloud in (source_points, reference_points))
    source, reference = source[_drawn_rows(source)], reference[_drawn_rows(reference)]
    stages = {
        "Before": (source if initial is None else se3.apply(initial, source), SOURCE_COLOR),
        "After": (se3.apply(transform, source), ALIGNED_COLOR),
    }
    # Each stage has its own limits: a source that starts far away must not shrink the result.
    bounds = [_bounds(reference, moved) for moved, _ in stages.values()]
    views = _views(bounds[-1])
    heights = [_height(bounds[-1], axes, WIDTH_INCHES / 2) for axes in views.values()]
    figure = Figure((WIDTH_INCHES, sum(heights) + 0.8 * len(views)), layout="constrained")
    grid = figure.subplots(len(views), 2, squeeze=False, height_ratios=heights)
    for column, (stage, (moved, color)) in enumerate(stages.items()):
        for plot, (view, axes) in zip(grid[:, column], views.items(), strict=True):
            _dots(plot, reference[:, axes], REFERENCE_COLOR, "reference")
            _dots(plot, moved[:, axes], color, "source")
            _frame(plot, f"{stage}, from the {view}", bounds[column], axes)
        legend = grid[0, column].legend(loc="upper right")
        for handle in legend.get_lines():
            handle.set(markersize=10, alpha=1)
    return figure


def distance_map(aligned: Coordinates, distances: Floats, threshold: float) -> Figure:
    """The aligned points coloured by their distance to the reference, and its histogram."""
    measured = distances[np.isfinite(distances)]
    limit = _distance_limit(measured, threshold)
    rows = _drawn_rows(aligned)
    points, values = aligned[rows], distances[rows]
    bounds = _bounds(points)
    views = _views(bounds)
    heights = [_height(bounds, axes, WIDTH_INCHES / 2) for axes in views.values()]
    figure = Figure((WIDTH_INCHES, sum(heights) + 0.8 * len(views)), layout="constrained")
    plots = figure.subplot_mosaic([[view, "histogram"] for view in views], height_ratios=heights)
    for view, axes in views.items():
        across, up = points[:, axes].T
        area = _dot_size(len(points)) ** 2
        dots = plots[view].scatter(across, up, area, values, marker=".", lw=0, vmin=0, vmax=limit)
        _frame(plots[view], f"From the {view}", bounds, axes)
    figure.colorbar(dots, ax=[plots[view] for view in views], extend="max", label="distance")

    histogram = plots["histogram"]
    counts, edges = np.histogram(measured, bins=60, range=(0, limit))
    histogram.bar(edges[:-1], counts, np.diff(edges), align="edge", color=dots.to_rgba(edges[:-1]))
    if threshold <= limit:
        histogram.axvline(threshold, color="black", linestyle="--", label="matching threshold")
        histogram.legend(loc="upper right")
    farther = 1 - counts.sum() / len(measured) if len(measured) else 0
    histogram.set(xlabel="distance to the reference", ylabel="source points")
    histogram.set_title(f"Histogram ({farther:.1%} are farther than {limit:.3g})")
    return figure


def convergence(trace: Sequence[Iteration]) -> Figure:
    """Error and threshold, step, and the share of points matched, for each iteration."""
    figure = Figure((WIDTH_INCHES, 3.3), layout="constrained")
    errors, steps, shares = figure.subplots(1, 3)
    curves = [
        (errors, "RMS error", [step.error for step in trace]),
        (errors, "threshold", [step.threshold for step in trace]),
        (steps, "RMS motion of the points", [step.step for step in trace]),
        (shares, "points matched", [100 * step.matches / max(step.points, 1) for step in trace]),
        (shares, "matches many-to-one", [100 * step.many_to_one for step in trace]),
    ]
    for plot, label, values in curves:
        color = SOURCE_COLOR if plot.lines else REFERENCE_COLOR
        plot.plot(range(1, len(trace) + 1), values, ".-", color=color, label=label)
        if plot is not shares and any(0 < value < np.inf for value in values):
            plot.set_yscale("log", nonpositive="mask")
    stages = [(step.method, step.points) for step in trace]
    for plot, title in (errors, "Error"), (steps, "Step"), (shares, "Matches (%)"):
        for index in range(1, len(stages)):
            if stages[index] != stages[index - 1]:
                plot.axvline(index + 0.5, color="grey", linestyle=":")
        plot.set(title=title, xlabel="iteration")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
        plot.legend()
    shares.set_ylim(-3, 103)
    return figure


def _drawn_rows(points: Coordinates) -> NDArray[np.intp]:
    """A random choice, because every n-th point of a LiDAR scan can be a single beam."""
    rows = np.flatnonzero(returns(points))
    if len(rows) <= MAX_DRAWN:
        return rows
    return np.random.default_rng(0).choice(rows, MAX_DRAWN, replace=False)


def _bounds(*clouds: Coordinates) -> Floats:
    """(2, 3) corners of a box around the clouds, without the strays that would shrink them."""
    boxes = [np.percentile(points, [0.5, 99.5], axis=0) for points in clouds if len(points)]
    corners = np.concatenate(boxes or [np.zeros((1, 3))])
    return np.array([corners.min(axis=0), corners.max(axis=0)], dtype=np.float64)


def _views(bounds: Floats) -> dict[str, list[int]]:
    return _VIEWS if bounds[1, 2] > bounds[0, 2] else {"top": _VIEWS["top"]}


def _height(bounds: Floats, axes: list[int], width: float) -> float:
    across, up = (bounds[1] - bounds[0])[axes]
    return width * float(np.clip(up / across if across else 1, 0.3, 0.8))


def _dot_size(count: int) -> float:
    return float(np.clip(300 / np.sqrt(count + 1), 2.2, 6))


def _dots(plot: Axes, points: Coordinates, color: str, label: str) -> None:
    size = _dot_size(len(points))
    plot.plot(*points.T, ".", color=color, markersize=size, mew=0, alpha=0.6, label=label)


def _frame(plot: Axes, title: str, bounds: Floats, axes: list[int]) -> None:
    """Show `bounds` at one scale on both axes, widening whichever has room."""
    plot.ignore_existing_data_limits = True
    plot.update_datalim(bounds[:, axes])
    plot.set_aspect("equal", adjustable="datalim")
    plot.set(title=title, xlabel="xyz"[axes[0]], ylabel="xyz"[axes[1]])
    plot.ticklabel_format(useOffset=False, scilimits=(-4, 8))
    plot.locator_params(nbins=5)


def _distance_limit(measured: Floats, threshold: float) -> float:
    """Wide enough for most points, but not for the parts that the clouds do not share."""
    if len(measured) == 0:
        return 1.0
    median, most = np.percentile(measured, [50, 99])
    return float(min(most, max(5 * median, 1.2 * threshold))) or 1.0
