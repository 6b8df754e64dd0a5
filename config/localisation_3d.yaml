# A 3D LiDAR in a point cloud map. See docs/localisation-3d.md.
/**:
  ros__parameters:
    # A LaserScan or a grid that the planner uses is then never taken for an input.
    source_input: source_cloud
    reference_input: reference_cloud
    reference_mode: map
