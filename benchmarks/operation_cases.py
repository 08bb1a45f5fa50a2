"""The operations that operations.py times. Each group makes its data, at a scale, in a folder."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import anndata
import corpora
import numpy as np
import pandas as pd
import peers
import scipy.io
import scipy.sparse as sp
import zarr
from matplotlib.figure import Figure
from scipy.sparse.linalg import svds
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer

import ritz


@dataclass
class Operation:
    name: str
    run: Callable
    command: str = ""
    peers: dict = field(default_factory=dict)
    """Other libraries doing the same job."""
    limits: dict = field(default_factory=dict)
    """A bare part of the job, where no library does the whole of it."""
    on_workers: bool = False


def flush(path):
    """ritz's output is on the disk when it returns, so a peer's must be too."""
    for file in [path, *path.rglob("*")]:
        descriptor = os.open(file, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def dump_svmlight(path, matrix):
    dump_svmlight_file(matrix, np.zeros(matrix.shape[0]), str(path), zero_based=False)


def matrices(scale, folder):
    """2 million non-zeros"""
    matrix = corpora.topic_corpus(int(30_000 * scale), 20_000, 75).astype(float)
    stored = ritz.ingest(matrix, folder / "a.zarr")
    yield from files(matrix, stored, folder)
    yield from solvers(matrix, stored, folder)


def files(matrix, stored, folder):
    fresh = (folder / f"{number}.zarr" for number in count())  # Deleting is not the job.

    def to_zarr(read, path=None):
        """AnnData's layout with its quickest settings, which has no checksums."""
        group = zarr.open_group(path := path or next(fresh))
        quick = {"compressors": None, "chunks": (2**19,)}
        anndata.io.write_elem(group, "X", sp.csr_array(read()), dataset_kwargs=quick)
        flush(path)
        return group["X"]

    def ingest(name, source, reader, read):
        command = f"ingest {source} -o {next(fresh)}" if isinstance(source, Path) else ""
        run, peer = lambda: ritz.ingest(source, next(fresh)), partial(to_zarr, read)
        return Operation(f"ingest {name}", run, command, {f"{reader}AnnData": peer})

    def from_zarr():
        return anndata.io.read_elem(theirs)

    def rewrite(write, path):
        write(path, from_zarr())
        flush(path)

    theirs = to_zarr(lambda: matrix)
    yield ingest("an array", matrix, "", lambda: matrix)
    for suffix, library, read, write in (
        ("mtx", "SciPy", scipy.io.mmread, scipy.io.mmwrite),
        ("svm", "scikit-learn", lambda path: load_svmlight_file(path)[0], dump_svmlight),
        ("npz", "SciPy", sp.load_npz, partial(sp.save_npz, compressed=False)),
    ):
        ritz.export(stored, file := folder / f"a.{suffix}")
        yield ingest(f".{suffix}", file, f"{library}, ", partial(read, file))
        yield Operation(
            f"export .{suffix}",
            partial(ritz.export, stored.path, file, overwrite=True),
            f"export {stored.path} -o {file} --overwrite",
            {f"AnnData, {library}": partial(rewrite, write, folder / f"copy.{suffix}")},
        )
    anndata.AnnData(matrix).write_h5ad(file := folder / "a.h5ad")
    yield ingest(".h5ad", file, "", lambda: anndata.read_h5ad(file).X)
    yield Operation("to_scipy", stored.to_scipy, "", {"AnnData": from_zarr})

    growing = ritz.ingest(matrix, next(fresh))
    sp.save_npz(rows := folder / "rows.npz", matrix[: matrix.shape[0] // 100])
    yield Operation(
        "append 1%",
        partial(growing.append, rows),
        f"append {growing.path} {rows}",
        limits={"ingesting those rows": lambda: ritz.ingest(rows, next(fresh))},
    )

    def read_files():
        return [file.read_bytes() for file in Path(stored.path).rglob("*") if file.is_file()]

    verify, reading = partial(ritz.verify, stored.path), {"reading the files": read_files}
    yield Operation("verify", verify, f"verify {stored.path}", limits=reading)
    opening = {"Zarr": lambda: zarr.open_group(folder / "0.zarr", mode="r")["X/data"].shape}
    yield Operation("info", partial(ritz.info, stored.path), f"info {stored.path}", opening)


def solvers(matrix, stored, folder):
    result, single = folder / "svd.zarr", matrix.astype(np.float32)
    exact = {"float32 `svds`": peers.svds(matrix, 50, np.float32, "propack", 1e-2)}
    rough = {"scikit-learn": peers.scikit_learn(single, 50)}
    streaming = {"gensim": peers.gensim(matrix, 50)}
    for method, beside in (
        ("lanczos", exact),
        ("randomized", rough),
        ("gha", streaming),
        ("sampling", streaming),
    ):
        run = partial(ritz.svd, stored.path, 50, method=method, out=result, overwrite=True)
        command = f"svd {stored.path} -k 50 --method {method} -o {result} --overwrite"
        yield Operation(f"svd, {method}, k=50", run, command, beside, on_workers=True)
    yield Operation(
        "svd, power, k=10",
        partial(ritz.svd, stored, 10, method="power"),
        f"svd {stored.path} -k 10 --method power",
        limits={"Lanczos": partial(ritz.svd, stored, 10)},
        on_workers=True,
    )
    yield Operation(
        "PCA, k=50",
        partial(ritz.PCA(50).fit, matrix),
        f"svd {stored.path} -k 50 --center",
        {"float32 scikit-learn": partial(PCA(50, svd_solver="arpack", tol=1e-2).fit, single)},
        on_workers=True,
    )
    b, found = np.ones(matrix.shape[0]), ritz.svd(stored, 50)

    def least_squares():
        u, s, vt = svds(matrix, 50, tol=1e-5)
        return vt.T @ (u.T @ b / s)

    run = partial(ritz.lstsq, stored, b, 50)
    yield Operation("lstsq, k=50", run, "", {"`svds`": least_squares}, on_workers=True)
    product = {"SciPy": lambda: single @ found.vt.T}
    yield Operation("transform", partial(found.transform, matrix), "", product)
    found.save(result, overwrite=True)
    yield report(result)


def best(scores, n):
    return np.argpartition(scores, -min(n, scores.shape[-1]))[..., -n:].copy()


def texts(scale, folder):
    """30,000 documents"""
    counts = corpora.topic_corpus(int(30_000 * scale), 50_000, 120)
    words = np.array([f"word{number}" for number in range(counts.shape[1])], object)
    documents = [" ".join(words[row]) for row in np.split(counts.indices, counts.indptr[1:-1])]
    table = pd.DataFrame({"text": documents, "label": np.arange(len(documents)) % 4})
    path, query = folder / "lsa.zarr", " ".join(documents[0].split()[:3])

    def scikit_learn(read, file):
        weighted = TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(read(file)["text"])
        return svds(weighted, 100, tol=1e-2)

    lines = {"orient": "records", "lines": True}
    for suffix, write, read in (
        ("jsonl", partial(table.to_json, **lines), partial(pd.read_json, **lines)),
        ("csv", partial(table.to_csv, index=False), pd.read_csv),
        ("parquet", table.to_parquet, pd.read_parquet),
    ):
        write(file := folder / f"texts.{suffix}")
        fit = partial(ritz.LSA().fit, file, out=path, overwrite=True)
        peer = {"scikit-learn": partial(scikit_learn, read, file)}
        command = f"lsa fit {file} -o {path} --overwrite"
        yield Operation(f"lsa fit .{suffix}", fit, command, peer, on_workers=True)
    model = ritz.open(path) if path.exists() else fit()
    weigher = TfidfVectorizer(min_df=2).fit(documents[:30_000])
    terms = np.random.default_rng(0).random((len(weigher.vocabulary_), model.k), np.float32)
    np.save(kept := folder / "vectors.npy", vectors := np.array(model.document_vectors))

    def fold_in(given):
        return weigher.transform(given).astype(np.float32) @ terms

    def scan(vectors, queries, n=10):
        return best(fold_in(queries) @ vectors.T, n)

    peer = {"scikit-learn": partial(fold_in, documents)}
    yield Operation("lsa transform", partial(model.transform, documents), "", peer)
    yield Operation(
        "lsa open and search",
        lambda: ritz.open(path).search(query),
        f"lsa search {path} '{query}'",
        limits={"loading and scanning the vectors": lambda: scan(np.load(kept), [query])},
    )
    limit = {"a scan": partial(scan, vectors, [query])}
    yield Operation("lsa search", partial(model.search, query), limits=limit)
    limit, command = {"a scan": partial(scan, terms, [query])}, f"lsa expand {path} {query}"
    yield Operation("lsa expand", partial(model.expand, query), command, limits=limit)
    queries = dict(enumerate(documents[:100]))
    yield Operation(
        "lsa evaluate, 100 queries, 4 modes",
        partial(model.evaluate, queries, {id: [id] for id in queries}),
        limits={"a scan": partial(scan, vectors, documents[:100], 1000)},
    )
    yield report(path)
    table[: len(table) // 100].to_parquet(new := folder / "new.parquet")
    yield Operation(
        "lsa add 1%",
        lambda: ritz.open(path).add(new),
        f"lsa add {path} {new}",
        limits={"a new fit": partial(ritz.LSA().fit, file)},
        on_workers=True,
    )


def ratings(scale, folder):
    """500,000 ratings"""
    users, items = corpora.topic_corpus(int(12_500 * scale), 5000, 50).nonzero()
    noise = np.random.default_rng(0).integers(2, size=len(users))
    table = pd.DataFrame(
        {"user": users, "item": items, "rating": 1 + users % 3 + items % 2 + noise}
    )
    path, file, new = folder / "cf.zarr", folder / "test.csv", table[: len(table) // 100]
    table.to_csv(source := folder / "ratings.csv", index=False)
    new.assign(item=new["item"] + 1).to_csv(file, index=False)
    reading = {"`read_csv`": partial(pd.read_csv, source)}
    for method in ("sgd", "gibbs"):
        fit = partial(
            ritz.Recommender(method=method, epochs=10).fit, source, out=path, overwrite=True
        )
        command = f"cf fit {source} --method {method} --epochs 10 -o {path} --overwrite"
        name = f"cf fit .csv, {method}, 10 epochs"
        yield Operation(name, fit, command, limits=reading, on_workers=True)
    model = ritz.open(path) if path.exists() else fit()
    left, right = model.user_factors, model.item_factors
    known_users, known_items = (pd.Index(ids.astype(int)) for ids in (model.users, model.items))
    np.savez(kept := folder / "factors.npz", left=left, right=right)

    def predict(users, items):
        rows, columns = known_users.get_indexer(users), known_items.get_indexer(items)
        return np.einsum("ij,ij->i", left[rows], right[columns])

    def evaluate():
        held = pd.read_csv(file)
        return np.std(predict(held["user"], held["item"]) - held["rating"])

    def top_ten():
        return [best(some @ right.T, 10) for some in np.array_split(left, 50)]

    def first_top_ten():
        with np.load(kept) as factors:
            return best(factors["right"] @ factors["left"][0], 10)

    yield Operation(
        "cf predict",
        partial(model.predict, users, items),
        f"cf predict {path} {source}",
        {"pandas, NumPy": partial(predict, users, items)},
    )
    command = f"cf recommend {path}"
    yield Operation("cf recommend, everyone", model.recommend, command, {"NumPy": top_ten})
    yield Operation(
        "cf open and recommend",
        lambda: ritz.open(path).recommend(0),
        f"cf recommend {path} 0",
        limits={"loading and scanning the factors": first_top_ten},
    )
    run, command = partial(model.evaluate, file), f"cf evaluate {path} {file}"
    yield Operation("cf evaluate 1%", run, command, limits={"an RMSE in NumPy": evaluate})
    yield report(path)
    limit = {"a new fit": partial(ritz.Recommender(epochs=10).fit, source)}
    command = f"cf add {path} {file}"
    yield Operation("cf add 1%", lambda: ritz.open(path).add(file), command, limits=limit)


def report(store):
    def chart():
        figure = Figure(layout="constrained")
        figure.subplots().plot(np.arange(100))
        figure.savefig(store.with_name("chart.svg"))

    page = store.with_name("report.html")
    run = partial(ritz.report, store, page, overwrite=True)
    command = f"report {store} -o {page} --overwrite"
    return Operation(f"report of {store.stem}", run, command, limits={"one chart": chart})
