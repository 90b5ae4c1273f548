"""What an eviction costs a Job: it counts as a failure, unless podFailurePolicy says otherwise."""

from remediator.model.objects import Pod, Workload

_DEFAULT_BACKOFF_LIMIT = 6
_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"


def retries_left(job: Workload, pod: Pod, uncounted: int) -> int | None:
    """None if the eviction spends none. `uncounted` pods fail before the Job's status shows it."""
    for rule in job.spec.pod_failure_policy.rules if job.spec.pod_failure_policy else ():
        if any(c.type == "DisruptionTarget" and c.status == "True" for c in rule.on_pod_conditions):
            if rule.action != "Count":
                return None if rule.action == "Ignore" else 0
            break
    limit, per_index = job.spec.backoff_limit, job.spec.backoff_limit_per_index
    if limit is None and per_index is None:
        limit = _DEFAULT_BACKOFF_LIMIT
    left = [] if limit is None else [limit - job.status.failed - uncounted]
    if per_index is not None:
        failures = pod.metadata.annotations.get(_INDEX_FAILURES, "0")
        left.append(per_index - int(failures) if failures.isdecimal() and len(failures) < 10 else 0)
    return max(0, min(left))
