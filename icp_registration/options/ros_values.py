"""Options as ROS writes them: as parameter values, and in a node's YAML file."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from icp_registration.options.spec import Spec

_NODE_NAMES = "icp_registration", "*", "**"
_PARAMETERS = "ros__parameters"
_MAX_BYTES = 1 << 20
_MAX_NAMESPACES = 1000


def unset(spec: Spec) -> Any:
    """ROS has no None, so 0, an empty string or an empty list stands for it."""
    return [] if spec.many else spec.kind()


def from_ros(spec: Spec, name: str, value: Any) -> Any:
    """The option's value for a parameter's. A bad one raises ValueError."""
    if spec.many and isinstance(value, Sequence) and not isinstance(value, str):
        value = list(value)
    if spec.default is None and value == unset(spec) and not isinstance(value, bool):
        return None
    return spec.checked(name, value)


def misspellings(given: Collection[str], known: Collection[str]) -> list[str]:
    """A hint for each name that is nearly one of ours. Other names may be ROS's own."""
    return [
        f"there is no parameter {name}; did you mean {meant}?"
        for name in sorted(set(given) - set(known))
        for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.8)
    ]


def read_parameters(path: Path) -> dict[str, Any]:
    """What a parameter file sets for our node, or for its only node. Raises ValueError."""
    # Unlike PyYAML, and like ROS, this reads 1e-3 as a number.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is larger than {_MAX_BYTES:,} bytes")
    try:
        sections = list(_sections(YAML(typ="safe").load(path)))
    except YAMLError as error:
        raise ValueError(f"it is not YAML: {' '.join(str(error).split())}") from None
    ours = [values for node, values in sections if node.split("/")[-1] in _NODE_NAMES]
    if not ours and len(sections) != 1:
        raise ValueError(f"it has no {_PARAMETERS} under icp_registration or /**")
    return {str(k): v for values in ours or [sections[0][1]] for k, v in values.items()}


def _sections(document: Any) -> Iterator[tuple[str, dict[Any, Any]]]:
    """Each node's name and parameters. Namespaces may be nested."""
    pending = [("", document)]
    for _ in range(_MAX_NAMESPACES):  # YAML's aliases can make the nesting endless.
        if not pending:
            return
        node, content = pending.pop()
        if isinstance(content, dict) and isinstance(content.get(_PARAMETERS), dict):
            yield node, content[_PARAMETERS]
        elif isinstance(content, dict):
            pending += [(str(name), inner) for name, inner in reversed(content.items())]
    raise ValueError(f"it has more than {_MAX_NAMESPACES} nodes and namespaces")
