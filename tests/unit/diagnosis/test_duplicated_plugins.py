"""Two device plugins on one node."""

import pytest

from tests.unit.builders import container, daemon_pod, daemon_set, node, pod
from tests.unit.diagnosis.stacks import amd_plugin, assert_quiet, full_text, run

OPERATORS = daemon_set("nvidia-device-plugin-daemonset", "gpu-operator")


@pytest.mark.parametrize(("gpus", "severity"), [(2, "info"), (0, "warning")])
def test_a_second_plugin_is_named_and_leads_to_no_step(gpus, severity):
    result = run(node(gpus=gpus), OPERATORS, daemon_pod(OPERATORS), report={})

    finding = result.one("plugin-duplicated")
    assert finding["severity"] == severity
    assert "gpu-operator/nvidia-device-plugin-daemonset, kube-system/" in full_text(finding)
    assert [step for step in result.plan if not step["blocked_by"]] == []


def surge():
    twin = daemon_pod()
    twin["metadata"] |= {"name": "twin", "uid": "twin"}
    return [twin]


@pytest.mark.parametrize(
    "others",
    [
        surge(),
        [OPERATORS, daemon_pod(OPERATORS, age=10)],
        [amd_plugin(), daemon_pod(amd_plugin())],
        [pod("mine", containers=[container("nvidia-device-plugin-test")])],
    ],
    ids=["rolling update", "just started", "another vendor", "a tenant's look-alike"],
)
def test_what_only_looks_like_one_is_not(others):
    assert_quiet(run(node(), *others, report={}))
