"""The log's two forms. Each record is one line, and text from the cluster stays text."""

import logging
import sys
import time
from typing import TextIO

from remediator.model.json_text import json_text
from remediator.model.text import printable

_TIME = "%Y-%m-%dT%H:%M:%SZ"


class _Text(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime(_TIME, time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json_text({key: value for key, value in line.items() if value not in (None, ())})


class _Stderr(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr  # a progress line replaces it, to stay below what is logged
        super().emit(record)


def log_to_stderr(form: str) -> None:
    handler = _Stderr()
    text = _Text("%(asctime)s %(levelname)s %(message)s", _TIME)
    handler.setFormatter(_Json() if form == "json" else text)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("remediator").setLevel(logging.INFO)
