"""The memory budget: streaming, spilling, refusing, and the real peak."""

import gc
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    assert_contract,
    assert_same_matrix,
    decaying,
    leftovers,
    random_matrix,
    sparse_with_spectrum,
    wait_until,
)

import ritz
from ritz.storage.matrices import shuffle
from ritz.storage.matrices.matrix import StoredMatrix
from ritz.storage.scratch import Scratch
from ritz.storage.sources import Entries
from ritz.tasks.execution.memory import cgroup_headroom, limited_cgroups
from ritz.tasks.execution.site import Site


@pytest.fixture
def capacity(monkeypatch):
    """Sets the bytes left for data, so that small matrices meet the limits of large ones."""
    return lambda size: monkeypatch.setattr("ritz.pipeline.session.capacity_within", lambda _: size)


@pytest.fixture
def calls(monkeypatch):
    def watch(owner, name):
        seen, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: seen.append(args) or original(*args))
        return seen

    return watch


@pytest.fixture(scope="module")
def stacked(tmp_path_factory):
    """64 MB stored. Copies of a matrix, one above another, multiply its values by their root."""
    matrix = sp.vstack([sparse_with_spectrum(decaying(2000), 2000)] * 200, format="csr")
    stored = ritz.ingest(matrix, tmp_path_factory.mktemp("stacked") / "a.zarr")
    return matrix, stored, decaying(2000) * 200**0.5


def test_what_fits_is_read_once(stacked, calls):
    _, stored, _ = stacked
    reads = calls(StoredMatrix, "read")
    assert not ritz.svd(stored, 5).report.streamed
    assert len(reads) == len(stored.table)


def test_what_does_not_fit_is_streamed_with_a_wider_block(stacked, calls, capacity, tmp_path):
    matrix, stored, values = stacked
    cached = ritz.svd(stored, 5).report
    capacity(45 * 10**6)
    reads = calls(StoredMatrix, "read")
    result = ritz.svd(stored, 5, out=tmp_path / "s.zarr")
    assert_contract(matrix, result, expected=values)
    assert result.report.streamed and result.report.block_width > cached.block_width
    assert sum(index == 0 or index == 15 for _, index, _ in reads) > result.report.passes
    assert max(np.bincount([index for _, index, _ in reads])) == result.report.passes
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("shape", ["tall", "wide", "deficient"])
def test_a_basis_that_does_not_fit_spills(shape, calls, capacity, tmp_path):
    values = decaying(60_000) * (np.arange(60_000) < (25 if shape == "deficient" else np.inf))
    matrix = sparse_with_spectrum(values, 90_000)
    matrix = matrix.T.tocsr() if shape == "wide" else matrix
    capacity(50 * 10**6)
    spills = calls(Site, "write")
    result = ritz.svd(matrix, 50, scratch=tmp_path)
    assert_contract(matrix, result, expected=values)
    assert {panel.rows for _, panel, *_ in spills} == {60_000, 90_000}

    # U and V do not fit either, so they stay in scratch for as long as they are used.
    u = result.u
    assert result.path.startswith(str(tmp_path))
    del result, spills[:]
    gc.collect()
    assert np.asarray(u).shape == (matrix.shape[0], 50)
    del u  # Zarr's own thread may hold the last read for a moment.
    wait_until(lambda: gc.collect() >= 0 and not list(tmp_path.iterdir()), 10)


def test_unsorted_entries_are_sorted_through_scratch(calls, tmp_path):
    rng = np.random.default_rng(0)
    rows = (3000 * rng.random(200_000) ** 3).astype("u4")
    entries = Entries(rows, np.arange(200_000, dtype="u4"), rng.random(200_000))
    batches = (shuffle.cut(entries, start, start + 7000) for start in range(0, 200_000, 7000))
    spills = calls(shuffle, "_spill")
    with Scratch(ritz.storage.folders.folder_at(tmp_path)) as scratch:
        pieces = list(shuffle.in_row_order(batches, 3000, 2_000_000, 2, scratch))
    assert len(spills) > 10 and len(pieces) > 10
    for found, given in zip(shuffle.joined(pieces), entries, strict=True):
        np.testing.assert_array_equal(found, given[rows.argsort(kind="stable")])
    assert list(tmp_path.iterdir()) == []


def test_labels_count_against_the_budget(capacity, tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.labels._CHUNK_LABELS", 10_000)
    rows, file = 400_000, tmp_path / "labels.txt"
    file.write_text("".join(f"document number {row}\n" for row in range(rows)))
    source = sp.eye_array(rows, 2)
    ritz.ingest(source, tmp_path / "warm.zarr", row_labels=file)
    tracemalloc.start()
    matrix = ritz.ingest(source, tmp_path / "a.zarr", row_labels=file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < file.stat().st_size
    capacity(60 * 10**6)
    labels = ritz.svd(matrix, 1).row_labels
    assert not isinstance(labels, np.ndarray) and labels[-1] == f"document number {rows - 1}"


def test_a_refusal_comes_at_once_with_a_figure_that_works(calls, tmp_path):
    size = 4_000_000
    matrix = sp.csr_array(([3.0, 2.0, 1.0], ([0, 1, 2], [0, 1, 2])), shape=(size, size))
    stored = ritz.ingest(matrix, tmp_path / "a.zarr")
    reads = calls(StoredMatrix, "read")
    with pytest.raises(ritz.MemoryBudgetError, match="budget is 800 MB; raise") as refusal:
        ritz.svd(stored, 1, memory="800MB")
    assert reads == []
    needed = re.search(r"needs ([\d.]+ .B)", str(refusal.value))[1]
    np.testing.assert_allclose(ritz.svd(stored, 1, memory=needed).s, [3], rtol=1e-5)


def test_a_budget_below_the_libraries_is_refused(tmp_path):
    with pytest.raises(ritz.MemoryBudgetError, match="200 MB is too small.* 800 MB"):
        ritz.ingest(np.eye(2), tmp_path / "a.zarr", memory="200MB")
    with pytest.raises(ritz.MemoryBudgetError, match="dense method needs"):
        ritz.svd(random_matrix(50_000, 5000, 1e-5), 2, method="dense", memory="1GB")


@pytest.mark.parametrize(
    "membership, folder, limit_file, stat",
    [
        ("0::/job/step\n", "job", "memory.max", "anon 300\nfile 600\nshmem 20\n"),
        ("0::/not/mounted\n", "", "memory.max", "anon 320\n"),
        ("3:cpu:/x\n2:memory:/job\n", "memory/job", "memory.limit_in_bytes", "total_rss 320\n"),
    ],
)
def test_container_limits_are_found(membership, folder, limit_file, stat, tmp_path):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / limit_file).write_text("1000\n")
    (tmp_path / folder / "memory.stat").write_text(stat)
    assert list(cgroup_headroom(limited_cgroups(membership, tmp_path))) == [680]


def test_the_default_budget_follows_the_container(monkeypatch):
    monkeypatch.setattr("ritz.tasks.execution.memory.cgroup_headroom", lambda groups: [10**9])
    with pytest.raises(ritz.MemoryBudgetError, match="budget is 9.. MB"):
        ritz.svd(sp.csr_array((5_000_000, 5_000_000)), 1)


MEASURED = """
import re, sys, ritz
matrix = ritz.ingest(sys.argv[1], sys.argv[2] + "/a.zarr", memory="800MB")
ritz.svd(matrix, 3, memory="800MB", out=sys.argv[2] + "/s.zarr")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_real_peak_stays_within_the_budget(tmp_path):
    """Unsorted, wide and 770 MB: sorted, transposed and decomposed through the disk."""
    block = sparse_with_spectrum(0.7 ** np.arange(1000) + 1e-3, 1000)
    wide = sp.vstack([block] * 3000, format="csr").tocoo().T
    sp.save_npz(tmp_path / "a.npz", wide, compressed=False)
    command = [sys.executable, "-c", MEASURED, tmp_path / "a.npz", tmp_path]
    assert int(subprocess.run(command, capture_output=True, check=True).stdout) * 1024 < 800e6
    expected = (0.7 ** np.arange(3) + 1e-3) * 3000**0.5
    np.testing.assert_allclose(ritz.open(tmp_path / "s.zarr").s, expected, rtol=1e-4)
    assert_same_matrix(
        ritz.open(tmp_path / "a.zarr").row_block(0)[:2], sp.hstack([block.T[:2]] * 3000)
    )
