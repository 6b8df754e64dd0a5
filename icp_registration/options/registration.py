"""The options of one registration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from icp_registration.options.spec import OptionGroup, option

Part = str | Callable[..., Any]
LENGTH = "cloud unit"


@dataclass(frozen=True)
class Options(OptionGroup):
    """Keyword arguments of `register` and `Reference`."""

    method: Part = option(
        "auto",
        "How matches become a pose. auto runs SVD ICP and then refines against the surfaces.",
        choices=("auto", "point_to_point", "point_to_plane", "gicp", "symmetric", "colored"),
        custom=True,
    )
    voxel_size: float | None = option(
        None,
        "Edge of the downsampling grid. Derived from the data if unset.",
        float,
        unit=LENGTH,
        above=0,
    )
    max_distance: float | None = option(
        None,
        "Widest matching threshold. Derived from the data if unset.",
        float,
        unit=LENGTH,
        above=0,
    )
    max_iterations: int = option(
        100, "Cap on the iterations of one ICP run, all levels together.", at_least=1, at_most=10**5
    )
    threads: int = option(
        1, "Threads that compute. The result does not depend on it.", at_least=1, at_most=256
    )
    global_search: str = option(
        "auto",
        "When to search without the guess. auto does so when local ICP is not accepted.",
        choices=("auto", "always", "never"),
    )
    trace: bool = option(False, "Record every iteration in the result.", live=False)
