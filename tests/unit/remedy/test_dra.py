"""ResourceSlices and claims against the inventory."""

import pytest

from tests.unit import builders as make
from tests.unit.builders import DAY, dry_run, gpu_id
from tests.unit.remedy.scenes import (
    FAILED,
    LOST,
    STALE,
    SWAPPED,
    cluster,
    evicted,
    marked,
    step_of,
    train,
)

DRIVER = "gpu.nvidia.com"


def resource_slice(first=None, *, name="a", driver=DRIVER, age=DAY, generation=1, slices=1):
    uuids = [first or gpu_id(0), gpu_id(1)]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": name, "creationTimestamp": make.ago(age)},
        "spec": {
            "driver": driver,
            "nodeName": make.NODE,
            "pool": {"name": make.NODE, "generation": generation, "resourceSliceCount": slices},
            "devices": [
                {"name": f"gpu-{minor}", "attributes": {"uuid": {"string": uuid}}}
                for minor, uuid in enumerate(uuids)
            ],
        },
    }


def with_dra(first, *slices, own_claim=True, node=None, **options):
    pod = train(gpus=None)
    pod["status"]["resourceClaimStatuses"] = [{"resourceClaimName": "gpu-x"}] if own_claim else []
    held = {"pod": "ml/train-0", "claim": "ml/gpu-x", "driver": DRIVER, "ids": ["gpu-0"]}
    labels = {"app.kubernetes.io/name": "nvidia-dra-driver-gpu"}
    image = "nvcr.io/nvidia/k8s-dra-driver-gpu:v25.8.0"
    driver = make.pod("dra", containers=[make.container("gpus", image=image)], labels=labels)
    return cluster(
        first,
        node=node or make.node(gpus=None),
        plugin=driver,
        idle=True,
        offered=[],
        allocations=[held],
        more=[pod, *(slices or [resource_slice()])],
        **options,
    )


def test_slices_that_match_the_inventory_raise_nothing():
    assert dry_run(with_dra({})).findings == []


@pytest.mark.parametrize("first", [FAILED, LOST])
def test_the_pod_whose_claim_is_on_an_unusable_gpu_leaves(first):
    result = dry_run(with_dra(first))

    assert result.steps == [("cordon", None), ("evict-pod", None)]
    assert evicted(result) == ["ml/train-0"]


def test_a_shared_claim_does_not_prove_which_pod_holds_it():
    assert dry_run(with_dra(FAILED, own_claim=False)).steps == [("cordon", None)]


def test_a_slice_that_names_a_swapped_gpu_is_stale():
    result = dry_run(with_dra(SWAPPED))

    assert result.one(STALE)["devices"] == [gpu_id(0)]
    assert result.steps[0] == ("cordon", None)
    assert "DRA driver" in step_of(result, "restart-plugin")["blocked_reason"]


@pytest.mark.parametrize(
    "slices",
    [
        [resource_slice(), resource_slice(SWAPPED["uuid"], name="b", generation=2)],
        [resource_slice(slices=2)],
        [resource_slice(age=0)],
        [resource_slice(driver="gpu.example.com")],
    ],
    ids=["superseded", "incomplete", "newer-than-the-report", "another-driver"],
)
def test_a_slice_that_proves_nothing_starts_nothing(slices):
    assert dry_run(with_dra(SWAPPED, *slices)).plan == []


@pytest.mark.parametrize(
    ("first", "podresources", "rail"),
    [({}, "ok", None), (SWAPPED, "unknown:Timeout", "unverified")],
)
def test_a_slice_that_was_not_compared_verifies_no_release(first, podresources, rail):
    ordered = marked(gpus=None, annotations={"gpuwarden.io/release": "true"})

    result = dry_run(with_dra(first, node=ordered, sources={"podresources": podresources}))

    assert result.steps == [("uncordon", rail)]
