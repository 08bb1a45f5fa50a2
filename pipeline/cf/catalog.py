"""Items' titles and genres, and the few numbers that the genres come down to."""

import logging
from typing import Any

import numpy as np

from ritz.storage.errors import InputError
from ritz.storage.models.bundles import Bundle
from ritz.storage.models.ids import Ids
from ritz.storage.plain import Strings
from ritz.storage.sources import Array

logger = logging.getLogger("ritz")

_CONCEPTS = 20


def make_catalog(source: Any, encoding: str | None) -> Bundle:
    """Of an item's rows, the last counts."""
    from ritz.storage.readers.ratings.catalogs import read_catalog

    listed = read_catalog(source, encoding)
    ids, numbers = Ids.from_arrow(listed.ids).numbered()
    last = np.zeros(len(ids), np.intp)
    np.maximum.at(last, numbers, np.arange(len(numbers)))
    titles, genres = listed.titles.take(last), listed.genres.take(last)
    texts = {"titles": Strings.from_arrow(titles), "genres": Strings.from_arrow(genres)}
    return Bundle.of(None, ids=ids.stored, traits=_concepts(genres), **texts)


def traits_of(catalog: Bundle | None, items: Ids, required: bool = False) -> Array:
    """Zeros for an item that is not listed."""
    if catalog is None:
        return np.zeros((len(items), 0), np.float32)
    rows = (listed := catalog.ids("ids")).find(items)
    example = items.at(np.array([rows.argmin()])).item() if required else None
    if required and rows.max() < 0:
        raise InputError(
            f"`items` lists none of the rated items, such as {example!r}; check its ids"
        )
    if required and (rows < 0).mean() > 0.1:
        logger.warning(
            "`items` lacks %d of the rated items, such as %r.", (rows < 0).sum(), example
        )
    traits: Array = catalog.array("traits", "f4", len(listed), None)[rows] * (rows[:, None] >= 0)
    return traits


def _concepts(genres: Any) -> Array:
    """The items' coordinates in the singular space of the items x genres matrix."""
    import pyarrow.compute as pc
    import scipy.sparse

    from ritz.pipeline.svd import svd

    lists = pc.split_pattern(genres, "|")
    named = pc.not_equal(lists.flatten(), "")
    if not pc.any(named).as_py():
        return np.zeros((len(genres), 0), np.float32)
    names, columns = Ids.from_arrow(lists.flatten().filter(named)).numbered()
    rows = pc.list_parent_indices(lists).filter(named).to_numpy()
    ones = np.ones(len(rows), np.float32)
    matrix = scipy.sparse.csr_array((ones, (rows, columns)), (len(genres), len(names)))
    u, s, _ = svd(matrix, min(_CONCEPTS, *matrix.shape), tol=1e-2)
    return np.asarray(u * s, np.float32)
