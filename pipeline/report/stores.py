"""`ritz.report` and `ritz.plot`: what there is to show of a store of each kind."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import dask.config

from ritz.pipeline.kinds import kind_of
from ritz.pipeline.report.page import Exhibit, Section, render, render_section
from ritz.pipeline.stores import info
from ritz.storage.errors import InputError
from ritz.storage.folders import Location, folder_at
from ritz.storage.store import open_store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MODULES = {
    "Matrix": "matrices",
    "SVD": "spectra",
    "GHA": "spectra",
    "LSA": "text",
    "Recommender": "ratings",
}
_UNSHOWN = ("path", "kind", "version", "s", "shares", "history")


def report(store: Location, path: Location = "report.html", *, overwrite: bool = False) -> None:
    """Write a store's settings, figures and tables as one HTML page that works offline."""
    target = folder_at(path)
    if target.names():
        raise IsADirectoryError(f"{target} is a folder; name the page, like report.html")
    if target.parent.has(target.name) and not overwrite:
        raise FileExistsError(f"{target} exists; pass --overwrite (overwrite=True) to replace it")
    section = store_section(store)
    target.parent.write(target.name, render("", {section.title: render_section(section)}))


def plot(source: Any) -> dict[str, "Figure"]:
    """The report's figures, by name, for a result, a model or the path of a store."""
    found = _exhibits(_inspected(source) if isinstance(source, str | os.PathLike) else source)
    return {one.name: one.content for one in found if not isinstance(one.content, list)}


def store_section(store: Any) -> Section:
    facts = info(store)
    shown = {name: value for name, value in facts.items() if name not in _UNSHOWN}
    exhibits = _exhibits(_inspected(facts["path"]))
    return Section(folder_at(facts["path"]).name, facts["kind"], shown, exhibits)


def _inspected(path: Location) -> Any:
    store = open_store(path)
    kind = kind_of(store)
    return getattr(kind, "inspect", kind.open)(store)


def _exhibits(shown: Any) -> list[Exhibit]:
    from ritz.pipeline.report.drawing import styled

    names = [kind.__name__ for kind in type(shown).__mro__ if kind.__name__ in _MODULES]
    if not names:
        raise InputError(
            f"there are no plots of a {type(shown).__name__}; give a result or a model"
        )
    with styled(), dask.config.set(scheduler="threads"):  # Small work, not worth sending out.
        return list(import_module(f"ritz.pipeline.report.{_MODULES[names[0]]}").exhibits(shown))
