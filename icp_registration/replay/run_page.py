"""A finished run, told as text and as an HTML page."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from icp_registration.replay.digest import Digest, Stretch
from icp_registration.report import charts, page
from icp_registration.report.top_view import top_view
from icp_registration.tracking.references import IndexedReference

_CURVES = [
    ("Fitness (%)", 100, "The share of each scan's points that have a match."),
    ("Error (cm)", 100, "The RMS distance of those matches. It is not the error of the pose."),
    ("Time (ms)", 1, "For decoding and matching. The first scans also load the compiled code."),
]


@dataclass(frozen=True, eq=False)
class Run:
    title: str
    source: str
    reference_name: str
    """Empty for odometry."""
    reference: IndexedReference | None
    """The map to draw, if there is one."""
    options: Mapping[str, Any]
    digest: Digest
    gaps: list[str]
    """Why the run is not that of the whole recording."""
    notes: list[str]

    def verdict(self) -> str:
        digest = self.digest
        partly = ", from an incomplete recording or run" if self.gaps else ""
        return f"{digest.accepted:,} of {digest.scans:,} scans accepted{partly}"

    def facts(self) -> list[tuple[str, str]]:
        digest, last = self.digest, self.digest.last
        rows = [
            ("Scans", f"{self.source}, {digest.duration:.1f} s"),
            ("Reference", self.reference_name or "none: odometry"),
            ("States", ", ".join(f"{n:,} {state}" for state, n in digest.states.most_common())),
        ]
        if last and last.pose:
            frames = f"{last.pose.frame} in {last.seen.reference_frame}"
            rows += [
                ("Path", f"{digest.length:.1f} m, of {frames}"),
                ("Prediction", last.prediction),
                ("Deskew", last.deskew),
            ]
        if (milliseconds := digest.median_ms()) is not None:
            rows.append(("Time", f"{milliseconds:g} ms a scan (median)"))
        if self.options:
            rows.append(("Options", ", ".join(f"{k}={v}" for k, v in self.options.items())))
        return rows

    def as_text(self) -> str:
        rows = self.facts()
        if stretches := self.digest.stretches:
            scans, _, reasons = _cells(max(stretches, key=lambda s: s.last - s.first))
            count = self.digest.stretch_count
            which = "" if count == 1 else f" (the longest of {count:,} stretches)"
            rows.append(("Not accepted", f"{scans}{which}: {reasons}"))
        return f"{self.verdict()}\n\n{page.plain_facts(rows)}"


def write_run_page(path: Path, run: Run) -> None:
    digest = run.digest
    pieces = [
        page.verdict(run.verdict(), digest.accepted == digest.scans and not run.gaps),
        page.facts([*run.facts(), *(("Warning", note) for note in run.gaps + run.notes)]),
        *_path(run),
        page.heading("Each scan"),
    ]
    lows, highs = digest.figures.ranges()
    stride, failed = digest.figures.stride, highs[:, 3] > 0
    for column, (title, unit, caption) in enumerate(_CURVES):
        chart = charts.curve(title, unit * lows[:, column], unit * highs[:, column], failed, stride)
        pieces.append(page.drawing(chart, caption))
    if digest.stretches:
        pieces += [
            page.heading("Not accepted"),
            page.table(("Scans", "Time (s)", "Reason"), map(_cells, digest.stretches)),
        ]
    if more := digest.stretch_count - len(digest.stretches):
        pieces.append(page.paragraph(f"scans.csv has {more:,} more stretches."))
    page.write_page(path, f"Replay of {run.title}", pieces)


def _path(run: Run) -> list[page.Html]:
    overview = run.digest.overview
    if overview is None:
        return []
    lows, highs = run.digest.path.ranges()
    placed = ~np.isnan(lows[:, 0])
    path, failed = (lows + highs)[placed, :2] / 2, highs[placed, 2] > 0
    points, size, ground = overview.points(), overview.voxel_size, "the merged scans"
    if run.reference:
        index = run.reference.index
        points, size, ground = index.points, index.voxel_size, "the reference"
    caption = (
        f"The path from above, over {ground}, in metres. It starts at the ring."
        " A cross marks the last pose before scans that were not accepted."
    )
    return [page.heading("Path"), page.drawing(top_view(points, size, path, failed), caption)]


def _cells(stretch: Stretch) -> tuple[str, str, str]:
    reasons = ". Then: ".join(stretch.reasons.values())
    if stretch.first == stretch.last:
        return f"{stretch.first}", f"{stretch.start:.1f}", reasons
    return f"{stretch.first}–{stretch.last}", f"{stretch.start:.1f}–{stretch.end:.1f}", reasons
