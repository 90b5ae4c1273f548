"""A log of JSON lines, read while its program still writes it."""

import json
import os


class JsonLog:
    def __init__(self, path):
        self.path = path
        self._records, self._bytes_read = [], 0

    def records(self):
        """All so far. A write can show in parts, so an unfinished line waits for a later call."""
        with self.path.open("rb") as log:
            log.seek(self._bytes_read)
            finished, newline, _ = log.read().rpartition(b"\n")
        self._records += [json.loads(line) for line in finished.splitlines()]
        self._bytes_read += len(finished) + len(newline)
        return self._records

    def drop_unfinished_line(self):
        """For a writer that was killed, before its successor appends to the file."""
        self.records()
        os.truncate(self.path, self._bytes_read)
