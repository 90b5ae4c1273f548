"""Tell every listener. One that raises keeps the news from no other, and stops no repair."""

from collections.abc import Callable, Sequence

from remediator.confinement import Confinement
from remediator.listener import Listener


class Listeners:
    def __init__(self, listeners: Sequence[Listener], confinement: Confinement) -> None:
        self._listeners = listeners
        self._confinement = confinement

    def tell(self, node: str | None, news: Callable[..., None], *details: object) -> None:
        """`news` is a method of `Listener`, and `node` is the one that it is about."""
        for listener in self._listeners:
            try:
                getattr(listener, news.__name__)(*details)
            except Exception as error:
                self._confinement.note(error, f"report to {type(listener).__name__}", node)
