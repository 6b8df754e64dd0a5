"""Reading on a thread of its own, a bounded way ahead of the matching."""

import contextlib
import queue
import threading
from collections.abc import Iterator

from icp_registration.replay.events import Event, Kind

_BATCHES_AHEAD = 3
_LARGEST_BATCH = 256


@contextlib.contextmanager
def reading_ahead(events: Iterator[Event]) -> Iterator[Iterator[Event]]:
    """The same events in the same order. What the reader raises is raised in its place."""
    batches: queue.Queue[list[Event] | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
    abandoned = threading.Event()

    def read() -> None:
        # A batch ends with each cloud. Handing over every TF message would cost more than it does.
        batch: list[Event] = []
        ending = None
        try:
            for event in events:
                batch.append(event)
                if event.kind in (Kind.SCAN, Kind.REFERENCE) or len(batch) == _LARGEST_BATCH:
                    batches.put(batch)
                    batch = []
                if abandoned.is_set():
                    return
        except BaseException as error:
            ending = error
        batches.put(batch)
        batches.put(ending)

    def taken() -> Iterator[Event]:
        while (batch := batches.get()) is not None:
            if isinstance(batch, BaseException):
                raise batch
            yield from batch

    reader = threading.Thread(target=read, name="read", daemon=True)
    reader.start()
    try:
        yield taken()
    finally:
        abandoned.set()
        while not batches.empty():  # This leaves room for the reader's last words.
            batches.get()
