"""News for the controller, in order. What can wait does not wake it, and is taken in batches."""

import threading
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Inbox(Generic[T]):
    def __init__(self) -> None:
        self._news: deque[T] = deque()
        self._urgent = threading.Event()

    def __len__(self) -> int:
        return len(self._news)

    def put(self, news: T, *, urgent: bool = True) -> None:
        self._news.append(news)
        if urgent:
            self._urgent.set()

    def is_urgent(self) -> bool:
        return self._urgent.is_set()

    def wait(self, seconds: float) -> None:
        self._urgent.wait(seconds)

    def take(self) -> list[T]:
        self._urgent.clear()
        return [self._news.popleft() for _ in range(len(self._news))]
