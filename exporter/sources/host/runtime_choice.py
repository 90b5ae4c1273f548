"""Which of the host's container runtimes the kubelet uses. Several are often installed."""

import re
from dataclasses import dataclass
from functools import partial

from exporter.sources.host import containerd, yaml_values
from exporter.sources.host.files import HostFiles
from exporter.sources.host.processes import K3S, Process, Processes
from exporter.sources.reading import Unreadable, try_read

CONTAINERD, CRIO, DOCKER = "containerd", "cri-o", "docker"
_DAEMONS = {CONTAINERD: "containerd", CRIO: "crio", DOCKER: "dockerd"}
_SOCKET_WORDS = {"crio": CRIO, "dockerd": DOCKER, "containerd": CONTAINERD}
_BUILT_IN_DOCKER_SHIMS = ("/run/dockershim.sock", "/run/k3s/cri-dockerd/cri-dockerd.sock")
_DISTRIBUTIONS = ("k0s", "k3s", "microk8s", "rke2")
_K3S_CONFIG = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"


@dataclass(frozen=True)
class Choice:
    name: str
    version: tuple[int, int] | None
    daemon: Process | None  # None: it is not running
    distribution: str | None = None
    containerd_config: str = containerd.PATH


def choose(files: HostFiles, processes: Processes, kubelet: Process, node_says: str) -> Choice:
    """`node_says` is the Node's containerRuntimeVersion, such as containerd://1.7.27, or empty."""
    name, version = _parse(node_says)
    if bundled := _bundled_containerd(processes, kubelet, version):
        return bundled
    endpoint = _endpoint(files, kubelet)
    name = name or _name_by_endpoint(files, processes, kubelet, endpoint)
    daemons = processes.daemons(_DAEMONS[name])
    if name != CONTAINERD:
        return Choice(name, version, next(iter(daemons), None))
    # k3s hides its flags, so there the socket is not known.
    if kubelet.name not in K3S or len(daemons) > 1:
        daemons = _listening_at(files, daemons, endpoint or containerd.SOCKET)
    if not daemons:
        return Choice(name, version, None)
    path = _config_of(daemons[0])
    return Choice(name, version, daemons[0], _distribution(path), path)


def _listening_at(files: HostFiles, daemons: list[Process], endpoint: str) -> list[Process]:
    """Failing a match, those whose config cannot be read: that is then the trouble to report."""
    matching, unreadable = [], []
    for daemon in daemons:
        configured = partial(containerd.socket_of, files, _config_of(daemon))
        socket = daemon.flag("address", "a") or try_read("socket", configured).value
        if socket is None:
            unreadable.append(daemon)
        elif _locate_socket(files, socket) == _locate_socket(files, endpoint):
            matching.append(daemon)
    return matching or unreadable


def _parse(node_says: str) -> tuple[str | None, tuple[int, int] | None]:
    match = re.match(r"([a-z-]+)://v?(\d{1,4})\.(\d{1,4})", node_says)
    if not match or match[1] not in _DAEMONS:
        return None, None
    return match[1], (int(match[2]), int(match[3]))


def _bundled_containerd(
    processes: Processes, kubelet: Process, version: tuple[int, int] | None
) -> Choice | None:
    """k3s and MicroK8s show no kubelet flags, and bring a containerd of their own."""
    for daemon in processes.daemons("containerd"):
        if kubelet.name in K3S and daemon.parent == kubelet.pid:
            return Choice(CONTAINERD, version, daemon, "k3s", _config_of(daemon, _K3S_CONFIG))
        if kubelet.name == "kubelite" and _distribution(_config_of(daemon)) == "microk8s":
            return Choice(CONTAINERD, version, daemon, "microk8s", _config_of(daemon))
    if kubelet.name == "kubelite":
        return Choice(CONTAINERD, version, None, "microk8s")
    return None


def _config_of(daemon: Process, default: str = containerd.PATH) -> str:
    return daemon.flag("config", "c") or default


def _distribution(config_path: str) -> str | None:
    return next((name for name in _DISTRIBUTIONS if f"/{name}/" in config_path), None)


def _endpoint(files: HostFiles, kubelet: Process) -> str | None:
    endpoint = kubelet.flag("container-runtime-endpoint")
    if not endpoint:
        paths = kubelet.flags("config")[-1:]
        if folder := kubelet.flag("config-dir"):
            paths += files.glob(f"{folder}/*.conf")
        for path in paths:
            for keys, value in yaml_values.scalars(files.read(path), path):
                if keys == ("containerRuntimeEndpoint",) and value:
                    endpoint = value
    return endpoint.removeprefix("unix://") if endpoint else None


def _name_by_endpoint(
    files: HostFiles, processes: Processes, kubelet: Process, endpoint: str | None
) -> str:
    if kubelet.flag("container-runtime") == DOCKER:
        return DOCKER
    socket = _locate_socket(files, endpoint).rpartition("/")[2] if endpoint else ""
    for word, name in _SOCKET_WORDS.items():
        if word in socket:
            return name
    running = [name for name, daemon in _DAEMONS.items() if processes.daemons(daemon)]
    if DOCKER in running and any(map(files.exists, _BUILT_IN_DOCKER_SHIMS)):
        return DOCKER
    if not endpoint and kubelet.name not in K3S:
        return CONTAINERD  # the kubelet's default
    if len(running) == 1:
        return running[0]
    raise Unreadable("Ambiguous", "cannot tell which container runtime the kubelet uses")


def _locate_socket(files: HostFiles, socket: str) -> str:
    return str(files.locate(socket.removeprefix("unix://")))
