"""What Slack has been told, and has yet to be. The notifier has a connection of its own."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select
from sqlalchemy.exc import SQLAlchemyError

from remediator.model.step import Attempt
from remediator.store import journal, migrate
from remediator.store.database import Database, StoreError
from remediator.store.tables import outbox

_SENDER_LOCK = int.from_bytes(b"gpuwslck")
_FROZEN_SENDER_TIMEOUT = "60s"


class Outbox:
    """The rows of live runs, or those of dry runs. For one thread. Failures are StoreErrors."""

    def __init__(self, url: str | None, *, dry_run: bool) -> None:
        self.dry_run = dry_run
        self._database = Database(url, read_only=False)
        self._claim: Connection | None = None
        try:
            migrate.prepare(self._database)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._give_up_claim()
        self._database.close()

    def claim(self) -> bool:
        """Whether to send. Dry runs hold no Lease, so replicas that share a Postgres choose here.

        The lock is a transaction's, which a connection pooler respects. Ask every few seconds.
        """
        if self._database.is_sqlite or not self.dry_run:
            return True
        timeout = func.set_config(
            "idle_in_transaction_session_timeout", _FROZEN_SENDER_TIMEOUT, True
        )
        try:
            if self._claim is None:
                self._claim = self._database.engine.connect()
                self._claim.exec_driver_sql("BEGIN")
            held = self._claim.scalar(select(func.pg_try_advisory_xact_lock(_SENDER_LOCK), timeout))
        except SQLAlchemyError:
            self._give_up_claim()
            raise StoreError(f"cannot reach the database {self._database.name}") from None
        if not held:
            self._give_up_claim()
        return bool(held)

    def load(self) -> dict[str, str]:
        query = select(outbox.c.key, outbox.c.message).filter_by(dry_run=self.dry_run)
        with self._database.reading() as connection:
            return {row.key: row.message for row in connection.execute(query)}

    def save(self, messages: Mapping[str, str | None]) -> None:
        """None deletes a row."""
        rows = [
            {"key": key, "dry_run": self.dry_run, "message": message}
            for key, message in messages.items()
            if message is not None
        ]
        with self._database.writing() as connection:
            connection.execute(delete(outbox).where(outbox.c.key.in_(list(messages))))
            if rows:
                connection.execute(insert(outbox), rows)

    def attempts_since(self, since: datetime) -> list[Attempt]:
        if self.dry_run:
            return []
        with self._database.reading() as connection:
            return journal.live_attempts(connection, since)

    def _give_up_claim(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            with suppress(SQLAlchemyError):
                claim.close()
