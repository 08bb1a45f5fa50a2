"""Keeping a saved GHA up to date from standard input, a file, or a store that grows."""

import shutil
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import fsspec

from ritz.pipeline import stores
from ritz.pipeline.gha import GHA
from ritz.pipeline.svd import refuse_replacing_input
from ritz.storage.errors import InputError
from ritz.storage.folders import Location, folder_at
from ritz.storage.matrices.matrix import names_store
from ritz.storage.readers.files.lines import CHUNK_BYTES
from ritz.storage.readers.matrices import svmlight
from ritz.storage.scratch import Scratch
from ritz.storage.sources import RowBlock
from ritz.storage.store import open_store

_FIRST_INDEX = "-"
"""The bookmark that says whether the stream's indices count from 0 or from 1."""


def stream(
    source: str,
    out: Location,
    *,
    resume: bool = False,
    follow: bool = False,
    every: float = 60,
    overwrite: bool = False,
    **settings: Any,
) -> GHA:
    """Learn from `source`, saving to `out` `every` so many seconds, and however it ends."""
    if not every >= 0:
        raise InputError(f"--every takes a number of seconds, not {every}")
    refuse_replacing_input(source, folder_at(out))
    gha = _learner(out, resume, overwrite, settings)
    is_store = source != "-" and stores.existing_matrix(source) is not None
    if follow and not is_store:
        raise InputError("--follow is for a stored matrix that rows are appended to")
    saved = gha.n_samples_seen_

    def save() -> None:
        nonlocal saved
        if gha.n_samples_seen_ > saved:
            gha.save(out, overwrite)
            saved = gha.n_samples_seen_

    try:
        if source == "-":
            for _ in _learn_piped(gha, sys.stdin.buffer, every):
                save()
        elif is_store:
            gha.catch_up(source)
            while follow:
                save()
                time.sleep(every)
                gha.catch_up(source)
        else:
            gha.partial_fit(source)
    finally:
        save()
    if not gha.n_samples_seen_:
        raise InputError("the input has no rows")
    return gha


def _learner(out: Location, resume: bool, overwrite: bool, settings: dict[str, Any]) -> GHA:
    target = folder_at(out)
    if not (resume and target.exists()):
        if "k" not in settings:
            raise InputError("give -k, the number of components")
        # Found out now, and not at the first save.
        if target.exists() and not (overwrite and names_store(out)):
            raise FileExistsError(
                f"{target} exists; if it is a ritz store, pass --resume to go on from it, or "
                "--overwrite to replace it"
            )
        return GHA(**settings)
    store = open_store(out)
    if store.kind != "gha":
        raise InputError(f"{target} is of the kind {store.kind!r}; only a GHA can be resumed")
    gha = GHA.open(store, settings.pop("memory", None), settings.pop("scratch", None))
    for name, value in settings.items():
        if value != getattr(gha, name):
            raise InputError(f"{target} has {name}={getattr(gha, name)}; resuming cannot change it")
    return gha


def _learn_piped(gha: GHA, pipe: Any, every: float) -> Iterator[None]:
    """Yield whenever it is time to save."""
    pieces = iter(partial(pipe.read1, CHUNK_BYTES), b"")
    opening = b""
    for piece in pieces:
        opening += piece
        if svmlight.opens(opening) or len(opening) >= CHUNK_BYTES:
            break
    if not svmlight.opens(opening):
        _learn_whole(gha, opening, pipe)
        return
    blocks = svmlight.read_stream(chain([opening], pieces))
    for first in blocks:
        _learn_numbered(gha, _for_a_while(first, blocks, every))
        yield


def _for_a_while(first: RowBlock, rest: Iterator[RowBlock], seconds: float) -> Iterator[RowBlock]:
    deadline = time.monotonic() + seconds
    yield first
    while time.monotonic() < deadline and (block := next(rest, None)):
        yield block


def _learn_numbered(gha: GHA, blocks: Iterator[RowBlock]) -> None:
    """As in a file, indices count from 1 unless a 0 occurs. Here that may be at any time."""

    def watched() -> Iterator[RowBlock]:
        for block in blocks:
            if not block.columns.all():
                gha.bookmarks[_FIRST_INDEX] = 0
            yield block

    gha.pad_columns(gha.bookmarks.setdefault(_FIRST_INDEX, 1), 0)
    try:
        gha.partial_fit(watched())
    finally:
        gha.pad_columns(-gha.bookmarks[_FIRST_INDEX], 0)


def _learn_whole(gha: GHA, opening: bytes, pipe: BinaryIO) -> None:
    """The other formats declare their size, so they end, and can be read as a file."""
    if not opening.strip():
        return
    with Scratch(stores.scratch_root(gha.scratch, None)) as scratch:
        path = f"{scratch.folder}/standard input"
        with fsspec.open(path, "wb") as file:
            file.write(opening)
            shutil.copyfileobj(pipe, file)
        gha.partial_fit(path)
