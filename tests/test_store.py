"""The stored formats: what goes in comes out, and damage is always noticed."""

import json
import pickle
import shutil

import dask.array
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import sparse
import zarr
from helpers import assert_contract, assert_same_matrix, leftovers, random_matrix

import ritz
from ritz.storage import store, writing
from ritz.storage.folders import folder_at
from ritz.storage.matrices import ingest
from ritz.storage.matrices.matrix import NNZ, MemoryMatrix
from ritz.storage.matrices.transpose import transpose_in_memory

MATRIX = random_matrix(300, 120, 0.1)


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr(ingest, "SMALLEST_PARTITION", 500)
    monkeypatch.setattr(ingest, "PARTITION_ENTRIES", 1000)


@pytest.fixture
def path(tmp_path, small_partitions):
    names = [f"row {row}" for row in range(300)]
    ritz.ingest(MATRIX, tmp_path / "a.zarr", row_labels=names)
    return tmp_path / "a.zarr"


SOURCES = {
    "csr": lambda a: a,
    "csc": lambda a: a.tocsc(),
    "coo matrix": sp.coo_matrix,
    "sparse": sparse.COO.from_scipy_sparse,
    "numpy": lambda a: a.toarray(),
    "dask": lambda a: dask.array.from_array(a.toarray(), (70, 50)),
    "row blocks": lambda a: (a[start : start + 7] for start in range(0, a.shape[0], 7)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SOURCES)
def test_every_source_reads_back(name, dtype, tmp_path, small_partitions):
    expected = MATRIX.astype(dtype)
    ritz.ingest(SOURCES[name](expected), tmp_path / "a.zarr")
    matrix = ritz.open(tmp_path / "a.zarr")
    assert (matrix.shape, matrix.nnz, matrix.dtype) == (expected.shape, expected.nnz, dtype)
    assert_same_matrix(matrix.to_scipy(), expected)
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("seed", range(25))
def test_random_coordinates_mean_what_they_do_to_scipy(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(ingest, "SMALLEST_PARTITION", 400)
    monkeypatch.setattr("ritz.storage.matrices.shuffle._SMALLEST_SORT", 512)
    shape = tuple(int(10 ** rng.uniform(0, 6)) for _ in range(2))
    count = int(rng.choice([0, 1, 50, 4000]))
    places = tuple((side * rng.random(count) ** rng.choice([1, 8])).astype(int) for side in shape)
    given = sp.coo_array((rng.integers(-2, 3, count), places), shape=shape)
    for array in (given.data, *given.coords):
        array.flags.writeable = False
    matrix = ritz.ingest(given, tmp_path / "a.zarr")
    assert_same_matrix(matrix.to_scipy(), given)
    ritz.verify(matrix)
    if quick := transpose_in_memory(matrix, 2**30, 2):
        assert all(partition.within_bounds(shape[0]) for partition in quick.partitions())
        assert_same_matrix(quick.to_scipy(), given.T)


def test_unsorted_and_repeated_csr_is_summed_and_left_unchanged(tmp_path):
    given = sp.csr_array(([1.0, 2.0, 4.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    found = ritz.ingest(given, tmp_path / "a.zarr")
    assert (found.nnz, found.to_scipy().toarray().tolist()) == (3, [[2, 0, 5], [0, 0, 0]])
    assert (given.indices.tolist(), given.data.tolist()) == ([2, 0, 2, 1], [1, 2, 4, 0])


@pytest.mark.parametrize("given, stored", [(bool, "f4"), ("i2", "f4"), ("i8", "f8"), (">f8", "f8")])
def test_other_types_are_stored_exactly(given, stored, tmp_path):
    values = np.array([[1, 0], [0, 2**24 + 1]]).astype(given)
    found = ritz.ingest(values, tmp_path / "a.zarr")
    assert found.dtype == stored
    assert found.to_scipy().toarray().tolist() == values.tolist()


def test_partitions_are_balanced_by_entries(tmp_path, small_partitions):
    skewed = sp.vstack([random_matrix(200, 100, 0.5), random_matrix(20_000, 100, 0.003)], "csr")
    sizes = ritz.ingest(skewed, tmp_path / "a.zarr").table[:, NNZ]
    assert len(sizes) == 16
    assert np.ptp(sizes) <= 2 * np.diff(skewed.indptr).max()


def test_sides_and_their_product_may_pass_32_bits(tmp_path):
    places = np.array([0, 2**31 + 5, 2**32 - 2]), np.array([2**32 - 2, 7, 2**31])
    given = sp.coo_array(([1.0, 2.0, 3.0], places), shape=(2**32 - 1, 2**32 - 1))
    matrix = ritz.ingest(given, tmp_path / "a.zarr")
    filled = [matrix.read(index).entries() for index in np.flatnonzero(matrix.table[:, NNZ])]
    assert matrix.shape == given.shape
    for found, expected in zip(zip(*filled, strict=True), (*places, given.data), strict=True):
        np.testing.assert_array_equal(np.concatenate(found), expected)


def test_totals_pass_32_bits():
    """benchmarks/scale.py writes and reads back a store of this size."""
    table = np.array([[row, row + 1, 2**21, 2**21] for row in range(3000)])
    matrix = MemoryMatrix((3000, 2**21), np.dtype("f4"), 1.0, table, [], (None, None))
    assert matrix.nnz == 3000 * 2**21
    assert matrix.partition_bytes.sum() > 14 * 3000 * 2**21


def test_to_dask_has_sparse_chunks(path):
    array = ritz.open(path).to_dask()
    assert array.numblocks == (len(ritz.open(path).table), 1)
    assert isinstance(array.blocks[1].compute(), sparse.COO)
    np.testing.assert_array_equal(array.compute().todense(), MATRIX.toarray())
    np.testing.assert_allclose((array @ np.ones(120)).compute(), MATRIX.sum(axis=1))


@pytest.mark.parametrize(
    "labels", [["007", "7", "né", "", "a\nb"], np.array([2**60 + 1, 2, 3, 4, 5]), [0.5, 1, 2, 3, 4]]
)
def test_labels_reach_the_result(labels, tmp_path):
    matrix = ritz.ingest(
        np.eye(5, 2), tmp_path / "a.zarr", row_labels=labels, column_labels=["x", "y"]
    )
    copy = ritz.ingest(tmp_path / "a.zarr", tmp_path / "b.zarr")
    for holder in (matrix, copy, ritz.svd(matrix, 1), ritz.svd(matrix, 1, out=tmp_path / "s.zarr")):
        assert list(holder.row_labels) == list(labels)
        assert list(holder.column_labels) == ["x", "y"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("plain", [0, 100_000])
def test_label_files_are_read_exactly_a_slice_at_a_time(encoding, plain, tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.labels._CHUNK_LABELS", 30_000)
    labels = [*(f"row {row}" for row in range(plain)), "µm", "°C", "½", "x²"]  # Also valid Korean.
    file = tmp_path / "labels.txt"
    file.write_bytes("\r\n\r\n".join(labels).encode(encoding))
    matrix = ritz.ingest(np.ones((len(labels), 1)), tmp_path / "a.zarr", row_labels=file)
    assert matrix.row_labels[:].tolist() == labels


def test_the_wrong_number_of_labels_is_refused(tmp_path):
    with pytest.raises(ritz.InputError, match="column_labels has 1 labels.* needs 120"):
        ritz.ingest(MATRIX, tmp_path / "a.zarr", column_labels=["x"])
    assert list(tmp_path.iterdir()) == []


def with_last(field, value):
    matrix = MATRIX.copy()
    getattr(matrix, field)[-1] = value
    return matrix


@pytest.mark.parametrize(
    "source, message",
    [
        (with_last("data", np.nan), f"row 299, column {MATRIX.indices[-1]} .* NaN"),
        (with_last("data", -np.inf).tocoo(), "row 299, .* infinity"),
        (with_last("indices", 120), "row 299, column 120 .* out of range"),
        (with_last("indices", -1), "row 299, column -1 .* out of range"),
        (sp.coo_array(([1e308, 1e308], ([1, 1], [2, 2]))), "row 1, column 2 .* sums to infinity"),
        (MATRIX * 1j, "complex"),
        (np.ones(3), "two dimensions"),
        (np.ones((0, 3)), "needs a row"),
    ],
)
def test_bad_values_are_refused_with_their_place(source, message, tmp_path, small_partitions):
    with pytest.raises(ritz.InputError, match=message):
        ritz.ingest(source, tmp_path / "a.zarr")
    assert list(tmp_path.iterdir()) == []


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "missing": lambda file: file.unlink(),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "emptied": lambda file: file.write_bytes(b""),
    "altered": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_verify_names_any_damaged_file(damage, tmp_path):
    matrix = ritz.ingest(MATRIX, tmp_path / "a.zarr", row_labels=list(map(str, range(300))))
    ritz.svd(matrix, 3, out=tmp_path / "s.zarr")
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert len(files) > 25
    for file in files:
        folder, *parts = file.relative_to(tmp_path).parts
        saved = file.read_bytes()
        DAMAGE[damage](file)
        with pytest.raises(ritz.StoreError, match="/".join(parts)):
            ritz.verify(tmp_path / folder)
        file.write_bytes(saved)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("array", ["strips/c.0.0", "runs/c.0.0", "rows/c.0", "values/c.0"])
def test_a_damaged_chunk_is_never_used(array, damage, path):
    name = f"partitions/{ritz.open(path).table[-1, 0]}/{array}"
    DAMAGE[damage](path / name)
    for use in (ritz.open(path).to_scipy, lambda: ritz.svd(path, 2, method="lanczos")):
        with pytest.raises(ritz.StoreError, match=name):
            use()


def test_a_missing_chunk_of_a_result_is_not_zeros(tmp_path):
    result = ritz.svd(MATRIX, 3, out=tmp_path / "s.zarr")
    (tmp_path / "s.zarr/u/c.0.0").unlink()
    with pytest.raises(ritz.StoreError, match="u/c.0.0 is missing"):
        np.asarray(result.u)


def test_a_sound_chunk_from_elsewhere_is_noticed(tmp_path):
    ritz.ingest(MATRIX, tmp_path / "a.zarr")
    ritz.ingest(MATRIX * 2, tmp_path / "b.zarr")
    shutil.copy(*(tmp_path / name / "partitions/0/values/c.0" for name in ("b.zarr", "a.zarr")))
    with pytest.raises(ritz.StoreError, match="values/c.0 was altered"):
        ritz.open(tmp_path / "a.zarr").to_scipy()


@pytest.mark.parametrize(
    "array, place, value",
    [("rows", 3, 300), ("runs", (0, 0), 120), ("runs", (1, 1), 10**6), ("strips", (1, 0), 301)],
)
def test_indices_are_checked_even_under_right_checksums(array, place, value, tmp_path):
    matrix = ritz.ingest(MATRIX, tmp_path / "a.zarr")
    content = getattr(matrix.read(0), array)
    content[place] = value
    folder, opened = folder_at(matrix.path), matrix.store
    checksums = opened.checksums | writing.write_array(folder, f"partitions/0/{array}", content)
    writing.seal(folder, "matrix", opened.header, checksums)
    with pytest.raises(ritz.StoreError, match="partitions/0 has an index out of range"):
        ritz.svd(matrix.path, 2, method="lanczos")


@pytest.mark.parametrize(
    "field, value, message",
    [("version", store.FORMAT_VERSION + 1, "upgrade ritz"), ("shape", [300, 121], "altered")],
)
def test_the_header_is_checked(field, value, message, path):
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["ritz"][field] = value
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(ritz.StoreError, match=message):
        ritz.open(path)


def test_plain_zarr_reads_a_matrix_as_the_format_page_says(path):
    root = zarr.open_group(path, mode="r")
    found = np.zeros(root.attrs["ritz"]["shape"])
    for start, _, _, _ in root["table"][:]:
        strips, runs, rows, values = (
            root[f"partitions/{start}/{name}"][:] for name in ("strips", "runs", "rows", "values")
        )
        for (top, first), (_, last) in zip(strips, strips[1:], strict=False):
            for (column, a), (_, b) in zip(runs[first:last], runs[first + 1 :], strict=False):
                found[start + top + rows[a:b], column] = values[a:b]
    np.testing.assert_array_equal(found, MATRIX.toarray())
    assert root["row_labels"][5] == "row 5"


@pytest.mark.parametrize("shape", [(700, 300), (300, 700)])
def test_a_stored_result_is_the_same_to_ritz_and_to_plain_zarr(shape, tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.tasks.svd.factors._CHUNK_BYTES", 9000)
    matrix = random_matrix(*shape)
    expected = ritz.svd(matrix, 20, method="lanczos")
    ritz.svd(matrix, 20, method="lanczos", out=tmp_path / "s.zarr")
    expected.save(tmp_path / "saved.zarr")
    (tmp_path / "s.zarr").rename(tmp_path / "moved.zarr")
    for path in (tmp_path / "moved.zarr", tmp_path / "saved.zarr"):
        opened, plain = pickle.loads(pickle.dumps(ritz.open(path))), zarr.open_group(path, mode="r")
        assert_contract(matrix, opened)
        for name in ("u", "s", "vt"):
            np.testing.assert_array_equal(getattr(opened, name), getattr(expected, name))
            np.testing.assert_array_equal(plain[name][:], getattr(expected, name))
        u, s, vt = opened
        np.testing.assert_allclose((u * s) @ vt, (expected.u * s) @ expected.vt)
        np.testing.assert_array_equal(u[5:9, 2], expected.u[5:9, 2])
        np.testing.assert_array_equal(vt.to_dask().compute(), expected.vt)


def test_an_output_is_replaced_only_when_asked(path):
    with pytest.raises(FileExistsError, match="--overwrite"):
        ritz.ingest(np.eye(2), path)
    assert ritz.open(path).shape == MATRIX.shape
    assert ritz.ingest(np.eye(2), path, overwrite=True).shape == (2, 2)
    assert leftovers(path.parent) == []


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    zarr.create_array(tmp_path / "other.zarr", data=np.arange(3))
    for target in (tmp_path, tmp_path / "notes.txt", tmp_path / "other.zarr"):
        with pytest.raises(FileExistsError, match="not a ritz store"):
            ritz.ingest(MATRIX, target, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_the_input_is_never_replaced_by_its_svd(path):
    for source, out in ((path, path), (ritz.open(path), path), (path, path / "partitions")):
        with pytest.raises(ritz.InputError, match="over the input"):
            ritz.svd(source, 2, out=out, overwrite=True)
    ritz.verify(path)


@pytest.mark.parametrize("name, read", [("a.mtx.gz", scipy.io.mmread), ("a.npz", sp.load_npz)])
def test_export_of_a_matrix(name, read, path):
    ritz.export(path, path.parent / name)
    assert_same_matrix(sp.csr_array(read(path.parent / name)), MATRIX)
    with pytest.raises(FileExistsError):
        ritz.export(path, path.parent / name)


def test_export_of_a_result(path, tmp_path):
    result = ritz.svd(path, 4, out=tmp_path / "s.zarr")
    ritz.export(tmp_path / "s.zarr", tmp_path / "s.npz")
    with np.load(tmp_path / "s.npz") as saved:
        for name in ("u", "s", "vt", "row_labels"):
            assert saved[name].tolist() == np.asarray(getattr(result, name)).tolist()
    with pytest.raises(ritz.InputError, match="npz"):
        ritz.export(result, tmp_path / "s.mtx")
    assert leftovers(tmp_path) == []
