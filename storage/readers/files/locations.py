"""Find what a path or URL points to, and open it decompressed."""

import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple

import fsspec
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from ritz.storage.errors import InputError

REMOTE_BLOCK_BYTES = 2**23
ALWAYS_UNPACKED = 2**29
LARGEST_EXPANSION = 200
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "xz"} | {
    b"BZh%d" % level: "bz2" for level in range(1, 10)
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


class Location(NamedTuple):
    filesystem: Any
    path: str
    name: str
    """What the user calls it."""
    is_folder: bool = False

    def child(self, relative: str) -> "Location":
        path, name = (posixpath.join(parent, relative) for parent in (self.path, self.name))
        return Location(self.filesystem, path, name)


def locate(location: str | os.PathLike[Any]) -> Location:
    name = os.fsdecode(location)
    try:
        if "://" in name:
            filesystem, path = fsspec.url_to_fs(name)
        else:  # A local name may hold "::", which fsspec takes for a chain of URLs.
            filesystem, path = LocalFileSystem(), os.path.realpath(os.path.expanduser(name))
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open {name}: {error}") from error
    try:
        kind = filesystem.info(path)["type"] if name else None
    except (FileNotFoundError, NotADirectoryError):
        kind = "other" if os.path.exists(name) else None
    if kind is None:
        raise FileNotFoundError(f"there is no file or folder at {name!r}")
    if kind == "other":
        raise InputError(f"{name} is a pipe or a device; save its content to a file first")
    return Location(filesystem, path, name, kind == "directory")


def format_suffix(name: str) -> str:
    """The ending that tells the format: ".csv" for "A.CSV.gz"."""
    stem, suffix = posixpath.splitext(name.lower())
    return posixpath.splitext(stem)[1] if suffix in (".gz", ".bz2", ".xz") else suffix


@contextmanager
def opened(location: Location) -> Iterator[BinaryIO]:
    """The decompressed bytes of a file."""
    with ExitStack() as stack:
        file = location.filesystem.open(location.path, "rb", block_size=REMOTE_BLOCK_BYTES)
        file = stack.enter_context(file)
        file = file.f if isinstance(file, LocalFileOpener) else file
        try:  # Better to learn now than halfway through.
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            file.read(1)
            file.seek(0)
        except ValueError as error:
            raise InputError("the server cannot send parts of a file; download it first") from error
        yield stack.enter_context(decompressed(file))


@contextmanager
def decompressed(file: Any) -> Iterator[BinaryIO]:
    """`file`, or its content if it is compressed. Damage becomes an InputError."""
    with ExitStack() as stack:
        try:
            magic = file.read(6)
            file.seek(0)
            if magic.startswith(_ZSTD_MAGIC):
                raise InputError("it is packed with Zstandard; unpack it, or use gzip, bzip2 or xz")
            for prefix, compression in _COMPRESSIONS.items():
                if magic.startswith(prefix):
                    packed, file = file, stack.enter_context(compr[compression](file, mode="rb"))
                    file = _Unpacking(file, packed)
            yield file
        except _DAMAGE as error:
            if isinstance(error, OSError) and not _is_bad_compression(error):
                raise
            raise InputError(f"the file is damaged or cut short ({error})") from error


@contextmanager
def as_damage(problem: str, *errors: type[Exception]) -> Iterator[None]:
    """Libraries report a malformed file through many types of error."""
    errors += (ValueError, LookupError, TypeError, OverflowError, RuntimeError)
    try:
        yield
    except InputError:
        raise
    except errors as error:
        if getattr(error, "errno", None):  # The fault is the disk's or the network's.
            raise
        raise InputError(f"{problem} ({error})") from error


def check_expansion(packed: int, unpacked: int) -> None:
    """Real data seldom packs to a twentieth. A tiny file must not keep a machine busy for hours."""
    if unpacked > max(ALWAYS_UNPACKED, LARGEST_EXPANSION * packed):
        raise InputError(
            f"it unpacks to over {ALWAYS_UNPACKED:,} bytes and {LARGEST_EXPANSION} times its size, "
            "which is the limit; if that is as it should be, save it without compression"
        )


class _Unpacking(io.BufferedIOBase):
    """A decompressor that is held to the limit."""

    def __init__(self, file: BinaryIO, packed: BinaryIO) -> None:
        self._file, self._packed = file, packed

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        # In steps, since a decompressor moves forward by reading.
        while (whence == os.SEEK_END or self.tell() + 2**20 < offset) and self.read(2**20):
            pass
        return self._file.seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(2**20), b""))
        data = self._file.read(size)
        check_expansion(self._packed.tell(), self.tell())
        return data


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    with as_damage("the file is damaged"):
        archive = zipfile.ZipFile(file)
    if any(member.header_offset < 0 for member in archive.infolist()):
        raise InputError("the file is damaged: part of the archive is missing")
    check_expansion(file.seek(0, os.SEEK_END), sum(one.file_size for one in archive.infolist()))
    return archive


def _is_bad_compression(error: OSError) -> bool:
    """bz2 raises a bare OSError, which must not be confused with a failing disk or network."""
    return type(error).__name__ == "BadGzipFile" or error.args == ("Invalid data stream",)
