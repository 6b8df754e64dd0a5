"""Offline runs: a recording goes through the node's pipeline, and comes out as files.

`sources` read events, `steps` hands them to the pipeline, and `job` gives each step to the writers.
"""
