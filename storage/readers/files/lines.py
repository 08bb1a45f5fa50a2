"""Cut a text file into chunks of whole lines, and parse them on several threads in order."""

import codecs
import io
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO, NamedTuple, TypeVar

import charset_normalizer
import numpy as np

from ritz.storage.errors import InputError

Parsed = TypeVar("Parsed")

CHUNK_BYTES = 2**19
LONGEST_LINE = 2**25
MOST_THREADS = 4


class Chunk(NamedTuple):
    text: bytes
    """UTF-8 lines, each ending in a line feed."""
    first_line: int

    def line_at(self, offset: int) -> int:
        return self.first_line + self.text.count(b"\n", 0, offset)

    def after(self, offset: int) -> "Chunk":
        return Chunk(self.text[offset:], self.line_at(offset))

    def fault(self, offset: int, problem: str) -> InputError:
        """An error that names and quotes the line which begins at `offset`."""
        line = self.text[offset : offset + 61].partition(b"\n")[0]
        return InputError(f"line {self.line_at(offset)}: {problem}; found {quoted(line)}")


def quoted(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace").strip() + "..." * (len(text) > 60))


def decoded(file: BinaryIO) -> Iterator[bytes]:
    """The file from its start as UTF-8 with line feeds, in pieces of about CHUNK_BYTES."""
    file.seek(0)
    # Only comments go beyond ASCII, so the byte-order mark is all that matters.
    (match, *_) = charset_normalizer.from_bytes(
        file.read(4), cp_isolation=["utf_8", "utf_16", "utf_32", "latin_1"], threshold=math.inf
    )
    file.seek(0)
    yield from as_utf8(iter(lambda: file.read(CHUNK_BYTES), b""), match.encoding)


def as_utf8(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding)(errors="replace"), translate=True
    )
    for data in pieces:
        yield decoder.decode(data).replace("\ufeff", "").encode()
    yield decoder.decode(b"", final=True).encode()


def read_chunks(file: BinaryIO) -> Iterator[Chunk]:
    return whole_lines(decoded(file), LONGEST_LINE)


def whole_lines(pieces: Iterable[bytes], longest: int) -> Iterator[Chunk]:
    line = 1
    unfinished = bytearray()
    for text in pieces:
        end = text.rfind(b"\n") + 1
        if len(unfinished) + (text.index(b"\n") if end else len(text)) > longest:
            raise InputError(f"line {line} is longer than the limit of {longest:,} bytes")
        if end:
            yield Chunk(b"".join([unfinished, memoryview(text)[:end]]), line)
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
            unfinished.clear()
        unfinished += text[end:]
    if unfinished:
        yield Chunk(bytes(unfinished) + b"\n", line)


def parse_in_order(parse: Callable[[Chunk], Parsed], chunks: Iterable[Chunk]) -> Iterator[Parsed]:
    """`map`, with a bounded amount of text being parsed ahead of the reader."""
    threads = min(os.cpu_count() or 1, MOST_THREADS)
    running: deque[tuple[Future[Parsed], int]] = deque()
    with ThreadPoolExecutor(threads, "ritz-parse") as pool:
        for chunk in chunks:
            running.append((pool.submit(parse, chunk), len(chunk.text)))
            while sum(size for _, size in running) > (threads + 1) * CHUNK_BYTES:
                yield running.popleft()[0].result()
        for future, _ in running:
            yield future.result()
