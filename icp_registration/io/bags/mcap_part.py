"""An MCAP file with ROS 2 or ROS 1 messages. rosbags refuses the latter, and any truncated file."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator

from mcap.exceptions import EndOfFile
from mcap.reader import SeekingReader
from mcap.records import Channel, Message, Schema
from mcap.stream_reader import StreamReader

from icp_registration.io.bags.part import Contents, Part, Record, Topic


class McapPart(Part):
    def _read_index(self) -> Contents | None:
        with self.path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if summary is None or summary.statistics is None or not summary.channels:
            return None
        statistics, counts = summary.statistics, Counter[Topic]()
        self._names: dict[str, Topic] = {}
        for number, channel in summary.channels.items():
            schema = summary.schemas[channel.schema_id] if channel.schema_id else None
            topic = self._names[channel.topic] = _topic(schema, channel)
            counts[topic] += statistics.channel_message_counts.get(number, 0)
        if counts.total() != statistics.message_count:  # The count for each channel is optional.
            return None
        self._indexed = bool(summary.chunk_indexes)
        return Contents(counts, statistics.message_start_time, statistics.message_end_time)

    def _seek(self, topics: Collection[Topic], start: int, stop: int) -> Iterator[Record]:
        wanted = {topic.name for topic in topics}
        names = [name for name, topic in self._names.items() if topic.name in wanted]
        with self.path.open("rb") as file:
            reader = SeekingReader(file, validate_crcs=True)
            found = reader.iter_messages(names, starting_at=start, ending_before=stop)
            for schema, channel, message in found:
                if (topic := _topic(schema, channel)) in topics:
                    yield Record(topic, message.log_time, message.data)

    def _walk(self) -> Iterator[Record]:
        schemas: dict[int, Schema] = {}
        topics: dict[int, Topic] = {}
        with self.path.open("rb") as file:
            size = self.path.stat().st_size
            try:
                for item in StreamReader(file, validate_crcs=True, record_size_limit=size).records:
                    if isinstance(item, Schema):
                        schemas[item.id] = item
                    elif isinstance(item, Channel):
                        topics[item.id] = _topic(schemas.get(item.schema_id), item)
                    elif isinstance(item, Message):
                        yield Record(topics[item.channel_id], item.log_time, item.data)
            except (EndOfFile, struct.error):
                raise EOFError("it ends too early") from None


def _topic(schema: Schema | None, channel: Channel) -> Topic:
    return Topic.named(channel.topic, schema.name if schema else "", channel.message_encoding)
