"""The options of the message pipeline and of the ROS node around it."""

from dataclasses import dataclass

from icp_registration.options.spec import OptionGroup, option

RELIABILITIES = ("auto", "reliable", "best_effort")


@dataclass(frozen=True)
class PipelineOptions(OptionGroup):
    """Frames and poses, for the node."""

    odometry: bool = option(
        False, "Use no reference: match each scan against a local map of the earlier ones."
    )
    odometry_frame: str = option("icp_odom", "The frame of the poses when `odometry` is on.")
    reference_frame: str = option("map", "The frame of a reference that comes from a file.")
    reference_mode: str = option(
        "auto",
        "Whether reference clouds are maps, or come from a live sensor and are paired with scans"
        " by stamp. auto takes them as live once three different ones have come at most 0.6 s"
        " apart, unless their frame's name contains map, odom, world or earth.",
        choices=("auto", "map", "live"),
    )
    base_frame: str = option(
        "",
        "The frame whose pose is reported. If empty, base_link where TF joins it to the scan's"
        " frame and the reference is not on the robot, and otherwise the scan's frame.",
    )
    child_frame: str = option(
        "",
        "The frame that TF places under the reference's frame, such as odom. If empty, it is"
        " chosen from the TF tree, after listening for 3 s.",
    )
    publish_tf: bool = option(True, "Whether to publish on /tf.")
    transform_tolerance: float = option(
        0.5,
        "How far the transform to an odometry frame is dated ahead, so that lookups at the"
        " present time succeed. Keep it above the scan period plus the scan's delay.",
        unit="s",
        at_least=0,
        at_most=60,
    )
    initial_pose: tuple[float, ...] | None = option(
        None,
        "Where the base starts in the reference's frame: x, y, z, roll, pitch and yaw. If unset,"
        " it comes from TF or global search. A change restarts tracking from there.",
        float,
        unit="m, rad",
        many=True,
        length=6,
    )

    def check_together(self) -> None:
        for name in "odometry_frame", "reference_frame":
            if not getattr(self, name).strip("/"):
                raise ValueError(f"{name} must name a frame")


@dataclass(frozen=True)
class NodeOptions(OptionGroup):
    """Inputs, lifecycle and transport, for the node."""

    autostart: bool = option(
        True, "Configure and activate at start. Turn it off under a lifecycle manager."
    )
    reference_file: str = option(
        "",
        "A cloud file or a map_server YAML to use as the reference. If set, references on topics"
        " are ignored.",
    )
    source_input: str = option(
        "auto",
        "The topic of the scans. auto takes the LaserScans on scan as long as source_cloud has"
        " had no publisher.",
        choices=("auto", "source_cloud", "scan"),
    )
    reference_input: str = option(
        "auto",
        "The topic of the reference. auto takes the OccupancyGrid on map as long as"
        " reference_cloud has had no publisher.",
        choices=("auto", "reference_cloud", "map"),
    )
    source_reliability: str = option(
        "auto",
        "Reliability of the subscription to scans. auto matches each publisher.",
        choices=RELIABILITIES,
    )
    reference_reliability: str = option(
        "auto",
        "Reliability of the subscription to the reference. auto matches each publisher.",
        choices=RELIABILITIES,
    )
