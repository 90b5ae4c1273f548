"""Objects that the API server takes and a decoder may not."""

import json

from tests.cluster.expected import patched
from tests.lab import workloads


def test_a_pod_nested_too_deep_to_decode_ends_nothing(cluster, product, node, pinned):
    """In a namespace of its own, as the lab's client cannot read it either."""

    def kubectl(*arguments):
        cluster.control_plane.kubectl(*arguments, "--namespace=default")

    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    patch = json.dumps({"metadata": {"managedFields": [entry | {"fieldsV1": "DEEP"}]}})
    patch = patch.replace('"DEEP"', '{"f:a":' * 3000 + '{"f:\\"}]":{}}' + "}" * 3000)
    pod = workloads.bare_pod("deep", "no-such-node")
    pod["metadata"]["namespace"] = "default"
    cluster.create(pod)
    product.order("pause")
    try:
        kubectl("patch", "pod", "deep", "--type=merge", f"--patch={patch}")
        remediator = product.start_remediator()
        remediator.wait_to_say("is held by paused")
        kubectl("label", "pod", "deep", "seen-by=the-watch")
        product.order("resume")
        remediator.wait_for(lambda: len(product.changes()) == 4, "the repair")
    finally:
        kubectl("delete", "pod", "deep", "--force")

    assert product.changes()[0] == patched(node)
    assert not remediator.said("cannot see")
