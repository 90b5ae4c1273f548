"""The exporter's optional config file."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from exporter.report.schema import Gpu

_MAX_BYTES = 256 * 1024
_GPU_NAME = re.compile(
    r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"  # a slot
    r"|[0-9a-f]{4}:[0-9a-f]{4}"  # a model
    r"|gpu-[0-9a-f-]{36}|[0-9a-f]{16}"  # NVIDIA's UUID, AMD's unique id
)
_ActionName = Literal["none", "watch", "drain", "reset", "reboot", "service"]
_HostFolder = Annotated[str, Meta(pattern=r"^/")]


class BadConfig(Exception):
    pass


class Config(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    ignore: tuple[str, ...] = ()
    activity: bool = True
    nvml_dirs: tuple[_HostFolder, ...] = ()
    require_fabric: bool = True
    fabric_start_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300
    xids: dict[int, _ActionName] = {}
    sxids: dict[int, _ActionName] = {}

    def ignores(self, gpu: Gpu, *other_names: str | None) -> bool:
        names = {name.lower() for name in (gpu.pci_address, gpu.pci_id, *other_names) if name}
        return any(name.lower() in names for name in self.ignore)


def load(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise BadConfig(f"{path} is larger than {_MAX_BYTES // 1024} KiB")
        config = msgspec.convert(tomllib.loads(content.decode()), Config, str_keys=True)
    except OSError as error:
        raise BadConfig(f"cannot read {path}: {error.strerror}") from None
    except msgspec.ValidationError as error:
        actions = ", ".join(get_args(_ActionName))
        hint = f"; the actions are {actions}" if "enum" in str(error) else ""
        raise BadConfig(f"{path}: {error}{hint}") from None
    except (ValueError, RecursionError) as error:
        raise BadConfig(f"{path} is not TOML: {error}") from None
    for name in config.ignore:
        if not _GPU_NAME.fullmatch(name.lower()):
            raise BadConfig(
                f"{path}: ignore holds {name!r}, which is not a PCI address such as 0000:3b:00.0,"
                " a PCI id such as 10de:1eb8, or a UUID"
            )
    return config
