"""Mangled, oversized and public files: each is read, or refused with its name and a reason."""

import gzip
import io
import os
import re
import tarfile
import zipfile

import numpy as np
import pytest
import test_cf_readers as ratings
import test_documents as documents
import test_tables as tables
from test_readers import load

from ritz.storage.errors import InputError
from ritz.storage.readers.documents.judgements import read_judgements
from ritz.storage.readers.files import lines, locations
from ritz.storage.readers.ratings.catalogs import read_catalog

TRIALS = int(os.environ.get("RITZ_FUZZ_TRIALS", 12))
SPLICES = [
    *(bytes([byte]) for byte in b',;:|"\n\r\t -+/09e.[]{}\\\xff\0'),
    *(b"1e999", b"null", b"9" * 25, b"\\ud800", b'""', b"::", "−٣é".encode(), b"\xef\xbb\xbf"),
]


def zipped(content, name="a.csv"):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        entry = tarfile.TarInfo("a.txt")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()[:2048]


def finite_ratings(path):
    assert all(row[0] and row[1] and np.isfinite(row[2]) for row in ratings.read(path))


def finite_matrix(path):
    assert np.isfinite(load(path).data).all()


def items(path):
    assert len({*map(len, read_catalog(path, None))}) == 1


def aligned_documents(path):
    assert len({len(part) for part in documents.read(path) if part}) <= 1


SAMPLES = [
    *((finite_ratings, "r.csv", content) for content in ratings.FILES.values()),
    (finite_ratings, "r.txt", "1:\n5,3,2005-09-06\n2:\n6,4,2005-09-07\n"),
    (finite_ratings, "r.csv", 'user;item;plays;date\n1.0;"1,024";1.234,5;20240131\n'),
    (finite_ratings, "r.json", ratings.FRAME.to_json(orient="records")),
    (finite_ratings, "r.zip", zipped(ratings.CLEAN)),
    *((aligned_documents, name, content) for name, content in documents.FILES.items()),
    (aligned_documents, "d.txt", "1\tone two\n2\tthree four\n\n"),
    (aligned_documents, "d.tar", tarred(b"some words")),
    (aligned_documents, "d.parquet", documents.pd.DataFrame(documents.RECORDS).to_parquet()),
    (read_judgements, "qrels", "1 0 13 2\n1 Q0 7 0\n"),
    (read_judgements, "qrels.tsv", "query\tdoc\tgrade\n1\t13\t2,5\n"),
    (items, "items.csv", 'movieId,title,genres\n01,"Up, Up",A|B\n2,Léon,\n'),
    (items, "items.dat", "1|Up|0|1\n2|Léon|1|1\n"),
    (finite_matrix, "m.csv", tables.FRAME.to_csv()),
    (finite_matrix, "m.csv", tables.ENTRIES),
    (finite_matrix, "m.txt", "1.5 2 3\n4 5.5 6\n"),
    (finite_matrix, "m.parquet", tables.FRAME.to_parquet()),
]


def mangled(content, random):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(random.integers(1, 4)):
        at, other = random.integers(len(content) + 1, size=2)
        kind, size = random.random(), random.integers(3)
        if kind < 0.1:
            del content[at:]
        elif kind < 0.25:
            content[at:at] = content[other : other + random.integers(40)]
        elif kind < 0.45:
            content[at : at + size] = random.bytes(size)
        else:
            content[at : at + size] = SPLICES[random.integers(len(SPLICES))]
    return content


@pytest.mark.parametrize("number", range(len(SAMPLES)))
@pytest.mark.filterwarnings("ignore")
def test_mangled_tables_are_read_or_refused(number, tmp_path):
    """Set RITZ_FUZZ_TRIALS for a longer search."""
    read, name, content = SAMPLES[number]
    random, path = np.random.default_rng([number, TRIALS]), tmp_path / name
    for _ in range(TRIALS):
        path.write_bytes(mangled(content, random))
        try:
            read(path)
        except InputError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    ("read", "name", "content"),
    [
        (
            load,
            "m.mtx.gz",
            gzip.compress(b"%%MatrixMarket matrix array real general\n" + b"\n" * 2**21),
        ),
        (documents.read, "d.txt.gz", gzip.compress(b"\n" * 2**21)),
        (ratings.read, "r.zip", zipped(bytes(2**21))),
        (load, "m.npz", zipped(bytes(2**21), "a.npy")),
        (
            documents.read,
            "d.parquet",
            documents.pd.DataFrame({"text": ["a" * 2**21]}).to_parquet(compression="zstd"),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_unpacks_too_far_is_refused(read, name, content, tmp_path, monkeypatch):
    monkeypatch.setattr(locations, "ALWAYS_UNPACKED", 2**20)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*200 times its size"):
        read(tmp_path / name)


def test_rows_of_too_many_values_are_refused(tmp_path, monkeypatch):
    for module in ("records", "json_arrays"):
        monkeypatch.setattr(f"ritz.storage.readers.tables.{module}.MOST_VALUES", 1000)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 500)
    row = '{"text": "a", "more": [' + "[]," * 2000 + "1]}"
    for name, content in {"a.jsonl": row, "a.json": f"[{row}]", "a.csv": "a," * 20_000}.items():
        (tmp_path / name).write_text(content)
        with pytest.raises(InputError, match=f"{name}: .*limit"):
            documents.read(tmp_path / name)


PUBLIC = [
    # The first pattern that fits says how a file is read, and why it is refused if it is.
    (r"(?i).*(readme|licen[cs]e|copyright)(\.\w+)?|.*(class|words)\.txt", documents.read, None),
    (r".*(complex[\w-]*|w156|hermitian(_row)?(_general\w*)?)\.mtx", load, "complex"),
    (r".*/longdouble_\w+\.mtx", load, "finite.*1E310"),
    (r".*/(barcodes|features)\.tsv\.gz", lambda path: load(path.parent), None),
    (r"(formats|matrices)/.*", load, None),
    (r"ratings/jester/.*", ratings.read, "a column for each item"),
    (r"ratings/.*/movies\..*", lambda path: read_catalog(path, None), None),
    (r"ratings/.*", ratings.read, None),
    (r".*(qrels?|REL)", read_judgements, None),
    (r"retrieval/.*", documents.read, "SMART, TREC"),
    (r"text/.*", documents.read, None),
]


def test_every_public_file_is_read_or_refused_for_a_reason(data):
    paths = [path for path in data.rglob("*") if path.is_file()]
    assert len(paths) > 100
    for path in paths:
        name = path.relative_to(data).as_posix()
        if "20news" in name:  # It is slow, and test_documents.py counts what it holds.
            continue
        _, read, reason = next(row for row in PUBLIC if re.fullmatch(row[0], name))
        if reason is None:
            assert read(path) is not None
        else:
            with pytest.raises(InputError, match=f"{re.escape(path.name)}: .*{reason}"):
                read(path)
