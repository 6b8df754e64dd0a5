"""The `icp` command. Its modules import NumPy and the engine only once they run."""
