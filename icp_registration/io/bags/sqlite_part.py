"""A ROS 2 bag's SQLite file. The columns that are read are the same in every schema version."""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from icp_registration.io.bags.part import END_OF_TIME, Contents, Part, Record, Topic

_MESSAGES = "SELECT topic_id, timestamp, data FROM messages"


class SqlitePart(Part):
    def _read_index(self) -> Contents:
        query = "SELECT topic_id, count(*), min(timestamp), max(timestamp) FROM messages GROUP BY 1"
        counts, start, end = Counter[Topic](), END_OF_TIME, 0
        with self._connect() as database:
            topics = _topics(database)
            for number, count, first, last in database.execute(query):
                counts[topics[number]] += count
                start, end = min(start, first), max(end, last)
        self._indexed = True
        return Contents(counts, start, end)

    def _seek(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        with self._connect() as database:
            known = _topics(database)
            numbers = [number for number, topic in known.items() if topic in topics]
            query = (
                f"{_MESSAGES} WHERE topic_id IN ({','.join('?' * len(numbers))})"
                " AND timestamp >= ? AND timestamp < ? ORDER BY timestamp, id"
            )
            for number, time, data in database.execute(query, [*numbers, start, stop]):
                yield Record(known[number], time, data)

    def _walk(self) -> Iterator[Record]:
        with self._connect() as database:
            # This lets SQLite read a file that is shorter than its header says. It writes nothing.
            database.execute("PRAGMA writable_schema = ON")
            topics = _topics(database)
            for number, time, data in database.execute(f"{_MESSAGES} ORDER BY id"):
                yield Record(topics[number], time, data)
        raise EOFError("its tables are incomplete")

    def _connect(self) -> contextlib.closing[sqlite3.Connection]:
        # A recorder that crashed leaves its last messages in a log, which `immutable` would skip.
        path = self.path.resolve()
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        uri = f"{path.as_uri()}?{mode}"
        return contextlib.closing(sqlite3.connect(uri, uri=True, check_same_thread=False))


def _topics(database: sqlite3.Connection) -> dict[int, Topic]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {number: Topic.named(*description) for number, *description in rows}
