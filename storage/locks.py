"""One writer to a folder. A lock is free again once the process that held it has died."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import psutil

from ritz.storage.folders import Folder, RemoteFolder

Release: TypeAlias = Callable[[], None]

LEASE_SECONDS = 120


def try_lock(folder: Folder) -> Release | None:
    """Lock `folder` through a file beside it. Return how to unlock, or None if it is taken."""
    name = f".{folder.name.lstrip('.')}.lock"
    parent = folder.parent
    if isinstance(parent, RemoteFolder):
        return _try_lease(parent, name)
    return _try_file_lock(f"{parent}/{name}")


def _try_file_lock(path: str) -> Release | None:
    import filelock

    while True:
        lock = filelock.FileLock(path, thread_local=False)
        before = _identity(path)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return None
        # Holders delete the file as they leave, and a lock on a deleted file guards nothing.
        if before is not None and before == _identity(path):
            break
        lock.release()
        os.close(os.open(path, os.O_CREAT, 0o666))

    def release() -> None:
        with suppress(OSError):
            os.unlink(path)
        lock.release()

    return release


def _identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None


def _try_lease(folder: RemoteFolder, name: str) -> Release | None:
    """Object stores have no locks, so the holder keeps renewing a file that it alone created."""
    holder = {"host": socket.gethostname(), "pid": os.getpid(), "id": uuid.uuid4().hex}

    def lease() -> bytes:
        return json.dumps(holder | {"until": time.time() + LEASE_SECONDS}).encode()

    with suppress(FileNotFoundError):
        other = json.loads(folder.read(name))
        died = other["host"] == holder["host"] and not psutil.pid_exists(other["pid"])
        if not died and other["until"] > time.time():
            return None
        folder.delete(name)
    files, path = folder.locate(name)
    try:
        files.pipe_file(path, lease(), mode="create")
    except FileExistsError:
        return None
    done = threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 6):
            with suppress(OSError):  # The next try is still within the lease.
                folder.write(name, lease())

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()

    def release() -> None:
        done.set()
        renewer.join()
        folder.delete(name)

    return release
