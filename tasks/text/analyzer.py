"""From a batch of texts to the counts of their words.

Texts are read in blocks that fit the processor's cache. Python sees only the distinct runs of
characters that need Unicode folding and, when stemming, the distinct words.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ritz.storage.errors import InputError
from ritz.storage.sources import Array
from ritz.tasks.kernels import words as kernels
from ritz.tasks.text.characters import KINDS, fold, learn

MOST_TEXTS = 1 << 16  # Rows are uint16.
BLOCK_BYTES = 1 << 18
LONGEST_UNBROKEN = 1 << 18  # Bytes with no space or punctuation. More are cut, to bound memory.
# Searchable beside other words ("vitamin a"), yet not enough to make a text worth matching.
_WEAK_WORDS = frozenset({"a", "i"})
_BETWEEN_WORDS = re.compile("[\0-&(-/:-@]|。|，|、".encode())


class Counted(NamedTuple):
    """The postings of a batch: word `w` has `rows` and `counts` at `starts[w]:starts[w + 1]`."""

    words: pa.StringArray  # In order of first appearance.
    starts: Array  # uint32
    rows: Array  # uint16 positions in the batch, ascending within a word
    counts: Array  # float32


class _Spans(NamedTuple):
    """Strings as ranges of padded UTF-8."""

    data: Array
    begins: Array
    ends: Array


class _Block(NamedTuple):
    """Text `first_row + t`, or a part of it, has the words `numbers[totals[t]:totals[t + 1]]`."""

    numbers: Array
    totals: Array
    first_row: int


@dataclass(frozen=True)
class Analyzer:
    """Splits texts into words, drops `stop_words`, stems what is left and counts it.

    `stem` names a Snowball language. The tokens of a `tokenizer` are used as they are.
    """

    stop_words: frozenset[str] = frozenset()
    stem: str | None = None
    tokenizer: Callable[[str], Iterable[str]] | None = None

    def __post_init__(self) -> None:
        if self.stem is not None:
            _stemmer(self.stem)

    def count(self, texts: pa.Array) -> Counted:
        """Count the words of Arrow strings. Nulls are empty texts."""
        if texts.type not in (pa.string(), pa.large_string()):
            raise InputError(f"Texts must be strings, not {texts.type}.")
        if len(texts) > MOST_TEXTS:
            raise InputError(f"A batch holds at most {MOST_TEXTS:,} texts, not {len(texts):,}.")
        keep_dotless = self.stem == "turkish"  # Its stemmer tells suffixes by their vowels.
        # Stop words take the lowest numbers, then weak words, so a comparison finds either.
        reserved, first_kept = _reserved_words(
            self.stop_words, self.tokenizer is not None, keep_dotless
        )
        lexicon = _Lexicon()
        lexicon.number(reserved)
        first_content = lexicon.size
        has_content = np.zeros(len(texts), np.bool_)
        blocks = []
        if self.tokenizer is None:
            tokens = _tokenize(texts, keep_dotless)
        else:
            tokens = _call(self.tokenizer, texts)
        for spans, totals, first_row in tokens:
            numbers = lexicon.number(spans)
            kernels.drop_stop_words(
                numbers, totals, first_kept, first_content, has_content[first_row:]
            )
            blocks.append(_Block(numbers[: totals[-1]].copy(), totals, first_row))
        if self.stem is not None:
            lexicon = _stem(self.stem, lexicon, first_kept, blocks)
        return _postings(lexicon, blocks, has_content)


class _Lexicon:
    """Numbers distinct strings in order of first appearance."""

    def __init__(self) -> None:
        self.size = 0
        self._slots = np.zeros(0, np.uint32)
        self._heads = np.empty(0, np.uint64)
        self._bounds = np.zeros(1, np.int64)
        self._spellings = np.empty(kernels.PADDING, np.uint8)

    def number(self, spans: _Spans) -> Array:
        most_words = self.size + len(spans.begins)
        # A character is in at most three spans: its own and two bigrams.
        most_bytes = int(self._bounds[self.size]) + 3 * len(spans.data)
        self._heads = _with_room(self._heads, most_words)
        self._bounds = _with_room(self._bounds, most_words + 1)
        self._spellings = _with_room(self._spellings, most_bytes)
        if 3 * most_words > 2 * len(self._slots):
            self._slots = np.zeros(1 << (2 * most_words).bit_length(), np.uint32)
            if self.size:
                known, self.size = self.spans(slice(None)), 0
                self._intern(known)
        return self._intern(spans)

    def spans(self, numbers: Array | slice) -> _Spans:
        bounds = self._bounds[: self.size + 1]
        return _Spans(self._spellings, bounds[:-1][numbers], bounds[1:][numbers])

    def strings(self, first: int = 0) -> list[str]:
        bounds = self._bounds[first : self.size + 1].tolist()
        raw = self._spellings[: bounds[-1]].tobytes()
        return [raw[begin:end].decode(errors="replace") for begin, end in pairwise(bounds)]

    def _intern(self, spans: _Spans) -> Array:
        data, begins, ends = spans
        numbers = np.empty(len(begins), np.uint32)
        table = self._slots, self._heads, self._bounds, self._spellings, self.size
        self.size = kernels.intern(data, kernels.octets_of(data), begins, ends, *table, numbers)
        return numbers


def _with_room(array: Array, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.empty(size + size // 2, array.dtype)
    larger[: len(array)] = array
    return larger


def _running_total(lengths: Array | Sequence[int], dtype: type = np.int64) -> Array:
    totals: Array = np.zeros(len(lengths) + 1, dtype)
    totals[1:] = lengths
    return totals.cumsum(out=totals)


def _encode(strings: Iterable[str]) -> _Spans:
    try:
        encoded = [string.encode() for string in strings]
    except UnicodeEncodeError as error:
        raise InputError(f"The word {error.object!r} is not valid Unicode.") from None
    bounds = _running_total(list(map(len, encoded)))
    data = np.frombuffer(bytearray().join([*encoded, bytes(kernels.PADDING)]), np.uint8)
    return _Spans(data, bounds[:-1], bounds[1:])


@lru_cache(maxsize=16)
def _reserved_words(
    stop_words: frozenset[str], own_tokenizer: bool, keep_dotless: bool
) -> tuple[_Spans, int]:
    """The stop words followed by the weak words, and the number of the former."""
    stopped = {fold(word, keep_dotless) for word in stop_words}
    if own_tokenizer:
        stopped |= stop_words
    else:  # "l'" and "it's" must stop the words that the same text would give.
        elided = _encode(word for word in stopped if "'" in word)
        pieces = _Lexicon()
        pieces.number(_split(elided.data, np.append(0, elided.ends), keep_dotless)[0])
        stopped.update(pieces.strings())
    weak = _WEAK_WORDS - stopped if stopped else ()
    return _encode([*stopped, *weak]), len(stopped)


def _tokenize(texts: pa.Array, keep_dotless: bool) -> Iterator[tuple[_Spans, Array, int]]:
    for raw, offsets, first_row in _cut_into_blocks(texts):
        yield *_split(raw, offsets, keep_dotless), first_row


def _cut_into_blocks(texts: pa.Array) -> Iterator[tuple[Array, Array, int]]:
    """Bytes, the offsets of texts in them, and the first text's row. A text may span blocks."""
    if texts.null_count:  # Arrow lets a null keep the bytes of a text.
        texts = texts.fill_null(_to_arrow(_encode([""])).cast(texts.type)[0])
    _, offset_buffer, buffer = texts.buffers()
    if not len(texts) or buffer is None:
        return
    width = np.int32 if texts.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer, width, texts.offset + len(texts) + 1)
    offsets = offsets[texts.offset :].astype(np.int64)
    data = np.frombuffer(buffer, np.uint8)
    begin = int(offsets[0])
    while begin < offsets[-1]:
        first = int(offsets.searchsorted(begin, "right")) - 1
        last = min(int(offsets.searchsorted(begin + BLOCK_BYTES)), len(texts))
        end = int(offsets[last])
        limit = begin + BLOCK_BYTES + LONGEST_UNBROKEN
        if gap := _BETWEEN_WORDS.search(data.data, begin + BLOCK_BYTES, min(end, limit)):
            end = gap.start()
        elif end > limit:
            end = limit
            while end > limit - 3 and data[end] & 0xC0 == 0x80:  # Inside a character.
                end -= 1
        inside = offsets[first : last + 1] - begin
        inside[0], inside[-1] = 0, end - begin
        yield data[begin:end], inside, first
        begin = end


def _split(raw: Array, offsets: Array, keep_dotless: bool) -> tuple[_Spans, Array]:
    """The folded words of some texts, and their running total by text."""
    data = np.zeros(len(raw) + kernels.PADDING, np.uint8)
    source = raw.view()
    source.flags.writeable = False  # One compiled form serves every kind of buffer.
    if not kernels.lower_ascii(source, data):
        data, offsets = _fold_unstable(data, offsets, keep_dotless)
    begins, ends = np.empty((2, len(data)), np.int64)
    totals = np.zeros(len(offsets), np.int64)
    kernels.split(data, offsets, KINDS, begins, ends, totals)
    return _Spans(data, begins[: totals[-1]], ends[: totals[-1]]), totals


def _fold_unstable(data: Array, offsets: Array, keep_dotless: bool) -> tuple[Array, Array]:
    """The same as folding each text whole, since a stable character ignores what precedes it."""
    begins, ends = np.empty((2, len(data)), np.int64)
    octets = kernels.octets_of(data)
    while (found := kernels.find_unstable(data, octets, offsets, KINDS, begins, ends)) < 0:
        learn(set(begins[:-found].tolist()))
    if not found:
        return data, offsets
    begins, ends = begins[:found], ends[:found]
    runs = _Lexicon()
    numbers = runs.number(_Spans(data, begins, ends))
    folded_runs = [fold(run, keep_dotless) for run in runs.strings()]
    learn(map(ord, set("".join(folded_runs))))
    new = _encode(folded_runs)
    new_begins, new_ends = new.begins[numbers], new.ends[numbers]
    shifts = _running_total((new_ends - new_begins) - (ends - begins))
    folded = np.empty(len(data) + shifts[-1], np.uint8)
    gap_begins, gap_ends = np.append(0, ends), np.append(begins, len(data))
    kernels.copy_spans(data, gap_begins, gap_ends, folded, gap_begins + shifts)
    kernels.copy_spans(new.data, new_begins, new_ends, folded, begins + shifts[:-1])
    return folded, offsets + shifts[begins.searchsorted(offsets)]


def _call(
    tokenizer: Callable[[str], Iterable[str]], texts: pa.Array
) -> Iterator[tuple[_Spans, Array, int]]:
    tokens: list[str] = []
    totals = [0]
    for row, scalar in enumerate(texts):
        if text := scalar.as_py():
            tokens += _checked(tokenizer(text))
        totals.append(len(tokens))
        if len(tokens) >= BLOCK_BYTES // 8 or row == len(texts) - 1:
            yield _encode(tokens), np.array(totals, np.int64), row + 2 - len(totals)
            tokens, totals = [], [0]


def _checked(tokens: object) -> Iterator[str]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise InputError(
            f"The tokenizer returned {type(tokens).__name__}. It must return a list of words."
        )
    for token in tokens:
        if not isinstance(token, str):
            raise InputError(
                f"The tokenizer gave a token of type {type(token).__name__}. Each must be a str."
            )
        if token:
            yield token


def _stemmer(language: str) -> Any:
    """A new stemmer, since one cannot be shared by threads. It meets no word twice: no cache."""
    import Stemmer  # type: ignore[import-not-found, unused-ignore]

    if language not in Stemmer.algorithms():
        choices = ", ".join(Stemmer.algorithms())
        raise InputError(f"There is no stemmer for {language!r}. Choose from: {choices}.")
    return Stemmer.Stemmer(language, 0)


def _stem(language: str, lexicon: _Lexicon, first_kept: int, blocks: list[_Block]) -> _Lexicon:
    """Renumber the blocks in place by stem, and return the stems."""
    words = lexicon.strings(first_kept)
    stemmed = _stemmer(language).stemWords(words)
    stems = _Lexicon()
    numbers = stems.number(_encode(stem or word for stem, word in zip(stemmed, words, strict=True)))
    for block in blocks:
        block.numbers[:] = numbers[block.numbers - first_kept]
    return stems


def _postings(lexicon: _Lexicon, blocks: list[_Block], has_content: Array) -> Counted:
    """A counting sort by word, which uses up `blocks`."""
    tallies = np.zeros((lexicon.size, 2), np.uint32)
    order = np.empty(lexicon.size + 1, np.uint32)
    seen = 0
    for block in blocks:
        seen = kernels.count_texts(*block, has_content, tallies, order, seen)
    order = order[:seen]
    starts = _running_total(tallies[order, 1], np.uint32)
    tallies[:, 0] = 0
    tallies[order, 1] = starts[:-1]
    rows = np.empty(starts[-1], np.uint16)
    counts = np.zeros(starts[-1], np.uint32)  # A float32 would stop counting at 2 ** 24.
    while blocks:
        kernels.place_postings(*blocks.pop(0), has_content, tallies, rows, counts)
    return Counted(_to_arrow(lexicon.spans(order)), starts, rows, counts.astype(np.float32))


def _to_arrow(spans: _Spans) -> pa.StringArray:
    bounds = _running_total(spans.ends - spans.begins)
    data = np.empty(bounds[-1], np.uint8)
    kernels.copy_spans(*spans, data, bounds)
    offsets = pa.py_buffer(bounds.astype(np.int32))
    return pa.StringArray.from_buffers(len(spans.begins), offsets, pa.py_buffer(data))
