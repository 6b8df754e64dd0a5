# One LiDAR against another. See docs/calibration.md.
/**:
  ros__parameters:
    source_input: source_cloud
    reference_input: reference_cloud
    reference_mode: live
