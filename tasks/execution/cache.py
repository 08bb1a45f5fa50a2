"""Keeping what was read or derived, up to a number of bytes."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Cache:
    """First come, first kept. Scans go in circles, so evicting the oldest would keep nothing."""

    def __init__(self, room: int) -> None:
        self._size, self._guard = room, threading.Lock()
        self.clear()

    def clear(self) -> None:
        with self._guard:
            self._kept: dict[Hashable, Any] = {}
            self._room = self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._size,)  # It reaches a worker empty.

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """`make` gives an array or a tuple of arrays."""
        value: Any = self._kept.get(key)
        if value is None:
            value = make()
            size = sum(array.nbytes for array in (value if isinstance(value, tuple) else [value]))
            with self._guard:
                if size <= self._room and key not in self._kept:
                    self._kept[key] = value
                    self._room -= size
        return value  # type: ignore[no-any-return]
