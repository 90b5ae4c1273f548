"""The ledger, kept in step with the kernel log and the state folder."""

import time
from pathlib import Path

from exporter.config import Config
from exporter.health import state
from exporter.health.ledger import Ledger
from exporter.health.records import Memory
from exporter.health.state import StateFolder
from exporter.report.schema import OK
from exporter.sources import kmsg, nvidia_events
from exporter.sources.reading import Reading, take


class Keeper:
    def __init__(self, root: Path, folder: StateFolder, config: Config) -> None:
        self.log = kmsg.KernelLog(root)
        self.folder = folder
        loaded = take(state.NAME, folder.load)
        self.ledger = Ledger(loaded.value or Memory(), config)
        # What could not be read must not be overwritten.
        self._load_problem = None if loaded.source.state == OK else loaded
        self._begun = False
        self.log_reading: Reading[bool] = take(kmsg.NAME, lambda: False)
        self._clearing: Reading[None] = take(state.NAME, lambda: None)

    def begin_probe(self, boot_id: str | None) -> int:
        """Returns how far the log has come."""
        # With no boot id, nothing on disk can be known to be from this boot.
        same_boot = boot_id == self.ledger.memory.boot_id if boot_id else self._begun
        if not same_boot:
            self.ledger.begin_boot(boot_id)
            self.log.close()
        self._begun = True
        self.log_reading = take(kmsg.NAME, self._open_and_follow)
        self._clearing = take(state.NAME, self._apply_clearances)
        return self.ledger.memory.sequence

    def _open_and_follow(self) -> bool:
        self.log.open()
        return self._follow()

    def follow(self) -> bool:
        """Read what is new in the log. True if that, or its silence, may change a verdict."""
        now = time.time()  # taken first: a line logged by now is then among those read
        try:
            news = self._follow()
        except OSError:
            self.log.close()  # the next probe opens it again, or says why it cannot
            news = False
        return self.ledger.give_up_on_remaps(now) or news

    def _follow(self) -> bool:
        news = False
        for record in self.log.read():
            if event := nvidia_events.parse(record.text):
                # The log's clock drifts from ours, so it dates only what we did not see arrive.
                age = 0 if self.log.caught_up else max(0, time.monotonic() - record.uptime)
                news |= self.ledger.note(event, record.sequence, record.uptime, time.time() - age)
        self.ledger.memory.on_watch |= self.log.caught_up
        return news

    def _apply_clearances(self) -> None:
        for address, clearance in self.folder.load_clearances().items():
            self.ledger.clear(address, clearance)

    def save(self) -> Reading[None] | Reading[Memory]:
        if self._load_problem:
            return self._load_problem
        saved = take(state.NAME, lambda: self.folder.save(self.ledger.memory))
        return self._clearing if self._clearing.source.state != OK else saved
