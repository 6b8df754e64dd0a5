"""Command flags for a group of options, derived from their declarations."""

import argparse
from collections.abc import Collection
from typing import Any

from icp_registration.options.spec import OptionGroup, Spec, specs


def add_option_flags(
    parser: argparse.ArgumentParser,
    group: type[OptionGroup],
    skip: Collection[str] = (),
    subject: str = "the algorithm",
) -> None:
    """`voxel_size` becomes `--voxel-size`. A flag that is not given leaves no value in `args`."""
    section = parser.add_argument_group(f"options of {subject} (none is needed)")
    for name, spec in specs(group).items():
        if name not in skip:
            flag = "--" + name.replace("_", "-")
            section.add_argument(flag, default=argparse.SUPPRESS, help=_help(spec), **_form(spec))


def given_options(args: argparse.Namespace, group: type[OptionGroup]) -> dict[str, Any]:
    """The flags that were given, as keyword arguments. A bad value raises ValueError."""
    given = {name: getattr(args, name) for name in specs(group) if hasattr(args, name)}
    group().updated(**given)
    return given


def _form(spec: Spec) -> dict[str, Any]:
    if spec.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    return {
        "type": spec.kind,
        "nargs": (spec.length or "*") if spec.many else None,
        "metavar": {int: "N", float: "X"}.get(spec.kind, "NAME"),
    }


def _help(spec: Spec) -> str:
    notes = [", ".join(spec.choices), spec.unit]
    if isinstance(spec.default, bool):
        notes.append(f"default: {'on' if spec.default else 'off'}")
    elif spec.default not in (None, "", ()):
        notes.append(f"default: {' '.join(map(str, spec.default)) if spec.many else spec.default}")
    remark = "; ".join(filter(None, notes))
    return (f"{spec.description} ({remark})" if remark else spec.description).replace("%", "%%")
