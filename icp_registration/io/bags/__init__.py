"""Reading ROS 1 and ROS 2 bags without ROS: `bag.Bag` joins files, and `part.Part` is one file."""
