"""UCI bag-of-words files: three lines of sizes, then `document word count`, counted from 1."""

import re
from itertools import chain
from typing import BinaryIO

from ritz.storage.errors import InputError
from ritz.storage.readers.files.lines import read_chunks
from ritz.storage.readers.matrices.matrix_market import MOST_ENTRIES, Header, read_entries
from ritz.storage.sources import Scattered, check_shape

OPENING = re.compile(
    rb"""\s*+ (\d{1,30}) [ \t]*+\n \s*+ (\d{1,30}) [ \t]*+\n \s*+ (\d{1,30}) [ \t]*+ (?:\n|\Z)
         (?= \s*+ (?: \Z | \d++ [ \t]++ \d++ [ \t] ) )  # Not svmlight with empty rows.""",
    re.VERBOSE,
)


def read_bag_of_words(file: BinaryIO) -> Scattered:
    """Documents are rows and words are columns."""
    chunks = read_chunks(file)
    first = next(chunks)
    sizes = OPENING.match(first.text)
    if sizes is None:
        raise InputError("expected the numbers of documents, words and entries, one a line")
    documents, words, count = map(int, sizes.groups())
    check_shape((documents, words))
    if count > MOST_ENTRIES:
        raise first.fault(sizes.start(3), f"the limit is {MOST_ENTRIES:,} entries")
    header = Header((documents, words), count, ("row", "column", "value"), "general")
    return read_entries(header, chain([first.after(sizes.end())], chunks))
