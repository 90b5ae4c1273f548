"""The outbox in memory: the threads and digests that this process holds."""

from collections.abc import Iterable

from remediator.notify.thread import Digest, Message, SlackThread


class OutboxCache:
    """`unsaved` has the keys of the rows that changed since they were last stored."""

    def __init__(self, messages: Iterable[Message], *, dry_run: bool) -> None:
        self.dry_run = dry_run
        self.threads: dict[str, SlackThread] = {}
        self.digests: dict[str, Digest] = {}
        self.on_node: dict[str | None, list[SlackThread]] = {}
        for message in messages:
            self._hold(message)
        self.unsaved: set[str] = set()
        for thread in self.threads.values():
            if thread.digest not in self.digests:
                thread.digest = None

    def get(self, key: str) -> Message | None:
        return self.threads.get(key) or self.digests.get(key)

    def members(self) -> dict[str, list[SlackThread]]:
        """The threads of each digest, by its key."""
        members: dict[str, list[SlackThread]] = {key: [] for key in self.digests}
        for thread in self.threads.values():
            if thread.digest:
                members[thread.digest].append(thread)
        return members

    def add(self, message: Message) -> None:
        self._hold(message)
        self.unsaved.add(message.key)

    def revise(self, message: Message) -> None:
        message.revision += 1
        self.unsaved.add(message.key)
        if isinstance(message, SlackThread) and message.digest:
            self.revise(self.digests[message.digest])

    def remove(self, message: Message) -> None:
        self.unsaved.add(message.key)
        if isinstance(message, Digest):
            del self.digests[message.key]
            return
        del self.threads[message.key]
        self.on_node[message.node].remove(message)
        if not self.on_node[message.node]:
            del self.on_node[message.node]

    def _hold(self, message: Message) -> None:
        if isinstance(message, Digest):
            self.digests[message.key] = message
        else:
            self.threads[message.key] = message
            self.on_node.setdefault(message.node, []).append(message)
