"""A node's processes, runtime configuration and libraries, added to a StandInHost's tree."""

import json
import os
import shutil
import socket
import time
from contextlib import contextmanager

from tests.standins.host import LIBRARY_DIR, write_atomically

DAY = 86_400
CONTAINERD_CONFIG = "/etc/containerd/config.toml"
NVIDIA_RUNTIME = "/usr/bin/nvidia-container-runtime"
CRI_TABLES = {1: "cri", 2: '"io.containerd.grpc.v1.cri"', 3: '"io.containerd.cri.v1.runtime"'}
POD_CGROUP = (
    "/kubepods.slice/kubepods-besteffort.slice"
    "/kubepods-besteffort-pod5d0c1f6e_8a41_4c1b_9f0e_2b7c6a3d9e11.slice/cri-containerd-41af.scope"
)


def containerd_config(version=2, default=None, nvidia=False, imports=None, cdi=None):
    cri = f"plugins.{CRI_TABLES[min(version, 3)]}"
    lines = [f"version = {version}"] if version > 1 else []
    if imports is not None:
        lines.append(f"imports = {json.dumps(imports)}")
    lines.append(f"[{cri}]")
    if cdi is not None:
        lines.append(f"  enable_cdi = {json.dumps(cdi)}")
    lines.append(f"[{cri}.containerd]")
    if default:
        lines.append(f'  default_runtime_name = "{default}"')
    for name, binary in {"runc": "", **({"nvidia": NVIDIA_RUNTIME} if nvidia else {})}.items():
        lines += [
            f"[{cri}.containerd.runtimes.{name}]",
            '  runtime_type = "io.containerd.runc.v2"',
            f"[{cri}.containerd.runtimes.{name}.options]",
            f'  BinaryName = "{binary}"',
            "  SystemdCgroup = true",
        ]
    return "\n".join(lines) + "\n"


WITH_NVIDIA = containerd_config(2, "nvidia", nvidia=True)
DOCKER_NVIDIA = {"runtimes": {"nvidia": {"args": [], "path": "nvidia-container-runtime"}}}
CRIO_CRUN = """[crio.runtime]
default_runtime = "crun"
[crio.runtime.runtimes.crun]
runtime_path = "/usr/libexec/crio/crun"
"""
CRIO_NVIDIA = f"""[crio.runtime]
default_runtime = "nvidia"
[crio.runtime.runtimes.nvidia]
runtime_path = "{NVIDIA_RUNTIME}"
runtime_type = "oci"
"""


def cdi_spec(names, kind="nvidia.com/gpu"):
    """Laid out as `nvidia-ctk cdi generate` does it, with other `name` keys to trip over."""
    devices = "".join(
        "- containerEdits:\n    deviceNodes:\n    - path: /dev/nvidia0\n"
        "    netDevices:\n    - {hostInterfaceName: ib0, name: net0}\n"
        f"  name: {json.dumps(name) if name.isdecimal() else name}\n"
        for name in names
    )
    return (
        "---\ncdiVersion: 0.5.0\ncontainerEdits:\n  env:\n  - NVIDIA_VISIBLE_DEVICES=void\n"
        f"devices:\n{devices}kind: {kind}\n"
    )


class HostSystem:
    """Booted two days ago. Unless told otherwise, files date from then and processes from a day."""

    def __init__(self, host):
        self.host = host
        self.root = host.root
        self.now = int(time.time())
        self.booted = self.now - 2 * DAY
        self._next_pid = 1
        for folder in ("etc", "run", "sys/module/kernel", "var"):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self.link("/var/run", "/run")
        self.write("/proc/stat", f"cpu  9 0 7 99 0 0 0 0 0 0\nctxt 81\nbtime {self.booted}\n")
        self.set_dev_capabilities(True)
        self.set_limits()
        self.start("/sbin/init", name="systemd", parent=0)
        self.kthreadd = self.start("", name="kthreadd", parent=0)

    def path(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, text, age=2 * DAY):
        write_atomically(self.path(path), text if isinstance(text, str) else json.dumps(text))
        os.utime(self.path(path), (self.now - age, self.now - age))

    def link(self, path, target):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).unlink(missing_ok=True)
        self.path(path).symlink_to(target)

    def start(
        self,
        command,
        name=None,
        age=DAY,
        parent=1,
        uid=0,
        in_pod=False,
        inotify=(),
        files=3,
        max_files=1_048_576,
    ):
        """`inotify` has the number of watches of each instance. Returns the pid."""
        pid, self._next_pid = self._next_pid, self._next_pid + 1
        arguments = command.split() if isinstance(command, str) else command
        name = (name or arguments[0].rpartition("/")[2])[:15]
        ticks = (self.now - age - self.booted) * os.sysconf("SC_CLK_TCK")
        folder = self.path(f"/proc/{pid}")
        (folder / "fd").mkdir(parents=True)
        (folder / "fdinfo").mkdir()
        contents = {
            "stat": f"{pid} ({name}) S {parent} {pid} {pid} 0 -1 4194560 9 0 2 0 5 2 0 0 20 0 9 0"
            f" {ticks} 19283 412 18446744073709551615 1 1 0 0 0 0 0 0 0 0 0 0 17 1 0 0 0 0 0\n",
            "status": f"Name:\t{name}\nState:\tS (sleeping)\nPid:\t{pid}\nPPid:\t{parent}\n"
            f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}\nNSpid:\t{pid}" + ("\t1\n" if in_pod else "\n"),
            "cmdline": "".join(f"{argument}\0" for argument in arguments),
            "cgroup": f"0::{POD_CGROUP if in_pod else f'/system.slice/{name}.service'}\n",
            "limits": "Limit                     Soft Limit           Hard Limit           Units\n"
            f"Max open files            {max_files:<21}1048576              files\n",
            "comm": f"{name}\n",
        }
        for file, text in contents.items():
            (folder / file).write_bytes(os.fsencode(text))
        for number in range(files):
            (folder / f"fd/{number}").symlink_to(f"socket:[{7000 + number}]")
        for number, watches in enumerate(inotify, files):
            (folder / f"fd/{number}").symlink_to("anon_inode:inotify")
            lines = (
                f"inotify wd:{wd + 1:x} ino:9e7e sdev:800013 mask:fc6 ignored_mask:0\n"
                for wd in range(watches)
            )
            (folder / f"fdinfo/{number}").write_text(
                "pos:\t0\nflags:\t02004000\nmnt_id:\t15\n" + "".join(lines)
            )
        return pid

    def stop(self, pid):
        shutil.rmtree(self.path(f"/proc/{pid}"))

    def start_kubelet(self, endpoint="/run/containerd/containerd.sock", age=DAY):
        """As kubeadm sets it up."""
        self.write(
            "/var/lib/kubelet/config.yaml",
            "apiVersion: kubelet.config.k8s.io/v1beta1\nauthentication:\n  anonymous:\n"
            f"    enabled: false\ncontainerRuntimeEndpoint: unix://{endpoint}\n"
            "kind: KubeletConfiguration\n",
        )
        return self.start("/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml", age=age)

    def run_containerd(self, config, config_age=2 * DAY):
        self.write(CONTAINERD_CONFIG, config, config_age)
        self.start_kubelet()
        return self.start("/usr/bin/containerd")

    def run_docker(self, config, config_age=2 * DAY):
        self.write("/etc/docker/daemon.json", config, config_age)
        self.write(CONTAINERD_CONFIG, 'disabled_plugins = ["cri"]\n')
        self.start_kubelet("/var/run/cri-dockerd.sock")
        self.start("/usr/bin/containerd")
        return self.start("/usr/bin/dockerd -H fd:// --containerd=/run/containerd/containerd.sock")

    def run_crio(self, **drop_ins):
        for name, text in drop_ins.items():
            self.write(f"/etc/crio/crio.conf.d/{name}.conf", text)
        self.start_kubelet("/var/run/crio/crio.sock")
        return self.start("/usr/bin/crio")

    def run_k3s(self, config):
        """k3s overwrites its own arguments and its containerd's."""
        self.write("/var/lib/rancher/k3s/agent/etc/containerd/config.toml", config, DAY)
        k3s = self.start(["/usr/local/bin/k3s server", "", ""], name="k3s-server")
        return self.start(["containerd ", "", ""], name="containerd", parent=k3s)

    def set_limits(self, instances=128, watches=8192, open_files=2400, file_max=2**63 - 1):
        self.write("/proc/sys/fs/inotify/max_user_instances", f"{instances}\n")
        self.write("/proc/sys/fs/inotify/max_user_watches", f"{watches}\n")
        self.write("/proc/sys/fs/file-nr", f"{open_files}\t0\t{file_max}\n")

    def set_dev_capabilities(self, on):
        caps = "237 nvidia-caps\n" if on else ""
        devices = f"Character devices:\n  1 mem\n195 nvidia\n{caps}\nBlock devices:\n  8 sd\n"
        self.write("/proc/devices", devices)

    def install_toolkit(self, version, folder=f"/{LIBRARY_DIR}"):
        self.write(f"{folder}/libnvidia-container.so.{version}", "")
        self.link(f"{folder}/libnvidia-container.so.1", f"libnvidia-container.so.{version}")

    def add_nvswitches(self, count, driver="nvidia-nvswitch"):
        for n in range(count):
            self.host.add_pci_device(f"0000:{0xC4 + n:02x}:00.0", 0x10DE, 0x22A3, 0x068000, driver)

    @contextmanager
    def plugin_socket(self, name):
        """Listens inside the block, and leaves its file behind as a killed plugin does."""
        folder = os.open(self.host.plugin_dir, os.O_PATH)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(f"/proc/self/fd/{folder}/{name}")
            os.close(folder)
            server.listen()
            yield server
