"""Folders of files, on a local disk or behind an fsspec URL."""

import errno
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from ritz.storage.errors import InputError, StoreError

Location: TypeAlias = str | os.PathLike[str]


def folder_at(location: Location) -> "Folder":
    text = os.fspath(location).removeprefix("file://")
    if "://" not in text:
        return LocalFolder(os.path.abspath(os.path.expanduser(text)))
    if set(text) & set("*?["):  # fsspec would expand them, also when deleting.
        raise InputError(f"{text}: a store's URL cannot hold *, ? or [; choose another name")
    if "://" not in text.rstrip("/"):
        raise InputError(f"{text} names no place; write a URL like s3://bucket/name")
    return RemoteFolder(text.rstrip("/"))


@dataclass(frozen=True)
class Folder(ABC):
    """A folder that may not exist yet. File names are relative and use forward slashes."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return os.path.basename(self.url)

    @property
    def parent(self) -> Self:
        return type(self)(os.path.dirname(self.url))

    def resolved(self) -> Self:
        return self

    def holds(self, other: "Folder") -> bool:
        """Whether `other` is this folder or lies inside it."""
        return f"{other.resolved()}/".startswith(f"{self.resolved()}/")

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether the folder holds a file of this name."""

    @abstractmethod
    def names(self) -> list[str]:
        """The files and folders directly inside; none if there is no such folder."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def read_into(self, name: str, buffer: memoryview, offset: int = 0) -> int:
        """Fill `buffer` from `offset` on, as far as the file goes. Return the file's size."""

    @abstractmethod
    def write(self, name: str, *parts: bytes | memoryview) -> None:
        """Replace a file with `parts`, all at once."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Delete a file, if it is there."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the folder and all in it, if it is there."""

    @abstractmethod
    def sync(self) -> None:
        """Make everything in the folder outlast a power cut."""


class LocalFolder(Folder):
    def resolved(self) -> Self:
        return type(self)(os.path.realpath(self.url))

    def exists(self) -> bool:
        return os.path.lexists(self.url)

    def has(self, name: str) -> bool:
        return os.path.isfile(f"{self.url}/{name}")

    def names(self) -> list[str]:
        return os.listdir(self.url) if os.path.isdir(self.url) else []

    def read(self, name: str) -> bytes:
        with open(f"{self.url}/{name}", "rb") as file:
            return file.read()

    def read_into(self, name: str, buffer: memoryview, offset: int = 0) -> int:
        with open(f"{self.url}/{name}", "rb") as file:
            file.seek(offset)
            file.readinto(buffer)
            return os.fstat(file.fileno()).st_size

    def write(self, name: str, *parts: bytes | memoryview) -> None:
        with replacing(f"{self.url}/{name}") as file:
            file.writelines(parts)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.url}/{name}")

    def remove(self) -> None:
        shutil.rmtree(self.url, ignore_errors=True)

    def sync(self) -> None:
        paths = [
            os.path.join(folder, name)
            for folder, _, files in os.walk(self.url)
            for name in (*files, "")
        ]
        with ThreadPoolExecutor(16) as pool:  # Waiting together lets the disk batch its flushes.
            list(pool.map(sync_path, paths))


class RemoteFolder(Folder):
    def locate(self, name: str = "") -> tuple[Any, str]:
        """The fsspec file system, and its path for a file in this folder."""
        import fsspec

        try:
            # Other processes write here too, so a remembered listing would be wrong.
            files, path = fsspec.url_to_fs(self.url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise StoreError(f"cannot reach {self.url}: {error}") from error
        return files, f"{path}/{name}" if name else path

    @contextmanager
    def _reaching(self, name: str = "") -> Iterator[tuple[Any, str]]:
        located = self.locate(name)
        try:
            yield located
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each service's client fails in ways of its own.
            raise StoreError(
                f"cannot reach {self.url} ({error}); check the credentials and the network"
            ) from error

    def exists(self) -> bool:
        return bool(self.names())

    def has(self, name: str) -> bool:
        with self._reaching(name) as (files, path):
            return bool(files.isfile(path))

    def names(self) -> list[str]:
        with suppress(FileNotFoundError), self._reaching() as (files, path):
            return [os.path.basename(found.rstrip("/")) for found in files.ls(path, detail=False)]
        return []

    def read(self, name: str) -> bytes:
        with self._reaching(name) as (files, path):
            return bytes(files.cat_file(path))

    def read_into(self, name: str, buffer: memoryview, offset: int = 0) -> int:
        with (
            self._reaching(name) as (files, path),
            files.open(path, "rb", cache_type="none") as file,
        ):
            file.seek(offset)
            file.readinto(buffer)
            return int(file.size)

    def write(self, name: str, *parts: bytes | memoryview) -> None:
        with self._reaching(name) as (files, path):
            files.pipe_file(path, b"".join(parts))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reaching(name) as (files, path):
            files.rm_file(path)

    def remove(self) -> None:
        with suppress(FileNotFoundError), self._reaching() as (files, path):
            files.rm(path, recursive=True)

    def sync(self) -> None:
        """An object store has made each file durable by the time it accepts it."""


@contextmanager
def replacing(path: str) -> Iterator[Any]:
    """Open a new local file that takes the place of `path` only if the block succeeds."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        os.makedirs(folder, exist_ok=True)
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "free some space, or put the output or `scratch` on another disk"
            raise OSError(error.errno, f"{error.strerror} for {path}; {remedy}") from error
        raise


def sync_path(path: str) -> None:
    if os.name == "nt" and os.path.isdir(path):  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
