"""One replay from its source to its files."""

import contextlib
import sys
import warnings
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from icp_registration.options.node import PipelineOptions
from icp_registration.options.tracking import TrackerOptions
from icp_registration.replay.destination import KITTI, REPORT, Destination, Writers
from icp_registration.replay.digest import Digest, kind_of
from icp_registration.replay.events import Event, Source
from icp_registration.replay.map_file import MapFile
from icp_registration.replay.reading_ahead import reading_ahead
from icp_registration.replay.run_page import Run, write_run_page
from icp_registration.replay.steps import STARTED, Step, steps
from icp_registration.tracking.pipeline import Pipeline

_MAX_NOTES = 30
_LOADING = "loading the engine; the first run compiles it, for up to a minute"


class Interruption(Protocol):
    requested: bool

    def abandoning(self) -> contextlib.AbstractContextManager[None]:
        """A block that ends at once, without an error, when the user interrupts."""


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
    """Whatever ends it early, the scans up to there are written."""

    def __init__(
        self,
        source: Source,
        reference: Path | str | None,
        options: TrackerOptions,
        frames: PipelineOptions,
        destination: Destination,
    ) -> None:
        """`reference` is a file, or the name of the topic on which `source` gives it."""
        self._source, self._reference, self._destination = source, reference, destination
        self._options, self._notes, self._digest = options, Notes(), Digest()
        frames = frames.updated(odometry=reference is None)
        self._pipeline = Pipeline(options, frames, self._notes, STARTED)
        self._map = destination.map and MapFile(
            destination.map, destination.map_voxel_size, options
        )

    def run(self, title: str, interruption: Interruption) -> Run:
        failure: BaseException | None = None
        with contextlib.ExitStack() as stack:
            writers = Writers(stack, self._destination, self._pipeline)
            try:
                self._play(writers, interruption)
            except Exception as error:
                failure = error
            if not self._digest.scans:  # Raising here leaves an earlier run's files as they are.
                if failure or interruption.requested:
                    raise failure or KeyboardInterrupt
                gaps = self._source.gaps
                raise ValueError("; ".join(["there is no scan between --start and --end", *gaps]))
        gaps = list(self._source.gaps)
        if failure or interruption.requested:
            cause = f"an error ({failure!r})" if failure else "an interruption"
            gaps.append(f"{cause} ended the run after {self._digest.scans:,} scans")
        finished = self._finish(title, gaps)
        if failure:
            raise failure
        return finished

    def _play(self, writers: Writers, interruption: Interruption) -> None:
        total = self._source.expected_scans
        progress = tqdm(total=total, unit=" scans", postfix=_LOADING, disable=None, leave=False)
        with progress, reading_ahead(self._source.events()) as events:
            if isinstance(self._reference, Path):
                with interruption.abandoning():
                    self._pipeline.add_reference(self._reference)
            items = steps(events, self._pipeline, self._notes)
            while not interruption.requested:
                item = None
                with interruption.abandoning():  # Never while writing, which must stay whole.
                    item = next(items, None)
                if item is None:
                    return
                if isinstance(item, Event):
                    writers.hear(item)
                    continue
                self._check_continuity(item)
                writers.add(item)
                self._digest.add(item)
                if self._map:
                    self._map.add(item)
                progress.set_postfix_str(f"{self._digest.accepted:,} accepted", refresh=False)
                progress.update()

    def _check_continuity(self, step: Step) -> None:
        """Point out what would make the trajectory mislead a tool that reads it."""
        before, now = self._digest.last, step.outcome
        if not (before and before.pose and now and now.pose):
            return
        if before.pose.frame != now.pose.frame:
            self._notes(
                f"the poses are those of {before.pose.frame} until scan {step.number}, and then of"
                f" {now.pose.frame}: --base-frame keeps to one"
            )
        if before.seen.stamp == now.seen.stamp:
            self._notes(f"scan {step.number} has the same header stamp as the one before it")

    def _finish(self, title: str, gaps: list[str]) -> Run:
        destination, digest, notes = self._destination, self._digest, self._notes
        for gap in gaps:
            warnings.warn(gap, stacklevel=1)
        if destination.kitti and (failed := digest.scans - digest.accepted):
            notes(f"{KITTI} repeats the pose before for the {failed:,} scans that have none")
        for path in destination.leftovers():
            notes(f"{path} is left from an earlier run")
        try:
            if self._map:
                self._map.write(notes)
        finally:  # A map that cannot be written must not cost the report.
            finished = Run(
                title=title,
                source=self._source.name,
                reference_name=str(self._reference or ""),
                reference=None if self._pipeline.references.live else self._pipeline.reference,
                options=self._options.changes(),
                digest=digest,
                gaps=gaps,
                notes=list(notes.kept.values()),
            )
            write_run_page(destination.folder / REPORT, finished)
        return finished
