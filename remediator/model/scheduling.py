"""The scheduler's rules for selectors, affinity and taints."""

from collections.abc import Iterable, Mapping

from remediator.model.objects import (
    DaemonSet,
    LabelSelector,
    Node,
    NodeSelectorTerm,
    PodSpec,
    Requirement,
    Taint,
    Toleration,
)

# The DaemonSet controller adds these to its pods; the template does not show them.
_DAEMON_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect)
    for name, effect in (
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    )
)
_HOST_NETWORK_TOLERATION = Toleration(
    key="node.kubernetes.io/network-unavailable", operator="Exists", effect="NoSchedule"
)


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return all(labels.get(key) == value for key, value in wanted.items())


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    return has_labels(labels, selector.match_labels) and all(
        _holds(rule, labels.get(rule.key)) for rule in selector.match_expressions
    )


def untolerated_taints(node: Node, tolerations: Iterable[Toleration]) -> list[Taint]:
    tolerations = tuple(tolerations)
    return [
        taint
        for taint in node.spec.taints
        if taint.effect in ("NoSchedule", "NoExecute")
        and not any(_tolerates(toleration, taint) for toleration in tolerations)
    ]


def daemon_tolerations(daemon_set: DaemonSet) -> tuple[Toleration, ...]:
    spec = daemon_set.spec.template.spec
    on_host_network = (_HOST_NETWORK_TOLERATION,) if spec.host_network else ()
    return spec.tolerations + _DAEMON_TOLERATIONS + on_host_network


def selector_mismatch(spec: PodSpec, node: Node) -> str | None:
    """Why the pod's node selector or required affinity rules the node out, or None."""
    for key, value in spec.node_selector.items():
        if (actual := node.metadata.labels.get(key)) != value:
            has = "no such label" if actual is None else f"{key}={actual}"
            return f"its nodeSelector wants {key}={value}, and the node has {has}"
    affinity = spec.affinity.node_affinity if spec.affinity else None
    if affinity is None or affinity.required is None:
        return None
    terms = affinity.required.node_selector_terms
    if any(_term_matches(term, node) for term in terms):
        return None
    return f"its node affinity wants {' or '.join(map(_describe, terms))}"


def required_terms(spec: PodSpec) -> tuple[NodeSelectorTerm, ...]:
    affinity = spec.affinity.node_affinity if spec.affinity else None
    return affinity.required.node_selector_terms if affinity and affinity.required else ()


def nodes_named_by(spec: PodSpec) -> list[str]:
    """A DaemonSet ties each pod to its node by an affinity for the name."""
    terms = required_terms(spec)
    rules = (rule for term in terms for rule in term.match_fields if rule.operator == "In")
    return [name for rule in rules for name in rule.values]


def why_not_placed(daemon_set: DaemonSet, node: Node) -> str | None:
    """Why the DaemonSet would not put a new pod on the node, or None if it would."""
    if daemon_set.metadata.deletion_timestamp:
        return "it is being deleted"
    if taints := untolerated_taints(node, daemon_tolerations(daemon_set)):
        return f"it does not tolerate the taint {taints[0]}"
    return selector_mismatch(daemon_set.spec.template.spec, node)


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator == "Exists":
        return True
    return toleration.operator in ("", "Equal") and toleration.value == taint.value


def _term_matches(term: NodeSelectorTerm, node: Node) -> bool:
    checks = [(rule, node.metadata.labels.get(rule.key)) for rule in term.match_expressions]
    checks += [(rule, node.name) for rule in term.match_fields]
    return bool(checks) and all(_holds(rule, value) for rule, value in checks)


def _holds(rule: Requirement, value: str | None) -> bool:
    match rule.operator:
        case "In":
            return value in rule.values
        case "NotIn":
            return value not in rule.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt":
            try:
                difference = int(value or "") - int(rule.values[0])
            except (ValueError, IndexError):
                return False
            return difference > 0 if rule.operator == "Gt" else difference < 0
    return False


def _describe(term: NodeSelectorTerm) -> str:
    rules = term.match_expressions + term.match_fields
    return " and ".join(f"{r.key} {r.operator} {','.join(r.values)}".strip() for r in rules)
