"""Two ways to read a host tree: the command, and the long-lived reader inside `run`."""

import json

from click.testing import CliRunner

from exporter.cli import main
from exporter.config import Config
from exporter.paths import HostPaths
from exporter.sources.host.reader import HostReader
from exporter.vendors.registry import VENDORS


def gpu_node(system, name="gpu-1"):
    arguments = ["report", "--host-root", str(system.root), "--node-name", name, "-o", "json"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def facts(system):
    return gpu_node(system)["status"]["host"]


def runtime(system):
    return facts(system)["runtime"]


def source(system, name):
    return next(s for s in gpu_node(system)["status"]["sources"] if s["name"] == name)


def source_state(system, name):
    found = source(system, name)
    return found["state"], found.get("reason")


def host_reader(system):
    return HostReader(HostPaths(system.root), Config(), [vendor.host for vendor in VENDORS])
