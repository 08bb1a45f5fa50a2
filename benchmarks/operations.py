"""Time every public operation at three sizes, through each interface, beside a peer or a limit.

    python benchmarks/operations.py [matrices texts ratings]

All data is generated. Python is timed at each size; the command line, a cluster of two workers and
the peer at the middle one. It fails if ten times the input takes over twenty times as long.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import corpora
import dask
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from measuring import alternate, local_cluster, print_table, ratio, run_ritz, timed, verdict
from scipy.sparse.linalg import svds
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer

import ritz

SCALES = (0.01, 1, 10)


@dataclass
class Operation:
    name: str
    run: Callable
    command: str = ""
    peer: str = ""
    peer_run: Callable | None = None
    on_workers: bool = False


def matrices(scale, folder):
    """2 million non-zeros"""
    matrix = corpora.topic_corpus(int(30_000 * scale), 20_000, 75).astype(float)
    stored, result = ritz.ingest(matrix, folder / "a.zarr"), folder / "svd.zarr"

    def keep(read):
        return lambda: sp.save_npz(folder / "peer.npz", sp.csr_array(read()), compressed=False)

    for suffix, peer, read, write in (
        ("mtx", "SciPy", scipy.io.mmread, scipy.io.mmwrite),
        (
            "svm",
            "scikit-learn",
            lambda path: load_svmlight_file(path)[0],
            lambda path, x: dump_svmlight_file(
                x, np.zeros(x.shape[0]), str(path), zero_based=False
            ),
        ),
        ("npz", "SciPy", sp.load_npz, partial(sp.save_npz, compressed=False)),
    ):
        file = folder / f"a.{suffix}"
        export = partial(ritz.export, stored.path, file, overwrite=True)
        rewrite = partial(write, folder / f"copy.{suffix}", matrix)
        yield Operation(
            f"export .{suffix}",
            export,
            f"export {stored.path} -o {file} --overwrite",
            f"{peer}, from memory",
            rewrite,
        )
        ingest = partial(ritz.ingest, file, folder / "b.zarr", overwrite=True)
        command = f"ingest {file} -o {folder}/b.zarr --overwrite"
        yield Operation(
            f"ingest .{suffix}", ingest, command, f"{peer}, to .npz", keep(partial(read, file))
        )

    def read_files():
        return [file.read_bytes() for file in Path(stored.path).rglob("*") if file.is_file()]

    yield Operation(
        "verify",
        partial(ritz.verify, stored.path),
        f"verify {stored.path}",
        "reading the files",
        read_files,
    )
    yield Operation("open and info", partial(ritz.info, stored.path), f"info {stored.path}")
    yield Operation("to_scipy", stored.to_scipy, "", "`load_npz`", partial(sp.load_npz, file))
    for method in ("lanczos", "randomized", "gha", "sampling"):
        run = partial(ritz.svd, stored.path, 50, method=method, out=result, overwrite=True)
        command = f"svd {stored.path} -k 50 --method {method} -o {result} --overwrite"
        yield Operation(
            f"svd, {method}, k=50",
            run,
            command,
            "`svds`, defaults",
            partial(svds, matrix, 50),
            True,
        )
    found = ritz.svd(stored, 50)
    yield Operation(
        "transform",
        partial(found.transform, matrix),
        "",
        "SciPy's product",
        lambda: matrix @ found.vt.T,
    )
    yield report(result)


def texts(scale, folder):
    """30,000 documents"""
    counts = corpora.topic_corpus(int(30_000 * scale), 50_000, 120)
    words = np.array([f"word{number}" for number in range(counts.shape[1])], object)
    documents = [" ".join(words[row]) for row in np.split(counts.indices, counts.indptr[1:-1])]
    table = pd.DataFrame({"text": documents, "label": np.arange(len(documents)) % 4})
    path, query = folder / "lsa.zarr", " ".join(documents[0].split()[:3])

    def scikit_learn():
        return svds(TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(documents), 100)

    for suffix, write in (
        ("jsonl", partial(table.to_json, orient="records", lines=True)),
        ("csv", partial(table.to_csv, index=False)),
        ("parquet", table.to_parquet),
    ):
        write(file := folder / f"texts.{suffix}")
        fit = partial(ritz.LSA().fit, file, out=path, overwrite=True)
        peer = ("scikit-learn, from memory", scikit_learn) if suffix == "jsonl" else ("", None)
        yield Operation(
            f"lsa fit .{suffix}", fit, f"lsa fit {file} -o {path} --overwrite", *peer, True
        )
    model, weigher = ritz.open(path), TfidfVectorizer(min_df=2).fit(documents[:30_000])
    vectors = np.ones((len(weigher.vocabulary_), model.k))
    yield Operation(
        "lsa transform",
        partial(model.transform, documents),
        "",
        "scikit-learn",
        lambda: weigher.transform(documents) @ vectors,
    )
    yield Operation(
        "lsa open and search",
        lambda: ritz.open(path).search(query),
        f"lsa search {path} {query.split()[0]}",
    )
    yield Operation("lsa search", partial(model.search, query))
    yield Operation("lsa expand", partial(model.expand, query), f"lsa expand {path} {query}")
    queries = dict(enumerate(documents[:100]))
    yield Operation(
        "lsa evaluate, 100 queries", partial(model.evaluate, queries, {id: [id] for id in queries})
    )
    new = documents[: len(documents) // 100]
    yield Operation("lsa add 1%", lambda: ritz.open(path).add(new), on_workers=True)
    yield report(path)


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
    for method in ("sgd", "gibbs"):
        fit = partial(
            ritz.Recommender(method=method, epochs=10).fit, source, out=path, overwrite=True
        )
        command = f"cf fit {source} --method {method} --epochs 10 -o {path} --overwrite"
        yield Operation(f"cf fit .csv, {method}, 10 epochs", fit, command, on_workers=True)
    model = ritz.open(path)
    left, right = model.user_factors, model.item_factors

    def predict():
        own = (
            pd.Index(model.users.astype(int)).get_indexer(users),
            pd.Index(model.items.astype(int)).get_indexer(items),
        )
        return np.einsum("ij,ij->i", left[own[0]], right[own[1]])

    def top_ten():
        return [
            np.argpartition(some @ right.T, -10)[:, -10:].copy()
            for some in np.array_split(left, 50)
        ]

    yield Operation(
        "cf predict", partial(model.predict, users, items), "", "pandas and NumPy", predict
    )
    yield Operation("cf recommend, everyone", model.recommend, "", "NumPy", top_ten)
    yield Operation(
        "cf open and recommend", lambda: ritz.open(path).recommend(0), f"cf recommend {path} 0"
    )
    yield Operation("cf evaluate 1%", partial(model.evaluate, file), f"cf evaluate {path} {file}")
    yield Operation("cf add 1%", lambda: ritz.open(path).add(file))
    yield report(path)


def report(store):
    page = store.with_name("report.html")
    run = partial(ritz.report, store, page, overwrite=True)
    return Operation(f"report of {store.stem}", run, f"report {store} -o {page} --overwrite")


def measure(operation, client):
    """The cells of an operation at the middle size, and its seconds."""
    contenders = {"ritz": operation.run} | ({"peer": operation.peer_run} if operation.peer else {})
    times, cells = alternate(contenders, 3), ["", "", ""]
    if operation.command:
        cells[0] = f"{timed(partial(run_ritz, *operation.command.split()))[0]:.2g}"
    if operation.on_workers:
        with dask.config.set(scheduler=client):
            cells[1] = f"{min(timed(operation.run)[0] for _ in range(2)):.2g}"
    if operation.peer:
        cells[2] = f"{ratio(times, 'peer'):.2g}x: {operation.peer}"
    return median(times["ritz"]), cells


def survey(group, client):
    seconds, cells = {}, {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            for operation in group(scale, Path(folder)):
                name = operation.name
                if scale == 1:
                    taken, cells[name] = measure(operation, client)
                else:
                    taken = timed(operation.run)[0]
                    taken = timed(operation.run)[0] if taken < 1 or scale < 1 else taken
                seconds.setdefault(name, []).append(taken)
                print(name, scale, f"{taken:.3g}", cells.get(name), file=sys.stderr)
    heads = [
        "seconds",
        "a hundredth",
        group.__doc__,
        "ten times",
        "command",
        "cluster",
        "peer over ritz",
    ]
    print_table(
        heads, [[name, *(f"{one:.2g}" for one in seconds[name]), *cells[name]] for name in seconds]
    )
    return {name: large <= 20 * usual for name, (_, usual, large) in seconds.items()}


def main():
    known = {group.__name__: group for group in (matrices, texts, ratings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GROUP")
    warnings.simplefilter("ignore", UserWarning)
    met = {}
    with local_cluster(2) as client:
        for name in parser.parse_args().names or known:
            met |= survey(known[name], client)
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
