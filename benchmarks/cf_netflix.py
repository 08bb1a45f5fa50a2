"""SGD with 150 factors on generated ratings of the Netflix Prize's shape, by the command line.

    python benchmarks/cf_netflix.py FOLDER [RUN ...]

FOLDER takes about 5 GB. The data and the figures stay there, so runs can be made one by one.
"""

import json
import resource
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from cf_data import NETFLIX, generated
from measuring import print_table, run_ritz, timed, verdict

SGD = ["--method", "sgd", "-k", 150]
RUNS = {
    "threads": SGD,
    "1GB": [*SGD, "--memory", "1GB"],
    "workers": [*SGD, "--cluster", Path(__file__).parents[1] / "dask-cluster.yaml"],
    "gibbs": ["--epochs", 20],
}
TITLES = {
    "threads": "`sgd`, k = 150, on threads",
    "1GB": "With `--memory 1GB`",
    "workers": "On two worker processes",
    "gibbs": "`gibbs`, 20 epochs",
}


def write_data(folder):
    """Every hundredth rating is for testing, which is about the size of Netflix's probe."""
    schema, held = pa.schema({"user": "int32", "item": "int32", "rating": "float32"}), []
    with pyarrow.parquet.ParquetWriter(folder / "train.parquet", schema) as writer:
        for frame in generated(*NETFLIX):
            held.append(frame[99::100].copy())
            writer.write_table(pa.table(frame[frame.index % 100 != 99].to_dict("series"), schema))
    pd.concat(held).to_parquet(folder / "test.parquet", index=False)


def measure(folder, options):
    model = folder / "model.zarr"
    fit = ["cf", "fit", folder / "train.parquet", "-o", model, "--overwrite", "--json", *options]
    seconds, facts = timed(lambda: run_ritz(*fit))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    figures = run_ritz("cf", "evaluate", model, folder / "test.parquet", "--json")
    shutil.rmtree(model)
    return json.loads(facts) | json.loads(figures) | {"seconds": seconds, "peak": peak}


def apart(function, *arguments):
    """In a process of its own, since peak memory is counted over all of a process's children."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def main(folder, *names):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "test.parquet").exists():
        apart(write_data, folder)
    for name in names or RUNS:
        (folder / f"{name}.json").write_text(json.dumps(apart(measure, folder, RUNS[name])))
    files = {name: folder / f"{name}.json" for name in RUNS}
    runs = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    rows = [
        [TITLES[name], f"{run['rmse']:.4f}", f"{run['seconds']:.0f}", f"{run['peak'] / 1e9:.2g} GB"]
        for name, run in runs.items()
    ]
    print_table(["Run", "RMSE", "Seconds", "Peak memory of a process"], rows)
    if len(runs) < len(RUNS):
        return 0
    return verdict(
        {
            "within 2% of the best": runs["threads"]["rmse"] <= 1.02 * runs["gibbs"]["rmse"],
            "minutes": runs["threads"]["seconds"] < 600,
            "1 GB": runs["1GB"]["peak"] <= 1e9,
            "two workers": runs["workers"]["seconds"] <= 1.5 * runs["threads"]["seconds"],
            "the same model": len({runs[name]["rmse"] for name in ("threads", "1GB", "workers")})
            == 1,
        }
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
