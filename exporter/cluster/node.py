"""What the API server holds about our Node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus

import msgspec
from msgspec import Struct

from exporter.cluster.access import ClusterError
from exporter.cluster.api import Api, Refused
from exporter.cluster.rules import ClusterRules


class _Metadata(Struct):
    uid: str
    labels: dict[str, str] = {}


class _NodeInfo(Struct, rename="camel"):
    container_runtime_version: str = ""


class _Status(Struct, rename="camel"):
    node_info: _NodeInfo = msgspec.field(default_factory=_NodeInfo)
    capacity: dict[str, str] = {}
    allocatable: dict[str, str] = {}


class _Node(Struct):
    metadata: _Metadata
    status: _Status = msgspec.field(default_factory=_Status)


@dataclass(frozen=True)
class Node:
    uid: str = ""  # empty until it has been read
    runtime: str = ""  # such as containerd://1.7.27
    maintenance: str | None = None
    capacity: dict[str, str] = field(default_factory=dict)
    allocatable: dict[str, str] = field(default_factory=dict)


def read_node(api: Api, name: str, vendors: Iterable[ClusterRules]) -> Node:
    try:
        node = msgspec.json.decode(api.request("GET", f"/api/v1/nodes/{name}"), type=_Node)
    except Refused as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            raise ClusterError(f"there is no Node {name}; check --node-name") from None
        raise
    except ValueError:
        raise ClusterError("the server's answer is not a Node; check its address") from None
    reasons = (rules.maintenance(node.metadata.labels) for rules in vendors)
    return Node(
        uid=node.metadata.uid,
        runtime=node.status.node_info.container_runtime_version,
        maintenance=next(filter(None, reasons), None),
        capacity=node.status.capacity,
        allocatable=node.status.allocatable,
    )
