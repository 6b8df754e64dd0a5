"""Whether a pose is right, what it leaves open, and how uncertain it is."""
