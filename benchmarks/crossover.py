"""Time dense LAPACK beside Lanczos on small matrices, and fail if `auto` chooses badly."""

import itertools
import sys
import timeit

import corpora

import ritz

SHAPES = [(50, 30), (200, 100), (1000, 20), (300, 300), (3000, 60), (2000, 300), (1000, 1000)]
WORST_CHOICE = 1.6


def main():
    worst = 1
    print("| shape | non-zeros | k | dense ms | Lanczos ms | auto |\n|---|---|---|---|---|---|")
    for (rows, columns), words in itertools.product(SHAPES, (20, 300)):
        matrix = corpora.topic_corpus(rows, columns, words)
        for k in (5, columns // 2, columns):
            seconds = {}
            for method in ("dense", "lanczos"):
                timer = timeit.Timer(lambda: ritz.svd(matrix, k, method=method))  # noqa: B023
                seconds[method] = min(timer.repeat(2 if columns > 500 else 5, 1))
            chosen = ritz.svd(matrix, k).report.method
            worst = max(worst, seconds[chosen] / min(seconds.values()))
            times = " | ".join(f"{value * 1e3:.1f}" for value in seconds.values())
            print(f"| {rows} x {columns} | {matrix.nnz} | {k} | {times} | {chosen} |", flush=True)
    print(f"\nThe worst choice took {worst:.2f} times as long as the other method.")
    return int(worst > WORST_CHOICE)


if __name__ == "__main__":
    sys.exit(main())
