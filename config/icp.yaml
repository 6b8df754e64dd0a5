# The node needs none of these. Copy this file, uncomment what you want, and pass it as
# params_file. docs/parameters.md lists every parameter.
/**:
  ros__parameters:
    # Set to false under a lifecycle manager.
    autostart: true

    # Where the base starts in the reference's frame: x, y, z in metres, roll, pitch, yaw in radians.
    # initial_pose: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]

    # point_to_point is SVD ICP alone. The default, auto, then refines against the surfaces.
    # method: point_to_point

    # Both are derived from the data, and /diagnostics shows the values in use.
    # voxel_size: 0.25
    # max_distance: 2.0

    # Naming the frame to place spares the 3 s in which the node listens to TF before choosing.
    # child_frame: odom
    # base_frame: base_footprint

    # Turn TF off where a filter such as robot_localization publishes map -> odom.
    # publish_tf: false

    # Keeps a slow link from holding up the driver, at the risk of losing large scans.
    # source_reliability: best_effort
