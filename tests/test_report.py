"""Reports, notebook views and the dashboard's convergence page, also in a real browser."""

import json
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest
import scipy.io
from browser import pixels_of, visit
from helpers import decaying, random_matrix, sparse_with_spectrum
from texts import topic_texts

import ritz
from ritz.tasks.execution import events

CLUSTER_FILE = Path(__file__).parents[1] / "dask-cluster.yaml"
MARKUP = ["<script>alert(1)</script>", "</text><img src=x>", r"$\bad$ & co", "_hidden", "体育", "x"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    texts = [f"{text} <b>{row % 6}" for row, text in enumerate(topic_texts(120))]
    table = pd.DataFrame({"text": texts, "label": MARKUP * 20})
    path = tmp_path_factory.mktemp("report") / "<i>.zarr"
    ritz.LSA(8, tokenizer=str.split).fit(table, out=path)
    return path


def test_users_text_shows_as_text_on_a_page_that_needs_nothing_else(model, tmp_path):
    ritz.report(model, tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert not {"script", "img", "i", "link"} & set(page.tags) and page.tags.count("svg") == 3
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for shown in (*MARKUP, "<b>0", "<i>.zarr", "peak memory", "seconds", "entropy"):
        assert shown in page.text
    with pytest.raises(FileExistsError):
        ritz.report(model, tmp_path / "page.html")

    dom, pixels = visit((tmp_path / "page.html").as_uri(), tmp_path, 2200)
    assert "script" not in Page(dom).tags
    assert min(pixels_of(pixels, colour) for colour in ("1f77b4", "ff7f0e", "2ca02c")) > 300


def test_figures_show_the_results_own_numbers(model):
    matrix = sparse_with_spectrum(decaying(2000), 3000)
    result = ritz.svd(matrix, 10)
    figures = ritz.plot(result)
    values, energy = (axes.lines[0].get_ydata() for axes in figures["spectrum"].axes)
    np.testing.assert_allclose(values, decaying(10), rtol=1e-4)
    np.testing.assert_allclose(energy[-1], (decaying(10) ** 2).sum() / (matrix.data**2).sum(), 1e-4)
    assert figures["convergence"].axes[0].lines[0].get_xdata()[-1] == result.report.passes

    lsa = ritz.open(model, tokenizer=str.split)
    figures = ritz.plot(lsa)
    points = figures["documents"].axes[3].collections[0].get_offsets()
    np.testing.assert_allclose(np.sort(points, 0), np.sort(lsa.document_vectors[:, 3:5], 0))
    assert figures["precision and recall"].axes[0].lines[0].get_ydata().min() > 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda path: ritz.ingest(np.zeros((3, 2)), path),
        lambda path: ritz.svd(np.zeros((3, 2)), 2, out=path),
        lambda path: ritz.svd(random_matrix(300, 200), 4, method="randomized", out=path),
        lambda path: ritz.GHA(2).partial_fit(random_matrix(300, 20)).save(path),
        lambda path: ritz.LSA().fit(["lone"], out=path),
        lambda path: ritz.LSA().fit(topic_texts(4), out=path),
    ],
)
def test_every_kind_has_a_report_and_a_notebook_view(make, call):
    make("a.zarr")
    assert call("report a.zarr -o a.html")[0] == 0
    assert "peak memory" in Page(Path("a.html").read_text("utf-8")).text
    assert Page(ritz.open("a.zarr")._repr_html_()).tags.count("tr") > 2


def test_a_recommenders_figures(tmp_path):
    rng = np.random.default_rng(0)
    tastes = np.outer(rng.choice([-1, 1], 80), np.arange(30) % 2 * 2 - 1)
    users, items = np.nonzero(rng.random(tastes.shape) < 0.5)
    ratings = pd.DataFrame({"user": users, "item": items, "rating": 3 + tastes[users, items]})
    films = pd.DataFrame({"item": range(30), "title": "<b>$x$", "genres": MARKUP[:2] * 15})
    model = ritz.Recommender(4).fit(ratings, items=films, holdout=0.2, out=tmp_path / "a.zarr")
    figures = ritz.plot(model)
    held_out = figures["learning curve"].axes[0].lines[1].get_ydata()
    assert held_out[-1] == pytest.approx(model.report["holdout"]["rmse"], abs=0.02)
    errors = [bar.get_width() for bar in figures["methods compared"].axes[0].patches]
    assert errors[0] > 0.9 and errors[4] < 0.3  # Item means, and the model's own method.
    assert np.abs(figures["items"].axes[0].collections[0].get_offsets()[:, 0]).min() > 0.3
    ritz.report(tmp_path / "a.zarr", tmp_path / "a.html")
    page = Page((tmp_path / "a.html").read_text("utf-8"))
    assert "<b>$x$" in page.text and MARKUP[0] in page.text and "script" not in page.tags


def test_exported_coordinates_keep_labels_as_text(tmp_path):
    labels, matrix = ["=1+1", "@x", "plain", "-2"], np.diag([4.0, 3, 2, 1])
    stored = ritz.ingest(matrix, tmp_path / "a.zarr", row_labels=labels)
    ritz.export(ritz.svd(stored, 2), tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert table["label"].tolist() == ["'=1+1", "'@x", "plain", "'-2"]
    np.testing.assert_allclose(table[["0", "1"]], matrix[:, :2], atol=1e-6)
    model = ritz.LSA().fit(dict(zip(labels, topic_texts(4), strict=True)))
    ritz.export(model, tmp_path / "b.csv")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "b.csv").iloc[:, 2:], model.document_vectors, atol=1e-6
    )


def test_convergence_is_watched_during_a_run(tmp_path, monkeypatch, call):
    scipy.io.mmwrite("a.mtx", sparse_with_spectrum(decaying(5000), 8000))
    Path("workflow.yaml").write_text("stages: {cells: {task: svd, input: a.mtx, k: 40}}")
    fetch, seen = build_opener(ProxyHandler({})).open, []
    record = events.record

    def record_and_look(job, step, **figures):
        record(job, step, **figures)
        seen.append(step)
        if len(seen) == 3:  # The run waits here, while its page is looked at.
            address = urljoin(events.active_client().dashboard_link, "convergence")
            looks["page"] = visit(address, tmp_path)
            looks["curves"] = json.load(fetch(f"{address}/residual.json"))

    looks = {}
    monkeypatch.setattr(events, "record", record_and_look)
    line = f"run workflow.yaml --cluster {CLUSTER_FILE} --memory 1GB --performance-report dask.html"
    assert call(line)[0] == 0
    assert (looks["curves"]["job"], looks["curves"]["steps"]) == (["cells"], [seen[:3]])
    assert pixels_of(looks["page"][1], "2a6fbb") > 300
    assert "cells-gram" in Path("dask.html").read_text("utf-8")
