"""Time and peak memory on generated matrices that pass the budget; fail if a target is missed.

    python benchmarks/scale.py FOLDER [streaming workers ingest wikipedia sharded driver totals]

FOLDER needs up to 25 GB, and is left as it was found. Each measured run is a process of its own.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import corpora
import numpy as np
import peers
import scipy.sparse as sp
from measuring import local_cluster, print_table, verdict

import ritz
from ritz.storage.display import readable
from ritz.storage.usage import peak_memory

ROUNDS = 3
DISK_NEEDED = 25e9


runs = defaultdict(list)
targets = []


def measured(function, *arguments, **options):
    start = time.perf_counter()
    outcome = function(*arguments, **options)
    return outcome, time.perf_counter() - start, peak_memory()


def alone(label, function, *arguments, **options):
    """Run in a new process; return the outcome, the seconds and the peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        outcome, seconds, peak = pool.submit(measured, function, *arguments, **options).result()
    print(label, seconds, peak, outcome, file=sys.stderr)
    runs[label].append((seconds, peak, outcome))
    return outcome, seconds, peak


def generate(path, rows, columns, words, memory="1GB"):
    matrix = ritz.ingest(corpora.topic_blocks(rows, columns, words), path, memory=memory)
    size = matrix.partition_bytes.sum() / 1e9
    return f"{rows:,} x {columns:,}, {matrix.nnz / 1e6:,.0f}M non-zeros, {size:.2f} GB"


def decompose(path, k, **options):
    result = ritz.svd(path, k, out=path.with_name("svd.zarr"), overwrite=True, **options)
    report = result.report
    return {
        "seconds": round(report.seconds, 2),
        "passes": report.passes,
        "width": report.block_width,
        "streamed": report.streamed,
        "sharded": report.sharded,
        "residual": f"{(report.residuals / result.s).max():.0e}",
    }


def check(what, value, limit, at_least=False):
    met = value >= limit if at_least else value <= limit
    targets.append([what, f"**{value:.3g}**", f"{'≥' if at_least else '≤'} {limit:g}"])
    return met


def gensim_error(path):
    """gensim's one streaming pass, and its worst error in σ."""
    matrix = ritz.open(path).to_scipy()
    start = time.perf_counter()
    _, values, _ = peers.gensim(matrix, 100)()
    seconds = time.perf_counter() - start
    return (
        f"{seconds:.1f} s in gensim, error {np.abs(values / ritz.svd(path, 100).s - 1).max():.0e}"
    )


def streaming(folder):
    whole, third, tenth = (folder / f"{name}.zarr" for name in ("whole", "third", "tenth"))
    peaks = [alone("generate and ingest", generate, whole, 1_500_000, 100_000, 325)[2]]
    alone("its first third", generate, third, 500_000, 100_000, 325)
    alone("its first tenth", generate, tenth, 150_000, 100_000, 325)
    rounds = []
    for _ in range(ROUNDS):
        cached = alone("cached", decompose, whole, 100, memory="12GB")
        small = alone("1 GB", decompose, whole, 100, memory="1GB")
        part = alone("1 GB, first tenth", decompose, tenth, 100, memory="1GB")
        rounds.append((small[1] / cached[1], small[1] / part[1]))
        peaks += [small[2], part[2]]
    alone("gensim, first tenth", gensim_error, tenth)
    # The tenth fits in the budget whole, so it takes a third to show that memory levels off.
    levelled = alone("1 GB, first third", decompose, third, 100, memory="1GB")[2]
    slowdown, growth = np.median(rounds, axis=0)
    return [
        check("peak, GB", max(peaks) / 1e9, 1),
        check("time against cached", slowdown, 2),
        check("time against the tenth", growth, 12),
        check("peak against the third", max(peaks) / levelled, 1.1),
    ]


def workers(folder):
    import dask

    path = folder / "a.zarr"
    alone("generate and ingest", generate, path, 340_000, 100_000, 360)
    with local_cluster(1) as one, local_cluster(2) as two:
        rounds = []
        for _ in range(2 * ROUNDS):
            seconds = {}
            for name, scheduler in {"threads": "threads", "one": one, "two": two}.items():
                with dask.config.set(scheduler=scheduler):
                    seconds[name] = decompose(path, 100)["seconds"]
            print(seconds, file=sys.stderr)
            rounds.append(seconds)
    rounds = rounds[1:]  # The first loads the libraries on the workers.
    for name in seconds:
        targets.append([f"{name}: seconds", f"{median(r[name] for r in rounds):.3g}", ""])
    return [
        check("two workers against threads", median(r["two"] / r["threads"] for r in rounds), 1.3),
        check("one worker against two", median(r["one"] / r["two"] for r in rounds), 1.6, True),
    ]


def write_shuffled_transpose(path):
    entries = corpora.topic_corpus(700_000, 100_000, 360).tocoo()
    order = np.random.default_rng(0).permutation(entries.nnz)
    places = entries.col[order], entries.row[order]
    sp.save_npz(path, sp.coo_array((entries.data[order], places), entries.shape[::-1]), False)
    return f"{entries.nnz:,} entries"


def store(source, path):
    return "{:,} x {:,}".format(*ritz.ingest(source, path, memory="1GB").shape)


def ingest(folder):
    """Coordinates in random order, of a wide matrix that the SVD must transpose."""
    alone("generate", write_shuffled_transpose, folder / "a.npz")
    *_, sorting = alone("ingest", store, folder / "a.npz", folder / "a.zarr")
    *_, solving = alone("1 GB", decompose, folder / "a.zarr", 100, memory="1GB")
    return [check("peak, GB", max(sorting, solving) / 1e9, 1)]


def wikipedia(folder):
    alone("generate and ingest", generate, folder / "a.zarr", 3_900_000, 100_000, 230)
    *_, peak = alone("8 GB", decompose, folder / "a.zarr", 400, memory="8GB")
    return [check("peak, GB", peak / 1e9, 8)]


def on_four_workers(path):
    with local_cluster(4, memory_limit="4GB") as client, client.as_current():
        outcome = decompose(path, 300, memory="2GB")
        return outcome | {"workers' peak in MB": max(client.run(peak_memory).values()) // 10**6}


def sharded(folder):
    """The basis is 3 GB, and each process has 2 GB."""
    alone("generate and ingest", generate, folder / "a.zarr", 2_000_000, 1_000_000, 110)
    outcome, _, peak = alone("driver", on_four_workers, folder / "a.zarr")
    return [
        outcome["sharded"],
        check("peak, GB", max(peak / 1e9, outcome["workers' peak in MB"] / 1e3), 2),
    ]


def driver(folder):
    """What a pass costs the driver and the scheduler, with more workers than there is work."""
    path = folder / "a.zarr"
    alone("generate and ingest", generate, path, 200_000, 20_000, 250)
    for count in (9, 14):
        with local_cluster(count, memory_limit=None) as client, client.as_current():
            decompose(path, 1, memory="1GB")
            start = time.process_time()
            passes = decompose(path, 100, memory="1GB")["passes"]
            each = (time.process_time() - start) / passes / count
        targets.append([f"{count} workers: ms for each, a pass", f"{each * 1e3:.2g}", ""])
    return []


def round_trip(path):
    block, copies = sp.csr_array(np.random.default_rng(0).random((2048, 1024), "f4") + 1), 1030
    matrix = ritz.ingest((block * (1 + copy) for copy in range(copies)), path, memory="1GB")
    row, same = 0, matrix.nnz == copies * block.nnz > 2**31
    for found in matrix.row_blocks():
        rows = np.arange(row, row := row + found.shape[0])
        expected = block.data.reshape(block.shape)[rows % 2048] * (
            1 + rows[:, None] // 2048
        ).astype("f4")
        same &= np.array_equal(found.data, expected.ravel()) and found.has_canonical_format
    return bool(same and row == copies * 2048)


def totals(folder):
    return [alone("over 2**31 entries read back exactly", round_trip, folder / "a.zarr")[0]]


def print_figures(name):
    rows = []
    for label, found in runs.items():
        seconds, peaks, (outcome, *_) = zip(*found, strict=True)
        notes = readable(outcome | {"seconds": None} if isinstance(outcome, dict) else outcome)
        rows.append([label, f"{median(seconds):.3g}", f"{max(peaks) / 1e6:,.0f}", notes])
    print_table([name, "seconds", "peak, MB", ""], rows)
    if targets:
        print_table(["", "measured", "target"], targets)
    runs.clear()
    targets.clear()


def main():
    known = {
        run.__name__: run
        for run in (streaming, workers, ingest, wikipedia, sharded, driver, totals)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", metavar="CASE")
    options = parser.parse_args()
    if shutil.disk_usage(options.folder).free < DISK_NEEDED:
        return f"{options.folder} has less than {DISK_NEEDED / 1e9:g} GB free"
    met = {}
    for name in options.names or known:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            met[name] = all(known[name](Path(folder)))
        print_figures(name)
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
