"""Exported files are read back exactly by other programs' readers."""

import io

import fsspec
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from ritz.storage.errors import InputError
from ritz.storage.exporters import arrays as exporters
from ritz.storage.exporters.arrays import write_arrays, write_matrix


@pytest.fixture(autouse=True)
def tiny_slices(monkeypatch):
    monkeypatch.setattr(exporters, "TEXT_ENTRIES", 5)
    monkeypatch.setattr(exporters, "SLICE_BYTES", 64)


def export(name, matrix, labels=None, file=None):
    def blocks():
        return (matrix[top : top + 7] for top in range(0, matrix.shape[0], 7))

    file = file or io.BytesIO()
    write_matrix(file, name, blocks, matrix.shape, matrix.nnz, matrix.dtype, labels)
    file.seek(0)
    return file


def read_svmlight(file, shape):
    lines = [line.split()[1:] for line in file.read().decode().splitlines()]
    pairs = [pair.split(":") for line in lines for pair in line]
    values, columns = [float(value) for _, value in pairs], [int(at) - 1 for at, _ in pairs]
    return sp.csr_array((values, columns, np.cumsum([0, *map(len, lines)])), shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.05, 0.7])
@pytest.mark.parametrize(
    "name", ["a.npz", "a.mtx", "A.MTX", "a.mtx.gz", "a.b.svm", "a.svmlight.bz2", "a.libsvm.xz"]
)
def test_round_trip(name, density, dtype):
    rng = np.random.default_rng(0)
    matrix = sp.random_array((30, 11), density=density, format="csr", dtype=dtype, rng=rng)
    matrix.data *= rng.choice([-1e30, 1e-30, 1, 0], matrix.nnz).astype(dtype)
    file = export(name, matrix)
    if name.endswith(".npz"):
        found = sp.load_npz(file)
        assert found.dtype == dtype
    else:
        file = fsspec.compression.compr[fsspec.utils.infer_compression(name)](file, mode="rb")
        is_svmlight = "svm" in name
        found = read_svmlight(file, (30, 11)) if is_svmlight else scipy.io.mmread(file).tocsr()
    assert found.shape == matrix.shape
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(found, part), getattr(matrix, part))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([-1.0, 0.25]), b"-1 2:1.5\n0.25\n"),
        (np.array([2**60 + 1, 3]), b"1152921504606846977 2:1.5\n3\n"),
        (np.array(["a", "b"], dtype="T"), b"0 2:1.5\n0\n"),
        (None, b"0 2:1.5\n0\n"),
    ],
)
def test_svmlight_targets(labels, expected):
    assert export("a.svm", sp.csr_array([[0, 1.5], [0, 0]]), labels).read() == expected


@pytest.mark.parametrize("name", ["a.csv", "a", "a.gz", "a.npz.gz"])
def test_unknown_suffix_writes_nothing(name):
    file = io.BytesIO()
    with pytest.raises(InputError, match=r"\.npz, \.mtx"):
        export(name, sp.csr_array([[1.0]]), file=file)
    with pytest.raises(InputError, match=r"\.npz"):
        write_arrays(file, name, {"s": np.ones(2)})
    assert not file.getvalue()


def test_arrays_need_no_pickles():
    arrays = {
        "u": np.asfortranarray(np.arange(60, dtype=np.float32).reshape(20, 3)),
        "vt": np.arange(60.0).reshape(2, 30),
        "none": np.empty((0, 3)),
        "scalar": np.array(2.5),
        "words": np.array(["", "é"] * 9 + ["longest 字"], dtype="T"),
        "objects": np.array(["007", "NA"], dtype=object),
    }
    file = io.BytesIO()
    write_arrays(file, "a.npz", arrays)
    file.seek(0)
    with np.load(file, allow_pickle=False) as found:
        assert found["u"].dtype == np.float32
        for key, array in arrays.items():
            assert found[key].shape == array.shape
            assert found[key].tolist() == array.tolist()
