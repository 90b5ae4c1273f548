"""The action that each of the driver's own wishes calls for."""

from exporter.report.actions import Action

# NVML's recovery actions, which Xid 154 names too. The list grows with the driver.
_RECOVERIES = {
    0: (Action.NONE, "nothing"),
    1: (Action.RESET, "a GPU reset"),
    2: (Action.REBOOT, "a reboot"),
    3: (Action.WATCH, "peer-to-peer traffic to stop"),
    4: (Action.DRAIN, "a reset once running work has ended"),
    5: (Action.WATCH, "its IMEX domain to be recovered"),
    6: (Action.RESET, "a bus reset"),
    7: (Action.REBOOT, "a reboot of the whole system"),
}


def recovery(number: int) -> tuple[Action, str]:
    action, wish = _RECOVERIES.get(number, (Action.WATCH, f"recovery action {number}"))
    return action, f"the driver asks for {wish}"
