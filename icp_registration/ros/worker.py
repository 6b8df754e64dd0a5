"""A thread that always works on the newest item, so that no queue can build up."""

import threading
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Worker(Generic[Item]):
    """Calls `handle` on its own thread. An exception goes to `fail` as text, and work goes on."""

    def __init__(
        self, name: str, handle: Callable[[Item], None], fail: Callable[[str], None], held: bool
    ) -> None:
        self._handle, self._fail, self._held = handle, fail, held
        self._waiting: list[Item] = []
        self._working = self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._working or bool(self._waiting)

    def offer(self, item: Item) -> bool:
        """Leave an item for the thread. Returns whether that displaced an older one."""
        with self._changed:
            displaced, self._waiting = bool(self._waiting), [item]
            self._changed.notify_all()
            return displaced

    def release(self) -> None:
        """Let a held worker begin."""
        with self._changed:
            self._held = False
            self._changed.notify_all()

    def await_rest(self, seconds: float) -> None:
        """Wait, for this long at most, until all that was offered is done."""
        with self._changed:
            self._changed.wait_for(lambda: not self.busy, seconds)

    def withdraw(self) -> bool:
        """Wait for the item in hand. Returns whether another was waiting, which is discarded."""
        with self._changed:
            discarded, self._waiting = bool(self._waiting), []
            self._changed.wait_for(lambda: not self._working)
            return discarded

    def close(self) -> None:
        """Finish the item in hand and end the thread."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._working = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed or (self._waiting and not self._held))
                if self._closed:
                    return
                self._working = True
                item = self._waiting.pop()
            try:
                self._handle(item)
            except Exception:
                self._fail(traceback.format_exc())
