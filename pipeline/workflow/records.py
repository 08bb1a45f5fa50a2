"""What a workflow remembers of each stage: to skip it, and to know which outputs are its own."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

import dask.base
from crc32c import crc32c

from ritz.pipeline.workflow.stages import Stage
from ritz.storage.errors import StoreError
from ritz.storage.folders import Folder, folder_at
from ritz.storage.readers.files.locations import locate
from ritz.storage.store import ROOT, digest, read_header

_STAMPS = ("size", "mtime", "created", "ino", "ETag", "LastModified", "updated", "Last-Modified")


@dataclass
class Record:
    fingerprint: str = ""
    """Of the settings and the inputs' contents."""
    contents: dict[str, str] = field(default_factory=dict)
    """The inputs' digests by their stamps, so that unchanged files are not read again."""
    output: str | None = None
    writing: bool = False
    """While true, whatever stands at the output is the workflow's."""
    figures: dict[str, Any] = field(default_factory=dict)
    section: str | None = None
    """The stage's part of the report."""

    @classmethod
    def of(cls, stage: Stage) -> "Record":
        with suppress(FileNotFoundError, ValueError, TypeError):
            return cls(**json.loads(_folder(stage).read(f"{stage.output.name}.json")))
        return cls()

    def save(self, stage: Stage) -> None:
        _folder(stage).write(f"{stage.output.name}.json", json.dumps(asdict(self)).encode())

    def owns(self, stage: Stage) -> bool:
        """Whether replacing the output would lose nothing but the workflow's own work."""
        return self.writing or output_identity(stage) in (None, self.output)

    def renewed(self, stage: Stage, options: dict[str, Any]) -> "Record":
        """A record of the inputs as they are now."""
        contents, described = {}, dict(options)
        for key in stage.files:
            if isinstance(options[key], str | os.PathLike):
                stamp = _stamp(options[key])
                contents[stamp] = self.contents.get(stamp) or _content(options[key]) or stamp
                described[key] = contents[stamp]
        settings = dask.base.tokenize(version("ritz"), stage.task, sorted(described.items()))
        return Record(settings, contents)

    def is_current(self, stage: Stage, now: "Record") -> bool:
        unchanged = self.fingerprint == now.fingerprint and not self.writing
        return unchanged and self.output is not None and output_identity(stage) == self.output


def output_identity(stage: Stage) -> str | None:
    target = stage.output
    if target.parent.has(target.name):
        return digest(crc32c(target.parent.read(target.name)))
    return _store_identity(target) or ("something else" if target.names() else None)


def _folder(stage: Stage) -> Folder:
    return stage.output.parent / ".workflow"


def _store_identity(folder: Folder) -> str | None:
    with suppress(StoreError):
        if folder.has(ROOT) and (header := read_header(folder)):
            return digest(header)
    return None


def _listing(path: Any) -> dict[str, dict[str, Any]]:
    """Each file by its name within `path`. Hidden ones are never read as input."""
    files, root, _, is_folder = locate(path)
    if not is_folder:
        return {"": files.info(root)}
    found = (
        (name.removeprefix(root), about) for name, about in files.find(root, detail=True).items()
    )
    return {name: about for name, about in sorted(found) if "/." not in name}


def _stamp(path: Any) -> str:
    may_be_store = not os.fspath(path).startswith("http") or os.fspath(path).endswith(".zarr")
    if may_be_store and (identity := _store_identity(folder_at(path))):
        return identity
    listing = _listing(path)
    return digest(
        [(name, [str(about.get(key)) for key in _STAMPS]) for name, about in listing.items()]
    )


def _content(path: Any) -> str | None:
    """None where the stamp says it all, or reading would cost a download."""
    if "://" in os.fspath(path) or _store_identity(folder_at(path)):
        return None
    sums = []
    for name, about in _listing(path).items():
        checksum = 0
        with open(about["name"], "rb") as file:
            while block := file.read(2**20):
                checksum = crc32c(block, checksum)
            sums.append((name, file.tell(), checksum))
    return digest(sums)
