"""Every kind of source gives the matrix that SciPy gives, in bounded pieces, or a clear error."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tracemalloc
import zipfile
from contextlib import suppress

import dask
import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import sparse
from numpy.testing import assert_array_equal

from ritz.storage.errors import InputError
from ritz.storage.readers import read_source
from ritz.storage.readers.files import lines as file_lines
from ritz.storage.readers.matrices import pieces
from ritz.storage.sources import Ordered

REAL = "%%MatrixMarket matrix coordinate real general\n"
SMALL = REAL + "% é\n2 3 3\n1 1 1.5\n2 3 -2e3\n1 2 7\n"
SVMLIGHT = "# é\n+1 1:1.5 2:7\n-2.5 3:-2e3\n"
EXPECTED = [[1.5, 7, 0], [0, 0, -2000]]
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


def load(source):
    """The pieces as one COO array with repeats kept, checked against the seam's promises."""
    found = read_source(source)
    if isinstance(found, Ordered):
        batches, height, width = [], 0, 0
        for block in found.blocks:
            assert block.starts[0] == 0
            assert block.starts[-1] == len(block.values) == len(block.columns)
            rows = np.arange(len(block.starts) - 1).repeat(np.diff(block.starts))
            batches.append((rows + height, block.columns, block.values))
            height, width = height + len(block.starts) - 1, max(width, block.width)
        shape = height, width
    else:
        batches, shape = list(found.batches), found.shape
    rows, columns, values = map(np.concatenate, zip(*batches, strict=True))
    return sp.coo_array((values.astype(float), (rows, columns)), shape)


def dense(source):
    return load(source).toarray()


def labels(source):
    return [label for block in read_source(source).blocks for label in block.labels.tolist()]


def random_matrix(seed, shape=None):
    rng = np.random.default_rng(seed)
    shape = shape or tuple(rng.integers(1, 14, 2))
    return rng.normal(size=shape) * (rng.random(shape) < rng.choice([0, 0.2, 0.6, 1]))


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "BATCH_ENTRIES", 7)
    monkeypatch.setattr(pieces, "BATCH_ROWS", 3)
    monkeypatch.setattr(file_lines, "CHUNK_BYTES", 67)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="matrix"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def written(write, *args, **options):
    file = io.BytesIO()
    write(file, *args, **options)
    return file.getvalue()


def unknown_rows(cells, chunks):
    return da.from_array(cells, chunks)[da.ones(len(cells), chunks=chunks[0]) > 0]


KINDS = {
    **{name: getattr(sp, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "bsr")},
    "dia": sp.dia_array,
    "csr_matrix": sp.csr_matrix,
    "ndarray": np.asarray,
    "fortran": np.asfortranarray,
    "np.matrix": lambda cells: cells.view(np.matrix),
    "unmasked": np.ma.asarray,
    "lists": np.ndarray.tolist,
    "list of rows": list,
    "nullable frame": lambda cells: pd.DataFrame(cells).astype("Float64"),
    "pydata": lambda cells: sparse.COO.from_scipy_sparse(sp.coo_array(cells)),
    "gcxs rows": lambda cells: sparse.GCXS.from_scipy_sparse(sp.csr_array(cells)),
    "gcxs columns": lambda cells: sparse.GCXS.from_scipy_sparse(sp.csc_array(cells)),
    "dask rows": lambda cells: da.from_array(cells, (4, -1)),
    "dask grid": lambda cells: da.from_array(cells, (4, 5)),
    "dask csr": lambda cells: da.from_array(cells, (4, 5)).map_blocks(sp.csr_array),
    "dask csc": lambda cells: da.from_array(cells, (4, -1)).map_blocks(sp.csc_array),
    "dask pydata": lambda cells: da.from_array(KINDS["pydata"](cells), (14, 14), asarray=False),
    "dask unknown rows": lambda cells: unknown_rows(cells, (4, -1)),
    "dask unknown grid": lambda cells: unknown_rows(cells, (4, 5)),
    "iterator": lambda cells: map(sp.coo_array, np.array_split(cells, 4)),
    "list of blocks": lambda cells: [sp.csc_array(cells[:1]), cells[1:]],
}


@pytest.mark.parametrize("kind", KINDS)
def test_arrays(kind, tiny_pieces):
    for seed in range(8):
        cells = random_matrix(seed)
        cells.flags.writeable = False
        assert_array_equal(dense(KINDS[kind](cells)), cells)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("values", [[True, True, False, True], [2.0, 3.0, 0.0, 4.0]])
def test_repeats_and_stored_zeros_keep_scipys_meaning(layout, values, saved):
    if layout == "coo":
        matrix = sp.coo_array((values, ([1, 1, 0, 1], [1, 1, 0, 1])), (2, 2))
    else:
        matrix = getattr(sp, f"{layout}_array")((values, [1, 1, 0, 1], [0, 4, 4]), (2, 2))
    matrix.data.flags.writeable = False
    for source in (matrix, iter([matrix]), saved(written(sp.save_npz, matrix))):
        found = load(source)
        assert_array_equal(found.toarray(), matrix.toarray())
        assert (found.data == 0).sum() == 1
    assert_array_equal(matrix.data, values)


def test_pieces_are_bounded_views(tiny_pieces):
    matrix = sp.csr_array(np.tri(40, 5, -20))
    for block in read_source(matrix).blocks:
        assert len(block.values) <= 7 and len(block.starts) <= 4
        assert not len(block.values) or np.shares_memory(block.values, matrix.data)
    assert all(len(batch.values) <= 7 for batch in read_source(matrix.tocsc()).batches)


def test_dense_nan_is_kept():
    assert np.isnan(load([[0, np.nan]]).data).tolist() == [True]


def test_dask_is_computed_gradually():
    computed = []

    def chunk(number):
        computed.append(number)
        return np.ones((1, 2))

    chunks = [da.from_delayed(dask.delayed(chunk)(n), (1, 2), float) for n in range(20)]
    next(read_source(da.concatenate(chunks)).blocks)
    assert computed == [0]


def damaged(layout, **parts):
    matrix = sp.eye_array(3, format=layout)
    for name, part in parts.items():
        setattr(matrix, name, np.array(part))
    return matrix


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones(3), "two dimensions"),
        (sp.coo_array(np.ones(3)), "two dimensions"),
        (np.ones((0, 3)), "needs a row"),
        (sp.coo_array((2**32, 1)), "limit"),
        (sp.eye_array(2, dtype=complex), "complex"),
        (da.ones((2, 2), dtype=complex), "complex"),
        ([["a"]], "numbers"),
        (pd.DataFrame({"a": ["1"], "b": [True]}), "numbers"),
        ([[1, 2], [3]], "cannot make a matrix"),
        (np.ma.masked_equal([[1, 2]], 2), "masked"),
        (sparse.full((2, 2), 1.0), "fill value"),
        (None, "NoneType"),
        ({"a": 1}, "dict"),
        (iter([]), "no rows"),
        (iter(["a.mtx"]), "block 0.*str"),
        (iter([np.ones((1, 2)), np.ones((1, 3))]), "block 1.*3 columns"),
        (iter([np.ones((1, 1), "f4"), np.array([[0.1]])]), "block 1.*same dtype"),
        (iter([damaged("csc", indices=[0, 9, 2])]), "block 0.*outside"),
        (damaged("csr", indptr=[0, 2, 1, 3]), "indptr"),
        (damaged("csr", indptr=[1, 1, 2, 3]), "indptr"),
        (damaged("csc", indptr=[0, 1, 2, 4]), "indptr"),
        (damaged("csr", indptr=[0, 1, 3]), "indptr"),
        (damaged("csr", indices=[0, 1]), "one index for each"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays(source, message):
    with pytest.raises(InputError, match=message):
        load(source)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("layout", [np.asarray, sp.coo_array])
def test_matrix_market_as_scipy_writes_it(layout, symmetry, saved, tiny_pieces):
    for seed in range(12):
        cells = random_matrix(seed, None if symmetry == "general" else (seed + 1, seed + 1))
        if symmetry != "general":
            cells = cells + cells.T * (1 if symmetry == "symmetric" else -1)
        path = saved(written(scipy.io.mmwrite, layout(cells), symmetry=symmetry))
        assert_array_equal(dense(path), cells)


@pytest.mark.parametrize("content", [SMALL, SVMLIGHT], ids=["mtx", "svmlight"])
@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.rstrip,
        lambda lines: lines.replace("\n", "\r\n"),
        lambda lines: lines.replace("\n", "\r"),
        lambda lines: "\n" + lines.replace("\n", " \n\n\t"),
        lambda lines: lines.replace("1.5", "+.15D+1").replace("7", "+7."),
        lambda lines: lines.encode("utf-8-sig"),
        lambda lines: lines.encode("utf-16"),
        lambda lines: ("\ufeff" + lines).encode("utf-16-be"),
        lambda lines: lines.encode("utf-32"),
        lambda lines: lines.encode("cp1252"),
        *(lambda lines, pack=pack: pack(lines.encode()) for pack in COMPRESSORS),
    ],
)
def test_text_as_other_programs_save_it(content, change, saved):
    assert_array_equal(dense(saved(change(content))), EXPECTED)


def test_floats_are_correctly_rounded(saved):
    rng = np.random.default_rng(0)
    words = ["9007199254740993", "4.9e-324", "1e-999", "1.7976931348623157e308", "1" * 300]
    for _ in range(3000):
        digits = "".join(map(str, rng.integers(0, 10, rng.integers(1, 25))))
        words += [f"-{digits}", f"{digits[:1]}.{digits[1:]}e{rng.integers(-320, 300)}"]
        # These are the kernel's to convert, but for the ties.
        words += [f"0.00{digits[:17]}", f"{digits[:9]}.{digits[9:18]}E{rng.integers(-99, 99)}"]
        words += [f"{2**52 + int(digits[:15])}.5", f"{2**53 + int(digits[:15])}0e-1"]
    path = saved(f"{REAL}1 1 {len(words)}\n" + "".join(f"1 1 {word}\n" for word in words))
    assert load(path).data.tolist() == [float(word) for word in words]


def test_vector_is_a_column(saved):
    path = saved("%%MatrixMarket vector coordinate real general\n3 1\n2 5\n")
    assert dense(path).tolist() == [[0], [5], [0]]


def test_pattern_is_float32_ones(saved, caplog):
    path = saved(REAL.replace("real", "pattern") + "2 2 2\n1 2\n2 1 9\n")
    assert next(read_source(path).batches).values.dtype == np.float32
    assert dense(path).tolist() == [[0, 1], [1, 0]]
    assert "read as 1" in caplog.text


def test_largest_indices(saved):
    side = 2**32 - 1
    found = load(saved(f"{REAL}{side} {side} 1\n{side} {side} 0\n"))
    assert (found.row[0], found.col[0], found.data[0]) == (side - 1, side - 1, 0)


def test_svmlight_rows_and_targets(saved):
    path = saved("3\n\n# 0:1\n1 qid:4 2:5 1:0 # 0:9 qid:x\n-0.5 3:1#\n7 qid:5\n")
    assert dense(path).tolist() == [[0, 0, 0], [0, 5, 0], [0, 0, 1], [0, 0, 0]]
    assert labels(path) == [3, 1, -0.5, 7]


def test_the_last_svmlight_line_decides_for_the_first(saved, tiny_pieces):
    path = saved("1 1:2\n" * 50 + "1,3 0:4\n 1:5\n")
    assert dense(path).tolist() == [[0, 2]] * 50 + [[4, 0], [0, 5]]
    assert labels(path) == ["1"] * 50 + ["1,3", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "not recognised.*Matrix Market"),
        ("1,2\n3,4\n", "not recognised"),
        (REAL, "ends before"),
        (REAL.replace("real", "complex"), "line 1.*complex"),
        (REAL.replace("general", "odd"), "line 1.*odd"),
        (REAL + "2 2\n", "line 2.*rows columns entries"),
        (REAL + "0 2 0\n", "needs a row"),
        (REAL + f"{2**32} 2 0\n", "limit"),
        (REAL + f"2 2 {10**20}\n", "line 2.*limit"),
        (REAL.replace("general", "symmetric") + "2 3 0\n", "square"),
        (REAL + "2 2 2\n1 1 1\n", "line 3.*1 of the 2"),
        (REAL + "2 2 1\n1 1 1\n\n2 2 2\n", "line 5.*should have ended"),
        *(
            (REAL + "2 2 41\n" + "1 1 1.5\n" * 40 + line, f"line 43.*{message}")
            for line, message in [
                ("1 1", "row column value"),
                ("1 1 1 1", "row column value"),
                ("0 1 1", "row must"),
                ("1 3 1", "column must"),
                ("1.5 1 1", "row must"),
                *(
                    (f"1 1 {bad}", "finite")
                    for bad in ["nan", "-inf", "1e999", "1,5", "+-1", "+", "0x1", "1e", "é"]
                ),
            ]
        ),
        ("1 1:1\n1 2\n", "line 2.*index:value"),
        ("1 1:1\n1 2:3:4\n", "line 2.*index:value"),
        ("1 1:0,5\n", "line 1.*index:value"),
        ("1 1:1\n1 2: 3\n", "line 2.*missing"),
        ("1 1:1\n1 -2:3\n", "line 2.*index must"),
        ("1 1:1\n1 4294967296:3\n", "line 2.*index must"),
        ("1 1:1\nyes 1:1\n", "line 2.*yes"),
        ("1 " + "1:1 " * 50 + "9:nan 10:1\n", "line 1.*'9:nan'"),
        (written(np.save, np.array([[None]])), "pickled"),
        (written(np.save, np.ones(3)), "two dimensions"),
        (written(np.save, np.ones((3, 3)))[:-1], "cut short"),
        (written(np.savez, a=[1], b=[2]), "a.npy, b.npy"),
        (written(sp.save_npz, damaged("csr", indptr=[0, 2, 1, 3])), "indptr"),
        (written(sp.save_npz, sp.eye_array(3))[:-30], "cut short"),
        *((pack(SMALL.encode())[:-9], "cut short") for pack in COMPRESSORS),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_files(content, message, saved, tiny_pieces):
    with pytest.raises(InputError, match=f"bad.file: .*{message}"):
        load(saved(content, "bad.file"))


def test_endless_line_is_refused_in_bounded_memory(saved):
    path = saved(gzip.compress(REAL.encode()) + gzip.compress(b"1" * 2**20) * 1000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="line 2 is longer"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2 * file_lines.LONGEST_LINE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "content",
    [
        SMALL.encode(),
        b"%%MatrixMarket matrix array real skew-symmetric\n3 3\n1\n2.5\n3\n",
        b"1 qid:3 1:2.5 4:1 # c\n1,2 2:1e3\n",
        *(pack(SMALL.encode()) for pack in COMPRESSORS),
        written(np.save, np.eye(3)),
        written(sp.save_npz, sp.eye_array(3, format="csr")),
        written(sp.save_npz, sp.eye_array(3, format="dia"), compressed=False),
    ],
    ids=["coordinate", "array", "svmlight", "gz", "bz2", "xz", "npy", "csr", "dia"],
)
@pytest.mark.filterwarnings("ignore")
def test_mangled_files_are_read_or_refused(content, saved):
    rng = np.random.default_rng(0)
    alphabet = np.frombuffer(b"0019 \t\n\r+-.eD:,#%q\x00\xff", np.uint8)
    for _ in range(200):
        mangled = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            at, size = rng.integers(len(mangled)), rng.integers(3)
            removed = size if rng.random() < 0.6 else rng.integers(3)
            mangled[at : at + removed] = rng.choice(alphabet, size).tobytes()
        with suppress(InputError):
            load(saved(bytes(mangled)))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("compressed", [False, True])
def test_npz(layout, compressed, saved, tiny_pieces):
    for seed in range(6):
        matrix = sp.csr_array(random_matrix(seed)).asformat(layout)
        path = saved(written(sp.save_npz, matrix, compressed=compressed))
        assert_array_equal(dense(path), matrix.toarray())


def test_npz_is_not_read_whole(saved, tiny_pieces, monkeypatch):
    source = read_source(saved(written(sp.save_npz, sp.eye_array(500, format="csr"))))
    sizes, read = [], zipfile.ZipExtFile.read
    monkeypatch.setattr(zipfile.ZipExtFile, "read", lambda f, n: sizes.append(n) or read(f, n))
    assert sum(len(block.values) for block in source.blocks) == 500
    assert 0 < max(sizes) <= 7 * 8


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f8", ">f4", "i2", "?"])
def test_npy(order, dtype, saved, tiny_pieces):
    cells = np.arange(35).reshape(7, 5).astype(dtype, order=order)
    plain = written(np.save, cells)
    for content in (plain, gzip.compress(plain), written(np.savez, cells)):
        assert_array_equal(dense(saved(content)), cells)


def test_urls(tmp_path):
    folder = f"memory://{tmp_path.name}"
    contents = SMALL.encode(), written(np.save, EXPECTED), gzip.compress(SVMLIGHT.encode())
    for content in (*contents, written(sp.save_npz, sp.csc_array(EXPECTED))):
        fsspec.filesystem("memory").pipe_file(f"{folder}/a[1]", content)
        assert_array_equal(dense(f"{folder}/a[1]"), EXPECTED)
        assert_array_equal(dense(folder), EXPECTED)
    with pytest.raises(InputError, match="cannot open"):
        read_source("unheard-of://a.mtx")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX names and pipes")
def test_local_paths(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved(SMALL, "é [1]*::a.gz")
    assert_array_equal(dense("~/é [1]*::a.gz"), EXPECTED)
    for missing in ("~/*.gz", "~/é [1]*::a.gz/b", ""):
        with pytest.raises(FileNotFoundError, match="no file or folder"):
            read_source(missing)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"):
        read_source(tmp_path / "pipe")


def test_folders(saved, tmp_path):
    saved("notes", "README")
    saved(SMALL, ".hidden.mtx")
    with pytest.raises(InputError, match="no matrix file.*README"):
        read_source(tmp_path)
    saved(SMALL, "a.mtx")
    assert_array_equal(dense(tmp_path), EXPECTED)
    saved(SVMLIGHT, "b")
    with pytest.raises(InputError, match="a.mtx, b"):
        read_source(tmp_path)


def test_public_matrix_market_files(data):
    paths = [*data.glob("matrices/*.mtx"), *data.glob("formats/matrix-market/**/*.mtx*")]
    assert len(paths) > 90
    for path in paths:
        try:
            expected = sp.coo_array(scipy.io.mmread(path))
        except ValueError:  # SciPy reads neither vectors nor bare carriage returns.
            if "complex" not in path.name:
                assert load(path).nnz
            continue
        if expected.dtype.kind == "c" or not np.isfinite(expected.data).all():
            with pytest.raises(InputError, match="complex|finite"):
                load(path)
        else:
            found = load(path)
            assert found.shape == expected.shape, path
            assert (found != expected).nnz == 0, path


def test_heart_scale(data):
    path = data / "formats/svmlight/heart_scale"
    lines = [line.split() for line in path.read_text().splitlines()]
    expected = np.zeros((270, 13))
    for row, (_, *pairs) in enumerate(lines):
        for index, value in (pair.split(":") for pair in pairs):
            expected[row, int(index) - 1] = float(value)
    assert_array_equal(dense(path), expected)
    assert labels(path) == [float(line[0]) for line in lines]
