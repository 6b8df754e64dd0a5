"""Start the ICP node, and RViz on request. Options of the algorithm go in `params_file`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.substitutions import FindPackageShare


def config(name):
    return PathJoinSubstitution([FindPackageShare("icp_registration"), "config", name])


def generate_launch_description():
    arguments = [
        ("source_cloud", "source_cloud", "Topic of the scans."),
        ("reference_cloud", "reference_cloud", "Topic of the map or other reference."),
        ("namespace", "", "Namespace of the node and its topics."),
        ("params_file", config("icp.yaml"), "YAML file of parameters."),
        ("use_sim_time", "false", "Take the time from /clock."),
        ("log_level", "info", "debug, info, warn, error or fatal."),
        ("rviz", "false", "Also start RViz."),
    ]
    shared = {
        "namespace": LaunchConfiguration("namespace"),
        "remappings": [(t, LaunchConfiguration(t)) for t in ("source_cloud", "reference_cloud")],
    }
    clock = {"use_sim_time": LaunchConfiguration("use_sim_time")}
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=description)
                for name, default, description in arguments
            ),
            Node(
                package="icp_registration",
                executable="icp_node",
                parameters=[LaunchConfiguration("params_file"), clock],
                ros_arguments=["--log-level", LaunchConfiguration("log_level")],
                output="screen",
                **shared,
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["--display-config", config("icp.rviz")],
                parameters=[clock],
                condition=IfCondition(LaunchConfiguration("rviz")),
                **shared,
            ),
        ]
    )
