"""Keep what one object or one notifier raises from ending the process."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from remediator.model.errors import UserFacingError
from remediator.model.text import excerpt

log = logging.getLogger(__name__)


class Confinement:
    """Logs each kind of failure once for a node. The cluster as a whole is the node None."""

    def __init__(self) -> None:
        self._logged: dict[str | None, set[tuple[str, type]]] = {}

    @contextmanager
    def trying(self, to: str, node: str | None = None) -> Iterator[None]:
        """An error that is meant for the user is about the whole run, and passes."""
        try:
            yield
        except UserFacingError:
            raise
        except Exception as error:
            self.note(error, to, node)

    def note(self, error: BaseException, to: str, node: str | None = None) -> str:
        """Returns the failure in words."""
        why = f"cannot {to}: {describe(error)}"
        logged = self._logged.setdefault(node, set())
        if (to, type(error)) not in logged:
            logged.add((to, type(error)))
            log.error("%s: %s", node or "cluster", why)
        return why

    def forget(self, node: str) -> None:
        self._logged.pop(node, None)


def describe(error: BaseException) -> str:
    """With the line that raised it, for a bug report."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {excerpt(str(error), 200)}"
