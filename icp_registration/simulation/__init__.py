"""A ray-cast LiDAR in generated scenes, with exact truth, for the demo, tests and benchmarks."""

from icp_registration.simulation.lidar import Lidar
from icp_registration.simulation.scenes import Scene, corridor, street, warehouse

__all__ = ["Lidar", "Scene", "corridor", "street", "warehouse"]
