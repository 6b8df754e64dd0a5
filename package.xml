<?xml version="1.0"?>
<package format="3">
  <name>icp_registration</name>
  <version>0.1.0</version>
  <description>Fast ICP registration that needs no settings and says when it is wrong.</description>
  <maintainer email="maintainers@example.com">icp_registration maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- Numba and the libraries for files and bags come from pip: Ubuntu 24.04 lacks most. See docs/robot.md. -->
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>lifecycle_msgs</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>sensor_msgs_py</test_depend>
  <test_depend>tf2_ros_py</test_depend>
  <test_depend>tf_transformations</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
