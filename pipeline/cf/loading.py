"""Reading a source of ratings into shards."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ritz.pipeline.cf.sources import batches_of
from ritz.pipeline.session import Session
from ritz.storage.errors import InputError
from ritz.storage.matrices.ingest import Resources
from ritz.storage.models.ids import Ids
from ritz.storage.models.sharding import Numbered, shard_ratings
from ritz.storage.parts import Workshop
from ritz.storage.readers.ratings.columns import Reading
from ritz.storage.scratch import Scratch
from ritz.tasks.execution.memory import return_freed_memory

logger = logging.getLogger("ritz")


def load(
    session: Session,
    source: Any,
    reading: Reading,
    implicit: bool,
    known: tuple[Ids, Ids] | None = None,
    lasting: bool = False,
) -> Numbered:
    """Ratings stay in memory if they are few enough, and no worker must read them.

    known: the ids of a model that the ratings are added to.
    lasting: whether ratings in scratch must outlast the session.
    """

    def place(size: int) -> Workshop | None:
        if known or not (session.workers or size > session.capacity // 6):
            return None
        workshop = Workshop(session.root)
        if not lasting:
            session.callback(workshop.close)
        return workshop

    # A matrix's rows and columns keep their numbers, unless nearly all of them are empty.
    is_matrix = hasattr(type(source), "nnz") and not hasattr(source, "row_labels")
    shape = source.shape if is_matrix and sum(source.shape) < 10 * source.nnz + 1000 else (0, 0)
    users, items = known or (Ids(np.arange(side)) for side in shape)
    reading = replace(reading, known=(users.arrow, items.arrow))
    with Scratch(session.root) as scratch:
        resources = Resources(session.capacity, session.threads, scratch)
        data = shard_ratings(
            batches_of(source, reading), (users, items), implicit, resources, place
        )
    if implicit and data.ratings.bounds[0] < 0:
        raise InputError(
            f"implicit feedback is counts, but one of them is {data.ratings.bounds[0]:g}; "
            "leave out the negative ones, or use implicit=False"
        )
    report_repeats(data.repeats, implicit)
    if data.ratings.workshop:
        pa.default_memory_pool().release_unused()
        return_freed_memory()
    return data


def report_repeats(count: int, summed: bool) -> None:
    if count:
        rule = "they are summed" if summed else "the latest of each pair counts"
        logger.warning("%s of the ratings repeat a user and item; %s.", f"{count:,}", rule)
