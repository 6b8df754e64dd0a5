"""The text files of a run, written line by line."""

import codecs
import csv
from typing import BinaryIO

import numpy as np

from icp_registration.io.trajectories import kitti_line, pose_cells, stamp_text, tum_line
from icp_registration.replay.steps import Step

_POSE = "x", "y", "z", "qx", "qy", "qz", "qw"
_FIGURES = "fitness", "rmse", "iterations", "inliers", "points", "threshold", "voxel_size"
_COLUMNS = (
    *("scan", "stamp", "accepted", "state", "reason"),
    *_POSE,
    *_FIGURES,
    *("sigma_position", "sigma_angle", "global_search", "time_ms", "frame", "origin"),
)


class TumFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, step: Step) -> None:
        if step.pose is not None:
            self._file.write(tum_line(step.stamp, step.pose).encode())


class KittiFile:
    """Its lines are matched to scans by counting, so a scan without a pose repeats the last."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._line = file, kitti_line(np.eye(4))

    def add(self, step: Step) -> None:
        if step.pose is not None:
            self._line = kitti_line(step.pose)
        self._file.write(self._line.encode())


class ScanTable:
    def __init__(self, file: BinaryIO) -> None:
        self._table = csv.DictWriter(codecs.getwriter("utf-8")(file, "replace"), _COLUMNS)
        self._table.writeheader()

    def add(self, step: Step) -> None:
        row = {
            "scan": step.number,
            "stamp": stamp_text(step.stamp),
            "accepted": int(step.pose is not None),
            "state": step.state,
            "reason": _as_text(step.reason),
            "origin": _as_text(step.origin),
        }
        if outcome := step.outcome:
            row |= {name: _number(getattr(outcome.result, name)) for name in _FIGURES}
            row["global_search"] = int(outcome.result.used_global_search)
            row["time_ms"] = f"{1000 * outcome.seconds:.2f}"
        if outcome and outcome.pose:
            row |= zip(_POSE, pose_cells(outcome.pose.transform), strict=True)
            sigmas = np.sqrt(outcome.pose.covariance.diagonal().reshape(2, 3).max(axis=1))
            row |= zip(("sigma_position", "sigma_angle"), map(_number, sigmas), strict=True)
            row["frame"] = _as_text(outcome.pose.frame)
        self._table.writerow(row)


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.7g}"


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as =A1 as a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
