"""The QEMU guest: boot it, run a line in it, pull its plug."""

import fcntl
import json
import shutil
import socket
import subprocess
import sysconfig
import uuid
from contextlib import ExitStack
from pathlib import Path

from tests.lab.control_plane import EXPORTER_ACCOUNT, SERVICE_ADDRESS, SERVICE_NETWORK
from tests.lab.guest import image
from tests.lab.processes import Daemon, free_port
from tests.lab.programs import Unavailable
from tests.lab.waiting import wait_for

# One for the whole machine, whatever the checkout, cache or TMPDIR.
LOCK = Path("/tmp/gpu-warden-guest.lock")
PATIENCE_SECONDS = 420


class Guest:
    """A node of `plane` whose GPUs are those of `host`, a StandInHost. Off until `boot()`.

    It sees `share` as /run/lab and `host.root` as /run/host, and can reach only the API server.
    """

    def __init__(self, plane, host, product, directory, name="gpu-1"):
        self.name = name
        self.directory = Path(directory)
        self.share = self.directory / "share"
        self._plane = plane
        self._host = host
        self._product = product
        self._kubelet_port = free_port()
        self._system_uuid = uuid.uuid4()
        self._power = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self._lock = stack.enter_context(LOCK.open("a"))
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Unavailable(f"another guest is running: it holds {LOCK}") from None
            self._image = image.build()
            self._fill_share()
            self._disk = self.directory / "disk.img"
            subprocess.run(
                ["cp", "--sparse=always", self._image / "disk.img", self._disk], check=True
            )
            self._register_node()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self._power.close()
        self._disk.unlink()
        self._lock.close()

    def boot(self):
        """Start it, and wait until the kubelet reports this boot as Ready."""
        ours, theirs = socket.socketpair()
        self._power.enter_context(ours).settimeout(PATIENCE_SECONDS)
        with theirs:
            self._qemu = self._power.enter_context(
                Daemon(
                    self._qemu_command(theirs.fileno()),
                    self.share / "logs/console.log",
                    pass_fds=(theirs.fileno(), self._lock.fileno()),
                )
            )
        self._agent = self._power.enter_context(ours.makefile("rw"))
        self.boot_id = self._receive()["bootID"]
        wait_for(self.is_ready, f"{self.name} to be Ready", PATIENCE_SECONDS, interval=1)

    def power_off(self):
        """Stop it as a crash would, except that what was written is kept."""
        self.run("sync")
        self._power.close()

    def run(self, script):
        """Run shell lines in the guest, and return what they print."""
        print(json.dumps(script), file=self._agent, flush=True)
        reply = self._receive()
        if reply["status"]:
            raise RuntimeError(f"{script!r} ended with {reply['status']}: {reply['stderr']}")
        return reply["stdout"]

    def run_long(self, script, seconds):
        """Like `run`, for lines that may outlast its patience."""
        log, ended = self.share / "logs/long.log", self.share / "long.status"
        ended.unlink(missing_ok=True)
        (self.share / "long.sh").write_text(script)
        self.run(
            "cd /run/lab; (set +e; sh -e long.sh; echo $? >long.new; mv long.new long.status)"
            " </dev/null >logs/long.log 2>&1 &"
        )
        status = wait_for(ended.read_text, repr(script), seconds, 1, ignoring=FileNotFoundError)
        if int(status):
            raise RuntimeError(f"{script!r} ended with {status}{log.read_text()}")
        return log.read_text()

    def start_exporter(self):
        """As a plain process, with the rights of the shipped ServiceAccount."""
        account = (*EXPORTER_ACCOUNT, f"https://{SERVICE_ADDRESS}")
        shutil.copy(self._plane.kubeconfig_for(*account), self.share / "exporter.kubeconfig")
        self.run("service gpu-exporter restart")

    def mark_unhealthy(self, *ids):
        """Make the device plugin withhold these GPUs, as an Xid would."""
        (self.share / "unhealthy-ids").write_text("\n".join(ids))

    def _receive(self):
        try:
            return json.loads(self._agent.readline())
        except (OSError, ValueError) as error:
            raise RuntimeError(f"the guest is silent. Its console:\n{self._qemu.tail()}") from error

    def is_ready(self):
        status = self._plane.api.get(f"/api/v1/nodes/{self.name}")["status"]
        conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
        return status["nodeInfo"]["bootID"] == self.boot_id and conditions.get("Ready") == "True"

    def _register_node(self):
        # The API server reaches the kubelet, for logs, through a port that QEMU forwards.
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}
        # A Node that is created with no field to manage never has its fields' managers tracked.
        metadata = {"name": self.name, "labels": {"kubernetes.io/hostname": self.name}}
        self._plane.api.create("/api/v1/nodes", {"metadata": metadata, "status": status})

    def _fill_share(self):
        root = self.share / "root"
        shutil.copytree(Path(__file__).with_name("root"), root)
        (self.share / "logs").mkdir()
        self.mark_unhealthy()
        for mount_point in ("etc", "run/containerd"):
            (self._host.root / mount_point).mkdir(parents=True, exist_ok=True)

        product = root / "opt/gpu-warden"
        shutil.copytree(self._product.packages / "exporter", product / "exporter")
        shutil.copy(Path(sysconfig.get_path("scripts"), "gpu-exporter"), product)

        settings = root / "etc/kubernetes"
        settings.mkdir()
        plane, server = self._plane, f"https://{SERVICE_ADDRESS}"
        files = {
            "ca.crt": plane.ca_file,
            "kubelet.kubeconfig": plane.kubeconfig_for_node(self.name, server),
        }
        for name, source in files.items():
            shutil.copy(source, settings / name)
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "port": self._kubelet_port,
            "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "makeIPTablesUtilChains": False,
            "clusterDNS": ["127.0.0.1"],
            "resolvConf": "",
        }
        (settings / "kubelet.json").write_text(json.dumps(kubelet))

    def _qemu_command(self, agent_fd):
        network = (
            f"user,model=virtio-net-pci,restrict=on,ipv6=off,net={SERVICE_NETWORK},"
            f"hostfwd=tcp:127.0.0.1:{self._kubelet_port}-:{self._kubelet_port},"
            f"guestfwd=tcp:{SERVICE_ADDRESS}:443-cmd:busybox nc 127.0.0.1 {self._plane.port}"
        )
        folders = {
            "lab": f"{self.share}",
            "host": f"{self._host.root},readonly=on",
            "packages": f"{sysconfig.get_path('platlib')},readonly=on",
        }
        command = ["qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"]
        command += ["-accel", "tcg", "-cpu", "qemu64", "-smp", "1", "-m", "2G"]
        command += ["-uuid", self._system_uuid, "-serial", "stdio", "-nic", network]
        command += ["-kernel", self._image / "vmlinuz", "-initrd", self._image / "initrd"]
        command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off lab_node={self.name}"]
        command += ["-drive", f"file={self._disk},if=virtio,format=raw,cache=unsafe"]
        command += ["-chardev", f"socket,id=agent,fd={agent_fd}", "-device", "virtio-serial-pci"]
        command += ["-device", "virtserialport,chardev=agent"]
        for tag, path in folders.items():
            command += ["-virtfs", f"local,security_model=none,mount_tag={tag},path={path}"]
        return command
