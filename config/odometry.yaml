# LiDAR odometry without a map. See docs/odometry.md.
/**:
  ros__parameters:
    odometry: true
