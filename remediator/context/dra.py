"""What NVIDIA's DRA driver says that a node has. A swapped GPU keeps its name there."""

from datetime import datetime

from exporter.report.device_ids import is_mig
from remediator.model.objects import ResourceSlice

DRA_DRIVER = "gpu.nvidia.com"


def published_uuids(slices: list[ResourceSlice], before: datetime) -> dict[str, str]:
    """Whole GPUs' UUIDs by device name, from complete pools that the report could have known."""
    uuids = {}
    ours = [each for each in slices if each.spec.driver == DRA_DRIVER]
    for name in {each.spec.pool.name for each in ours}:
        pool = [each for each in ours if each.spec.pool.name == name]
        newest = max(each.spec.pool.generation for each in pool)
        pool = [each for each in pool if each.spec.pool.generation == newest]
        complete = len(pool) == pool[0].spec.pool.resource_slice_count
        if not complete or any(_written_since(each, before) for each in pool):
            continue
        for device in (device for each in pool for device in each.spec.devices):
            uuid = device.attributes.uuid.string if device.attributes.uuid else None
            if uuid and not is_mig(uuid):
                uuids[device.name] = uuid
    return uuids


def _written_since(resource_slice: ResourceSlice, moment: datetime) -> bool:
    metadata = resource_slice.metadata
    times = [metadata.creation_timestamp, *(entry.time for entry in metadata.managed_fields)]
    return any(time >= moment for time in times if time)
