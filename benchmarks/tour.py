"""The first minute, and what a workflow costs beside its stages run one by one.

python benchmarks/tour.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import alternate, print_table, ratio, run_ritz, timed, verdict

COMMANDS = """\
ingest data/counts.npz -o results/a.zarr
svd results/a.zarr -k 100 -o results/svd.zarr
lsa fit data/docstrings.jsonl -k 100 -o results/lsa.zarr
lsa search results/lsa.zarr compress -n 5
lsa expand results/lsa.zarr socket port --measure dot -n 50
cf fit data/ratings.csv --items data/films.csv --holdout 0.1 -o results/cf.zarr
cf recommend results/cf.zarr 1 -n 5"""


def afresh(*lines):
    shutil.rmtree("results", ignore_errors=True)
    for line in lines:
        run_ritz(*line.split())


def with_no_kernels(*command):
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "stdout": subprocess.DEVNULL}
        return timed(lambda: subprocess.run([sys.executable, *command], check=True, **options))[0]


def main():
    tour = with_no_kernels("tour.py")
    svd = with_no_kernels("-m", "ritz", "svd", "data/counts.npz", "-k", "100")
    contenders = {
        "ritz": lambda: afresh("run workflow.yaml"),
        "commands": lambda: afresh(*COMMANDS.splitlines()),
        "svd": lambda: afresh("svd data/counts.npz -k 100"),
    }
    contenders["ritz"]()
    times = alternate(contenders, 3)
    rows = [
        ["The tour, compiling every kernel", tour],
        ["Its workflow with cached kernels, report included", median(times["ritz"])],
        ["The same stages as seven commands, with no report", median(times["commands"])],
        ["`ritz svd` of its matrix file, compiling", svd],
        ["The same with cached kernels", median(times["svd"])],
    ]
    print_table(["", "seconds"], [[name, f"{seconds:.3g}"] for name, seconds in rows])
    return verdict({"first minute": tour < 60, "overhead": ratio(times, "commands") >= 1 / 1.1})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(
            shutil.copytree(
                Path(__file__).parents[1] / "examples",
                f"{folder}/examples",
                ignore=shutil.ignore_patterns("results"),
            )
        )
        status = main()
    sys.exit(status)
