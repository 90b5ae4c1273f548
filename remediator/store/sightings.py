"""Take a report into a machine's history, whatever other processes and wrong clocks have done."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.report.schema import Report
from remediator.model.history import Machine, MachineHistory
from remediator.model.inventory import compare
from remediator.store import incidents, machines
from remediator.store.columns import storable

_CLOCK_SKEW = timedelta(minutes=5)
# A clock that says otherwise is broken, and may name a time that no database can hold.
_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)


class Seen(NamedTuple):
    history: MachineHistory
    at: datetime  # of the newest report, be it a heartbeat
    report: Report | None = None


def record(connection: Connection, machine: Machine, report: Report, at: datetime) -> Seen | None:
    """Compares with the database, where another process may have recorded the change already.

    None if the report is from a machine that has since gone.
    """
    machine = as_stored(machine)
    held = machines.load_open(connection, machine.node).get(machine.node)
    if held and is_older(at, held.changed_at):
        return Seen(held.history, held.changed_at) if held.history.machine == machine else None
    if held is None or held.history.machine != machine:
        closed_at = machines.closed_at(connection, machine)
        if closed_at and (at == closed_at or is_older(at, closed_at)):
            return None
        if held:
            machines.close(connection, held, at)
            incidents.close_all(connection, machine.node, at)
        held = machines.create(connection, machine, at)
    uuids = [gpu.uuid for gpu in report.gpus if gpu.uuid]
    elsewhere = machines.last_seen_elsewhere(connection, machine.node, uuids)
    result = compare(held.history, report, at, elsewhere)
    if result.history is not held.history:
        machines.save(connection, held, result, at)
    return Seen(result.history, at, report)


def changes_nothing(seen: Seen, report: Report, at: datetime) -> bool:
    last = seen.report
    if last and (last is report or (last.gpus, last.sources) == (report.gpus, report.sources)):
        return True
    return compare(seen.history, report, at).history is seen.history


def is_older(at: datetime, held: datetime) -> bool:
    """A held time that is still to come is from a wrong clock, and must not blind us until then."""
    return at < held <= datetime.now(UTC) + _CLOCK_SKEW


def as_stored(machine: Machine) -> Machine:
    return replace(machine, system_uuid=storable(machine.system_uuid))


def is_possible(at: datetime) -> bool:
    return _EARLIEST <= at < _LATEST
