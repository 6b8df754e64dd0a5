"""The options of a tracker, beyond those of one registration."""

from dataclasses import dataclass

from icp_registration.options.registration import Options
from icp_registration.options.spec import option


@dataclass(frozen=True)
class TrackerOptions(Options):
    """Further keyword arguments of `Tracker`."""

    deskew: bool = option(True, "Undo the motion during a sweep, where points carry their times.")
    time_field: str = option("", "The field with each point's time. If empty, found by its name.")
    time_unit: str = option(
        "auto",
        "The unit of that field. auto takes the one in which a sweep lasts 5 to 750 ms.",
        choices=("auto", "s", "ms", "us", "ns"),
    )
    odometry_reference: str = option(
        "local_map",
        "What a scan is matched against when there is no reference.",
        choices=("local_map", "previous_scan"),
    )
