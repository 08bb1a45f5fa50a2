"""The manual's examples run, and its links lead somewhere."""

import json
import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from helpers import random_matrix
from texts import topic_texts

import ritz

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MATRIX = abs(random_matrix(300, 150, 0.2))


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def files(tmp_path, monkeypatch):
    """What the examples take for granted, but for one small worker in place of a cluster."""
    monkeypatch.chdir(tmp_path)
    for name in ("a", "matrix", "counts", "new"):
        scipy.io.mmwrite(f"{name}.mtx", MATRIX)
    words = ["child safety bmw audi", "goal league"]
    with open("articles.jsonl", "w") as file:
        for row, text in enumerate(topic_texts(60)):
            label = "autos" if row % 2 == 0 else "sport"
            print(json.dumps({"text": f"{text} {words[row % 2]}", "label": label}), file=file)
    Path("queries.tsv").write_text("id\ttext\nq\tgoal\n")
    Path("qrels").write_text("q 0 1 1\n")
    user, item = MATRIX[:50, :30].nonzero()
    ratings = pd.DataFrame({"user": user, "item": item, "rating": 1 + (user + item) % 5})
    for name in ("ratings", "pairs", "test", "today"):
        ratings.to_csv(f"{name}.csv", index=False)
    Path("movies.csv").write_text("item,title,genres\n1,One,Drama\n")
    genes = pd.DataFrame({"highly_variable": np.arange(150) < 99}, [f"g{n}" for n in range(150)])
    cells = pd.DataFrame(index=[f"c{n}" for n in range(300)])
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(MATRIX, cells, genes, layers={"counts": MATRIX}).write_h5ad("cells.h5ad")
    Path("workflow.yaml").write_text(blocks(ROOT / "docs/workflows.md", "yaml")[0])
    Path("dask-cluster.yaml").write_text("class: LocalCluster\nkwargs: {processes: false}")


def provide(example):
    """Make the stores that an example reads but does not write."""
    if (
        re.search(r"(^|[ \"])a\.zarr", example)
        and "ingest" not in example
        and not Path("a.zarr").exists()
    ):
        ritz.ingest(MATRIX, "a.zarr")
    if re.search("(warm-start |open_group..)svd.zarr", example):
        ritz.svd(MATRIX, 5, out="svd.zarr", overwrite=True)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, files):
    names = {"ritz": ritz, "matrix": MATRIX, "source": MATRIX if page.stem == "files" else ["x y"]}
    for example in blocks(page, "python"):
        provide(example)
        exec(compile(example, page.name, "exec"), names)


def commands(page):
    """Those that end by themselves, and have no place to be filled in."""
    lines = (line.split("#")[0] for block in blocks(page, "sh") for line in block.splitlines())
    unfit = "FILE|STORE|tcp://|--follow"
    return [line[5:] for line in lines if line.startswith("ritz ") and not re.search(unfit, line)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page)], ids=lambda page: page.name
)
def test_commands_run(page, files, call):
    for line in commands(page):
        provide(line)
        if page.stem == "workflows":  # Hundreds of epochs on a cluster would take long.
            line = line.replace("--cluster dask-cluster.yaml", "")
        status, _, messages = call(line)
        assert status == 0, (line, messages)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
