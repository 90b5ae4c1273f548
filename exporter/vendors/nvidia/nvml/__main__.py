"""Starts the NVML child: `python -m exporter.vendors.nvidia.nvml REQUEST`.

Starting is most of what a probe costs, and the three shortcuts here save a third of it.
"""

import gc
import os
import sys
from types import ModuleType


def _start(request: str) -> None:
    gc.disable()
    # pynvml imports this, with subprocess and shutil, to seek a library that we load for it.
    unused = sys.modules["ctypes.util"] = ModuleType("ctypes.util")
    vars(unused)["find_library"] = lambda _name: None

    from exporter.vendors.nvidia.nvml import child

    child.main(request)
    os._exit(0)  # NVML has been shut down, and the answer sent


if __name__ == "__main__":
    _start(sys.argv[1])
