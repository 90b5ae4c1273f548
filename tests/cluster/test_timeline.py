"""What `incidents` still tells of a fault after its pod and its boot are gone."""

import pytest

from tests.cluster.expected import FAULT
from tests.lab.played_cluster import PODS
from tests.lab.waiting import wait_for


@pytest.mark.parametrize("looks", ["all along", "late", "late, once"])
def test_a_fault_under_a_pod_that_fails_and_a_reboot(cluster, product, node, looks):
    def fault():
        return next((i for i in product.stored("incidents")["incidents"] if i["code"] == FAULT), {})

    def owner():
        return [each["owner"] for each in fault().get("pod_timeline", ())]

    pod = cluster.pod("trainer")
    product.configure(rules=[{"mode": "notify"}])
    node.wait_for_report()
    product.repair()
    remediator = product.start_remediator() if looks == "all along" else None

    node.break_gpu(pod.gpus[0])
    cluster.api.patch(f"{PODS}/{pod.name}/status", {"status": {"phase": "Failed"}})
    wait_for(lambda: "pod" not in node.report["allocations"][0], "the kubelet to let it go")
    if looks == "late, once":
        product.repair()
        assert owner() == ["Deployment ml/trainer"]
    remediator = remediator or product.start_remediator()
    remediator.wait_for(lambda: owner() == ["Deployment ml/trainer"], "the pod's top owner")
    cluster.api.delete(f"{PODS}/{pod.name}")
    node.kubelet.reboot()
    remediator.wait_for(lambda: fault()["closed_at"], "the incident to close")

    assert remediator.stop() == 0
    incident = fault()
    first = incident["pod_timeline"][0]
    assert (incident["severity"], incident["pods"][0]) == ("critical", pod.key)
    assert (first["uid"], first["devices"]) == (pod.uid, [*pod.gpus])
    assert first["since"] <= first["until"]
    assert any("xid-" in reason["text"] for reason in incident["timeline"])
