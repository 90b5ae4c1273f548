"""The Lease that lets one process write at a time.

The stock election has no timeouts, trusts the wall clock and never stops an old leader.
"""

import contextlib
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from datetime import datetime

import msgspec

from exporter.report.schema import Timestamp
from remediator.cluster import lease_notes
from remediator.cluster.client import ApiError, Client, Throttled
from remediator.model.errors import UserFacingError
from remediator.model.objects import Fields, Metadata
from remediator.remedy.journal import LeaseNote

NAME = "gpu-warden"
_API = "/apis/coordination.k8s.io/v1"
_DURATION_SECONDS = 15
_RENEW_DEADLINE_SECONDS = 10
_RETRY_SECONDS = 2
_REQUEST_SECONDS = 4

log = logging.getLogger(__name__)


class _Spec(Fields, kw_only=True):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _Record(Fields, kw_only=True):
    metadata: Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)

    def live_holder(self, now: datetime) -> str | None:
        spec = self.spec
        renewed = msgspec.convert(spec.renew_time, Timestamp | None)
        lasts = spec.lease_duration_seconds or _DURATION_SECONDS
        return spec.holder_identity if renewed and (now - renewed).total_seconds() < lasts else None


class _Records(Fields, kw_only=True):
    items: list[_Record] | None = None


def live_holder(client: Client, namespace: str) -> str | None:
    """For telling a person. An election must not go by timestamps, as this does."""
    record = _read(client, namespace)
    return record.live_holder(client.now()) if record else None


def held_in(client: Client) -> list[str]:
    """The namespaces in which a remediator is at work, as far as we may look."""
    try:
        body = client.request("GET", f"{_API}/leases", {"fieldSelector": f"metadata.name={NAME}"})
    except ApiError as error:
        if error.status == 403:
            return []
        raise
    records = client.decode(body, _Records).items or ()
    return [record.metadata.namespace for record in records if record.live_holder(client.now())]


def _read(client: Client, namespace: str) -> _Record | None:
    path = f"{_API}/namespaces/{namespace}/leases/{NAME}"
    try:
        return client.decode(client.request("GET", path, seconds=_REQUEST_SECONDS), _Record)
    except ApiError as error:
        if error.status == 404:
            return None
        raise


class Lease:
    """It may be acquired again after its release."""

    def __init__(self, client: Client, namespace: str) -> None:
        self.throttled = False  # a busy server has turned us away since we last wrote it
        self._client = client.with_patience(0)
        self._namespace = namespace
        self._folder = f"{_API}/namespaces/{namespace}/leases"
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._held_until = self._come_back_at = 0.0
        self._rival: str | None = None
        self._seen_version, self._seen_at = "", 0.0
        self._released = threading.Event()
        self._renewer: threading.Thread | None = None
        self._writing = threading.Lock()  # each write needs the version that the last one gave
        self._written: _Record | None = None
        self._notes: set[LeaseNote] = set()
        self._announced: frozenset[LeaseNote] = frozenset()

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    @property
    def notes(self) -> frozenset[LeaseNote]:
        """At first, what earlier leaders left."""
        return frozenset(self._notes)

    def announce(self, note: LeaseNote) -> None:
        """Returns once any later leader will know of it, unless we no longer hold the Lease."""
        self._notes.add(note)
        with self._writing:
            if note in self._announced or not self.is_held():
                return
            self._renew_once()
            if note not in self._announced and self.is_held():
                raise ApiError("someone else is editing the Lease", 409)

    def mention(self, note: LeaseNote) -> None:
        """Like `announce`, but if the server is busy or fails, it goes with a later renewal."""
        self._notes.add(note)
        try:
            if not self._pause(0):
                self.announce(note)
        except ApiError as error:
            self._note_failure(error)

    def strike(self, note: LeaseNote) -> None:
        """No later leader needs to know of it. The next renewal drops it."""
        self._notes.discard(note)

    def acquire(self, stop: threading.Event, deadline: float) -> bool:
        """Wait for the Lease. False if `stop` came first."""
        cut_off, pause = False, 0.0
        while not stop.wait(min(self._pause(pause), deadline - time.monotonic())):
            try:
                if self._try_to_acquire():
                    return True
                cut_off = False
            except ApiError as error:
                self._note_failure(error)
                # At the first look, the setup is wrong. Later, the server is away for a while.
                patient = self._rival or (self.throttled and error.may_pass)
                if not patient or time.monotonic() >= deadline:
                    raise
                if not cut_off:
                    log.warning("cannot reach the Lease, and will keep trying: %s", error)
                cut_off = True
            if time.monotonic() >= deadline:
                raise UserFacingError(
                    f"another remediator ({self._rival}) holds the Lease {self._namespace}/{NAME}"
                )
            pause = _RETRY_SECONDS
        return False

    def keep(self, on_loss: Callable[[], None]) -> None:
        self._released.clear()
        self._renewer = threading.Thread(target=self._renew, args=(on_loss,), daemon=True)
        self._renewer.start()

    def release(self) -> None:
        self._released.set()
        if self._renewer:
            self._renewer.join()
        held, self._held_until = self.is_held(), 0.0
        # If this fails, the Lease runs out by itself.
        with contextlib.suppress(ApiError):
            record = _read(self._client, self._namespace) if held else None
            if record and record.spec.holder_identity == self._identity:
                record.spec.holder_identity = None
                self._write("PUT", f"{self._folder}/{NAME}", record)

    def _pause(self, usual: float) -> float:
        return max(usual, self._come_back_at - time.monotonic())

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, Throttled):
            self.throttled, self._come_back_at = True, time.monotonic() + error.wait_seconds

    def _renew(self, on_loss: Callable[[], None]) -> None:
        try:
            # After a freeze, stop at once: the view that the loop holds is as old as the Lease.
            while self.is_held() and not self._released.wait(_RETRY_SECONDS):
                with self._writing:
                    try:
                        if self.is_held() and not self._pause(0):
                            self._renew_once()
                    except UserFacingError as error:
                        self._note_failure(error)
                        log.warning("cannot renew the Lease: %s", error)
        finally:
            if not self._released.is_set():
                on_loss()

    def _renew_once(self) -> None:
        """It is read only if someone else has written it since we did."""
        if self._written and self._take(self._written):
            return
        record = _read(self._client, self._namespace)
        if record is None or record.spec.holder_identity != self._identity:
            self._held_until = 0.0
        elif self.is_held():
            self._take(record)

    def _try_to_acquire(self) -> bool:
        record = _read(self._client, self._namespace)
        holder = record.spec.holder_identity if record else None
        if holder != self._identity:
            self._notes = set(lease_notes.read(record.metadata.annotations) if record else ())
        # It is ours already if the answer to our last try was lost.
        if record is None or not holder or holder == self._identity:
            return self._take(record)
        if holder != self._rival:
            self._rival = holder
            log.info("waiting for the Lease %s/%s, held by %s", self._namespace, NAME, holder)
        # Expiry is judged on our own clock, from the last change that we saw.
        if record.metadata.resource_version != self._seen_version:
            self._seen_version, self._seen_at = record.metadata.resource_version, time.monotonic()
        lasts = record.spec.lease_duration_seconds or _DURATION_SECONDS
        return time.monotonic() - self._seen_at > lasts and self._take(record)

    def _take(self, found: _Record | None) -> bool:
        """False if someone else wrote first."""
        record = found or _Record(metadata=Metadata(name=NAME))
        spec, now = record.spec, self._client.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.holder_identity != self._identity:
            spec.holder_identity, spec.acquire_time = self._identity, now
            spec.lease_transitions += found is not None
        spec.renew_time, spec.lease_duration_seconds = now, _DURATION_SECONDS
        sent = time.monotonic()
        try:
            if found:
                self._write("PUT", f"{self._folder}/{NAME}", record)
            else:
                self._write("POST", self._folder, record)
        except ApiError as error:
            if error.status == 409:
                return False
            if error.status == 404 and not found:
                raise UserFacingError(
                    f"there is no namespace {self._namespace} for the Lease:"
                    " apply deploy/rbac.yaml, or pass --namespace"
                ) from None
            raise
        self._held_until, self.throttled = sent + _RENEW_DEADLINE_SECONDS, False
        return True

    def _write(self, method: str, path: str, record: _Record) -> None:
        self._notes -= lease_notes.outdated(self.notes, self._client.now())
        notes = self.notes
        lease_notes.write(record.metadata.annotations, notes)
        body = self._client.request(method, path, body=record, seconds=_REQUEST_SECONDS)
        self._written, self._announced = self._client.decode(body, _Record), notes
