"""Where a run's results go, and the writers that put each scan there."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from icp_registration.io.files import format_module
from icp_registration.io.output import atomic_output, check_outputs
from icp_registration.replay import tables
from icp_registration.replay.events import Event
from icp_registration.replay.steps import Step
from icp_registration.tracking.pipeline import Pipeline

TRAJECTORY, SCANS, REPORT = "trajectory.tum", "scans.csv", "report.html"
KITTI, BAG = "poses_kitti.txt", "aligned_bag"


@dataclass(frozen=True)
class Destination:
    folder: Path
    kitti: bool = False
    bag: bool = False
    map: Path | None = None
    map_voxel_size: float | None = None
    overwrite: bool = False

    def prepare(self, inputs: list[Path]) -> None:
        """Make the folder. Raises if an output cannot be written or would cost the user a file."""
        if self.map:
            format_module(self.map)
        names = [TRAJECTORY, SCANS, REPORT, *[KITTI] * self.kitti]
        files = [self.folder / name for name in names] + ([self.map] if self.map else [])
        if self.bag and (self.folder / BAG).exists():
            files += [self.folder / BAG / name for name in ("metadata.yaml", f"{BAG}.mcap")]
        self.folder.mkdir(parents=True, exist_ok=True)
        check_outputs(files, inputs)
        if not self.overwrite and (taken := [file for file in files if file.exists()]):
            raise ValueError(f"{taken[0]} exists: choose another place, or add --overwrite")

    def leftovers(self) -> list[Path]:
        """What an earlier run wrote, and this one does not replace."""
        unasked = [name for name, asked in [(KITTI, self.kitti), (BAG, self.bag)] if not asked]
        return [self.folder / name for name in unasked if (self.folder / name).exists()]


class Writers:
    """Their files appear when `stack` closes without an error. Until then, earlier ones stay."""

    def __init__(
        self, stack: contextlib.ExitStack, destination: Destination, pipeline: Pipeline
    ) -> None:
        def opened(name: str) -> BinaryIO:
            return stack.enter_context(atomic_output(destination.folder / name))

        self._of_steps = [
            tables.TumFile(opened(TRAJECTORY)).add,
            tables.ScanTable(opened(SCANS)).add,
        ]
        self._of_events: list[Callable[[Event], None]] = []
        if destination.kitti:
            self._of_steps.append(tables.KittiFile(opened(KITTI)).add)
        if destination.bag:
            from icp_registration.replay.aligned_bag import aligned_bag

            bag = stack.enter_context(aligned_bag(destination.folder / BAG, pipeline))
            self._of_steps.append(bag.add)
            self._of_events.append(bag.hear)

    def add(self, step: Step) -> None:
        for add in self._of_steps:
            add(step)

    def hear(self, event: Event) -> None:
        for hear in self._of_events:
            hear(event)
