# A 2D laser in an occupancy grid, in place of Nav2's AMCL. See docs/nav2.md.
/**:
  ros__parameters:
    source_input: scan
    reference_input: map
    # AMCL's value. Cheap lasers turn at 5 Hz, and Nav2 looks the transform up at the present time.
    transform_tolerance: 1.0
