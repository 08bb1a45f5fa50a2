"""Runs that are killed, crowded or out of disk, as real processes."""

import json
import os
import re
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    RITZ,
    assert_contract,
    assert_same_matrix,
    leftovers,
    random_matrix,
    run_ritz,
    sparse_with_spectrum,
    wait_until,
)

import ritz
from ritz.storage.folders import folder_at
from ritz.storage.scratch import Scratch

VALUES = np.linspace(1, 0, 20_000) ** 15
MATRIX = sparse_with_spectrum(VALUES, 30_000)
EAGER = {"DASK_RITZ__CHECKPOINT_INTERVAL": "0"}


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    return ritz.ingest(MATRIX, tmp_path_factory.mktemp("faults") / "a.zarr").path


@pytest.fixture
def earlier(tmp_path):
    """An output that a good run left."""
    ritz.svd(np.diag([2.0, 1.0]), 2, out=tmp_path / "s.zarr")
    return tmp_path / "s.zarr"


def assert_survived(earlier):
    ritz.verify(earlier)
    assert ritz.open(earlier).s.tolist() == [2, 1]


@pytest.fixture
def start(tmp_path, temporary_folder):
    """Starts ritz, and freezes it once it has a checkpoint of ten passes or more."""
    started = []

    def far_enough():
        for file in [*tmp_path.rglob("checkpoint"), *temporary_folder.rglob("checkpoint")]:
            return re.search(rb'"passes": \d\d', file.read_bytes())

    def start(*arguments):
        process = subprocess.Popen(
            [*RITZ, *map(str, arguments)],
            env=os.environ | EAGER,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        wait_until(lambda: process.poll() is not None or far_enough())
        assert process.poll() is None, process.communicate()
        process.send_signal(signal.SIGSTOP)
        return process

    yield start
    for process in started:
        if process.poll() is None:
            end(process, signal.SIGKILL)


def end(process, how):
    os.killpg(process.pid, how)
    process.send_signal(signal.SIGCONT)
    return process.communicate(timeout=60)[1]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_resumes_to_the_same_bits(how, matrix, earlier, start, tmp_path):
    command = "svd", matrix, "-k", 20, "-o", earlier, "--overwrite", "--json", "--memory", "2GB"
    said = end(start(*command), how)
    assert how == signal.SIGKILL or ("interrupted" in said and "Traceback" not in said)
    assert_survived(earlier)

    again = run_ritz(*command)
    resumed_after = json.loads(again.stdout)["resumed_after"]
    assert resumed_after >= 10
    assert f"resuming from the checkpoint after pass {resumed_after}" in again.stderr
    fresh = ritz.svd(matrix, 20, memory="2GB")
    assert ritz.open(earlier).report.passes == fresh.report.passes
    for found, expected in zip(ritz.open(earlier), fresh, strict=True):
        np.testing.assert_array_equal(found, expected)
    assert leftovers(tmp_path) == []


def test_a_run_with_no_output_resumes_too(matrix, start, temporary_folder):
    end(start("svd", matrix, "-k", 20), signal.SIGKILL)
    assert ritz.svd(matrix, 19).report.resumed_after == 0
    result = ritz.svd(matrix, 20)
    assert result.report.resumed_after >= 10
    assert_contract(MATRIX, result, expected=VALUES)
    assert leftovers(temporary_folder) == []


def test_a_killed_cluster_run_resumes(matrix, start, tmp_path):
    (tmp_path / "cluster.yaml").write_text("class: LocalCluster\nkwargs: {n_workers: 2}")
    command = (
        "svd",
        matrix,
        "-k",
        20,
        "-o",
        tmp_path / "s.zarr",
        "--cluster",
        tmp_path / "cluster.yaml",
    )
    end(start(*command), signal.SIGKILL)
    assert "resuming from the checkpoint" in run_ritz(*command).stderr
    assert_contract(MATRIX, ritz.open(tmp_path / "s.zarr"), expected=VALUES)
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("change", ["data", "k", "tol", "seed", "a damaged panel", "a cut record"])
def test_another_runs_checkpoint_is_never_used(change, matrix, start, tmp_path, caplog):
    end(start("svd", matrix, "-k", 20, "-o", tmp_path / "s.zarr"), signal.SIGKILL)
    if change == "a damaged panel":
        for file in tmp_path.rglob("panels/*"):
            file.write_bytes(b"\1\2\3\4" + file.read_bytes()[4:])
    if change == "a cut record":
        os.truncate(next(tmp_path.rglob("checkpoint")), 100)
    settings = {"k": 20} | {"k": {"k": 21}, "tol": {"tol": 2e-4}, "seed": {"seed": 1}}.get(
        change, {}
    )
    scale = 1.5 if change == "data" else 1
    result = ritz.svd(MATRIX * scale, out=tmp_path / "s.zarr", **settings)
    assert result.report.resumed_after == 0
    assert "starting afresh" in caplog.text
    assert_contract(MATRIX * scale, result, 2e-4, VALUES * scale)
    assert leftovers(tmp_path) == []


def test_the_second_of_two_runs_with_one_output_is_refused(matrix, start, tmp_path):
    first = start("svd", matrix, "-k", 20, "-o", tmp_path / "s.zarr")
    with pytest.raises(FileNotFoundError):
        ritz.open(tmp_path / "s.zarr")
    second = run_ritz("svd", matrix, "-k", 3, "-o", tmp_path / "s.zarr", "--overwrite")
    assert second.returncode == 1 and "another run is writing" in second.stderr
    end(first, signal.SIGCONT)
    assert first.returncode == 0
    assert_contract(MATRIX, ritz.open(tmp_path / "s.zarr"), expected=VALUES)
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("command", [("svd", "-k", 20), ("ingest",)])
def test_a_write_that_fails_loses_nothing(command, matrix, earlier, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    arguments = *command, matrix, "-o", earlier, "--overwrite"
    run = run_ritz(*arguments, preexec_fn=limit_file_size, env=os.environ | EAGER)
    assert run.returncode == 1 and "free some space" in run.stderr and "Traceback" not in run.stderr
    assert_survived(earlier)
    assert leftovers(tmp_path) == []


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    yield
    subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_loses_nothing(small_disk, matrix, earlier, tmp_path):
    run = run_ritz("svd", matrix, "-k", 20, "-o", earlier, "--overwrite")
    assert run.returncode == 1 and "No space left on device" in run.stderr
    assert_survived(earlier)
    assert leftovers(tmp_path) == []


DIES_AT_A_RENAME = """
import itertools, os, sys, numpy, ritz
renames, rename = itertools.count(), os.rename
os.rename = lambda *names: os._exit(9) if next(renames) == int(sys.argv[2]) else rename(*names)
ritz.ingest(numpy.eye(3), sys.argv[1], overwrite=True)
"""


@pytest.mark.parametrize("step", [0, 1])
def test_death_while_publishing_leaves_the_old_store_or_the_new(step, tmp_path):
    old, path = random_matrix(20, 10), tmp_path / "a.zarr"
    ritz.ingest(old, path)
    assert subprocess.run([sys.executable, "-c", DIES_AT_A_RENAME, path, str(step)]).returncode == 9
    for _ in range(2):
        assert_same_matrix(ritz.open(path).to_scipy(), np.eye(3) if step else old)
        with pytest.raises(FileExistsError):
            ritz.ingest(old, path)
    assert leftovers(tmp_path) == []


def test_scratch_of_dead_runs_is_swept_and_that_of_live_ones_is_not(tmp_path):
    root = folder_at(tmp_path)
    dead = Scratch(root)
    dead.folder.write("spill", b"x")
    dead.close(keep=True)
    with Scratch(root, "0" * 32) as first, Scratch(root, "0" * 32) as twin:
        first.folder.write("spill", b"x")
        assert twin.folder != first.folder
        assert [str(file.parent) for file in tmp_path.rglob("spill")] == [first.folder.url]
    assert leftovers(tmp_path) == []
