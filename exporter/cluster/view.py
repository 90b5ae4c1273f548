"""The cluster's side of a probe: our Node and its ResourceSlices, as last read."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from exporter.cluster import slices
from exporter.cluster.api import Api
from exporter.cluster.node import Node, read_node
from exporter.cluster.rules import ClusterRules
from exporter.cluster.slices import SliceDevice
from exporter.sources.reading import Reading, try_read

# A label that we can no longer see removed must not keep us from the GPUs for good.
_TRUST_SECONDS = 600


@dataclass(frozen=True)
class ClusterView:
    node: Node = field(default_factory=Node)
    slices: Reading[frozenset[SliceDevice]] | None = None


class ClusterReader:
    def __init__(self, api: Api, node_name: str, vendors: Mapping[str, ClusterRules]) -> None:
        self._api = api
        self._name = node_name
        self._vendors = vendors
        self._view = ClusterView()
        self._trusted_until = 0.0
        self.wants_slices = False
        self.on_change: Callable[[], None] = lambda: None

    @property
    def view(self) -> ClusterView:
        if time.monotonic() < self._trusted_until:
            return self._view
        return ClusterView(replace(self._view.node, maintenance=None))

    def refresh(self) -> Node:
        before, node = self.view, read_node(self._api, self._name, self._vendors.values())
        published = None
        if self.wants_slices:
            published = try_read(
                slices.NAME, lambda: slices.read(self._api, self._name, self._vendors)
            )
        self._view = ClusterView(node, published)
        self._trusted_until = time.monotonic() + _TRUST_SECONDS
        if _probe_inputs(before) != _probe_inputs(self._view):
            self.on_change()
        return node


def _probe_inputs(view: ClusterView) -> object:
    return view.node.maintenance, view.slices and (view.slices.source, view.slices.value)
