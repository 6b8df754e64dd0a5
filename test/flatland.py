"""A floor plan as an OccupancyGrid, and what a 2D laser sees of it."""

import numpy as np
from conftest import missing

try:
    from nav_msgs.msg import OccupancyGrid
    from sensor_msgs.msg import LaserScan

    from icp_registration.ros.messages import header
except ImportError:
    missing("ROS 2 (run `make test`)")

RESOLUTION = 0.05
GRID = np.full((180, 260), -1, np.int8)
GRID[9:171, 9:251] = 100
GRID[10:170, 10:250] = 0
for row, column, rows, columns in (10, 60, 50, 2), (120, 150, 50, 30), (40, 190, 12, 20):
    GRID[row : row + rows, column : column + columns] = 100


def grid_message(cells=GRID):
    message = OccupancyGrid(header=header("map", 0), data=cells.ravel().tolist())
    (message.info.height, message.info.width), message.info.resolution = cells.shape, RESOLUTION
    return message


def laser_message(T_map_laser, stamp, rays=360):
    """Each ray ends amid the first occupied cell that it meets, as in a map made by SLAM.

    The pose may be one for each ray.
    """
    angles, steps = np.linspace(-np.pi, np.pi, rays, endpoint=False), np.arange(0, 15, 0.005)
    poses = np.broadcast_to(T_map_laser, (rays, 4, 4))
    directions = np.einsum("rij,jr->ri", poses[:, :2, :2], [np.cos(angles), np.sin(angles)])
    places = (poses[:, None, :2, 3] + directions[:, None] * steps[:, None]) / RESOLUTION
    columns, rows = np.clip(places.astype(int), 0, np.array(GRID.shape[::-1]) - 1).T
    ranges = steps[(GRID[rows, columns] == 100).argmax(axis=0)] + RESOLUTION / 2
    ranges += np.random.default_rng(stamp).normal(0, 0.01, rays)
    return LaserScan(
        header=header("laser", stamp),
        angle_min=-np.pi,
        angle_increment=2 * np.pi / rays,
        range_min=0.1,
        range_max=20.0,
        ranges=ranges.tolist(),
    )
