"""From messages to poses and TF edges, without ROS, threads or a clock of its own."""

import dataclasses
import os
import time
from collections.abc import Callable
from pathlib import Path

from icp_registration.geometry import se3
from icp_registration.io.laserscan import is_laserscan
from icp_registration.io.pointcloud2 import Message
from icp_registration.options.node import PipelineOptions
from icp_registration.options.registration import Options
from icp_registration.options.spec import narrowed
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.result import Result
from icp_registration.tracking.flat import is_flat, with_tilt_of
from icp_registration.tracking.frames import Edge, FrameError
from icp_registration.tracking.headers import SECOND, frame_name, frame_of, stamp_of
from icp_registration.tracking.outcome import BasePose, BaseTwist, Outcome
from icp_registration.tracking.placement import Placement, Sighting
from icp_registration.tracking.ray_order import RayOrder
from icp_registration.tracking.references import (
    IndexedReference,
    References,
    decode_scan,
    index_options,
)
from icp_registration.tracking.run import Run
from icp_registration.tracking.starts import Start
from icp_registration.tracking.timeline import Step, Timeline


class Pipeline:
    """Call it in order from one thread, or give references, scans and the rest a thread each.

    `now` is in seconds on any steady clock. `warn` gets what a user should be told. A message
    that cannot be used raises ValueError and changes nothing.
    """

    def __init__(
        self, options: Options, frames: PipelineOptions, warn: Callable[[str], None], now: float
    ) -> None:
        self.placement = Placement(frames, warn, now)
        self.references = References()
        self._options = narrowed(options, TrackerOptions)
        self._warn = warn
        self._start = _configured_start(frames)
        # The rest belongs to `add_scan`, which adopts what the other threads have left above.
        self._run: Run | None = None
        self._interrupted: Run | None = None
        self._timeline = Timeline()
        self._told_of_times = False
        self._rays = RayOrder()

    @property
    def reference(self) -> IndexedReference | None:
        return self.references.indexed

    @property
    def reference_frame(self) -> str | None:
        """The frame of the poses. None while scans cannot be registered for lack of a reference."""
        if self.placement.options.odometry:
            return frame_name(self.placement.options.odometry_frame)
        return self.reference.frame if self.reference else None

    @property
    def reference_mode(self) -> str:
        if self.placement.options.odometry:
            return "odometry"
        return "live" if self.references.live else "map"

    def configure(self, options: Options, frames: PipelineOptions) -> None:
        """Use these from the next scan on. Those that shape the index wait for `add_reference`."""
        moved = frames.initial_pose != self.placement.options.initial_pose
        self._options, self.placement.options = narrowed(options, TrackerOptions), frames
        if moved:
            self.reset()

    def reset(self) -> None:
        """Forget the track, and start as at first."""
        self._start = _configured_start(self.placement.options)

    def relocalise(self) -> None:
        """Forget the track, and search the whole reference."""
        if self.placement.options.odometry:
            raise ValueError("odometry has no reference to search")
        if self._options.global_search == "never":
            raise ValueError("global_search is set to never")
        self._start = Start(anywhere=True)

    def add_initial_pose(self, message: Message) -> None:
        """Start anew from a PoseWithCovarianceStamped of the base. Its height may be wrong."""
        start = Start.from_message(message)
        if frame := self.reference_frame:
            start.check_frame(frame)
        self._start = start

    def add_transforms(self, message: Message, static: bool) -> None:
        self.placement.hear(message, static)

    def add_reference(self, origin: Message | str | os.PathLike[str]) -> IndexedReference | None:
        """Take a PointCloud2, an OccupancyGrid, or the path of a cloud file or map_server YAML.

        Returns None if nothing was indexed: neither it nor the index's options have changed, or
        it comes from a live sensor.
        """
        if isinstance(origin, str | os.PathLike):
            origin = Path(origin).expanduser()
        return self.references.add(origin, self._options, self.placement.options)

    def awaits_partner(self, message: Message, seconds: float = 0.0) -> bool:
        """Whether the live reference's cloud, or else the odometry, of a scan's instant is to come.

        It waits this long for it. `add_scan` does not wait, and makes do with what there is.
        """
        stamp, frame = stamp_of(message), self.reference_frame
        if self.references.live or frame is None:
            return self.references.awaits(stamp, seconds)
        seen = Sighting(frame, frame_name(message.header.frame_id), stamp)
        return self.placement.awaits_odometry(seen, seconds)

    def skip_scan(self, message: Message) -> Edge | None:
        """For a scan that there is no time for: the edge, if one is due, that keeps TF fresh."""
        frame = self.reference_frame
        return self.placement.keep_alive(frame, stamp_of(message)) if frame else None

    def add_scan(self, message: Message, now: float) -> Outcome:
        """Register a PointCloud2 or a LaserScan."""
        started, options = time.perf_counter(), self._options
        settings = self.placement.options
        reference = None if settings.odometry else self.reference
        if reference is None and not settings.odometry:
            raise ValueError("there is no reference yet")
        frame = reference.frame if reference else frame_name(settings.odometry_frame)
        seen = Sighting(frame, frame_of(message), stamp_of(message))
        cloud, index = decode_scan(message), reference.index if reference else None
        live = reference is not None and self.references.live
        if reference:
            options = options.updated(**index_options(reference.index.options))
            if reference.is_grid and not is_flat(cloud.points):
                raise ValueError("it is 3D, and the reference is a 2D occupancy grid")
        if live:
            # Sensors on one robot sweep through the same motion, which their poses do not show.
            index = self.references.partner(seen.stamp, options)
            options = options.updated(deskew=False, voxel_size=index.options.voxel_size)
        if is_laserscan(message):
            options = options.updated(planar=True)

        run = self._run_for(seen, reference is None)
        result = run.step(seen, cloud, index, options, use_odometry=not live)
        tracker, sweep = run.tracker, run.tracker.sweep
        assert sweep is not None
        on_floor = is_laserscan(message) or (reference is not None and reference.is_grid)
        if on_floor and tracker.matches and tracker.matches.pair.flat and not live:
            result = self._standing(result, seen)
        if sweep.broken and not self._told_of_times:
            self._told_of_times = True
            self._warn(f"deskew is {sweep.note}")
        outcome = Outcome(
            seen=seen,
            message=message,
            cloud=sweep.cloud,
            result=result,
            state=tracker.state,
            reason=tracker.reason,
            seconds=time.perf_counter() - started,
            deskew=sweep.note,
            prediction=run.prediction,
            matches=tracker.matches,
        )
        if not result.accepted:
            return dataclasses.replace(outcome, edge=self.placement.coast(seen))
        return self._placed(outcome, run, now)

    def _standing(self, result: Result, seen: Sighting) -> Result:
        """With the height and tilt that TF gives the sensor, so that map → odom stays level."""
        try:
            model, _ = self.placement.first_guess(seen)
        except FrameError:
            return result
        return dataclasses.replace(result, transform=with_tilt_of(result.transform, model))

    def _placed(self, outcome: Outcome, run: Run, now: float) -> Outcome:
        seen, result = outcome.seen, outcome.result
        edge = self.placement.place(seen, result.transform, now)
        try:
            pose = BasePose.from_result(result, *self.placement.mount(seen))
            doubt = self.placement.missing_mount(seen, now)
        except FrameError as error:
            return dataclasses.replace(
                outcome, edge=edge, obstacle=f"no pose is published: {error}"
            )
        before, then = (None, 0) if result.used_global_search else run.last_pose
        twist = BaseTwist.between(before, pose, (seen.stamp - then) / SECOND)
        run.last_pose = pose, seen.stamp
        obstacle = self.placement.obstacle or doubt
        return dataclasses.replace(
            outcome, pose=pose, twist=twist, edge=edge, obstacle=obstacle, is_first=before is None
        )

    def _run_for(self, seen: Sighting, is_odometry: bool) -> Run:
        """The run that this scan continues, or else a new one."""
        step, run = self._timeline.advance(seen.stamp), self._run
        key = seen.reference_frame, seen.scan_frame, is_odometry
        start = asked = self._start
        if step is Step.RESUMED:
            run = self._interrupted
        self._interrupted = run if step is Step.JUMPED_BACK else None
        if step is Step.JUMPED_BACK:
            self._warn("the scans' clock has jumped back, so tracking starts again")
            self.placement.forget_stamps()
        if run and run.asked is asked:
            if step is not Step.JUMPED_BACK and run.key == key:
                self._run = run
                return run
            # A click says where the robot was then, and nothing of this new beginning.
            start = _configured_start(self.placement.options)
        try:
            start.check_frame(seen.reference_frame)
        except ValueError as error:
            self._warn(f"refused an initial pose: {error}")
            start = _configured_start(self.placement.options)
        if run and run.key != key:  # The same laser outlasts a click or a reset.
            self._rays = RayOrder()
        self._run = Run(key, asked, start, self.placement, self._rays, self._warn)
        return self._run


def _configured_start(options: PipelineOptions) -> Start:
    return Start(se3.from_xyz_rpy(options.initial_pose) if options.initial_pose else None)
