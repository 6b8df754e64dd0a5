"""When each point of a sweep was measured. Every driver says so in its own way."""

from dataclasses import dataclass

import numpy as np

from icp_registration.arrays import Floats, Mask, Singles
from icp_registration.compiled import compiled, frozen
from icp_registration.geometry.cloud import Cloud
from icp_registration.options.tracking import TrackerOptions

_ABSOLUTE_NAMES = ("timestamp", "timestamps", "time_stamp", "stamp")
_RELATIVE_NAMES = ("t", "time", "times", "offset_time", "time_offset", "point_time_offset")
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SHORTEST, _LONGEST = 0.005, 0.75


class TimesError(ValueError):
    """The cloud has a time field, but its values make no sense."""


@dataclass(frozen=True, eq=False)
class PointTimes:
    offsets: Singles
    """Seconds after the scan's stamp. NaN for a no-return."""
    middle: float
    """Halfway through the sweep, on the same clock."""
    span: float
    description: str

    @property
    def ends(self) -> tuple[float, float]:
        return self.middle - self.span / 2, self.middle + self.span / 2


def point_times(
    cloud: Cloud, keep: Mask, stamp: float, options: TrackerOptions
) -> PointTimes | None:
    """The times of the kept points, or None if the cloud has none."""
    name = _field_name(cloud, options.time_field)
    if name is None or not keep.any():
        return None
    field = np.asarray(cloud.fields[name])
    if field.ndim != 1 or field.dtype.kind not in "fiu":
        raise TimesError(f"field {name!r} does not hold one number for each point")
    values = frozen(field, np.float64)
    first, last = _extremes(values, keep)
    span = last - first
    if not np.isfinite(span):
        raise TimesError(f"field {name!r} is not finite for every point")
    if span == 0:
        raise TimesError(f"field {name!r} has the same value for every point")
    if field.dtype.kind == "f" and span < 8 * np.spacing(field.dtype.type(abs(last))):
        raise TimesError(f"field {name!r} is {field.dtype}, too coarse for times this large")
    stride = len(keep) // 256 | 1
    sample = np.sort(values[::stride][keep[::stride]])
    if len(sample) > 32 and sample[-3] - sample[2] < span / 4:
        raise TimesError(f"field {name!r} has a few values far from all others")

    fitting = [unit for unit, size in _SECONDS.items() if _SHORTEST <= span * size <= _LONGEST]
    if options.time_unit == "auto" and not fitting:
        raise TimesError(f"field {name!r} spans {span:.3g}, which is no sweep's length in any unit")
    unit = fitting[0] if options.time_unit == "auto" else options.time_unit
    size = _SECONDS[unit]
    if span * size > 10:
        raise TimesError(f"field {name!r} spans {span * size:.3g} s, too long for a sweep")
    origin, meaning = _origin(name, (first + last) / 2 * size, span * size, stamp)
    return PointTimes(
        _offsets(values, keep, size, origin),
        (first + last) / 2 * size - origin,
        span * size,
        f"field {name!r} in {unit}, {meaning}",
    )


def _field_name(cloud: Cloud, given: str) -> str | None:
    if given and given not in cloud.fields:
        raise TimesError(
            f"the cloud has no field {given!r}, only {', '.join(cloud.fields) or 'x, y, z'}"
        )
    known = _ABSOLUTE_NAMES + _RELATIVE_NAMES
    return given or next((name for name in cloud.fields if name.lower() in known), None)


def _origin(name: str, middle: float, span: float, stamp: float) -> tuple[float, str]:
    """The value, in seconds, that the field has at the scan's stamp."""
    relative = abs(middle) <= 2 * span
    # A stamp taken on arrival lags the sweep by an unknown time, so only one within it is believed.
    absolute = abs(middle - stamp) <= 0.75 * span
    if absolute and (not relative or name.lower() in _ABSOLUTE_NAMES):
        return stamp, "absolute"
    if relative or abs(middle) < _LONGEST:  # A cropped cloud may hold only its sweep's end.
        return 0.0, "relative to the stamp"
    return middle - span / 2, "on another clock, with the stamp taken as the sweep's start"


@compiled
def _extremes(values: Floats, keep: Mask) -> tuple[float, float]:
    """Both NaN or infinite if any kept value is."""
    least, most, poison = np.inf, -np.inf, 0.0
    for i in range(len(values)):
        if keep[i]:
            least, most = min(least, values[i]), max(most, values[i])
            poison = np.nan if np.isnan(values[i]) else poison
    return least + poison, most + poison


@compiled
def _offsets(values: Floats, keep: Mask, size: float, origin: float) -> Singles:
    offsets = np.empty(len(values), np.float32)
    for i in range(len(values)):
        offsets[i] = values[i] * size - origin if keep[i] else np.nan
    return offsets
