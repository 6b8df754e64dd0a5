"""What a process needs in order to handle large clouds and to end cleanly."""

import contextlib
import ctypes
import signal
import sys
import threading
import traceback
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
        usual_hook = sys.unraisablehook

        def try_again(lost: "sys.UnraisableHookArgs") -> None:
            """Python drops an exception that is raised in a destructor."""
            if lost.exc_type is KeyboardInterrupt:
                self._raising = True
                _signal_again_soon()
            else:
                usual_hook(lost)

        self._raising, sys.unraisablehook = True, try_again
        try:
            yield
        except BaseException:
            if not self.requested:
                raise
        finally:
            self._raising, sys.unraisablehook = False, usual_hook

    def _handle(self, number: int, frame: Any) -> None:
        self.requested = True
        if not self._raising:
            return
        modules = (
            caller.f_globals.get("__name__", "") for caller, _ in traceback.walk_stack(frame)
        )
        # An exception amid LLVM's bindings can free an object twice, or lose compiled code.
        if any(module.startswith("llvmlite") for module in modules):
            _signal_again_soon()
        else:
            self._raising = False
            raise KeyboardInterrupt


def _signal_again_soon() -> None:
    threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()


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
