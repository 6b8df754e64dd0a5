"""Every option, declared once with its default, bounds, unit and description.

Validation, ROS parameters, command flags and the parameter reference derive from these.
"""
