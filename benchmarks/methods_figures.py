"""Draw the pictures of docs/methods.md and docs/pca.md, and print the figures behind them.

    python benchmarks/methods_figures.py [FOLDER]

The matrices are generated tf-idf, with about 280 terms in a document.
"""

import sys
from functools import cache
from pathlib import Path

import corpora
import numpy as np
from matplotlib.figure import Figure
from measuring import print_table, timed, verdict

import ritz

SIZES = 5000, 10_000, 20_000, 40_000
KS = 10, 25, 50, 100


@cache
def corpus(rows):
    """As in real text, more documents bring more terms."""
    matrix = corpora.topic_corpus(rows, 20_000, 400)
    return matrix[:, np.bincount(matrix.indices, minlength=20_000) > 1]


@cache
def seconds(rows, k, method="lanczos", tol=1e-4):
    def run():
        return ritz.svd(corpus(rows), k, method=method, tol=tol)

    first = timed(run)[0]
    return first if first > 2 else min(first, timed(run)[0])


def curves():
    """For each plot: its title, what runs along it, and its curves."""
    small = 250, 500, 750, 1000
    dense = [seconds(rows, 10, "dense") for rows in small]
    work = [rows * corpus(rows).shape[1] * min(corpus(rows).shape) for rows in small]
    entries, digits = [corpus(rows).nnz for rows in SIZES], (2, 4, 6, 8, 10, 12)
    yield "LAPACK", "documents", {"": (small, dense)}
    yield "LAPACK", "min(mn², m²n)", {"": (work, dense)}
    yield (
        "Power method, 5,000 documents",
        "k",
        {
            f"tol={tol:g}": (KS, [seconds(5000, k, "power", tol) for k in KS])
            for tol in (1e-2, 1e-3, 1e-6)
        },
    )
    by_k = {f"k={k}": (entries, [seconds(rows, k) for rows in SIZES]) for k in KS}
    yield "Lanczos", "non-zeros", by_k
    by_size = {f"{rows:,} documents": (KS, [seconds(rows, k) for k in KS]) for rows in SIZES}
    yield "Lanczos", "k", by_size
    yield (
        "Lanczos, 10,000 documents",
        "digits of tol",
        {f"k={k}": (digits, [seconds(10_000, k, tol=10.0**-n) for n in digits]) for k in (25, 100)},
    )


def draw_times(path):
    figure = Figure((11, 6), layout="constrained")
    for axes, (title, along, lines) in zip(figure.subplots(2, 3).flat, curves(), strict=True):
        for label, (xs, ys) in lines.items():
            axes.plot(xs, ys, "o-", label=label)
        axes.set(title=title, xlabel=along, ylabel="seconds", xlim=(0, None), ylim=(0, None))
        if len(lines) > 1:
            axes.legend(frameon=False)
        rows = [(label, *(f"{y:.3g}" for y in ys)) for label, (_, ys) in lines.items()]
        print_table([f"{title}, by {along}", *(f"{x:,}" for x in xs)], rows)
    figure.savefig(path, dpi=80)


def draw_digits(path):
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    pca, figure = ritz.PCA(2), Figure((6, 4.5), layout="constrained")
    scores, axes = pca.fit_transform(images), figure.subplots()
    for digit in range(10):
        axes.scatter(*scores[labels == digit].T, s=8, label=digit)
    first, second = (f"{share:.1%} of the variance" for share in pca.explained_variance_ratio_)
    axes.set(xlabel=f"first component, {first}", ylabel=f"second component, {second}")
    figure.legend(loc="outside right center", title="digit", frameon=False, markerscale=2)
    figure.savefig(path, dpi=80)


def main():
    folder = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs")
    draw_digits(folder / "digits.png")
    draw_times(folder / "methods.png")
    growth = {
        "non-zeros": seconds(SIZES[-1], 100) / seconds(SIZES[1], 100) * SIZES[1] / SIZES[-1],
        "k": seconds(SIZES[-1], 100) / seconds(SIZES[-1], 25) / 4,
    }
    return verdict({f"time linear in {name}": excess < 1.25 for name, excess in growth.items()})


if __name__ == "__main__":
    sys.exit(main())
