"""Running this package's programs as processes, apart from any robot on the host or network."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Any

_DOMAINS = range(50, 102)
_LOCK_PORT = 22119
"""Plus the domain. ROS's own test tools reserve domains on the same ports."""


@contextlib.contextmanager
def private_domain() -> Iterator[int]:
    """Keep the ROS contexts and processes started within on this host, in a domain of their own."""
    before = dict(os.environ)
    others = [domain for domain in _DOMAINS if str(domain) != before.get("ROS_DOMAIN_ID")]
    with socket.socket() as lock:
        for domain in random.sample(others, len(others)):
            with contextlib.suppress(OSError):
                lock.bind(("127.0.0.1", _LOCK_PORT + domain))
                break
        else:
            raise OSError("every spare ROS domain is reserved")
        os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
            os.environ.pop(name, None)
        try:
            yield domain
        finally:
            os.environ.clear()
            os.environ.update(before)


def node_command(**parameters: Any) -> list[str]:
    """The command line of `icp_node` with these parameters."""
    overrides = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return [sys.executable, "-m", "icp_registration.ros.main", "--ros-args", *overrides]


def publish_command(path: os.PathLike[str], *flags: str) -> list[str]:
    return [sys.executable, "-m", "icp_registration", "publish", *flags, "--", os.fspath(path)]


@contextlib.contextmanager
def running(command: list[str], output: IO[Any] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """A process that gets Ctrl-C when the block ends, and is killed if it ignores that."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
