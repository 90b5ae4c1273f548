"""A node that rejects every GPU pod, and the pods that a reboot leaves behind."""

from tests.unit import builders as make
from tests.unit.builders import DAY, HOUR, MINUTE, dry_run
from tests.unit.remedy.scenes import (
    LOST,
    Decision,
    cluster,
    earlier,
    evicted,
    id_of,
    marked,
    storm,
)

CODE = "pod-rejected-at-admission"
NO_HEALTHY_DEVICES = (
    "Allocate failed due to no healthy devices present;"
    " cannot allocate unhealthy devices nvidia.com/gpu, which is unexpected"
)


def test_it_is_cordoned_and_cleared_at_a_bounded_rate():
    result = dry_run(storm(300), config={"limits": {"rejectedPodsPerMinute": 2}})

    assert result.steps == [
        ("cordon", None),
        *[("evict-pod", None)] * 2,
        ("evict-pod", "clear-rate"),
    ]


def test_only_gpu_pods_with_a_controller_are_cleared():
    owner = make.owner("ReplicaSet", "web")
    kept = [
        make.rejected_pod("bare", NO_HEALTHY_DEVICES),
        make.rejected_pod("no-gpu", "", reason="OutOfcpu", gpus=None, owner=owner),
        make.pod("crashed", phase="Failed", owner=owner, age=DAY),
    ]

    assert evicted(dry_run(storm(3, more=kept))) == ["ml/web-0", "ml/web-1", "ml/web-2"]


def test_with_no_cordon_clearing_would_feed_the_storm():
    assert dry_run(storm(spare=False)).steps == [
        ("cordon", "last-node"),
        ("evict-pod", "not-fenced"),
    ]


def cordoned_node(**options):
    return marked(CODE, mark={"findingID": id_of(CODE, storm())}, **options)


def test_the_last_ones_are_cleared_too():
    assert evicted(dry_run(storm(1, node=cordoned_node()))) == ["ml/web-0"]


def test_clearing_goes_on_under_the_cordon_for_a_lost_gpu():
    def later(age):
        return storm(node=marked("gpu-missing", since=HOUR), first=LOST, age=age)

    decision = Decision(later(HOUR + MINUTE), before=[earlier(HOUR, later(MINUTE))])

    assert len(evicted(decision)) == 5


def test_silence_under_a_cordon_proves_nothing_until_the_kubelet_restarts():
    def rail(**options):
        cleared = cluster(node=cordoned_node(), idle=True, **options)
        return dry_run(earlier(10 * MINUTE, cleared), cleared).steps

    assert rail() == [("uncordon", "needs-release")]
    assert rail(host={"kubeletStartedAt": make.ago(5 * MINUTE)}) == [("uncordon", None)]


def test_a_reboots_leftovers_are_cleared_only_by_option():
    owner = make.owner("ReplicaSet", "web")
    objects = cluster(
        more=[make.rejected_pod("old", NO_HEALTHY_DEVICES, owner=owner, age=2 * DAY), owner]
    )

    assert dry_run(objects).plan == []
    assert dry_run(objects, config={"clearRebootLeftovers": True}).steps == [("evict-pod", None)]
