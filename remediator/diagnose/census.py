"""What is usual for each kind of machine."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from remediator.diagnose.gpu_counts import GpuCount, count_gpus
from remediator.model.view import View


class Census:
    """Kept up node by node, since a walk over thousands would hold up a cordon."""

    def __init__(self) -> None:
        self.by_node: dict[str, GpuCount] = {}
        # How many nodes have each number: of GPUs by kind, and of links by kind and GPUs.
        self.gpus: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self.links: defaultdict[tuple[str, int], Counter[int]] = defaultdict(Counter)

    def count(self, view: View, names: Iterable[str], now: datetime) -> None:
        for name in names:
            counted = None
            with suppress(Exception):  # the node's own checks read the same, and tell of it
                counted = count_gpus(view, view.nodes[name], now) if name in view.nodes else None
            if counted == self.by_node.get(name):
                continue
            self.forget(name)
            if counted:
                self.by_node[name] = counted
                self.gpus[counted.kind][counted.gpus] += 1
                if counted.nvlinks is not None:
                    self.links[counted.kind, counted.gpus][counted.nvlinks] += 1

    def forget(self, node: str) -> None:
        if counted := self.by_node.pop(node, None):
            self.gpus[counted.kind] -= Counter([counted.gpus])
            if counted.nvlinks is not None:
                self.links[counted.kind, counted.gpus] -= Counter([counted.nvlinks])
