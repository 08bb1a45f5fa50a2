"""Time GHA, the randomized method, PCA and updates beside their peers; fail on a missed target.

    python benchmarks/methods.py [--corpus texts.jsonl] [--rounds 3] [PART ...]

The parts are gha, workers, randomized, pca and updates. Ratios are medians over rounds.
"""

import argparse
import sys
import tempfile
from functools import reduce
from statistics import median

import corpora
import numpy as np
import scipy.sparse as sp
from measuring import alternate, local_cluster, print_table, ratio, verdict

import ritz


def energy(matrix, components, best):
    return np.linalg.norm(matrix @ components.T) ** 2 / (best**2).sum()


def seconds(times, label):
    return f"{median(times[label]):.3g}"


def gha(matrix, store, rounds, k=50):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LsiModel

    best, words = ritz.svd(store, k).s, {column: str(column) for column in range(matrix.shape[1])}
    blocks = [matrix[start : start + 1000] for start in range(0, matrix.shape[0], 1000)]
    corpus, found = Sparse2Corpus(sp.csr_matrix(matrix), documents_columns=False), {}

    def five_passes():
        learner = ritz.GHA(k)
        for _ in range(5):
            learner.partial_fit(store)
        return learner.components_

    def lsi(**options):
        return LsiModel(corpus, k, words, random_seed=0, **options).projection.u.T

    learners = {
        "ritz": lambda: reduce(ritz.GHA.partial_fit, blocks, ritz.GHA(k)).components_,
        "ritz, from a store": lambda: ritz.GHA(k).partial_fit(store).components_,
        "ritz, five passes": five_passes,
        "gensim": lsi,
        "gensim, float32": lambda: lsi(dtype=np.float32),
    }
    learners["ritz"]()
    runs = {name: lambda name=name: found.update({name: learners[name]()}) for name in learners}
    times = alternate(runs, rounds)
    shares = {name: energy(matrix, found[name], best) for name in learners}
    rows = [
        (name, seconds(times, name), f"{ratio(times, name):.1f}", f"{shares[name]:.2%}")
        for name in learners
    ]
    print_table([f"GHA, k={k}", "seconds", "times ritz's", "of the best energy"], rows)
    peers = "gensim", "gensim, float32"
    return {
        "GHA's energy in one pass": shares["ritz"] >= max(shares[name] for name in peers),
        "GHA in a fifth of gensim's time": min(ratio(times, name) for name in peers) >= 5,
        "99% in five passes": shares["ritz, five passes"] >= 0.99,
    }


def workers(matrix, store, rounds, k=50):
    best, found = ritz.svd(store, k).s, {}
    with local_cluster(1) as one, local_cluster(2) as two:

        def learn(client):
            with client.as_current():
                found[client] = ritz.GHA(k).partial_fit(store).components_

        runs = {"1 worker": lambda: learn(one), "2 workers": lambda: learn(two)}
        alternate(runs, 1)
        times = alternate(runs, rounds)
    shares = [energy(matrix, found[client], best) for client in (one, two)]
    rows = [(name, seconds(times, name), f"{x:.2%}") for name, x in zip(runs, shares, strict=True)]
    print_table([f"GHA on a cluster, k={k}", "seconds", "of the best energy"], rows)
    faster = ratio(times, "1 worker", "2 workers") > 1
    return {"two workers beat one": faster and shares[1] > shares[0] - 1e-3}


def randomized(matrix, store, rounds, k=100):
    """Each of scikit-learn's settings meets the fewest passes of ritz that have no more error."""
    from sklearn.utils.extmath import randomized_svd

    best, single = ritz.svd(store, k).s, matrix.astype(np.float32)

    def error(result):
        return np.abs(tuple(result)[1] / best - 1).max()

    def ours(passes):
        return ritz.svd(single, k, method="randomized", passes=passes)

    errors = {passes: error(ours(passes)) for passes in range(2, 8)}
    rows, ratios = [], []
    for name, given, n_iter in (
        ("defaults", matrix, "auto"),
        ("float32", single, "auto"),
        ("float32, n_iter=4", single, 4),
    ):

        def theirs(given=given, n_iter=n_iter):
            return randomized_svd(given, k, n_iter=n_iter, random_state=0)

        allowed = error(theirs())
        passes = min(count for count in errors if errors[count] <= allowed)
        times = alternate({"ritz": lambda passes=passes: ours(passes), name: theirs}, rounds)
        ratios.append(ratio(times, name))
        mine = passes, seconds(times, "ritz"), f"{errors[passes]:.1e}"
        rows.append((name, seconds(times, name), f"{allowed:.1e}", *mine, f"{ratios[-1]:.1f}"))
    heads = "seconds", "error in σ", "ritz's passes", "seconds", "error in σ", "ratio"
    print_table([f"randomized_svd, k={k}", *heads], rows)
    return {"5x randomized_svd": min(ratios) >= 5}


def pca(matrix, store, rounds, k=50):
    from sklearn.decomposition import PCA

    single = matrix.astype(np.float32)
    arpack = {"svd_solver": "arpack", "random_state": 0}
    runs = {
        "ritz": lambda: ritz.PCA(k).fit(matrix),
        "scikit-learn": lambda: PCA(k, **arpack).fit(matrix),
        "ritz, float32": lambda: ritz.PCA(k).fit(single),
        "scikit-learn, float32": lambda: PCA(k, **arpack).fit(single),
        "scikit-learn, float32, tol=1e-2": lambda: PCA(k, tol=1e-2, **arpack).fit(single),
    }
    best = runs["scikit-learn"]().singular_values_
    errors = {name: np.abs(run().singular_values_ / best - 1).max() for name, run in runs.items()}
    times = alternate(runs, rounds)
    gains = {name: ratio(times, name, "ritz" + ", float32" * ("32" in name)) for name in runs}
    rows = [(x, seconds(times, x), f"{gains[x]:.1f}", f"{errors[x]:.0e}") for x in runs]
    print_table([f"PCA, k={k}", "seconds", "times ritz's", "error in σ"], rows)
    targets = {"5x ARPACK's PCA": min(gains[name] for name in runs if "scikit" in name) >= 5}

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        tall = ritz.ingest(matrix.T, f"{folder}/tall.zarr")
        for name, source in (("the corpus", store), ("its transpose", tall)):
            runs = {
                "ritz": lambda source=source: ritz.svd(source, 100),
                "center": lambda source=source: ritz.svd(source, 100, center=True),
                "scale": lambda source=source: ritz.svd(source, 100, center=True, scale=True),
            }
            passes = [run().report.passes for run in runs.values()]
            times = alternate(runs, 3 * rounds)
            costs = [f"{ratio(times, label):.2f}" for label in ("center", "scale")]
            rows.append((name, seconds(times, "ritz"), *costs, ", ".join(map(str, passes))))
            targets[f"centring {name} within 10%"] = ratio(times, "center") <= 1.1
    print_table(["k=100", "uncentred seconds", "centred", "and scaled", "passes"], rows)
    return targets


def updates(matrix, store, rounds, k=100):
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    starts = {
        f"{share:.0%} new rows": (k, ritz.svd(matrix[order[int(share * len(order)) :]], k))
        for share in (0.01, 0.1)
    }
    starts[f"k from {k} to {k + 20}"] = k + 20, ritz.svd(store, k)
    rows, targets = [], {}
    for name, (wanted, start) in starts.items():
        runs = {
            "cold": lambda wanted=wanted: ritz.svd(store, wanted),
            "warm": lambda wanted=wanted, start=start: ritz.svd(store, wanted, warm_start=start),
        }
        cold, warm = (run().report.passes for run in runs.values())
        times = alternate(runs, rounds)
        rows.append((name, cold, warm, seconds(times, "cold"), seconds(times, "warm")))
        targets[f"half the passes with {name}"] = warm <= cold / 2
    print_table(["Update", "cold passes", "warm passes", "cold seconds", "warm seconds"], rows)
    return targets


def main():
    parts = {part.__name__: part for part in (gha, workers, randomized, pca, updates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART")
    parser.add_argument("--corpus", help="JSON Lines with a `text` field; else one is generated")
    parser.add_argument("--rounds", type=int, default=3)
    options, targets = parser.parse_args(), {}
    matrix = corpora.tfidf(options.corpus) if options.corpus else corpora.topic_corpus(words=80)
    with tempfile.TemporaryDirectory() as folder:
        store = ritz.ingest(matrix, f"{folder}/a.zarr")
        for name in options.names or parts:
            targets |= parts[name](matrix, store, options.rounds)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
