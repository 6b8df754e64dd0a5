"""A scan that was measured on the move."""

from icp_registration.arrays import Floats
from icp_registration.geometry.cloud import Cloud, returns
from icp_registration.options.tracking import TrackerOptions
from icp_registration.registration.pair import Pair
from icp_registration.registration.solvers import step_length
from icp_registration.tracking.flat import IN_PLANE
from icp_registration.tracking.point_times import PointTimes, TimesError, point_times
from icp_registration.tracking.twists import deskewed


class Sweep:
    def __init__(self, raw: Cloud, stamp: float, options: TrackerOptions, is_2d: bool) -> None:
        self.raw, self.is_2d = raw, is_2d
        self.cloud = raw
        """As the sensor would have seen it at the stamp, as far as that is known."""
        self.twist: Floats | None = None
        """What `cloud` was deskewed with."""
        self.times: PointTimes | None = None
        self.note = "off" if not options.deskew else "off: the points carry no times"
        self.broken = False
        """The points carry times, but those make no sense."""
        if options.deskew and (raw.fields or options.time_field):
            try:
                self.times = point_times(raw, returns(raw.points), stamp, options)
            except TimesError as error:
                self.note, self.broken = f"off: {error}", True
        if self.times is not None:
            self.note = self.times.description

    @property
    def middle(self) -> float:
        return 0.0 if self.times is None else self.times.middle

    @property
    def state(self) -> tuple[Cloud, Floats | None]:
        """All that `deskew` changes, to take back a trial."""
        return self.cloud, self.twist

    @state.setter
    def state(self, earlier: tuple[Cloud, Floats | None]) -> None:
        self.cloud, self.twist = earlier

    def deskew(self, twist: Floats | None) -> None:
        if self.times is not None and twist is not None:
            # The slightest motion out of its plane would make a 2D scan a 3D one.
            twist = twist * IN_PLANE if self.is_2d else twist
            self.cloud, self.twist = deskewed(self.raw, self.times.offsets, twist), twist

    def is_bent(self, twist: Floats | None, pair: Pair) -> bool:
        """Whether deskewing with this twist instead would move the sweep's ends noticeably."""
        if self.times is None or twist is None:
            return False
        change = step_length(
            twist if self.twist is None else twist - self.twist, pair.source.radius
        )
        return change * self.times.span / 2 > pair.reference.resolution / 6
