"""Writes parameters.md, beside this file, from the declarations of the options."""

import importlib
import pkgutil
from pathlib import Path

from icp_registration import options
from icp_registration.options.registration import Options
from icp_registration.options.spec import OptionGroup, specs

PAGE = Path(__file__).with_name("parameters.md")
INTRODUCTION = """\
# Parameters

<!-- Generated from icp_registration/options/ by `make parameters`. -->

An option has one name as a Python keyword and as a ROS parameter. None is required. ROS has no
"unset", so there 0, an empty string or an empty list stands for it. The node takes changes while
it runs, and refuses a bad value with the reason.
"""


def groups():
    """Every option group, the engine's first."""
    for module in pkgutil.iter_modules(options.__path__):
        importlib.import_module(f"{options.__name__}.{module.name}")
    found = [g for g in descendants(OptionGroup) if g.__module__.startswith(options.__name__)]
    return sorted(found, key=lambda group: (not issubclass(group, Options), group.__module__))


def descendants(group):
    return [found for child in group.__subclasses__() for found in (child, *descendants(child))]


def shown(value):
    if value in (None, "", ()):
        return "unset"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{list(value) if isinstance(value, tuple) else value}`"


def row(name, spec):
    notes = [spec.description]
    if spec.custom:
        notes.append("From Python it may be a function.")
    if not spec.live:
        notes.append("Not a ROS parameter.")
    values = spec.expected() + (f" [{spec.unit}]" if spec.unit else "")
    cells = f"`{name}`", shown(spec.default), values, " ".join(notes)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def page():
    lines = [INTRODUCTION]
    for group in groups():
        lines += [f"## {group.__doc__.splitlines()[0].rstrip('.')}", ""]
        lines += ["| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        own = {name: spec for name, spec in specs(group).items() if name in group.__annotations__}
        lines += [*(row(name, spec) for name, spec in own.items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
