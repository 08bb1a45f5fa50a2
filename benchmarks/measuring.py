"""Timing contenders against each other, and printing the outcome as Markdown."""

import os
import subprocess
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


def run_command(*command):
    """Seconds, peak resident bytes and standard output of a process."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024, output


def print_table(heads, rows):
    for row in (heads, ["---"] * len(heads), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def verdict(targets):
    """An exit status, from whether each target was met."""
    missed = [name for name, met in targets.items() if not met]
    return f"missed: {', '.join(missed)}" if missed else 0
