"""The Helm release, with both programs as pods on the guest's kubelet."""

import json
import subprocess

from tests.guest.remediator import CONFIG
from tests.lab import programs
from tests.lab.control_plane import MANIFESTS, REPOSITORY, admission_policy
from tests.lab.guest import manifests
from tests.lab.guest.cluster import eventually, is_running
from tests.lab.guest.machine import PATIENCE_SECONDS

NAME = NAMESPACE = "gpu-warden"
IMAGE = {"repository": "localhost/gpu-warden", "tag": "lab", "pullPolicy": "Never"}
VOLUME = "/var/lib/local-volume"
# The emulated CPU is always busy, and a pod gets the share of it that it requests.
CPU = {"resources": {"requests": {"cpu": "400m"}}}
VALUES = {
    "image": IMAGE,
    "exporter": {"hostRoot": "/run/host", "extraArgs": ["--nvml-timeout=120"]} | CPU,
    "remediator": {"config": CONFIG} | CPU,
}


class Release:
    """For the length of a `with` block, it takes the place of the lab's own installation."""

    def __init__(self, cluster, product):
        self._cluster, self._product = cluster, product
        self._chart = product.source / "deploy/chart"

    def __enter__(self):
        guest = self._cluster.guest
        guest.run(f"service gpu-exporter stop; rm -rf {VOLUME}; mkdir {VOLUME}")
        self._load_image("{repository}:{tag}".format(**IMAGE))
        self._remove_installation()
        self._cluster.plane.apply(manifests.local_volume(guest.name, VOLUME))
        return self

    def __exit__(self, *_):
        print(self.logs())
        self._helm("uninstall", NAME, "--no-hooks", "--ignore-not-found")
        self._remove_installation()
        self._cluster.plane.kubectl("delete", "persistentvolume", "local")
        self._cluster.plane.install()
        self._cluster.guest.start_exporter()

    def install(self):
        options = ("--create-namespace", "--values=-", "--wait")
        return self._helm("install", NAME, self._chart, *options, input=json.dumps(VALUES))

    def upgrade(self, *settings):
        options = ("--reset-then-reuse-values", "--wait", *(f"--set={each}" for each in settings))
        return self._helm("upgrade", NAME, self._chart, *options)

    def uninstall(self):
        return self._helm("uninstall", NAME, "--wait")

    def pod(self, component):
        def running():
            return next(filter(is_running, self._pods(f"component={component}")), None)

        return eventually(running, f"the {component}'s pod")

    def exec(self, component, *command):
        pod = self.pod(component)["metadata"]["name"]
        return self._cluster.plane.kubectl("exec", f"--namespace={NAMESPACE}", pod, "--", *command)

    def logs(self):
        return "".join(map(self._cluster.log, filter(is_running, self._pods("component"))))

    def _load_image(self, tag):
        guest, images = self._cluster.guest, "ctr --namespace k8s.io images"
        if tag not in guest.run(f"{images} list --quiet").split():
            self._product.write_image(guest.share / "image.tar", tag)
            guest.run_long(f"{images} import /run/lab/image.tar", seconds=1500)
            (guest.share / "image.tar").unlink()

    def _pods(self, label):
        path = f"/api/v1/namespaces/{NAMESPACE}/pods"
        return self._cluster.api.list(path, labelSelector=f"app.kubernetes.io/{label}")

    def _remove_installation(self):
        plane = self._cluster.plane
        files = (f"--filename={REPOSITORY / 'deploy' / name}" for name in MANIFESTS)
        plane.kubectl("delete", "--ignore-not-found", *files)
        policy = json.dumps({"apiVersion": "v1", "kind": "List", "items": admission_policy()})
        plane.kubectl("delete", "--ignore-not-found", "--filename=-", input=policy)
        plane.kubectl("delete", "--ignore-not-found", "namespace", NAMESPACE)

    def _helm(self, *arguments, input=""):
        command = [programs.find("helm"), *arguments, f"--namespace={NAMESPACE}"]
        command += [f"--kubeconfig={self._cluster.plane.kubeconfig}"]
        command += [f"--timeout={PATIENCE_SECONDS}s"]
        result = subprocess.run(command, input=input, capture_output=True, text=True)
        print(f"$ helm {' '.join(map(str, arguments))}\n{result.stderr}{result.stdout}")
        assert result.returncode == 0, result.stderr
        return result.stdout
