"""Start the ICP node, and RViz on request. Options of the algorithm go in `params_file`.

The other launch files include this one, so they all take its arguments.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

TOPICS = {
    "source_cloud": "Topic of the scans, as PointCloud2.",
    "reference_cloud": "Topic of the map or other reference, as PointCloud2.",
    "scan": "Topic of the scans, as LaserScan.",
    "map": "Topic of the map, as OccupancyGrid.",
}


def config(name):
    return PathJoinSubstitution([FindPackageShare("icp_registration"), "config", name])


def nodes(context):
    shared = {
        "namespace": LaunchConfiguration("namespace"),
        "remappings": [(topic, LaunchConfiguration(topic)) for topic in TOPICS],
    }
    given, clock = context.launch_configurations, {}
    if given["use_sim_time"]:
        clock = {"use_sim_time": LaunchConfiguration("use_sim_time")}
    parameters = [config(LaunchConfiguration("profile"))]
    if given["params_file"]:
        # launch_ros only warns of a missing file, and the node would run on its defaults.
        parameters.append(Path(given["params_file"]).expanduser().resolve(strict=True))
    parameters.append(clock)
    if given["reference_file"]:
        file = ParameterValue(LaunchConfiguration("reference_file"), value_type=str)
        parameters.append({"reference_file": file})
    frame = LaunchConfiguration("fixed_frame")
    return [
        Node(
            package="icp_registration",
            executable="icp_node",
            # With it, the arguments outrank a file's section of that name, and not only its /**.
            name="icp_registration",
            parameters=parameters,
            ros_arguments=["--log-level", LaunchConfiguration("log_level")],
            output="screen",
            **shared,
        ),
        Node(
            package="rviz2",
            executable="rviz2",
            arguments=["--display-config", config("icp.rviz"), "--fixed-frame", frame],
            parameters=[clock],
            condition=IfCondition(LaunchConfiguration("rviz")),
            **shared,
        ),
    ]


def generate_launch_description():
    arguments = [
        *((topic, topic, description) for topic, description in TOPICS.items()),
        ("reference_file", "", "A cloud file or map_server YAML, instead of a reference topic."),
        ("namespace", "", "Namespace of the node and its topics."),
        ("profile", "icp.yaml", "Which of the package's own parameter files to start from."),
        ("params_file", "", "Your YAML file of parameters, which overrides the profile."),
        ("use_sim_time", "", "true takes the time from /clock. Unless given, params_file decides."),
        ("log_level", "info", "debug, info, warn, error or fatal."),
        ("rviz", "false", "Also start RViz."),
        ("fixed_frame", "map", "RViz's fixed frame."),
    ]
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=nodes)])
