"""Time every public operation at three sizes, through each interface, beside a peer or a limit.

    python benchmarks/operations.py [matrices texts ratings] [--only PATTERN]

All data is generated. Python is timed at each size; the command line, a cluster of two workers and
the peer at the middle one. It fails if a peer is faster, or if ten times the input takes over
twenty times as long.
"""

import argparse
import shlex
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import dask
from measuring import alternate, local_cluster, print_table, ratio, run_ritz, timed, verdict
from operation_cases import matrices, ratings, texts

SCALES = (0.01, 1, 10)


def measure(operation, client):
    """At the middle size: the seconds, the other cells, and whether no peer is faster."""
    others = operation.peers | operation.limits
    operation.run()  # Loads its kernels.
    times = alternate({"ritz": operation.run} | others, 1)
    if max(map(sum, times.values())) < 2:
        times = alternate({"ritz": operation.run} | others, 5)
    command = cluster = ""
    if operation.command:
        command = f"{timed(partial(run_ritz, *shlex.split(operation.command)))[0]:.2g}"
    if operation.on_workers:
        with dask.config.set(scheduler=client):
            cluster = f"{min(timed(operation.run)[0] for _ in range(2)):.2g}"
    peers = "; ".join(f"**{ratio(times, name):.1f}x** {name}" for name in operation.peers)
    limits = "; ".join(f"{1 / ratio(times, name):.2g}x {name}" for name in operation.limits)
    met = all(ratio(times, name) >= 1 for name in operation.peers)
    return median(times["ritz"]), [command, cluster, peers, limits], met


def survey(group, client, pattern):
    seconds, cells, met = {}, {}, {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            for operation in group(scale, Path(folder)):
                if pattern not in (name := operation.name):
                    continue
                if scale == 1:
                    taken, cells[name], met[f"{name} beside its peer"] = measure(operation, client)
                else:
                    taken = timed(operation.run)[0]
                    taken = timed(operation.run)[0] if taken < 1 or scale < 1 else taken
                seconds.setdefault(name, []).append(taken)
                print(name, scale, f"{taken:.3g}", cells.get(name), file=sys.stderr)
    sizes = ["seconds", "a hundredth", group.__doc__, "ten times"]
    print_table(
        [*sizes, "command", "cluster", "faster than", "as long as"],
        [[name, *(f"{one:.2g}" for one in seconds[name]), *cells[name]] for name in seconds],
    )
    return met | {
        f"{name}'s growth": large <= 20 * usual for name, (_, usual, large) in seconds.items()
    }


def main():
    known = {group.__name__: group for group in (matrices, texts, ratings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GROUP")
    parser.add_argument("--only", default="", metavar="PATTERN", help="in the operations' names")
    options, met = parser.parse_args(), {}
    warnings.simplefilter("ignore", UserWarning)
    with local_cluster(2) as client:
        for name in options.names or known:
            met |= survey(known[name], client, options.only)
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
