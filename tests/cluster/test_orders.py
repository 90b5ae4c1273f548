"""A person with a kubeconfig, and no way to the database, tells the remediator what to do."""

import time

import pytest

from tests.cluster.expected import FAULT, MISSING, PINNED, STALE, full_repair, patched
from tests.lab.product import CONTROL_PATH
from tests.lab.waiting import wait_for
from tests.standins.host import make_gpu, make_uuid


def refusal(result):
    assert result.status == 2, result.stdout
    assert "Traceback" not in result.stderr
    return result.stderr


def break_a_gpu(node):
    node.wait_for_report()
    node.break_gpu(node.host.plugin_ids[0])


def test_pauses_hold_a_running_remediator_until_each_has_ended(cluster, product, node, pinned):
    plugin = node.plugin_pod
    assert "No remediator holds" in product.order("pause", "--reason=driver rollout").stdout
    product.order("pause", f"node/{node.name}", "--reason=waiting for the vendor")

    remediator = product.start_remediator()

    remediator.wait_to_say("driver rollout")
    assert "--namespace gpu-warden" in refusal(product.order("pause", "--namespace=default"))
    assert "driver rollout" in product.order("resume").stdout
    assert cluster.api.get(CONTROL_PATH).get("data", {}) == {}
    assert product.rails() == {STALE: "paused", PINNED: "paused"}
    assert product.touches() == []

    product.order("resume", node.name)

    remediator.wait_for(lambda: len(product.changes()) == 4, "the repair")
    assert product.changes() == full_repair(node, plugin, pinned)
    assert node.our_annotations == set()


@pytest.mark.parametrize(
    ("order", "words"),
    [
        (["resume", ""], "empty"),
        (["pause", "cpu-1/status"], "no slash"),
        (["pause", "cpu-1?x"], "there is no node cpu-1?x"),
        (["pause", "--namespace=nowhere"], "there is no namespace nowhere"),
        (["release", "gpu-9"], "there is no node gpu-9"),
        (["release", "cpu-1", "--all"], "one NODE"),
        (["release", "cpu-1", "--accept-gpus"], "cannot count the GPUs"),
        (["approve", "0123456789ab"], "no node has a finding 0123456789ab"),
    ],
)
def test_a_mistaken_order_changes_nothing(cluster, product, order, words):
    assert words in refusal(product.order(*order))

    assert cluster.api.find(CONTROL_PATH) is None
    assert cluster.nodes["cpu-1"].our_annotations == set()


def test_an_approval_does_not_outlive_the_boot(cluster, product):
    product.configure(rules=[{"findings": [FAULT], "mode": "ask"}])
    node = cluster.add_node("gpu-1", gpus=1)
    (uuid,) = node.host.plugin_ids
    node.host.set_readings(uuid, remap_failed=1)
    node.wait_for_health(uuid, "failed")
    finding = product.diagnose().finding(FAULT)["id"]
    product.order("approve", finding)

    node.kubelet.reboot()
    node.wait_for_report()

    assert product.repair().blocked == {"cordon": "needs-approval"}
    product.order("approve", finding)
    product.repair()
    assert product.changes() == [patched(node)]


def test_a_faulty_node_is_released_only_by_force_and_then_stays_released(cluster, product):
    node = cluster.add_node("gpu-1", gpus=2)
    break_a_gpu(node)
    product.repair()
    node.kubelet.reboot()  # which does not cure it
    break_a_gpu(node)

    assert "--force" in refusal(product.order("release", node.name))
    assert node.cordoned
    assert "STILL FAULTY" in product.order("release", node.name, "--force").stdout

    assert product.repair().blocked == {"cordon": "overridden"}
    assert not node.cordoned

    cluster.control_plane.kubectl("cordon", node.name)

    assert "someone else's" in product.order("release", node.name, "--force").stdout
    assert node.cordoned


def test_a_gpu_that_was_removed_on_purpose_is_accepted_with_one_command(cluster, product):
    product.configure(timing={"settleSeconds": 600})
    node = cluster.add_node("gpu-1", gpus=2)
    node.wait_for_report()
    remediator = product.start_remediator()
    remediator.wait_for(lambda: product.has_seen(node.host.plugin_ids[1]), "the GPUs' record")
    node.remove_gpu(node.host.plugin_ids[1])
    remediator.wait_for(lambda: node.kubelet.offered == node.host.plugin_ids, "a plugin restart")
    node.wait_for_report()
    assert MISSING in refusal(product.order("release", node.name))

    result = product.order("release", node.name, "--accept-gpus")

    assert result.stdout == "Accepted that gpu-1 has 1 GPU.\nReleased gpu-1.\n"
    wait_for(lambda: not product.open_incidents(), "the incidents to close")
    assert not node.cordoned

    time.sleep(1)  # reports are dated to the second, and this card must be dated later
    kept, new = node.host.gpus[0], make_gpu(1, make_uuid("from the vendor"))
    node.host.set_gpus([kept, new])
    remediator.wait_for(lambda: product.has_seen(new.uuid), "the new GPU's record")
    assert not node.cordoned
    node.remove_gpu(new.uuid)

    remediator.wait_for(lambda: node.cordoned, "a cordon for the loss that nobody accepted")
    assert MISSING in refusal(product.order("release", node.name))


def test_uninstalling_releases_only_the_nodes_that_are_well(cluster, product):
    def outside():
        return {
            name: (node.object["metadata"]["labels"], node.conditions, node.our_annotations)
            for name, node in cluster.nodes.items()
        }

    hand_off = {"condition": "GPUNeedsReboot", "labels": {"example.com/reboot": "wanted"}}
    product.configure(handOff=hand_off, limits={"cordonedShare": 1}, breaker={"share": 1})
    nodes = [cluster.add_node(f"gpu-{n}", gpus=2) for n in (1, 2, 3, 4)]
    broken, silent, theirs, mended = nodes
    before = outside()
    remediator = product.start_remediator()
    break_a_gpu(broken)
    remediator.wait_for(lambda: "GPUNeedsReboot" in broken.conditions, "a hand-off")
    for node in nodes[1:]:
        break_a_gpu(node)
    remediator.wait_for(lambda: all(node.cordoned for node in nodes), "three more cordons")
    silent.exporter.kill()
    cluster.api.delete(f"/apis/gpuwarden.io/v1alpha1/gpunodes/{silent.name}")
    cluster.control_plane.kubectl("uncordon", theirs.name)
    cluster.control_plane.kubectl("cordon", theirs.name)
    product.order("pause", "cpu-1")

    assert "would cordon faulty nodes again" in refusal(product.order("release", "--all"))
    product.order("pause")
    mended.kubelet.reboot()
    mended.wait_for_report()
    product.order("pause", mended.name)
    said = product.order("release", "--all").stdout
    assert "Left gpu-4 cordoned: the node is paused" in said
    assert "The cordon on gpu-3 is someone else's, so it stays." in said
    product.order("resume", mended.name)
    lines = product.order("release", "--all").stdout.splitlines()

    assert lines[0].startswith(f"Left gpu-1 cordoned: STILL FAULTY. {FAULT}: The GPU in slot")
    assert lines[1:3] == [
        f"Left gpu-2 cordoned: HEALTH UNKNOWN. It was cordoned for {FAULT}.",
        "Released gpu-4: no fault found.",
    ]
    assert lines[3].startswith("Still cordoned: gpu-1, gpu-2.")
    assert [node.cordoned for node in nodes] == [True, True, True, False]
    assert "GPUNeedsReboot" not in broken.conditions

    product.order("release", "--all", "--force")

    assert remediator.stop() == 0
    assert [node.cordoned for node in nodes] == [False, False, True, False]
    assert outside() == before
