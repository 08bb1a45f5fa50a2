"""Documents held by a file, a folder or an archive."""

from collections.abc import Iterator

from ritz.storage.readers.blocks import naming
from ritz.storage.readers.charsets import read_text
from ritz.storage.readers.document_columns import Documents, Options, table_documents
from ritz.storage.readers.locations import Location, opened
from ritz.storage.readers.records import json_table


def path_documents(location: Location, options: Options) -> Iterator[Documents]:
    with naming(location.name), opened(location) as file:
        yield from table_documents(json_table(read_text(file, options.encoding)), options)
