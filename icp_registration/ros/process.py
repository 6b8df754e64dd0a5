"""What a process needs in order to handle large clouds and to end cleanly."""

import contextlib
import ctypes
import signal
import sys
from collections.abc import Iterator
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Interruption:
    """Turns SIGINT and SIGTERM into a flag.

    rclpy's own handlers shut the context down under threads that are still publishing, and an
    exception raised in the middle of its C++ calls comes out as a RuntimeError.
    """

    def __init__(self) -> None:
        self.requested = False
        self._raising = False
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._handle)

    @contextlib.contextmanager
    def abandoning(self) -> Iterator[None]:
        """A signal ends this block at once. It is for long work that cannot watch the flag."""
        self._raising = True
        try:
            yield
        except BaseException:
            if not self.requested:
                raise
        finally:
            self._raising = False

    def _handle(self, number: int, frame: Any) -> None:
        first, self.requested = not self.requested, True
        if first and self._raising:
            raise KeyboardInterrupt


@contextlib.contextmanager
def ros_context(arguments: list[str] | None = None) -> Iterator[None]:
    """Run rclpy, without its signal handlers. Raises OSError where there is no ROS 2."""
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        raise OSError(f"this needs ROS 2: source its setup.bash first ({error})") from None
    if sys.platform == "linux":
        # glibc maps and unmaps every large buffer anew. The page faults that follow were three
        # quarters of the cost of taking a 4 MB message.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield
    finally:
        rclpy.shutdown()
