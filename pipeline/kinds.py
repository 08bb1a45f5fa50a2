"""The kinds of store, and the class that opens each."""

from importlib import import_module
from typing import Any, Protocol

from ritz.storage.errors import StoreError
from ritz.storage.store import Store

_CLASSES = {
    "matrix": "ritz.storage.matrices.matrix:StoredMatrix",
    "svd": "ritz.pipeline.result:SVD",
    "lsa": "ritz.pipeline.lsa.model:LSA",
    "recommender": "ritz.pipeline.cf.model:Recommender",
    "gha": "ritz.pipeline.gha:GHA",
}


class Kind(Protocol):
    def open(self, store: Store) -> Any:
        """What `ritz.open` returns. Any further parameters are its options."""

    def describe(self, store: Store) -> dict[str, Any]:
        """Plain values for `ritz.info`."""

    def arrays(self, stored: Any) -> dict[str, Any]:
        """The arrays, lists of labels or Nones to export, from a `Store` or an instance."""


def kind_of(store: Store) -> Kind:
    if store.kind not in _CLASSES:
        raise StoreError(f"{store.folder} is of the kind {store.kind!r}; upgrade ritz to open it")
    module, name = _CLASSES[store.kind].split(":")
    kind: Kind = getattr(import_module(module), name)
    return kind
