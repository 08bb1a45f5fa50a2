"""Timing contenders against each other, and printing the outcome as Markdown."""

import subprocess
import sys
import time
from statistics import median


def timed(run):
    time.sleep(0.15)  # BLAS threads spin for a while after the last contender.
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def alternate(contenders, rounds):
    """Each contender's seconds in each round. Taking turns spreads the machine's noise evenly."""
    times = {label: [] for label in contenders}
    for _ in range(rounds):
        for label, run in contenders.items():
            times[label].append(timed(run)[0])
    return times


def ratio(times, label, base="ritz"):
    return median(theirs / ours for theirs, ours in zip(times[label], times[base], strict=True))


def run_ritz(*arguments):
    """Run a command in a process of its own, and return what it prints."""
    command = [sys.executable, "-m", "ritz", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def local_cluster(workers, **options):
    import distributed

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return distributed.Client(
        n_workers=workers, threads_per_worker=1, set_as_default=False, **loopback, **options
    )


def print_table(heads, rows):
    for row in (heads, ["---"] * len(heads), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def verdict(targets):
    """An exit status, from whether each target was met."""
    missed = [name for name, met in targets.items() if not met]
    return f"missed: {', '.join(missed)}" if missed else 0
