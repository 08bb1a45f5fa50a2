"""Raw chunks: an array's bytes and then their CRC-32C, as Zarr's `crc32c` codec lays them out."""

from crc32c import crc32c

from ritz.storage.folders import Folder
from ritz.storage.sources import Array

TRAILER = 4


def bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view("u1").data


def write_chunk(folder: Folder, name: str, array: Array) -> int:
    """Return its checksum."""
    payload = bytes_of(array)
    checksum: int = crc32c(payload)
    folder.write(name, payload, checksum.to_bytes(TRAILER, "little"))
    return checksum


def recorded_checksum(chunk: bytes | memoryview) -> int:
    return int.from_bytes(chunk[-TRAILER:], "little")


def intact(chunk: bytes | memoryview) -> bool:
    return len(chunk) >= TRAILER and crc32c(memoryview(chunk)[:-TRAILER]) == recorded_checksum(
        chunk
    )


def file_is_intact(folder: Folder, name: str) -> bool:
    """Like `intact`, for a file that may be missing, or too large to hold."""
    if not folder.has(name):
        return False
    buffer = memoryview(bytearray(2**20))
    size, checksum = folder.read_into(name, buffer[:0]), 0
    for offset in range(0, size, len(buffer)):
        folder.read_into(name, part := buffer[: size - offset], offset)
        checksum = crc32c(part, checksum)
    # Any bytes followed by their own checksum have this one.
    return bool(size > TRAILER and checksum == crc32c(bytes(TRAILER)))
