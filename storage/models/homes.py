"""Saving a model again to a store of its own, without losing what someone else saved there."""

from collections.abc import Iterator
from contextlib import contextmanager

from ritz.storage.commit import committing
from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder
from ritz.storage.store import Store, find_root, open_store, read_header


class Homes:
    """The stores that a model came from or was saved to, with their headers' checksums."""

    def __init__(self, store: Store | None = None) -> None:
        self._known = {store.folder.resolved(): store.header["checksum"]} if store else {}
        self.path = store.folder.url if store else None
        """The latest."""

    @contextmanager
    def saving(self, target: Folder, overwrite: bool) -> Iterator[Folder]:
        """Like `committing`, but an unchanged home needs no `overwrite`."""
        with committing(target, overwrite or target in self._known) as staging:
            root = None if overwrite else find_root(target)
            if root and (read_header(root) or {}).get("checksum") != self._known.get(target):
                raise StoreError(
                    f"{target} has changed since this model was opened or saved; open it again, "
                    "or pass overwrite=True to discard those changes"
                )
            yield staging
        self._known = self._known | {target: open_store(target.url).header["checksum"]}
        self.path = target.url
