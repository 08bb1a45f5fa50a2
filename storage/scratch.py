"""Temporary folders for spills, checkpoints and data on its way to workers."""

import getpass
import json
import os
import re
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from types import TracebackType
from typing import Self

from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder, LocalFolder
from ritz.storage.locks import Release, try_lock

CHECKPOINT = "checkpoint"
MARKER = "claimed.json"
CHECKPOINT_DAYS = 14
_PREFIX = ".ritz-scratch-"
_NAME = re.compile(re.escape(_PREFIX) + "[0-9a-f]{32}")


class Scratch:
    """A folder inside `root` that is made on first use and removed on closing.

    A run that names the `key` (32 hexadecimal digits) of a run that died gets that run's folder.
    Leaving a `with` block through an error keeps a folder that holds a checkpoint.
    """

    def __init__(self, root: Folder | None, key: str | None = None) -> None:
        self._root, self._key = root, key
        self._claimed: tuple[Folder, Release] | None = None
        self._guard = threading.Lock()

    @property
    def folder(self) -> Folder:
        with self._guard:
            self._claimed = self._claimed or self._claim()
            return self._claimed[0]

    def has_checkpoint(self) -> bool:
        if self._claimed:
            return self._claimed[0].has(CHECKPOINT)
        root = self._root or _temporary_root()
        return (root / f"{_PREFIX}{self._key}").has(CHECKPOINT) and self.folder.has(CHECKPOINT)

    def close(self, keep: bool = False) -> None:
        if self._claimed:
            (folder, release), self._claimed = self._claimed, None
            if not keep:
                folder.remove()
            release()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close(keep=bool(error and self._claimed and self.has_checkpoint()))

    def _claim(self) -> tuple[Folder, Release]:
        root = self._root or _make_private(_temporary_root())
        _sweep(root)
        key = self._key
        while True:  # A twin of this run may hold the folder of its key.
            folder = root / f"{_PREFIX}{key or uuid.uuid4().hex}"
            if release := try_lock(folder):
                break
            key = None
        try:
            folder.write(MARKER, json.dumps({"time": time.time()}).encode())
        except BaseException:
            folder.remove()
            release()
            raise
        return folder, release


def _sweep(root: Folder) -> None:
    """Remove what dead runs left, but for checkpoints that someone may yet resume."""
    for name in filter(_NAME.fullmatch, root.names()):
        folder = root / name
        with suppress(OSError, ValueError):  # Another user's, or being removed.
            if folder.has(CHECKPOINT):
                age = time.time() - json.loads(folder.read(MARKER))["time"]
                if age < CHECKPOINT_DAYS * 86400:
                    continue
            if release := try_lock(folder):
                folder.remove()
                release()


def _temporary_root() -> Folder:
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    return LocalFolder(os.path.join(tempfile.gettempdir(), f"ritz-{user}"))


def _make_private(root: Folder) -> Folder:
    """The system's temporary folder is shared, and spills hold the user's data."""
    os.makedirs(root.url, 0o700, exist_ok=True)
    status = os.lstat(root.url)
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        raise StoreError(f"others can use {root}; remove it, or choose a folder with `scratch`")
    return root
