"""The flags that gpu-exporter's commands share, and the checks of their values."""

import re
import socket
from collections.abc import Callable
from pathlib import Path

import click

from exporter import config
from exporter.probe import Settings
from exporter.text import printable

_MAX_SECONDS = 86_400
_NODE_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:]*)):(?P<port>[0-9]{1,5})")

_Command = Callable[..., None]


def seconds_option(flag: str, default: float, meaning: str) -> Callable[[_Command], _Command]:
    def check(_context: click.Context, _option: click.Parameter, value: float) -> float:
        if not 0 < value <= _MAX_SECONDS:
            raise click.BadParameter(f"must be above 0 and at most {_MAX_SECONDS}")
        return value

    return click.option(
        flag, type=float, default=default, metavar="SECONDS", callback=check, help=meaning
    )


def _node_name(_context: click.Context, _option: click.Parameter, value: str | None) -> str:
    if value is None:
        return socket.gethostname().lower()
    if not _NODE_NAME.fullmatch(value):
        raise click.BadParameter(f"{value!r} cannot be the name of a Node")
    return value


def host_and_port(_context: click.Context, _option: click.Parameter, value: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(value)
    if not match or int(match["port"]) > 0xFFFF:
        raise click.BadParameter(f"{value!r} is not HOST:PORT")
    return match["ipv6"] or match["host"], int(match["port"])


def _config(_context: click.Context, _option: click.Parameter, path: Path | None) -> config.Config:
    try:
        return config.load(path) if path else config.Config()
    except config.BadConfig as error:
        raise click.BadParameter(printable(str(error))) from None


def probe_options(command: _Command) -> _Command:
    folder = click.Path(file_okay=False, readable=False, path_type=Path)
    options: list[Callable[[_Command], _Command]] = [
        click.option(
            "--host-root",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            default="/",
            envvar="GPU_WARDEN_HOST_ROOT",
            help="Read the node's files from this folder, where its root file system is mounted.",
        ),
        click.option(
            "--node-name",
            envvar="NODE_NAME",
            callback=_node_name,
            help="Use this as the name of the Node. The default is $NODE_NAME, or else the host"
            " name.",
        ),
        click.option(
            "--kubelet-dir",
            envvar="GPU_WARDEN_KUBELET_DIR",
            type=folder,
            help="Look for the kubelet's files in this folder. Give the path as the exporter sees"
            " it. The default is var/lib/kubelet under --host-root.",
        ),
        click.option(
            "--device-plugin-dir",
            envvar="GPU_WARDEN_DEVICE_PLUGIN_DIR",
            type=folder,
            help="Look for the kubelet's device checkpoint in this folder. The default is"
            " device-plugins under --kubelet-dir.",
        ),
        click.option(
            "--state-dir",
            envvar="GPU_WARDEN_STATE_DIR",
            type=folder,
            help="Use this folder for the saved GPU faults, which survive a restart. The default"
            " is var/lib/gpu-warden under --host-root.",
        ),
        click.option(
            "--config",
            envvar="GPU_WARDEN_EXPORTER_CONFIG",
            type=click.Path(readable=False, path_type=Path),
            callback=_config,
            help="Read settings from this TOML file, such as which GPUs to ignore. See"
            " docs/gpu-health.md.",
        ),
        seconds_option(
            "--nvml-timeout",
            Settings.nvml_timeout,
            "Treat the GPU driver as hung if it has not answered after this long.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def cluster_options(command: _Command) -> _Command:
    file = click.Path(readable=False, path_type=Path)
    command = click.option("--context", help="Use this context from the kubeconfig.")(command)
    return click.option(
        "--kubeconfig",
        type=file,
        help="Use this kubeconfig file. By default, the command looks where kubectl does, and"
        " then tries the pod's service account.",
    )(command)
