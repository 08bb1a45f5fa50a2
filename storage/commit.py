"""Publishing a store whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from ritz.storage.errors import InputError, StoreError
from ritz.storage.folders import Folder, RemoteFolder, sync_path
from ritz.storage.locks import try_lock
from ritz.storage.store import ROOT, read_header, staging_folder


@contextmanager
def committing(target: Folder, overwrite: bool) -> Iterator[Folder]:
    """Yield a folder to write a store in. It becomes `target` if the block succeeds."""
    target = target.resolved()
    if isinstance(target, RemoteFolder) and "://" not in target.parent.url:
        raise InputError(f"a store cannot take a whole bucket; name one, like {target}/a.zarr")
    staging = staging_folder(target)
    release = try_lock(target)
    if release is None:
        raise StoreError(f"another run is writing {target}; wait for it, or choose another output")
    try:
        _recover(staging, target)
        _check_free(target, overwrite)
        try:
            yield staging
            _check_free(target, overwrite)
            staging.sync()
        except BaseException:
            staging.remove()
            raise
        _publish(staging, target)
    finally:
        release()


def _check_free(target: Folder, overwrite: bool) -> None:
    is_file = target.parent.has(target.name)
    if not is_file and not target.names():
        return
    if is_file or not (target.has(ROOT) and read_header(target)):
        raise FileExistsError(
            f"{target} exists and is not a ritz store, so it is never replaced; "
            "choose another output"
        )
    if not overwrite:
        raise FileExistsError(f"{target} exists; pass --overwrite (overwrite=True) to replace it")


def _recover(staging: Folder, target: Folder) -> None:
    """Finish the publication that a dead writer began, or clear away what it had staged."""
    retired = not target.has(ROOT) if isinstance(target, RemoteFolder) else not target.exists()
    if retired and staging.has(ROOT):
        _publish(staging, target)
    staging.delete(ROOT)
    staging.remove()
    _retired_folder(target).remove()


def _publish(staging: Folder, target: Folder) -> None:
    if isinstance(staging, RemoteFolder) and isinstance(target, RemoteFolder):
        _copy_header_last(staging, target)
        return
    retired = _retired_folder(target)
    if target.exists():
        # On NFS, files that a reader holds open can keep an earlier one from being removed.
        os.makedirs(retired.url, exist_ok=True)
        os.rename(target.url, (retired / uuid.uuid4().hex).url)
    os.rename(staging.url, target.url)
    sync_path(target.parent.url)
    retired.remove()


def _copy_header_last(staging: RemoteFolder, target: RemoteFolder) -> None:
    """Object stores cannot rename. Readers use the staged store while the target has no header."""
    (files, source), (_, destination) = staging.locate(), target.locate()
    names = [path.removeprefix(f"{source}/") for path in files.find(source)]
    names.remove(ROOT)
    target.delete(ROOT)
    target.remove()
    files.copy([f"{source}/{name}" for name in names], [f"{destination}/{name}" for name in names])
    target.write(ROOT, staging.read(ROOT))
    staging.delete(ROOT)
    staging.remove()


def _retired_folder(target: Folder) -> Folder:
    return target.parent / f".{target.name}.retired"
