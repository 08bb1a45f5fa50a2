"""List the files of a folder or an archive, sorted, leaving out the hidden ones."""

import io
import os
import posixpath
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from ritz.storage.errors import InputError, listed, naming
from ritz.storage.readers.files.locations import (
    ZIP_MAGIC,
    Location,
    check_expansion,
    decompressed,
    locate,
    open_zip,
    opened,
)

LARGEST_UNPACKED_TAR = 2**36

_HIDDEN = re.compile(
    r"(\.|~\$).*|__MACOSX|Thumbs\.db|desktop\.ini|Icon\r", re.IGNORECASE | re.DOTALL
)
_NOTES = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|(readme|licen[cs]e)(\.\w+)?", re.I
)


class Member(NamedTuple):
    path: str
    """From the top of the tree, with forward slashes."""
    open: Callable[[], AbstractContextManager[BinaryIO]]
    """Gives the decompressed bytes."""


def folder_members(folder: Location) -> list[Member]:
    paths = sorted(_walk(folder, "", ()))
    return [Member(path, partial(opened, folder.child(path))) for path in paths]


def _walk(top: Location, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
    here = top.child(folder).path.rstrip("/") or "/"
    real = os.path.realpath(here) if "file" in top.filesystem.protocol else here
    if real in parents:  # A link back up the tree.
        return
    for entry in top.filesystem.ls(here, detail=True):
        found = entry["name"].rstrip("/")
        path = posixpath.join(folder, posixpath.basename(found))
        if is_hidden(path) or found == here:
            continue
        is_link = entry.get("islink")
        if top.filesystem.isdir(found) if is_link else entry["type"] == "directory":
            yield from _walk(top, path, (*parents, real))
        elif top.filesystem.isfile(found) if is_link else entry["type"] == "file":
            yield path
        else:
            raise InputError(f"{path} is a broken link, a pipe or a device; remove it")


def is_hidden(path: str) -> bool:
    return any(map(_HIDDEN.fullmatch, path.split("/")))


def without_notes(members: list[Member]) -> list[Member]:
    """Leave out what people and programs put beside tables."""
    return [one for one in members if not _NOTES.fullmatch(posixpath.basename(one.path))]


@contextmanager
def opened_file(path: str | os.PathLike[Any], content: str) -> Iterator[tuple[BinaryIO, str]]:
    """For input that is one file: its bytes, and the name that tells its format."""
    location = locate(path)
    with naming(location.name):
        if location.is_folder:
            raise InputError(f"it is a folder; give the path of the file of {content}")
        with opened_alone(location) as found:
            yield found


@contextmanager
def opened_alone(location: Location) -> Iterator[tuple[BinaryIO, str]]:
    """An archive stands for the only file in it, unless it is NumPy's."""
    with opened(location) as file, archive_members(file) as members:
        if members is None or any(member.path.endswith(".npy") for member in members):
            file.seek(0)
            yield file, location.name
        elif len(data := without_notes(members)) == 1:
            with naming(data[0].path), data[0].open() as inner:
                yield inner, data[0].path
        else:
            paths = listed([member.path for member in members]) or "nothing"
            raise InputError(f"the archive holds {paths}, not one file; unpack it first")


@contextmanager
def archive_members(file: BinaryIO) -> Iterator[list[Member] | None]:
    """None if `file` is not a tar or zip archive."""
    opening = file.read(512)
    file.seek(0)
    if opening.startswith(ZIP_MAGIC):
        with open_zip(file) as archive:
            if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
                raise InputError("it is a workbook or other office file; save it as CSV or text")
            entries = (entry for entry in archive.infolist() if not entry.is_dir())
            yield _as_folder(
                {entry.filename: partial(_unzipped, archive, entry) for entry in entries}
            )
    elif opening[257:263] in (b"ustar\0", b"ustar "):
        # A compressed tar can be read only in its own order, so it is unpacked to be sorted.
        with tempfile.TemporaryFile() as spool:
            spans = _unpack(file, spool)
            yield _as_folder({path: partial(_part, spool, *span) for path, span in spans.items()})
    else:
        yield None


def _as_folder(openers: dict[str, Any]) -> list[Member]:
    """The members with the paths they would have inside the folder that was archived."""
    members = [Member(_normal(path), opener) for path, opener in openers.items()]
    members = [member for member in members if not is_hidden(member.path)]
    tops = {"".join(member.path.partition("/")[:2]) for member in members}
    top = tops.pop() if len(tops) == 1 else ""
    cut = len(top) if top.endswith("/") else 0
    return sorted((Member(path[cut:], opener) for path, opener in members), key=lambda m: m.path)


def _normal(path: str) -> str:
    return posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/")


@contextmanager
def _unzipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[BinaryIO]:
    try:
        member = archive.open(entry)
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"it cannot be unzipped ({error}); unpack the archive first") from error
    with member, decompressed(member) as file:
        yield file


def _unpack(file: BinaryIO, spool: BinaryIO) -> dict[str, tuple[int, int]]:
    """Copy the files to `spool`, and return the start and size of each."""
    spans: dict[str, tuple[int, int]] = {}
    links = {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for entry in archive:
            path = _normal(entry.name)
            if entry.islnk() or entry.issym():
                folder = posixpath.dirname(path) if entry.issym() else ""
                links[path] = _normal(posixpath.join(folder, entry.linkname))
            elif not is_hidden(path) and (content := archive.extractfile(entry)):
                if spool.tell() + entry.size > LARGEST_UNPACKED_TAR:
                    raise InputError(
                        f"a tar archive is limited to {LARGEST_UNPACKED_TAR:,} bytes; unpack it"
                    )
                if entry.issparse():
                    check_expansion(entry.offset_data, spool.tell() + entry.size)
                spans[path] = spool.tell(), entry.size
                shutil.copyfileobj(content, spool)
        # tarfile takes a missing or damaged header for the end of the archive.
        file.seek(archive.offset)
        if file.read(512) != bytes(512):
            raise InputError("the archive is damaged or cut short")
    for path, target in links.items():
        if target in spans:
            spans[path] = spans[target]
        elif not is_hidden(path):
            raise InputError(f"{path} links to no file in the archive; unpack the archive first")
    return spans


def _part(spool: BinaryIO, start: int, size: int) -> AbstractContextManager[BinaryIO]:
    return decompressed(io.BufferedReader(_Window(spool, start, size)))


class _Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._start + self._at)
        data = self._file.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
