"""The ROS 2 front: the only package that imports rclpy. Importing this file alone does not."""
