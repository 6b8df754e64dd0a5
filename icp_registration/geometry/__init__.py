"""Clouds, poses and the spatial structures over them."""
