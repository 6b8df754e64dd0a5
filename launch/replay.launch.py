"""Play a bag through the live node, with simulated time and RViz. It needs no rosbag2.

Without reference_topic or reference_file, the node does odometry. The arguments of icp.launch.py
hold here too, apart from its topics: the bag is played on the default ones.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch_ros.substitutions import ExecutableInPackage

PLAYED_TOPICS = "source_cloud", "reference_cloud", "scan", "map"
PLAYER_FLAGS = {
    "source_topic": "The bag's scans, if it has several such topics.",
    "reference_topic": "The bag's map, grid or second sensor.",
    "speed": "A factor on the recorded pace.",
    "start": "Seconds after the recording's start.",
    "end": "Likewise.",
}


def actions(context):
    given = context.launch_configurations
    odometry = not (given["reference_topic"] or given.get("reference_file"))
    defaults = {
        "profile": "odometry.yaml" if odometry else "icp.yaml",
        "fixed_frame": "icp_odom" if odometry else "map",
    }
    arguments = {name: given.get(name, value) for name, value in defaults.items()}
    arguments |= {topic: topic for topic in PLAYED_TOPICS}
    flags = [f"--{name.replace('_', '-')}={given[name]}" for name in PLAYER_FLAGS if given[name]]
    flags += [f"--namespace={given.get('namespace', '')}", "--clock", "--wait-for-node"]
    flags += ["--loop"] * (given["loop"].lower() == "true")
    icp = ExecutableInPackage("icp", "icp_registration")
    return [
        IncludeLaunchDescription(
            str(Path(__file__).with_name("icp.launch.py")),
            launch_arguments=(arguments | {"use_sim_time": "true"}).items(),
        ),
        ExecuteProcess(
            cmd=[icp, "publish", *flags, "--", given["bag"]],
            output="screen",
            # After a bag's proper end, RViz stays open.
            on_exit=lambda exited, _: Shutdown() if exited.returncode else None,
        ),
    ]


def generate_launch_description():
    optional = [
        *((name, "", description) for name, description in PLAYER_FLAGS.items()),
        ("loop", "false", "Start again at the end."),
        ("rviz", "true", "Also start RViz."),
    ]
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A ROS 1 or ROS 2 bag: its file or folder."),
            *(DeclareLaunchArgument(n, default_value=v, description=d) for n, v, d in optional),
            OpaqueFunction(function=actions),
        ]
    )
