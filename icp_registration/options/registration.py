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

    # Matching
    matcher: Part = option(
        "kdtree",
        "How points find their partners. All but assignment give the exact nearest point.",
        choices=("kdtree", "brute_force", "delaunay", "assignment"),
        custom=True,
        live=False,
    )
    filters: tuple[Part, ...] | None = option(
        None,
        "Which matches are dropped, in this order. If unset, distance and one_to_one; the last"
        " refinement against surfaces is more accurate with distance alone, and uses that.",
        str,
        many=True,
        choices=("distance", "one_to_one", "mutual", "normal_angle", "sigma", "trimmed"),
        custom=True,
    )
    max_normal_angle: float = option(
        45.0, "The normal_angle filter's limit.", unit="degrees", above=0, at_most=90
    )
    trim_share: float = option(
        0.2, "The share of matches that the trimmed filter drops.", at_least=0, at_most=0.95
    )
    kernel: str = option(
        "cauchy",
        "How large residuals are weighted down. Its scale comes from the residuals.",
        choices=("least_squares", "huber", "tukey", "cauchy", "welsch", "geman_mcclure"),
    )
    threshold: str = option(
        "adaptive",
        "How the matching threshold goes on from max_distance.",
        choices=("adaptive", "fixed", "annealed"),
    )
    anneal_hold: int = option(
        5, "Iterations before the annealed threshold decays.", at_least=0, at_most=10**5
    )
    anneal_rate: float = option(
        0.8, "The annealed threshold's factor for each iteration.", above=0, at_most=1
    )

    # Motion
    planar: bool = option(
        False, "Change only x, y and yaw, in the reference's axes. Always so for 2D clouds."
    )
    estimate_scale: bool = option(False, "With point_to_point, also find a scale.", live=False)
    color_weight: float = option(
        1.0, "How much colour counts beside geometry in coloured ICP.", above=0, at_most=1000
    )
    levels: int | None = option(
        None,
        "Coarse-to-fine levels, the coarsest with a few hundred points. 1 uses all points"
        " throughout. Derived from the data if unset.",
        int,
        at_least=1,
        at_most=8,
    )
    accelerate: bool = option(True, "Lengthen steps that keep pointing the same way.")

    # Stopping
    min_iterations: int = option(
        1, "Iterations before convergence may stop the loop.", at_least=1, at_most=10**5
    )
    step_tolerance: float | None = option(
        None,
        "Stop when a step moves the points less than this. A small share of the error if unset.",
        float,
        unit=LENGTH,
        above=0,
    )
    error_tolerance: float = option(
        1e-6, "Stop when the mean squared error changes by less than this share.", at_least=0
    )
    target_mse: float | None = option(
        None,
        "Stop when the matches' mean squared distance is below this.",
        float,
        unit=LENGTH + "²",
        above=0,
    )
    time_budget: float | None = option(
        None, "Stop iterating and searching after this long.", float, unit="s", above=0
    )

    # Preparation
    downsample: bool = option(True, "Thin both clouds. If off, every point is used.")
    max_points: int = option(
        3000, "The most source points to use after downsampling.", at_least=300, at_most=10**8
    )
    min_range: float | None = option(
        None, "Drop source points nearer to its origin than this.", float, unit=LENGTH, at_least=0
    )
    max_range: float | None = option(
        None,
        "Drop source points farther from its origin than this.",
        float,
        unit=LENGTH,
        above=0,
        endless=True,
    )
    crop_box: tuple[float, ...] | None = option(
        None,
        "Keep the source points in this box of its own frame: low x y z, high x y z.",
        float,
        unit=LENGTH,
        many=True,
        length=6,
        endless=True,
    )
    outlier_filter: str = option(
        "none",
        "Drop isolated points from both clouds, after the voxel grid.",
        choices=("none", "statistical", "radius"),
    )
    outlier_neighbors: int = option(
        10, "Neighbours that the outlier filter looks at or asks for.", at_least=1, at_most=1000
    )
    outlier_sigmas: float = option(
        2.0, "The statistical filter's limit, in standard deviations above the mean.", above=0
    )
    outlier_radius: float | None = option(
        None,
        "The radius filter's reach. Derived from the data if unset.",
        float,
        unit=LENGTH,
        above=0,
    )

    trace: bool = option(False, "Record every iteration in the result.", live=False)

    def check_together(self) -> None:
        if self.estimate_scale and self.method != "point_to_point":
            raise ValueError('estimate_scale needs method="point_to_point"')
        if self.min_iterations > self.max_iterations:
            raise ValueError(
                f"min_iterations ({self.min_iterations}) must not be above"
                f" max_iterations ({self.max_iterations})"
            )
        if self.min_range and self.max_range and self.min_range >= self.max_range:
            raise ValueError(
                f"min_range ({self.min_range:g}) must be below max_range ({self.max_range:g})"
            )
        if self.crop_box and any(self.crop_box[k] > self.crop_box[k + 3] for k in range(3)):
            raise ValueError(f"crop_box must be low x y z, then high x y z, not {self.crop_box}")


INDEX_OPTIONS = (
    "voxel_size",
    "downsample",
    "outlier_filter",
    "outlier_neighbors",
    "outlier_sigmas",
    "outlier_radius",
)
"""The options that shape a reference's index."""
