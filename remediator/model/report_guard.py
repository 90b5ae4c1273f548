"""Whether the API server holds each exporter to its own node's GPUNode."""

from remediator.model.view import ADMISSION_KINDS, OWN_NODE_POLICY, Kind, Lookup, View

# Under this, a snapshot keeps what `why_unguarded` said of its cluster.
SAVED_AS = Lookup(Kind.ADMISSION_POLICY, OWN_NODE_POLICY)


def why_unguarded(view: View) -> str | None:
    """Why any node's exporter may have written any report, or None."""
    if not view.live:
        return view.failed_lookups.get(SAVED_AS)
    for kind in ADMISSION_KINDS:
        if error := view.failed_lookups.get(Lookup(kind, "")):
            return f"the {kind} {OWN_NODE_POLICY} cannot be read: {error}"
    policy = view.admission_policies.get(OWN_NODE_POLICY)
    binding = view.admission_bindings.get(OWN_NODE_POLICY)
    if policy is None:
        return f"the admission policy {OWN_NODE_POLICY}, which needs Kubernetes 1.30, is missing"
    if binding is None or "Deny" not in binding.spec.validation_actions:
        return f"the admission policy {OWN_NODE_POLICY} has no binding with the action Deny"
    return None
