"""The option groups as ROS parameters."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.parameter import Parameter

from icp_registration.options.node import NodeOptions, PipelineOptions
from icp_registration.options.ros_values import from_ros, misspellings, unset
from icp_registration.options.spec import Spec, specs
from icp_registration.options.tracking import TrackerOptions


class Settings(NamedTuple):
    registration: TrackerOptions = TrackerOptions()
    pipeline: PipelineOptions = PipelineOptions()
    node: NodeOptions = NodeOptions()


SPECS = {
    name: spec for group in Settings() for name, spec in specs(type(group)).items() if spec.live
}


class Parameters:
    """Declares every option on `node` and keeps `settings` current. A bad override raises."""

    def __init__(self, node: Node, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        values = {name: _declare(node, name, spec) for name, spec in SPECS.items()}
        # ROS reads an empty list in a YAML file as no value at all.
        self.settings = _updated(Settings(), {n: v for n, v in values.items() if v is not None})
        node.add_on_set_parameters_callback(self._check)
        node.add_post_set_parameters_callback(self._apply)
        # rclpy ignores an override that nothing declares, and has no public way to list them.
        for hint in misspellings(node._parameter_overrides, SPECS):
            node.get_logger().warning(hint)

    def _check(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        try:
            file = self._with(parameters).node.reference_file
            if file not in ("", self.settings.node.reference_file) and not _is_file(file):
                raise ValueError(f"reference_file: there is no file {file}")
        except ValueError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply(self, parameters: Sequence[Parameter]) -> None:
        self.settings = self._with(parameters)
        self._on_change()

    def _with(self, parameters: Sequence[Parameter]) -> Settings:
        return _updated(self.settings, {p.name: p.value for p in parameters if p.name in SPECS})


def _is_file(name: str) -> bool:
    # Unlike pathlib, these raise for no name, however long or odd.
    return os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113


def _updated(settings: Settings, values: Mapping[str, Any]) -> Settings:
    options = {name: _from_ros(name, value) for name, value in values.items()}
    groups: list[Any] = [
        group.updated(**{name: options[name] for name in options.keys() & specs(type(group))})
        for group in settings
    ]
    return Settings(*groups)


def _from_ros(name: str, value: Any) -> Any:
    if value is None:
        raise ValueError(f"{name} cannot be deleted")
    return from_ros(SPECS[name], name, value)


def _declare(node: Node, name: str, spec: Spec) -> Any:
    default = unset(spec) if spec.default is None else spec.default
    try:
        declared = node.declare_parameter(
            name, list(default) if spec.many else default, _descriptor(spec)
        )
    except ParameterException as error:
        raise ValueError(f"{name} must be {spec.expected()}. {error.args[0]}") from None
    return declared.value


def _descriptor(spec: Spec) -> ParameterDescriptor:
    optional = f", or {unset(spec)!r} for unset" if spec.default is None else ""
    descriptor = ParameterDescriptor(
        description=spec.description + (f" [{spec.unit}]" if spec.unit else ""),
        additional_constraints=spec.expected() + optional,
        # The options check types themselves, and take the 1 in `voxel_size:=1` for a number.
        dynamic_typing=True,
    )
    lows = [low for low in (spec.above, spec.at_least) if low is not None]
    if spec.many or (not lows and spec.at_most is None):
        return descriptor
    low, high = max(lows, default=-math.inf), math.inf if spec.at_most is None else spec.at_most
    if spec.default is None:
        low = min(low, 0)
    if spec.kind is int:
        low, high = int(max(low, -(2**63))), int(min(high, 2**63 - 1))
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    else:
        bounds = FloatingPointRange(from_value=float(low), to_value=float(high))
        descriptor.floating_point_range = [bounds]
    return descriptor
