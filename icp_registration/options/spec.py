"""How an option is declared and checked."""

import copy
import dataclasses
import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
Group = TypeVar("Group", bound="OptionGroup")


@dataclass(frozen=True)
class Spec:
    """What one option means and which values it takes."""

    default: Any
    """None stands for "derived from the data" or "off", as the description says."""
    description: str
    kind: type
    """bool, int, float or str: the type of the value, or of each item when `many`."""
    unit: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    choices: tuple[str, ...] = ()
    endless: bool = False
    """Infinity is allowed, for a limit that is left open."""
    many: bool = False
    """The value is a tuple of items."""
    length: int | None = None
    custom: bool = False
    """From Python, a function may stand in for one of the choices."""
    live: bool = True
    """The node offers this option."""

    def expected(self) -> str:
        """The allowed values, in words."""
        if self.choices:
            item = "one of " + ", ".join(self.choices)
        else:
            names = {bool: "true or false", int: "an integer", float: "a number", str: "text"}
            limits = {"above": self.above, "at least": self.at_least, "at most": self.at_most}
            bounds = [f"{word} {limit:g}" for word, limit in limits.items() if limit is not None]
            item = f"{names[self.kind]} {' and '.join(bounds)}".strip()
        if not self.many:
            return item
        return (
            f"a list of {self.length} items, each {item}" if self.length else f"a list, each {item}"
        )

    def checked(self, name: str, value: Any) -> Any:
        """Return `value` in its plain form, or raise ValueError with what was expected."""
        if value is None and self.default is None:
            return None
        items = [value]
        if self.many and isinstance(value, Iterable) and not isinstance(value, str):
            items = list(value)
        if self.length not in (None, len(items)) or not all(map(self._allows, items)):
            raise ValueError(f"{name} must be {self.expected()}, not {value!r}")
        plain = tuple(item if callable(item) else self.kind(item) for item in items)
        return plain if self.many else plain[0]

    def _allows(self, item: Any) -> bool:
        if callable(item):
            return self.custom
        if self.kind is str:
            return isinstance(item, str) and (not self.choices or item in self.choices)
        if self.kind is bool or isinstance(item, bool | np.bool_):
            return self.kind is bool and isinstance(item, bool | np.bool_)
        if not isinstance(item, numbers.Integral if self.kind is int else numbers.Real):
            return False
        number = float(item)
        return (
            (math.isfinite(number) or (self.endless and math.isinf(number)))
            and (self.above is None or number > self.above)
            and (self.at_least is None or number >= self.at_least)
            and (self.at_most is None or number <= self.at_most)
        )


def option(default: T, description: str, kind: type | None = None, **limits: Any) -> T:
    """Declare a field of an `OptionGroup`. `kind` is needed where the default does not show it."""
    spec = Spec(default, description, kind or type(default), **limits)
    return dataclasses.field(default=default, metadata={"spec": spec})


def specs(group: type["OptionGroup"]) -> Mapping[str, Spec]:
    """The options of `group` by name, in the order of their declaration."""
    return {field.name: field.metadata["spec"] for field in dataclasses.fields(group)}


@dataclass(frozen=True)
class OptionGroup:
    """A frozen set of options. Start from the defaults, `Group()`, and call `updated`."""

    def updated(self: Group, **changes: Any) -> Group:
        """A copy with `changes`. An unknown name or a bad value raises ValueError."""
        if not changes:
            return self
        known = self.__dataclass_fields__
        changed = copy.copy(self)
        for name, value in changes.items():
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"; did you mean {close[0]}?" if close else ""
                raise ValueError(f"unknown option {name!r}{hint}")
            object.__setattr__(changed, name, known[name].metadata["spec"].checked(name, value))
        changed.check_together()
        return changed

    def check_together(self) -> None:
        """Raise ValueError if values that are each valid contradict one another."""

    def changes(self) -> dict[str, Any]:
        """The options that differ from their defaults, as keyword arguments."""
        return {
            name: getattr(self, name)
            for name, spec in specs(type(self)).items()
            if getattr(self, name) != spec.default
        }


def narrowed(options: OptionGroup, group: type[Group]) -> Group:
    """Those of `options` that `group` has too, with its defaults for the rest."""
    shared = specs(group).keys() & specs(type(options))
    return group(**{name: getattr(options, name) for name in shared})
