"""Logging that does not repeat itself at the sensor's rate."""

import math
import re
import threading
import time
from typing import Any

REPEAT_SECONDS = 30.0


class QuietLog:
    """Says each thing once in 30 s. Lines that differ only in their numbers are the same thing.

    rclpy throttles by the line of code, which would let one fault hide another.
    """

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._said_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def info(self, text: str) -> None:
        if self._is_news(text):
            self._logger.info(text)

    def warn(self, text: str) -> None:
        if self._is_news(text):
            self._logger.warning(text)

    def error(self, text: str) -> None:
        if self._is_news(text):
            self._logger.error(text)

    def _is_news(self, text: str) -> bool:
        gist, now = re.sub(r"-?\d[\d.,]*(e[-+]?\d+)?", "#", text), time.monotonic()
        with self._lock:
            if now - self._said_at.get(gist, -math.inf) < REPEAT_SECONDS:
                return False
            recent = {k: at for k, at in self._said_at.items() if now - at < REPEAT_SECONDS}
            self._said_at = recent | {gist: now}
            return True
