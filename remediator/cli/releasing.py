"""What `release` does to one node, and to all."""

from collections.abc import Iterator

from remediator.cluster.client import ApiError, Client
from remediator.cluster.orders import change_node, read_node
from remediator.context import requests
from remediator.context.diagnosis import NodeDiagnosis
from remediator.context.release import release_block
from remediator.context.validation import unwell_gpus
from remediator.model import cordon, gpu_clients, handoff, node_patches, orders
from remediator.model.catalog import Code
from remediator.model.errors import UserFacingError
from remediator.model.finding import Finding
from remediator.model.incident_history import is_fault
from remediator.model.objects import Node
from remediator.model.rail import RailName
from remediator.model.remedies import cordon_reasons
from remediator.model.text import count
from remediator.remedy.actions.cordon import dated_now
from remediator.remedy.rails.node import unproven_report

_OUR_PREFIX = "gpuwarden.io/"


def release_node(
    client: Client, diagnosis: NodeDiagnosis, *, accept_gpus: bool, force: bool
) -> Iterator[str]:
    """Yields what to tell the person, as each thing is done."""
    node, findings = diagnosis.context.object, diagnosis.proven
    if accept_gpus:
        yield _accept_gpus(client, diagnosis)
        findings = [finding for finding in findings if finding.code is not Code.GPU_MISSING]
    ours, faults = cordon.our_cordon(node), cordon_reasons(findings)
    if faults and not force and (ours or diagnosis.context.hand_off):
        why = f"{node.name} still has {faults[0].code}: {faults[0].summary}"
        if not accept_gpus:
            raise UserFacingError(f"{why} To release it anyway, add --force.")
        yield f"The cordon stays for now. {why}"
        return
    if ours and not force and (state := _unfinished_repair(diagnosis)):
        raise UserFacingError(f"{node.name} is in repair ({state}). To release it, add --force.")
    doubt = _doubt(diagnosis, findings)
    yield from _take_back(client, diagnosis)
    yield from _cancel_request(client, diagnosis)
    override = dated_now(diagnosis.context, ours) if ours and force and doubt else None
    change_node(client, node.name, lambda now: _lift(now, override))
    # The remediator may have been quicker, so go by how the node is now.
    if read_node(client, node.name).spec.unschedulable:
        yield f"The cordon on {node.name} is someone else's, so it stays."
    elif ours:
        yield f"Released {node.name}: {doubt}" if doubt else f"Released {node.name}."
    else:
        yield f"{node.name} is not cordoned."


def _unfinished_repair(diagnosis: NodeDiagnosis) -> str | None:
    run = diagnosis.context.current_run
    is_unfinished = run and (run.request or unwell_gpus(diagnosis.context))
    return run.describe() if run and is_unfinished else None


def release_all(client: Client, nodes: list[NodeDiagnosis], *, force: bool) -> Iterator[str]:
    """One node that cannot be changed does not keep the others cordoned."""
    failures, kept = [], []
    for diagnosis in nodes:
        node = diagnosis.context.object
        if not (_our_annotations(node) or gpu_clients.are_stopped(node)):
            continue
        try:
            yield from _take_back(client, diagnosis)
            yield from _cancel_request(client, diagnosis)
            if change_node(client, node.name, _restore_clients):
                yield f"Let the GPU stack start again on {node.name}."
            if not force and (why := _reason_to_keep(diagnosis)):
                kept.append(node.name)
                yield f"Left {node.name} cordoned: {why}"
            else:
                yield from _remove_our_changes(client, diagnosis)
        except ApiError as error:
            if error.status != 404:
                failures.append(f"{node.name}: {error}")
    if kept:
        yield (
            f"Still cordoned: {', '.join(kept)}. When a node is healthy again, run `kubectl"
            f" uncordon NODE` and `kubectl annotate node NODE {cordon.ANNOTATION}-`."
        )
    if failures:
        raise UserFacingError(
            f"could not clean up {count(len(failures), 'node')}. The first error was on"
            f" {failures[0]}"
        )
    if not kept:
        yield "No node has a gpu-warden cordon or annotation left."


def _reason_to_keep(diagnosis: NodeDiagnosis) -> str | None:
    """Nobody watches the node from now on, so only one that is known to be well goes back."""
    context, findings = diagnosis.context, diagnosis.proven
    record = cordon.our_cordon(context.object)
    if record is None:
        return None
    if doubt := _doubt(diagnosis, findings):
        return doubt
    if orders.node_pause(context.view, context.object, context.now):
        return "the node is paused"
    block = unproven_report(context) or release_block(context, record, findings)
    return block.reason if block and block.rail is not RailName.SETTLING else None


def _accept_gpus(client: Client, diagnosis: NodeDiagnosis) -> str:
    name, report = diagnosis.name, diagnosis.context.report
    if report is None or not report.is_ok("pci"):
        raise UserFacingError(
            f"cannot count the GPUs in {name}: there is no recent exporter report of its PCI bus"
        )
    if lost := next((gpu for gpu in report.gpus if gpu.lost), None):
        raise UserFacingError(
            f"the GPU in slot {lost.pci_address} of {name} is still installed, but the driver has"
            " lost it. Remove the card, or power-cycle the machine"
        )
    # Never before the cordon that it answers, although the remediator's clock is not quite ours.
    record = cordon.read_cordon_record(diagnosis.context.object)
    at = max(filter(None, (diagnosis.context.now, record.since if record else None)))
    accepted = {orders.ACCEPTED_GPUS: orders.acceptance(len(report.gpus), at)}
    change_node(client, name, lambda now: node_patches.annotate(now, accepted))
    return f"Accepted that {name} has {count(len(report.gpus), 'GPU')}."


def _remove_our_changes(client: Client, diagnosis: NodeDiagnosis) -> Iterator[str]:
    node = diagnosis.context.object
    if change_node(client, node.name, _lift):
        yield f"Released {node.name}: {_doubt(diagnosis, diagnosis.proven) or 'no fault found.'}"
    elif node.spec.unschedulable and not cordon.our_cordon(node):
        yield f"The cordon on {node.name} is someone else's, so it stays."
    change_node(client, node.name, lambda now: node_patches.annotate(now, _our_annotations(now)))


def _doubt(diagnosis: NodeDiagnosis, findings: list[Finding]) -> str | None:
    """Why the node may be unfit for the pods that it is about to get."""
    context = diagnosis.context
    if faults := cordon_reasons(findings):
        return "STILL FAULTY. " + " ".join(f"{each.code}: {each.summary}" for each in faults)
    if suspected := next(filter(is_fault, findings), None):
        return f"MAY BE FAULTY. {suspected.code}: {suspected.summary}"
    if why := _unfinished_repair(diagnosis):
        return f"MAY BE FAULTY. {why}"
    if context.report is None or not diagnosis.conclusive:
        record = cordon.read_cordon_record(context.object)
        return "HEALTH UNKNOWN." + (f" It was cordoned for {record.finding}." if record else "")
    return None


def _our_annotations(node: Node) -> dict[str, None]:
    return {key: None for key in node.metadata.annotations if key.startswith(_OUR_PREFIX)}


def _lift(node: Node, override: cordon.CordonRecord | None = None) -> node_patches.NodePatch | None:
    return node_patches.lift_cordon(node, override=override) if cordon.our_cordon(node) else None


def _restore_clients(node: Node) -> node_patches.NodePatch | None:
    return node_patches.restore_gpu_clients(node) if gpu_clients.are_stopped(node) else None


def _cancel_request(client: Client, diagnosis: NodeDiagnosis) -> Iterator[str]:
    """With no remediator to stop it, its pod could yet begin, and under new workloads."""
    node, run = diagnosis.context, diagnosis.context.run
    pod = requests.pod_to_cancel(node, run, run.request) if run and run.request else None
    if run is None or pod is None:
        return
    path = f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.metadata.name}"
    try:
        client.request("DELETE", path, body={"preconditions": {"uid": pod.metadata.uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise
    else:
        yield f"Cancelled the {run.stage} of {node.name}, which had not begun."


def _take_back(client: Client, diagnosis: NodeDiagnosis) -> Iterator[str]:
    node, configured = diagnosis.context.object, diagnosis.context.policy.hand_off

    def withdraw(now: Node) -> node_patches.NodePatch | None:
        record = handoff.our_hand_off(now, configured)
        return node_patches.remove_hand_off(now, record) if record else None

    if change_node(client, node.name, withdraw):
        yield f"Withdrew the request to reboot or replace {node.name}."
    written, ours = handoff.read_hand_off(node), diagnosis.context.hand_off
    for key in sorted(written.labels.keys() & node.metadata.labels.keys()) if written else ():
        if ours is None or key not in ours.labels:
            yield (
                f"The label {key} stays on {node.name}, because nothing proves that gpu-warden set"
                " it."
            )
