"""What each of NVIDIA's Xids means, and the action that it needs. Both programs read this table."""

from typing import NamedTuple

from exporter.report.actions import Recovery

ROW_REMAPPED = 63
OFF_THE_BUS = 79
RECOVERY_XID = 154


class Xid(NamedTuple):
    action: Recovery
    meaning: str
    contained: bool = False  # with GPU-I, it concerns that MIG instance alone
    if_fatal: Recovery | None = None  # for a line that says "fatal"
    if_remapped: Recovery | None = None  # if Xid 63 follows, and while it still may
    if_recurring: Recovery | None = None
    describes_fault: bool = False  # it adds detail to another Xid, which carries the action

    @property
    def is_harmless(self) -> bool:
        """Whether the bare number, as a plugin or another agent quotes it, shows no fault."""
        return self.action is Recovery.NONE and not (self.if_fatal or self.describes_fault)


def _application(meaning: str) -> Xid:
    return Xid(Recovery.NONE, meaning, contained=True)


# Drivers that log these say for themselves, with Xid 154, when a reset is due. A link also fails
# when the GPU at its other end is merely rebooted.
_NEW_NVLINK = Xid(Recovery.NONE, "NVLink error", if_fatal=Recovery.WATCH)

# Each engine of a kind has a number of its own.
_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_VIDEO_DECODERS = (68, 83, 84, 88, 89, 96, 97, 98)
_JPEG_DECODERS = (82, *range(99, 106))

XIDS = {
    **dict.fromkeys(_COPY_ENGINES, _application("copy engine exception")),
    **dict.fromkeys(_VIDEO_DECODERS, _application("video decoder exception")),
    **dict.fromkeys(_JPEG_DECODERS, _application("JPEG decoder exception")),
    **dict.fromkeys((86, 139), _application("optical flow engine exception")),
    8: _application("an application's work timed out"),
    11: _application("an application sent a corrupt command buffer"),
    13: _application("graphics engine exception"),
    25: _application("an application sent an illegal command"),
    31: _application("memory page fault"),
    32: _application("an application sent a corrupt command buffer"),
    37: Xid(Recovery.NONE, "the firmware was sent a command that it lacks"),
    38: Xid(Recovery.NONE, "a firmware watchdog timed out"),
    43: _application("a channel stopped after an application's fault"),
    44: _application("graphics engine fault in a context switch"),
    45: _application("cleanup after an earlier error or a killed process"),
    46: Xid(Recovery.RESET, "the GPU timed out"),
    48: Xid(Recovery.RESET, "double-bit ECC error", contained=True, if_remapped=Recovery.DRAIN),
    54: Xid(Recovery.SERVICE, "a power cable is not attached"),
    60: _application("video processor exception"),
    62: Xid(Recovery.RESET, "a microcontroller halted"),
    ROW_REMAPPED: Xid(Recovery.NONE, "a memory row was remapped or a page retired"),
    64: Xid(Recovery.RESET, "remapping a memory row or retiring a page failed"),
    **dict.fromkeys((66, 67), Xid(Recovery.NONE, "the firmware refused an access by the driver")),
    69: _application("graphics engine class error"),
    74: Xid(Recovery.WATCH, "NVLink error", if_fatal=Recovery.DRAIN),
    OFF_THE_BUS: Xid(Recovery.REBOOT, "the GPU fell off the bus"),
    80: _application("a command buffer failed its checksum"),
    92: Xid(Recovery.NONE, "high rate of single-bit ECC errors"),
    93: Xid(Recovery.NONE, "the InfoROM has been written more often than planned"),
    94: _application("contained memory error"),
    95: Xid(Recovery.RESET, "uncontained memory error"),
    **dict.fromkeys((106, 107), Xid(Recovery.NONE, "a test message of the management bus")),
    # NVIDIA's catalog says to reset, but its plugin blames the application. A job can cause it at
    # will, so it takes a node out of service only if the driver asks for a reset too.
    109: Xid(
        Recovery.NONE, "context switch timed out", contained=True, if_recurring=Recovery.WATCH
    ),
    110: Xid(Recovery.RESET, "security fault"),
    119: Xid(Recovery.RESET, "the GSP firmware timed out"),
    120: Xid(Recovery.RESET, "GSP firmware error"),
    121: Xid(Recovery.NONE, "error on the link to the CPU"),
    136: Xid(Recovery.RESET, "link training failed"),
    137: Xid(Recovery.NONE, "an access over NVLink was refused"),
    140: Xid(Recovery.RESET, "unrecovered ECC error"),
    141: Xid(Recovery.NONE, "error in CUDA's fast path"),
    143: Xid(Recovery.RESET, "initialisation error"),
    **dict.fromkeys(range(144, 151), _NEW_NVLINK),
    152: Xid(Recovery.NONE, "memory fault of the deep learning accelerator"),
    153: Xid(Recovery.NONE, "the deep learning accelerator timed out"),
    RECOVERY_XID: Xid(Recovery.UNKNOWN, "the driver's recovery action changed"),
    155: Xid(Recovery.RESET, "NVLink error raised by software"),
    156: Xid(Recovery.RESET, "a part of the GPU was retired"),
    # NVIDIA asks for nothing at once after 157 and 161, but the bad part stays in use.
    157: Xid(Recovery.WATCH, "a bad part of the GPU could not be retired"),
    158: Xid(Recovery.RESET, "fatal timeout"),
    160: Xid(Recovery.NONE, "a memory channel was retired"),
    161: Xid(Recovery.WATCH, "a bad memory channel could not be retired"),
    171: Xid(Recovery.NONE, "the double-bit error was in DRAM", describes_fault=True),
    172: Xid(Recovery.NONE, "the double-bit error was in SRAM", describes_fault=True),
}
