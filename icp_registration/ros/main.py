"""The `icp_node` executable."""

import gc
import sys

from icp_registration.ros.process import Interruption, ros_context


def main() -> int:
    interruption = Interruption()
    try:
        with ros_context():
            _run(interruption)
    except (ValueError, OSError) as error:
        print(f"icp_node: {error}", file=sys.stderr)
        return 2
    except ImportError as error:
        needs = "ROS 2 Jazzy or later, and the pip packages that docs/robot.md names"
        print(f"icp_node: {error}. The node needs {needs}.", file=sys.stderr)
        return 2
    return 0


def _run(interruption: Interruption) -> None:
    # These imports take a second, which the signal handlers must already cover.
    from rclpy.executors import SingleThreadedExecutor

    from icp_registration.ros.node import IcpNode

    node, executor = IcpNode(), SingleThreadedExecutor()
    try:
        with interruption.abandoning():
            if not interruption.requested:
                node.start()
        gc.freeze()  # Searching Numba's objects for garbage would stall a scan for 0.1 s.
        executor.add_node(node)
        while not interruption.requested:
            executor.spin_once(timeout_sec=0.5)
    finally:
        executor.shutdown()
        node.destroy_node()


if __name__ == "__main__":
    sys.exit(main())
