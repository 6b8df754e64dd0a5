"""Following a stream of scans: the tracker, the frame tree and the message pipeline."""
