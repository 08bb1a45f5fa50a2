"""The `ritz` command, and the README's first one."""

import json
import os
import pty
import re
import shutil
import socket
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import RITZ, assert_contract, leftovers, random_matrix, run_ritz

import ritz

ROOT = Path(__file__).parents[1]
MATRIX = random_matrix(400, 150)


@pytest.fixture
def call(call):
    scipy.io.mmwrite("a.mtx", MATRIX)
    return call


def test_from_file_to_store_to_result_to_file(call):
    Path("terms.txt").write_text("".join(f"término {n}\r\n" for n in range(150)), "utf-16")
    assert call("ingest a.mtx -o a.zarr --column-labels terms.txt --seed 1")[0] == 0
    assert json.loads(call("info a.zarr --json")[1])["nnz"] == MATRIX.nnz
    status, output, messages = call("svd a.zarr -k 12 -o s.zarr --json --tol 1e-8 --memory 1GB")
    printed, result = json.loads(output), ritz.open("s.zarr")
    assert (status, messages, printed["converged"]) == (0, "", True)
    assert (printed["s"], printed["passes"]) == (result.s.tolist(), result.report.passes)
    assert_contract(MATRIX, result, 1e-8)
    assert re.search("converged +yes", call("info s.zarr")[1])
    assert re.search("intact +yes", call("verify s.zarr")[1])
    assert call("export s.zarr -o s.npz")[0] == 0
    assert np.load("s.npz")["column_labels"][149] == "término 149"


def test_without_an_output_all_values_are_printed(call):
    line = re.search("^s +(.*)", call("svd a.mtx -k 30")[1], re.MULTILINE)[1]
    expected = np.linalg.svd(MATRIX.toarray(), compute_uv=False)[:30]
    np.testing.assert_allclose(np.array(line.split(), float), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "line, message",
    [
        ("svd missing.mtx -k 2", "no file or folder at 'missing.mtx'"),
        ("svd missing.zarr -k 2", "no store at .*missing.zarr"),
        ("svd a.mtx -k 151 -o s.zarr", "largest k allowed is 150"),
        ("svd a.mtx -k 0", "k must be"),
        ("svd a.mtx -k 2 --memory 2", "too small"),
        ("svd a.mtx -k 2 --method fast", "choose from auto"),
        ("svd a.mtx -k 2 --cluster none.yaml", "no cluster file none.yaml"),
        ("svd a.mtx -k 2 -o a.mtx --overwrite", "over the input"),
        ("ingest a.mtx -o a.mtx/a.zarr", "a.mtx"),
        ("info a.mtx", "not a ritz store.*ritz ingest"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(line, message, call):
    status, output, messages = call(line)
    assert (status, output) == (1, "")
    assert re.fullmatch(f"ritz: .*{message}.*\n", messages)
    assert os.listdir() == ["a.mtx"]


def test_help_loads_neither_numba_nor_dask():
    command = [sys.executable, "-X", "importtime", "-m", "ritz", "svd", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--cluster" in run.stdout and "ritz.pipeline.cli" in run.stderr
    assert not re.search(r"\b(numba|dask|numpy)\b", run.stderr)


def test_a_cluster_is_started_announced_and_stopped(call, tmp_path):
    run = run_ritz("svd", "a.mtx", "-k", 5, "-o", "s.zarr", "--cluster", ROOT / "dask-cluster.yaml")
    port = re.fullmatch(
        r"dashboard: (http://127.0.0.1:(\d+))/status\nconvergence: \1/convergence\n", run.stderr
    )[2]
    assert ritz.open("s.zarr").report.workers == 2
    assert_contract(MATRIX, ritz.open("s.zarr"))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert leftovers(tmp_path) == []


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    ritz.ingest(random_matrix(60_000, 50_000, 1e-3), tmp_path / "a.zarr")
    terminal, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 100))
    command = [*RITZ, "svd", tmp_path / "a.zarr", "-k", "100", "--tol", "1e-12"]
    with subprocess.Popen(command, stderr=device) as process:
        os.close(device)
        shown = b""
        while not re.search(rb"svd: \d+ passes", shown):
            shown += os.read(terminal, 1000)  # Raises if the run ends first.
        process.kill()
    os.close(terminal)


def test_the_readme_example(tmp_path):
    (script,) = set(
        re.findall(r"^python (examples/\S+)", (ROOT / "README.md").read_text(), re.MULTILINE)
    )
    shutil.copytree(
        ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("results")
    )
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    for shown in (
        r"hits\n.*\n(gzip|bz2|lzma|tarfile|zipfile)",
        r"words\nterm",
        r"picks\n.*\n.*Generated",
    ):
        assert re.search(shown, run.stdout)
    assert (
        Path(run.stdout.splitlines()[-1].removeprefix("report: ")).read_text("utf-8").count("<svg")
        == 9
    )


INTERRUPTED = """
import sys, time, ritz
from ritz.pipeline.cli import main

class Unlucky:
    def __del__(self):
        raise KeyboardInterrupt

def work(path):
    Unlucky()
    for _ in range(500):
        time.sleep(0.01)

ritz.verify = work
sys.exit(main(["verify", "a.zarr"]))
"""


def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_run():
    run = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True)
    assert run.returncode == 130 and "Traceback" not in run.stderr
