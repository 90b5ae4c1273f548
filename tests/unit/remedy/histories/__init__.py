"""A small simulated cluster, in which the real controller and store live through random histories.

`machine` is the ground truth, `objects` what Kubernetes shows of it, `api` the API server,
`process` the remediator, `world` all of these on one clock, `events` what can happen, `stops`
where the remediator can die, and `judge` the invariants.
"""
