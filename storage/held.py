"""Files that stay readable when someone else replaces or removes their store.

A model reads its store only as far as it is used. So that it goes on answering as it did when it
was opened, it keeps the small files' bytes, and the large ones open.
"""

import os
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ritz.storage.folders import Folder, LocalFolder

_SMALL_FILE = 2**12
_descriptors: set[int] = set()


class HeldFolder(LocalFolder):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._small: dict[str, bytes] = {}
        self._large: dict[str, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalFolder, (self.url,)

    def read(self, name: str) -> bytes:
        if name not in self._large:
            return self._small[name] if name in self._small else super().read(name)
        content = bytearray(os.fstat(self._large[name]).st_size)
        self.read_into(name, memoryview(content))
        return bytes(content)

    def read_into(self, name: str, buffer: memoryview, offset: int = 0) -> int:
        if name in self._small:
            content = self._small[name][offset : offset + len(buffer)]
            buffer[: len(content)] = content
            return len(self._small[name])
        if name in self._large:
            with suppress(OSError):  # A network file system may have forgotten the descriptor.
                descriptor, done = self._large[name], 0
                while count := os.preadv(descriptor, [buffer[done:][: 2**30]], offset + done):
                    done += count
                return os.fstat(descriptor).st_size
        return super().read_into(name, buffer, offset)

    def _hold(self, name: str) -> None:
        with open(f"{self.url}/{name}", "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size <= _SMALL_FILE:
                self._small[name] = file.readall()
            elif len(_descriptors) < _most_descriptors():
                self._large[name] = descriptor = os.dup(file.fileno())
                _descriptors.add(descriptor)
                weakref.finalize(self, _release, descriptor)


def held(folder: Folder, names: Iterable[str]) -> Folder:
    """`folder`, with as many of these files held as the system allows."""
    if not isinstance(folder, LocalFolder):
        return folder
    holder = HeldFolder(folder.url)
    for name in names:
        holder._hold(name)
    return holder


def _most_descriptors() -> int:
    """A quarter of the process's. Windows would refuse to replace a store with open files."""
    return 0 if sys.platform == "win32" else os.sysconf("SC_OPEN_MAX") // 4


def _release(descriptor: int) -> None:
    _descriptors.discard(descriptor)
    os.close(descriptor)
