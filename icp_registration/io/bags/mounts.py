"""A recording's static transforms, gathered from all their messages."""

from icp_registration.io.bags import codec
from icp_registration.io.pointcloud2 import Message


class Mounts:
    """A latched topic keeps only its publisher's last message, so that has to hold them all."""

    def __init__(self) -> None:
        self._by_child: dict[str, Message] = {}

    def __len__(self) -> int:
        return len(self._by_child)

    def add(self, message: Message, replace: bool = True) -> bool:
        """Take in a TFMessage, and say whether that changed anything."""
        changed = False
        for new in message.transforms:
            old = self._by_child.get(new.child_frame_id)
            if old is None or (replace and _placement(old) != _placement(new)):
                self._by_child[new.child_frame_id], changed = new, True
        return changed

    def message(self) -> Message:
        return codec.make(codec.TRANSFORMS, transforms=list(self._by_child.values()))


def _placement(mount: Message) -> tuple[str, Message]:
    return mount.header.frame_id, mount.transform
