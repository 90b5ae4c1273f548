"""A real Prometheus and Alertmanager on loopback. `python -m tests.lab.monitoring` prefetches.

conda-forge has neither promtool nor Alertmanager, so they come from PATH or from Debian's
packages, which are only unpacked: no service is installed.
"""

import fcntl
import getpass
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3
import yaml

from tests.lab.processes import Daemon, free_port
from tests.lab.programs import CACHE, INSTALL_SECONDS, USER_ENVIRONMENT, Unavailable

ALERTS = Path(__file__).parents[2] / "alerts"
RULE_FILES = sorted(ALERTS.glob("*.rules.yaml"))
UNPACKED = CACHE / "debian-monitoring"
# A program: its Debian package, and its name there.
_DEBIAN = {
    "prometheus": ("prometheus", "prometheus"),
    "promtool": ("prometheus", "promtool"),
    "alertmanager": ("prometheus-alertmanager", "prometheus-alertmanager"),
    "amtool": ("prometheus-alertmanager", "amtool"),
}


@cache
def find(name):
    package, debian_name = _DEBIAN[name]
    if on_path := shutil.which(name) or shutil.which(debian_name):
        return Path(on_path)
    UNPACKED.mkdir(parents=True, exist_ok=True)
    with (UNPACKED / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (UNPACKED / package).exists():
            unpack(package)
    program = UNPACKED / package / "usr/bin" / debian_name
    if not program.exists():
        raise Unavailable(f"{name} is not on PATH, nor in this system's package {package}")
    return program


def unpack(package):
    with tempfile.TemporaryDirectory(dir=UNPACKED) as scratch:
        # Package lists of our own: a fresh image has none, and the system's need root.
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", f"-oAPT::Sandbox::User={getpass.getuser()}"]
        apt += [f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        options = {"cwd": scratch, "env": USER_ENVIRONMENT, "timeout": INSTALL_SECONDS}
        options |= {"check": True, "capture_output": True, "text": True}
        try:
            subprocess.run([*apt, "update"], **options)
            subprocess.run([*apt, "download", package], **options)
            (deb,) = Path(scratch).glob("*.deb")
            subprocess.run(["dpkg-deb", "--extract", deb, "root"], **options)
        except (OSError, subprocess.SubprocessError) as error:
            why = getattr(error, "stderr", None) or error
            raise Unavailable(f"{package} is not on PATH, and apt did not get it: {why}") from error
        _relocate(Path(scratch, "root/usr/bin/prometheus-alertmanager"))
        Path(scratch, "root").rename(UNPACKED / package)


def _relocate(program):
    """Debian compiles in where Alertmanager's templates are. Make that path a relative one."""
    if program.exists():
        folder = b"share/prometheus/alertmanager"
        program.write_bytes(program.read_bytes().replace(b"/usr/" + folder, b"usr//" + folder))


def run(program, *arguments, input=None):
    """Run promtool or amtool, which must succeed."""
    result = subprocess.run(
        [find(program), *arguments], input=input or "", capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def http(port, path, method="GET", **options):
    url = f"http://127.0.0.1:{port}{path}"
    return urllib3.request(method, url, retries=False, timeout=60, **options)


class _Server(Daemon):
    def __init__(self, name, directory, config, *arguments):
        self.port = free_port()
        path = Path(directory, f"{name}.yaml")
        path.write_text(yaml.safe_dump(config))
        listen = f"--web.listen-address=127.0.0.1:{self.port}"
        command = [find(name), f"--config.file={path}", listen, *arguments]
        home = find(name).parents[2] if find(name).is_relative_to(UNPACKED) else directory
        super().__init__(command, Path(directory, f"{name}.log"), cwd=home)

    def __enter__(self):
        try:
            self.wait_for(
                lambda: http(self.port, "/-/ready").status == 200,
                f"{self.name} to be ready",
                ignoring=urllib3.exceptions.HTTPError,
            )
        except BaseException:
            self.kill()
            raise
        return self


class Prometheus(_Server):
    """Scrapes each second, with the labels that the chart's PodMonitors give."""

    def __init__(self, directory, exporters, remediators, rule_files=(), alertmanager=None):
        """`exporters` maps each node to a port; `remediators` are ports."""

        def target(port, **labels):
            return {"targets": [f"127.0.0.1:{port}"], "labels": labels}

        jobs = {
            "gpu-exporter": [target(port, node=node) for node, port in exporters.items()],
            "gpu-remediator": [target(port) for port in remediators],
        }
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(path) for path in rule_files],
            "scrape_configs": [
                {"job_name": job, "honor_labels": True, "static_configs": targets}
                for job, targets in jobs.items()
            ],
        }
        if alertmanager:
            receivers = [{"static_configs": [target(alertmanager.port)]}]
            config["alerting"] = {"alertmanagers": receivers}
        storage = f"--storage.tsdb.path={directory}/prometheus"
        super().__init__("prometheus", directory, config, storage, "--rules.alert.resend-delay=1s")

    def query(self, expression):
        """As a list of (labels, value)."""
        reply = http(self.port, "/api/v1/query", fields={"query": expression}).json()
        assert reply["status"] == "success", f"{expression}: {reply}"
        return [(each["metric"], float(each["value"][1])) for each in reply["data"]["result"]]


class Alertmanager(_Server):
    """The shipped route without its waits. Each receiver posts to `inbox`, under its own name."""

    def __init__(self, directory, inbox):
        config = yaml.safe_load((ALERTS / "alertmanager.yaml").read_text())
        _hurry(config["route"])
        for receiver in config["receivers"]:
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{inbox.port}/"}]
        storage = f"--storage.path={directory}/alertmanager"
        super().__init__("alertmanager", directory, config, storage, "--cluster.listen-address=")

    def post(self, *label_sets):
        alerts = [{"labels": labels} for labels in label_sets]
        response = http(self.port, "/api/v2/alerts", "POST", json=alerts)
        assert response.status == 200, response.data

    def alerts(self):
        return http(self.port, "/api/v2/alerts").json()


def _hurry(route):
    route |= {"group_wait": "1s", "group_interval": "1s"}
    for child in route.get("routes", ()):
        _hurry(child)


class Inbox(ThreadingHTTPServer):
    """A webhook receiver that keeps what it is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Webhook)
        self.port = self.server_address[1]
        self.messages = []

    def alerts(self, status="firing"):
        """Each with the name of the receiver that it was routed to."""
        return [
            alert | {"receiver": message["receiver"]}
            for message in list(self.messages)
            for alert in message["alerts"]
            if alert["status"] == status
        ]


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.messages.append(json.loads(body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Inbox() as inbox:
        threading.Thread(target=inbox.serve_forever, daemon=True).start()
        try:
            yield inbox
        finally:
            inbox.shutdown()


def main():
    try:
        for name in _DEBIAN:
            print(f"{name}: {find(name)}", flush=True)
    except Unavailable as error:
        print(f"monitoring: unavailable: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
