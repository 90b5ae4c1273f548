"""The chart's life on a real kubelet: install, turn repairs on, upgrade, uninstall."""

import pytest

from tests.guest.checks import assert_untouched, replacements
from tests.guest.release import Release
from tests.lab.guest.cluster import container_status, eventually, uid

REPAIR = ["patch", "eviction", "patch", "eviction"]


@pytest.fixture
def release(two_gpus, cluster, remediator, product):
    with Release(cluster, product) as release:
        yield release


def is_cordoned(cluster):
    return cluster.node()["spec"].get("unschedulable", False)


def test_the_charts_pods_repair_a_uuid_change(cluster, remediator, release):
    trainer, neighbour = cluster.deploy("trainer", "inference")
    old = cluster.gpu_of(trainer)
    assert "DRY RUN" in release.install()
    cluster.wait_for_report()
    eventually(lambda: remediator.ask_the_pod("history")["changes"], "a baseline")

    new = cluster.replace_gpu(old)
    cluster.kill_container(trainer)
    eventually(lambda: "evict-pod" in release.logs(), "the dry run's plan")
    assert remediator.writes() == []

    assert "REPAIRS ARE ON" in release.upgrade("remediator.dryRun=false")
    assert cluster.gpu_of(cluster.wait_until_running("trainer", other_than=trainer)) == new
    assert [verb for verb, _ in remediator.writes()] == REPAIR
    assert not is_cordoned(cluster)
    assert_untouched(cluster, neighbour)
    history = remediator.ask_the_pod("history")
    assert replacements(history) == [(old, new)]
    for component in ("exporter", "remediator"):
        assert container_status(release.pod(component))["restartCount"] == 0
    print(release.logs())

    # A driver container mounts its files long after the exporter has started.
    cluster.guest.run("mkdir -p /etc/late; mount -t tmpfs late /run/host/etc/late")
    cluster.guest.run("echo seen >/run/host/etc/late/file")
    assert release.exec("exporter", "cat", "/host/etc/late/file") == "seen\n"
    cluster.guest.run("umount /run/host/etc/late")

    # The remediator's volume is on the node that it now cordons.
    cluster.host.set_gpus(gpu for gpu in cluster.host.gpus if gpu.uuid != new)
    eventually(lambda: is_cordoned(cluster), "a cordon for the missing GPU")
    history, before = remediator.ask_the_pod("history"), release.pod("remediator")
    release.upgrade("logFormat=json")
    assert uid(release.pod("remediator")) != uid(before)
    assert remediator.ask_the_pod("history") == history
    assert replacements(history) == [(old, new)]
    assert is_cordoned(cluster)

    release.uninstall()
    assert is_cordoned(cluster)
    said = cluster.plane.kubectl("logs", "--namespace=gpu-warden", "job/gpu-warden-release")
    assert "Left gpu-1 cordoned" in said
    assert_untouched(cluster, neighbour)
