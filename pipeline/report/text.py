"""The exhibits of an LSA model."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ritz.pipeline.lsa.geometry import MEASURES
from ritz.pipeline.lsa.model import LSA
from ritz.pipeline.report.drawing import COLOURS, blank_figure, panels, sample, scatter_by_label
from ritz.pipeline.report.page import Exhibit
from ritz.storage.errors import UnknownWordsWarning
from ritz.storage.sources import Array

_LABELS = 4
_RECALLS = np.linspace(0.02, 1, 50)


def exhibits(model: LSA) -> Iterator[Exhibit]:
    yield _concepts(model)
    rows, collection = sample(len(model)), model._collection
    shown, own = list(collection.ids.at(rows)), collection.texts_at("labels", rows)
    if model.k > 1:
        yield _documents(model, shown, own)
    common = [label for label, count in Counter(own).most_common() if label and count > 1]
    seeds = {label: model.typical_terms(label, 4) for label in common[:_LABELS] if common[1:]}
    if not (seeds := {label: terms for label, terms in seeds.items() if terms}):
        yield Exhibit("precision and recall", "These need documents with two or more labels.", [])
        return
    listed = [{"label": label, "seeds": terms} for label, terms in seeds.items()]
    yield Exhibit("seeds", "The terms that best mark the commonest labels, as used below.", listed)
    with warnings.catch_warnings(action="ignore", category=UnknownWordsWarning):
        yield _precision_and_recall(model, seeds, dict(zip(shown, own, strict=True)))
        yield _word_lists(model, seeds)


def _concepts(model: LSA) -> Exhibit:
    values, rows = model.s, []
    for concept, terms in model.concepts(10).groupby("concept"):
        towards, against = (terms["term"][terms["weight"] * sign > 0].tolist() for sign in (1, -1))
        rows.append(
            {
                "concept": concept,
                "σ": float(values[concept]),
                "positive": towards,
                "negative": against,
            }
        )
    return Exhibit("concepts", "The ten heaviest terms of each, by sign.", rows)


def _documents(model: LSA, ids: list[Any], labels: list[str]) -> Exhibit:
    points = model.coordinates(ids)[:, :5].T
    figure = blank_figure(5.6 if len(points) > 3 else 3.4)
    pairs = [(at - 1, at) for at in range(1, len(points))]
    grid = figure.subplots(1 + (len(pairs) > 2), min(len(pairs), 2), squeeze=False).ravel()
    clouds = []
    for axes, (x, y) in zip(grid, pairs, strict=False):
        axes.set(xlabel=f"concept {x}", ylabel=f"concept {y}")
        clouds.append((axes, points[x], points[y]))
    for axes in grid[len(pairs) :]:
        axes.remove()
    scatter_by_label(figure, clouds, labels)
    which = "All" if len(ids) == len(model) else f"A sample of {len(ids):,} of the"
    return Exhibit("documents", f"{which} {len(model):,}, on the first concepts.", figure)


def _precision_and_recall(
    model: LSA, seeds: dict[str, list[str]], label_of: dict[Any, str]
) -> Exhibit:
    figure, (axes,) = panels()
    ways: dict[str, Any] = {
        f"latent, {name}": {"mode": "latent", "measure": name} for name in MEASURES
    }
    queries = {label: " ".join(terms) for label, terms in seeds.items()}
    sizes, ids = Counter(label_of.values()), list(label_of)
    for name, way in (ways | {"BM25": {"mode": "lexical"}, "blend": {}}).items():
        hits, curves = model.search(sorted({*queries.values()}), len(ids), ids=ids, **way), []
        for label, query in queries.items():
            labels = hits["id"][hits["query"] == query].map(label_of).to_numpy()
            curves.append(_interpolated(labels == label, sizes[label]))
        axes.plot(_RECALLS, np.mean(curves, axis=0), label=name)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    figure.legend(loc="outside right upper")
    caption = "Searching for a label's seeds, with its documents as the relevant ones."
    return Exhibit("precision and recall", caption, figure)


def _interpolated(relevant: Array, total: int) -> Array:
    ranks = np.flatnonzero(relevant) + 1
    precision = np.append(np.arange(1, len(ranks) + 1) / ranks, 0)
    best_from = np.maximum.accumulate(precision[::-1])[::-1]
    curve: Array = best_from[np.minimum(np.ceil(_RECALLS * total).astype(int) - 1, len(ranks))]
    return curve


def _word_lists(model: LSA, seeds: dict[str, list[str]]) -> Exhibit:
    ks = sorted({max(model.k * share // 8, 1) for share in (1, 2, 4, 8)})
    scored = pd.concat(
        model.evaluate_expansion(terms, label, k=ks) for label, terms in seeds.items()
    )
    means = scored.groupby(["measure", "weighted", "k"]).mean()
    figure, row = panels(3)
    for axes, score in zip(row, ("precision", "recall", "f"), strict=True):
        for colour, measure in zip(COLOURS, MEASURES, strict=False):
            for weighted, style, name in ((True, "o-", measure), (False, ".--", "unweighted")):
                line = means[score][measure, weighted]
                axes.plot(line.index, line, style, color=colour, markersize=4, label=name)
        axes.set(title=score.replace("f", "F₁"), xlabel="concepts", xticks=ks, ylim=(0, None))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside right upper")
    caption = "Of 200 terms from the seeds, each taken as a classifier for the label."
    return Exhibit("word lists", caption, figure)
