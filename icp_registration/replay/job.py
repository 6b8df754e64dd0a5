"""One replay from its source to its files."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from icp_registration.io.files import format_module
from icp_registration.io.output import atomic_output, check_outputs
from icp_registration.options.node import PipelineOptions
from icp_registration.options.tracking import TrackerOptions
from icp_registration.replay import tables
from icp_registration.replay.digest import Digest, kind_of
from icp_registration.replay.events import Event, Source
from icp_registration.replay.map_file import MapFile
from icp_registration.replay.reading_ahead import reading_ahead
from icp_registration.replay.run_page import Run, write_run_page
from icp_registration.replay.steps import STARTED, Step, steps
from icp_registration.tracking.pipeline import Pipeline

TRAJECTORY, SCANS, REPORT = "trajectory.tum", "scans.csv", "report.html"
KITTI, BAG = "poses_kitti.txt", "aligned_bag"
_MAX_NOTES = 30


class Interruption(Protocol):
    requested: bool

    def abandoning(self) -> contextlib.AbstractContextManager[None]:
        """A block that ends at once, without an error, when the user interrupts."""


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


class Notes:
    """Warnings, each kind once: shown at once, and kept for the report."""

    def __init__(self) -> None:
        self.kept: dict[str, str] = {}

    def __call__(self, note: str) -> None:
        if kind_of(note) not in self.kept and len(self.kept) < _MAX_NOTES:
            self.kept[kind_of(note)] = note
            with tqdm.external_write_mode(sys.stderr):
                warnings.warn(note, stacklevel=1)


class Job:
    def __init__(
        self,
        title: str,
        source: Source,
        reference: Path | str | None,
        options: TrackerOptions,
        frames: PipelineOptions,
    ) -> None:
        """`reference` is a file, or the name of the topic on which `source` gives it."""
        self._title, self._source, self._reference = title, source, reference
        self._options, self._notes = options, Notes()
        frames = frames.updated(odometry=reference is None)
        self._pipeline = Pipeline(options, frames, self._notes, STARTED)

    def run(self, destination: Destination, interruption: Interruption) -> Run:
        """Whatever ends the run early, the scans up to there are written."""
        folder, notes, digest = destination.folder, self._notes, Digest()
        if isinstance(self._reference, Path):
            with interruption.abandoning():
                self._pipeline.add_reference(self._reference)
        merged_map = destination.map and MapFile(
            destination.map, destination.map_voxel_size, self._options
        )
        failure = None
        with contextlib.ExitStack() as stack:
            writers: list[Callable[[Step], None]] = [
                kind(stack.enter_context(atomic_output(folder / name))).add  # type: ignore[attr-defined]
                for kind, name in [
                    (tables.TumFile, TRAJECTORY),
                    (tables.ScanTable, SCANS),
                    *[(tables.KittiFile, KITTI)] * destination.kitti,
                ]
            ]
            writers += [merged_map.add] if merged_map else []
            bag = None
            if destination.bag:
                from icp_registration.replay.aligned_bag import aligned_bag

                bag = stack.enter_context(aligned_bag(folder / BAG, self._pipeline))
                writers.append(bag.add)
            try:
                for item in stack.enter_context(contextlib.closing(self._steps(interruption))):
                    if isinstance(item, Step):
                        self._check_frame(item, digest)
                        for write in *writers, digest.add:
                            write(item)
                    elif bag:
                        bag.hear(item)
            except Exception as error:
                failure = error
            if not digest.scans:  # Raising here leaves an earlier run's files as they are.
                empty = "; ".join(
                    ["there is no scan between --start and --end", *self._source.gaps]
                )
                raise failure or (
                    KeyboardInterrupt if interruption.requested else ValueError(empty)
                )

        gaps = list(self._source.gaps)
        if failure or interruption.requested:
            cause = f"an error ({failure!r})" if failure else "an interruption"
            gaps.append(f"{cause} ended the run after {digest.scans:,} scans")
        for gap in gaps:
            warnings.warn(gap, stacklevel=1)
        if destination.kitti and (failed := digest.scans - digest.accepted):
            notes(f"{KITTI} repeats the pose before for the {failed:,} scans that have none")
        for path in destination.leftovers():
            notes(f"{path} is left from an earlier run")
        try:
            if merged_map:
                merged_map.write(notes)
        finally:
            run = Run(
                title=self._title,
                source=self._source.name,
                reference_name=str(self._reference or ""),
                reference=None if self._pipeline.references.live else self._pipeline.reference,
                options=self._options.changes(),
                digest=digest,
                gaps=gaps,
                notes=list(notes.kept.values()),
            )
            write_run_page(folder / REPORT, run)
        if failure:
            raise failure
        return run

    def _steps(self, interruption: Interruption) -> Generator[Step | Event, None, None]:
        progress = tqdm(total=self._source.expected_scans, unit=" scans", disable=None, leave=False)
        with progress, reading_ahead(self._source.events()) as events:
            items = steps(events, self._pipeline, self._notes)
            while not interruption.requested:
                item = None
                with interruption.abandoning():
                    item = next(items, None)
                if item is None:
                    return
                yield item
                progress.update(isinstance(item, Step))

    def _check_frame(self, step: Step, digest: Digest) -> None:
        before, now = digest.last and digest.last.pose, step.outcome and step.outcome.pose
        if before and now and before.frame != now.frame:
            self._notes(
                f"the poses are those of {before.frame} until scan {step.number}, and then of"
                f" {now.frame}: --base-frame keeps to one"
            )
