"""NVIDIA's Xid numbers, as plugins and other health agents quote them."""

import re

_XID = re.compile(r"Xid(?:[= -]| ?\([^)]{0,40}\): )?(\d{1,4})(?!\d)", re.IGNORECASE)
LOST_XID = 79
# Xids that an application causes, or that ask for no more than its restart.
HARMLESS_XIDS = frozenset({8, 13, 31, 32, 43, 45, 63, 68, 69, 92, 94})


def xids_in(*texts: str) -> set[int]:
    return {int(number) for text in texts for number in _XID.findall(text)}
