"""svmlight (LIBSVM) files: one row a line, as `target index:value index:value ...`."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from ritz.storage.readers.files.charsets import as_utf8
from ritz.storage.readers.files.lines import (
    LONGEST_LINE,
    Chunk,
    parse_in_order,
    read_chunks,
    whole_lines,
    with_line_feeds,
)
from ritz.storage.readers.matrices.pieces import join_rows, regrouped
from ritz.storage.readers.matrices.tokens import Tokens, syntax
from ritz.storage.sources import LARGEST_SIDE, Array, Ordered, RowBlock, check_shape

OPENING = re.compile(
    rb"""(?: \s*+ (?: \#.*+ | [-+.\d] [-+.,\deE]*+ (?![^\s\#]) | qid:\S*+ ) )*+  # Empty rows.
         \s*+ [-+]?\d+ : [^\s:]""",
    re.VERBOSE,
)
_QUERY_ID = re.compile(rb"(?<=[ \t])qid:[^\s#]+")
_TARGET = re.compile(rb"[-+.,\w]*+(?!:)")
_SYNTAX = syntax(comment=b"#", joiners=b":,")


class Survey(NamedTuple):
    """What must be known of the whole file before its first row can be handed over."""

    rows: int = 0
    nnz: int = 0
    first_index: int = 1
    last_index: int = 0
    single_targets: bool = True

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            self.nnz + other.nnz,
            min(self.first_index, other.first_index),
            max(self.last_index, other.last_index),
            self.single_targets and other.single_targets,
        )

    @property
    def width(self) -> int:
        return self.last_index - self.first_index + 1


def read_svmlight(file: BinaryIO) -> Ordered:
    """Reads `file` twice, since an index 0 on its last line changes the meaning of the first."""
    survey = Survey()
    for part in parse_in_order(_survey, read_chunks(file)):
        survey = survey.merge(part)
    check_shape((survey.rows, survey.width))
    blocks = parse_in_order(partial(_parse, survey), read_chunks(file))
    with_rows = (block for block in blocks if len(block.starts) > 1)
    return Ordered(regrouped(with_rows, join_rows), survey.nnz)


def opens(text: bytes) -> bool:
    return bool(OPENING.match(text.removeprefix(codecs.BOM_UTF8)))


def read_stream(pieces: Iterator[bytes]) -> Iterator[RowBlock]:
    """Rows as their lines arrive. The future is unknown, so each column is its index as written."""
    for chunk in whole_lines(with_line_feeds(as_utf8(pieces, "utf-8")), LONGEST_LINE):
        block = _parse(_survey(chunk)._replace(first_index=0, single_targets=True), chunk)
        if len(block.starts) > 1:
            yield block


def _tokenize(chunk: Chunk) -> tuple[Tokens, Array]:
    """The tokens, and which of them are indices."""
    if b"q" in chunk.text:
        chunk = Chunk(_QUERY_ID.sub(b"", chunk.text), chunk.first_line)
    tokens = Tokens(chunk, _SYNTAX)
    return tokens, tokens.endings == ord(":")


def _survey(chunk: Chunk) -> Survey:
    tokens, is_index = _tokenize(chunk)
    firsts = tokens.line_starts[:-1]
    has_comma = tokens.endings == ord(",")
    # A chunk's last token ends in neither joiner, so nothing wraps around.
    is_value, after_comma = np.roll(is_index, 1), np.roll(has_comma, 1)
    allowed = is_index | is_value | after_comma
    allowed[firsts] = True
    wrong = ~allowed | (is_index & (is_value | after_comma)) | (is_value & has_comma)
    if wrong.any():
        raise tokens.fault(int(wrong.argmax()), "expected 'target index:value ...'")

    positions = np.flatnonzero(is_index)
    indices = tokens.simple[positions]
    valid = (indices >= 0) & (indices <= LARGEST_SIDE) & (indices == indices.round())
    if not valid.all():
        problem = f"an index must be a whole number from 0 to {LARGEST_SIDE:,}"
        raise tokens.fault(positions[valid.argmin()], problem)
    single_targets = not (has_comma.any() or is_index[firsts].any())
    first, last = int(indices.min(initial=1)), int(indices.max(initial=0))
    return Survey(len(firsts), len(indices), first, last, single_targets)


def _parse(survey: Survey, chunk: Chunk) -> RowBlock:
    tokens, is_index = _tokenize(chunk)
    numbers = tokens.numbers()
    positions = np.flatnonzero(is_index)
    columns = (numbers[positions] - survey.first_index).astype(np.uint32)
    labels = numbers[tokens.line_starts[:-1]] if survey.single_targets else _target_lists(tokens)
    starts = positions.searchsorted(tokens.line_starts)
    return RowBlock(starts, columns, numbers[positions + 1], survey.width, labels)


def _target_lists(tokens: Tokens) -> Array:
    """Each row's targets as they are written, such as "1,3", or "" where it has none."""
    matches = (_TARGET.match(tokens.chunk.text, offset) for offset in tokens.line_offsets)
    return np.array([match[0].decode() if match else "" for match in matches], dtype="T")
