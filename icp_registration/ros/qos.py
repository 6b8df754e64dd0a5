"""The QoS of everything that the package publishes, and of TF."""

from rclpy.qos import DurabilityPolicy, QoSProfile

# All are reliable, which suits reliable subscribers (RViz's default) and best-effort ones alike.
STREAM = QoSProfile(depth=5)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DIAGNOSTICS = QoSProfile(depth=20)
TF = QoSProfile(depth=100)
TF_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
