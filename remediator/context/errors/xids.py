"""NVIDIA's Xid numbers, as plugins and other health agents quote them."""

import re

from exporter.report.xids import OFF_THE_BUS, XIDS

_XID = re.compile(r"Xid(?:[= -]| ?\([^)]{0,40}\): )?(\d{1,4})(?!\d)", re.IGNORECASE)
LOST_XID = OFF_THE_BUS
HARMLESS_XIDS = frozenset(number for number, xid in XIDS.items() if xid.is_harmless)


def xids_in(*texts: str) -> set[int]:
    return {int(number) for text in texts for number in _XID.findall(text)}
