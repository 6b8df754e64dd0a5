"""Charts as SVG. Importing Matplotlib and drawing with it would take longer than a short run."""

import html
import math
from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Mask
from icp_registration.report.page import Html
from icp_registration.report.palette import BLUE, VERMILION

WIDTH = 1030
"""Of the area within the axes, in the drawing's own pixels."""
_LEFT, _TOP, _RIGHT, _BOTTOM = 70, 28, 20, 28
_CURVE_HEIGHT = 130
_TICK_SPACING = 110, 40


@dataclass(frozen=True, eq=False)
class Axes:
    low: Floats
    high: Floats
    """The x and y of two corners."""
    height: float

    def pixels(self, points: Floats) -> Floats:
        """For (N, 2) points, from the top left corner."""
        shares = (points - self.low) / (self.high - self.low)
        return shares * (WIDTH, -self.height) + (0, self.height)

    def line(self, points: Floats, width: float) -> str:
        """A line through the points, broken at NaN. A point without neighbours is a dot."""
        commands, drawing = [], False
        for x, y in self.pixels(points).tolist():
            if not math.isnan(x + y):
                commands.append(f"L{x:.1f} {y:.1f}" if drawing else f"M{x:.1f} {y:.1f}h0")
            drawing = not math.isnan(x + y)
        return (
            f'<path d="{"".join(commands)}" fill="none" stroke="{BLUE}" stroke-width="{width}"'
            ' stroke-linejoin="round" stroke-linecap="round"/>'
        )

    def svg(self, title: str, content: str, least_x_step: float = 0.0) -> Html:
        """`content` is SVG in pixels. It is cut off at the axes."""
        height, marks = self.height, []
        for value in _ticks(self.low[0], self.high[0], WIDTH / _TICK_SPACING[0], least_x_step):
            x = self.pixels(np.array([value, 0]))[0]
            marks.append(f'<path d="M{x:.1f} 0V{height:.1f}" stroke="#0002"/>')
            marks.append(f'<text x="{x:.1f}" y="{height + 18:.1f}" text-anchor="middle">')
            marks.append(f"{value:.10g}</text>")
        for value in _ticks(self.low[1], self.high[1], height / _TICK_SPACING[1], 0):
            y = self.pixels(np.array([0, value]))[1]
            marks.append(f'<path d="M0 {y:.1f}H{WIDTH}" stroke="#0002"/>')
            marks.append(f'<text x="-6" y="{y + 4:.1f}" text-anchor="end">{value:.10g}</text>')
        box = f"{-_LEFT} {-_TOP} {_LEFT + WIDTH + _RIGHT} {_TOP + height + _BOTTOM:.0f}"
        size, name = f'width="{WIDTH}" height="{height:.1f}"', html.escape(title)
        return Html(
            f'<svg viewBox="{box}" role="img" aria-label="{name}" font-size="13" fill="#505a66">'
            f'<text y="-10" font-weight="600" font-size="15">{name}</text>'
            f"<svg {size}>{content}</svg>{''.join(marks)}"
            f'<rect {size} fill="none" stroke="#aab"/></svg>'
        )


def curve(title: str, lows: Floats, highs: Floats, failed: Mask, stride: int) -> Html:
    """The range of a figure in each run of `stride` scans. Those that failed are shaded."""
    known = highs[np.isfinite(highs)]
    # One start-up or search would flatten all the rest, so such spikes run off the top.
    top = min(known.max(), 3 * np.quantile(known, 0.95)) if len(known) else 0.0
    low, high = np.array([-stride / 2, 0]), np.array([(len(lows) - 0.5) * stride, 1.05 * top or 1])
    axes, slot = Axes(low, high, _CURVE_HEIGHT), WIDTH / len(lows)
    borders = np.flatnonzero(np.diff(failed, prepend=False, append=False)).reshape(-1, 2)
    shading = "".join(
        f'<rect x="{first * slot:.1f}" width="{max((stop - first) * slot, 2):.1f}"'
        f' height="{_CURVE_HEIGHT}" fill="{VERMILION}" opacity=".3"/>'
        for first, stop in borders.tolist()
    )
    values = np.column_stack([lows, highs] if stride > 1 else [lows])
    scans = np.repeat(np.arange(len(lows)) * stride, values.shape[1])
    line = axes.line(np.column_stack([scans, np.minimum(values.ravel(), 100 * high[1])]), 1.6)
    peak = f", peak {known.max():,.0f}" if len(known) and known.max() > high[1] else ""
    return axes.svg(f"{title} by scan{peak}", shading + line, least_x_step=1)


def _ticks(low: float, high: float, count: float, least_step: float) -> list[float]:
    """About `count` round values."""
    rough = max((high - low) / count, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= 0.75 * rough)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
