"""The GPUs that DRA drivers publish for our Node."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from exporter.cluster.access import ClusterError
from exporter.cluster.api import Api
from exporter.cluster.rules import ClusterRules
from exporter.report.device_ids import DRA_VENDORS
from exporter.sources.reading import Unreadable

NAME = "resourceslices"
_PATH = "/apis/resource.k8s.io/v1/resourceslices?resourceVersion=0&fieldSelector=spec.nodeName%3D"


class SliceDevice(NamedTuple):
    driver: str
    pool: str
    name: str
    plugin_id: tuple[str, str] | None  # a resource and a UUID


class _Attribute(Struct):
    string: str | None = None


class _Device(Struct):
    name: str
    attributes: dict[str, _Attribute] = {}


class _Pool(Struct, rename="camel"):
    name: str
    generation: int
    resource_slice_count: int


class _Spec(Struct):
    driver: str
    pool: _Pool
    devices: list[_Device] = []


class _Slice(Struct):
    spec: _Spec


class _List(Struct):
    items: list[_Slice]


def read(api: Api, node_name: str, vendors: Mapping[str, ClusterRules]) -> frozenset[SliceDevice]:
    try:
        listed = msgspec.json.decode(api.request("GET", _PATH + node_name), type=_List)
    except ClusterError as error:
        raise Unreadable("Unavailable", f"cannot list ResourceSlices: {error}") from None
    pools = defaultdict(list)
    for item in listed.items:
        if item.spec.driver in DRA_VENDORS:
            pools[item.spec.driver, item.spec.pool.name].append(item.spec)
    found = set()
    for (driver, pool), specs in pools.items():
        newest = max(spec.pool.generation for spec in specs)
        specs = [spec for spec in specs if spec.pool.generation == newest]
        if len(specs) != specs[0].pool.resource_slice_count:
            raise Unreadable("Incomplete", f"{driver} is still writing its pool {pool}")
        rules = vendors[DRA_VENDORS[driver]]
        for device in (device for spec in specs for device in spec.devices):
            attributes = {name: value.string for name, value in device.attributes.items()}
            found.add(SliceDevice(driver, pool, device.name, rules.plugin_id(attributes)))
    return frozenset(found)
