"""Every repair. The catalog says which finding starts which workflow.

No finding starts `upkeep` or `release`, whose actions go by our own annotations on the Node.
"""

from remediator.remedy.actions.clear_rejected import ClearRejectedPods
from remediator.remedy.actions.cordon import Cordon
from remediator.remedy.actions.end_override import EndOverride
from remediator.remedy.actions.evict_pod import Evict
from remediator.remedy.actions.hand_off import HandOff, TakeBack
from remediator.remedy.actions.note_drain import NoteDrain
from remediator.remedy.actions.restart_plugin import RestartPlugin
from remediator.remedy.actions.uncordon import MakeRoom, Uncordon
from remediator.remedy.workflow import Stage, Workflow, merged_order

CORDON = Stage("cordon", Cordon())
RESTART_PLUGIN = Stage("restart-plugin", RestartPlugin())
UNCORDON = Stage("uncordon", Uncordon())
EVICT = Stage("evict", Evict())
HAND_OFF = Stage("hand-off", HandOff())

WORKFLOWS = (
    Workflow("upkeep", (Stage("take-back", TakeBack()), Stage("note-drain", NoteDrain()))),
    # A pod that is replaced before the plugin has restarted gets the dead id again.
    Workflow("stale-plugin", (CORDON, RESTART_PLUGIN, UNCORDON, EVICT)),
    Workflow(
        "release", (Stage("make-room", MakeRoom()), UNCORDON, Stage("end-override", EndOverride()))
    ),
    Workflow("plugin-restart", (RESTART_PLUGIN,)),
    Workflow("pinned-pod", (EVICT,)),
    Workflow("rejecting-node", (CORDON, Stage("clear-rejected", ClearRejectedPods()))),
    Workflow("gpu-fault", (CORDON, EVICT, HAND_OFF)),
    Workflow("driver-mismatch", (CORDON, HAND_OFF)),
    Workflow("cordon-only", (CORDON,)),
)
STAGES = merged_order(WORKFLOWS)
ACTIONS = {stage.action.name: stage.action for stage in STAGES}
