"""The body of a child process that reads cards' sysfs folders.

A process of its own, because a read waits for a GPU that is stuck in a reset.
"""

import json
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from exporter.vendors.drm.sysfs import Folder

_ORPHAN_SECONDS = 10


def main(read_card: Callable[[Folder], dict[str, str]], deadline: str, *paths: str) -> None:
    """`read_card` adds the vendor's values to the folder's, and returns the card's identity."""
    signal.alarm(int(float(deadline)) + _ORPHAN_SECONDS)
    found = {}
    for path in paths:
        folder = Folder(Path(path))
        folder.keep_link()
        folder.keep_temperatures()
        identity = read_card(folder)
        found[folder.path.name] = {"values": folder.values, **identity}
    json.dump(found, sys.stdout)
