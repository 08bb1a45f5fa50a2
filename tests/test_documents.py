"""Every kind of corpus gives the same documents, or an error that says what to do."""

import csv
import gzip
import io
import json
import shutil
import subprocess
import sys
import tarfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ritz.storage.errors import InputError
from ritz.storage.readers import documents, read_source
from ritz.storage.readers.documents import paths as document_files
from ritz.storage.readers.documents import read_documents
from ritz.storage.readers.documents.judgements import read_judgements
from ritz.storage.readers.files import lines as file_lines
from ritz.storage.readers.tables import formats

ROWS = [
    ("007", "Le café est très bon, à Paris", "food"),
    ("7", 'She said "hello"; then\nshe left', "talk"),
    ("NA", "", ""),
    ("9007199254740993", "Größe der Straße und mehr", "roads"),
]
NAMES = ["id", "text", "label"]
IDS, TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def read(source, **options):
    """Texts, ids and labels, as lists or None."""
    batches = list(read_documents(source, **options))
    assert all(len(batch.texts) and batch.texts.type == pa.string() for batch in batches)
    return tuple(
        None if parts[0] is None else pa.concat_arrays(parts).to_pylist()
        for parts in zip(*batches, strict=True)
    )


def as_csv(rows=(NAMES, *ROWS), **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "wrap", [list, iter, pd.Series, lambda values: np.array(values, object), pd.array]
)
def test_plain_texts(wrap):
    source = wrap(["a", None, "é".encode(), float("nan")])
    assert read(source) == (["a", "", "é", ""], None, None)


@pytest.mark.parametrize("ids", [IDS, [3, 2**53, 2**53 + 1, -1]])
@pytest.mark.parametrize("wrap", [dict, iter, lambda pairs: pd.Series(dict(pairs))])
def test_ids_keep_their_identity(wrap, ids):
    assert read(wrap(zip(ids, TEXTS, strict=True))) == (TEXTS, ids, None)


def test_frames(tmp_path):
    import dask.dataframe

    frame = pd.DataFrame(RECORDS).rename(columns=str.upper)
    frame.set_index("ID").to_parquet(tmp_path / "saved")
    parts = dask.dataframe.from_pandas(frame, 3)
    parts.to_parquet(tmp_path / "parts", write_index=False)
    sources = [frame, frame.set_index("ID"), frame.astype("category"), pa.table(frame), parts]
    for source in [*sources, RECORDS, tmp_path / "saved", tmp_path / "parts"]:
        assert read(source) == (TEXTS, IDS, LABELS)
    assert read(parts["TEXT"]) == (TEXTS, None, None)


def test_choosing_columns():
    frame = pd.DataFrame({"url": ["a/b"], "Title": ["two words"], "story": ["and some more"]})
    assert read(frame, text=["title", 2], id="URL") == (["two words\nand some more"], ["a/b"], None)
    assert read(frame[["url", "story"]]) == (["and some more"], None, None)
    for options in ({}, {"text": "body"}):
        with pytest.raises(InputError, match="text= or --text from: url, Title, story"):
            read(frame, **options)


FILES = {
    "plain.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";", lineterminator="\r\n"),
    "quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "marked.csv": as_csv().encode("utf-8-sig"),
    "windows.csv": as_csv().encode("cp1252"),
    "excel.txt": as_csv(delimiter="\t").encode("utf-16"),
    "titled.csv": "Report,,\n\n" + as_csv([NAMES, ROWS[0], ["", "", ""], [], [" "], *ROWS[1:]]),
    "reordered.tsv": as_csv([row[::-1] for row in [("Doc ID", "BODY", "Class"), *ROWS]]),
    "packed.csv.gz": gzip.compress(as_csv().encode()),
    "lines.jsonl": JSON_LINES,
    "no suffix é": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "extras.jsonl": JSON_LINES.replace("{", '{"x": [1], ', 1).replace('{"id', '{"x": "a", "id'),
    "array.json": json.dumps(RECORDS, indent=1),
}


@pytest.mark.parametrize("name", FILES)
def test_tables_as_people_save_them(saved, name):
    assert read(saved(name, FILES[name])) == (TEXTS, IDS, LABELS)


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("chunk_bytes", [61, 256])
def test_chunks_may_end_anywhere(saved, monkeypatch, delimiter, chunk_bytes):
    random = np.random.default_rng(chunk_bytes)
    letters = list('aé "\n,\t;')
    texts = [f"<{''.join(random.choice(letters, random.integers(200)))}>" for _ in range(200)]
    rows = [["id", "text"], *enumerate(texts)]
    path = saved("a.csv", as_csv(rows, delimiter=delimiter, lineterminator="\r\n"))
    monkeypatch.setattr(file_lines, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("ritz.storage.readers.tables.delimited.OPENING_BYTES", chunk_bytes)
    monkeypatch.setattr("ritz.storage.readers.tables.delimited._BYTES_A_COLUMN", 1)
    assert read(path) == (texts, list(map(str, range(200))), None)


def test_headers_unknown_and_absent(saved):
    assert read(saved("a.csv", "stars,review\n5,very good\n"))[0] == ["very good"]
    path = saved("b.txt", '"Yes," he said\t1\n"unclosed\t2\n')
    assert read(path, text=0, label="1") == (['"Yes," he said', '"unclosed'], None, ["1", "2"])
    assert read(saved("c.csv", 'text\none\n""\ntwo\n'))[0] == ["one", "", "two"]


def test_json_types(saved):
    lines = '{"id": 9007199254740993, "text": 5, "label": 1}\n{"id": 2, "label": "b"}\n'
    assert read(saved("a.jsonl", lines)) == (["5", ""], [2**53 + 1, 2], ["1", "b"])
    assert read(saved("b.jsonl", f'{{"id": {2**64}, "text": "a"}}'))[1] == [str(2**64)]


def test_lines_stay_aligned(saved):
    path = saved("a.txt", "\r\none, two\r\n\r\nthree\rfour")
    assert read(path) == (["", "one, two", "", "three\rfour"], None, None)
    assert read(saved("b.txt", "žluť".encode("cp1250")), encoding="cp1250")[0] == ["žluť"]


def test_utf8_is_recognised_when_the_sample_splits_a_character(saved):
    line = "中" * file_lines.CHUNK_BYTES
    assert read(saved("a.txt", line))[0] == [line]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_no_documents(saved, name):
    assert read(saved(name, "")) == read([]) == read({}) == read(pd.DataFrame()) == ()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,text\n1,"a\nb"\n\n2,c,d\n', "line 5: expected 2 fields"),
        ("a.csv", 'id,text\n1,"a\nb"\n\n,c\n', "line 5: the id is missing"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "line 2: a quoted field is not closed"),
        ("a.csv", "ref,note\nabc,def\n", "line 1: this may be a header or data"),
        ("a.jsonl", '{"id": 1, "text": "a"}\n\n{"text": "b"}\n', "line 3: the id is missing"),
        ("a.jsonl", '{"text": "a"}\n' * 300 + '{"text": \n', "line 301: expected one JSON"),
        ("a.jsonl", '{"text": "a"}\n' * 300 + "null\n", "line 301: expected named fields"),
        ("a.jsonl", '{"text": ["a"]}\n', "line 1: expected text"),
        ("a.txt", "é\n".encode() * 400_000 + b"caf\xe9\n", "line 400001: .* --encoding"),
        ("a.txt", np.random.default_rng(0).bytes(5000), "does not look like text"),
        ("a.txt.gz", gzip.compress(b"abc\n" * 100)[:-9], "damaged"),
        ("a.parquet", "PAR1 and no more", "damaged"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_name_the_file_and_line(saved, name, content, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(saved(name, content))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (5, {}, "type int"),
        ([["three", "words", "here"]], {}, "join lists of words"),
        ([(1, "a"), (None, "b")], {}, "document 1 .* the id is missing"),
        ([*enumerate("a" * 1024), ("x", "b")], {}, "make them all strings"),
        (["a"], {"label": "x"}, "has no columns"),
        (["a"], {"encoding": "klingon"}, "not a text encoding"),
    ],
)
def test_unusable_objects(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)


@pytest.mark.parametrize("packing", [None, "xztar", "zip", "url"])
def test_folders_and_archives(saved, tmp_path, packing):
    saved("news/b/2", gzip.compress(b"two"))
    saved("news/a/é 1.txt", TEXTS[0].encode("cp1252"))
    saved("news/a/.DS_Store", b"\0\1")
    saved("news/.git/HEAD", "hidden")
    source = tmp_path / "news"
    if packing == "url":
        fsspec.filesystem("memory").put(str(source), f"/{tmp_path.name}", recursive=True)
        source = f"memory://{tmp_path.name}"
    elif packing:
        source = shutil.make_archive(tmp_path / "packed", packing, tmp_path, "news")
    assert read(source) == ([TEXTS[0], "two"], ["a/é 1.txt", "b/2"], ["a", "b"])


def test_links_are_followed_but_not_in_circles(saved, tmp_path):
    saved("top/a", "one")
    (tmp_path / "top/b").symlink_to("a")
    (tmp_path / "top/again").symlink_to(".")
    assert read(tmp_path / "top") == (["one", "one"], ["a", "b"], None)


def test_a_tar_cut_between_files_is_refused(saved, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in "ab":
            archive.add(saved(name, "text"), name)
    with pytest.raises(InputError, match="cut short"):
        read(saved("cut.tar", (tmp_path / "a.tar").read_bytes()[:1024]))


def test_a_zip_with_a_part_missing_is_refused(saved, tmp_path):
    folder = saved("folder/a", "text").parent
    shutil.make_archive(folder, "zip", folder)
    whole = (tmp_path / "folder.zip").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        read(saved("cut.zip", whole[:10] + whole[20:]))


def test_folders_of_tables(saved):
    saved("shards/README.md", "About")
    saved("shards/0.jsonl", JSON_LINES)
    folder = saved("shards/1.csv.gz", FILES["packed.csv.gz"]).parent
    assert read(folder) == (TEXTS * 2, IDS * 2, LABELS * 2)
    saved("shards/2.csv", "text\nno id\n")
    with pytest.raises(InputError, match="2.csv: it differs"):
        read(folder)
    saved("shards/notes.txt", "words")
    with pytest.raises(InputError, match="both tables"):
        read(folder)


def test_batches_depend_only_on_the_documents(saved, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_BYTES", 100)
    monkeypatch.setattr(documents, "BATCH_DOCUMENTS", 8)
    monkeypatch.setattr(file_lines, "CHUNK_BYTES", 50)
    texts = ["a" * 30] * 4 + ["b" * 500] + [""] * 9 + ["c"]
    for source in (texts, saved("a.txt", "\n".join(texts) + "\n")):
        assert [len(batch.texts) for batch in read_documents(source)] == [3, 1, 1, 8, 2]


def test_an_endless_source_is_read_lazily():
    batch = next(read_documents(iter(lambda: {"text": "a" * 2**20}, None)))
    assert len(batch.texts) == 8


def test_documents_past_the_limit_are_refused(saved, monkeypatch):
    for module in (formats, documents, document_files):
        monkeypatch.setattr(module, "LONGEST_DOCUMENT", 100)
    path = saved("folder/a.txt", "a" * 101)
    for source in (["a" * 101], path, path.parent):
        with pytest.raises(InputError, match="limit of 100 bytes"):
            read(source)


def test_files_do_not_import_pandas_or_dask(saved):
    paths = [str(saved(name, FILES[name])) for name in ("lines.jsonl", "plain.csv")]
    script = f"""
import sys
from ritz.storage.readers.documents import read_documents
assert all(list(read_documents(path)) for path in {paths})
assert not {{"pandas", "dask"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


GRADED = {"1": {"13": 2.0, "007": 0.0}, "2": {"13": -1.0}}
JUDGED = [(query, *pair) for query, grades in GRADED.items() for pair in grades.items()]


@pytest.mark.parametrize(
    "content",
    [
        "1 0 13 2\n1  Q0\t007 0 \n\n2 0 13 -1",
        " 1 13 2 \r\n1 007 0\r\n2 13 -1\r\n",
        "query-id\tcorpus-id\tscore\n1\t13\t2\n1\t007\t0\n2\t13\t-1\n",
        "Grade;Doc ID;Query\n2,0;13;1\n0;007;1\n-1;13;2\n",
        as_csv(JUDGED),
    ],
)
def test_judgement_files(saved, content):
    assert read_judgements(saved("qrels", content)) == GRADED


def test_judgement_objects_and_pairs(saved):
    frame = pd.DataFrame(JUDGED, columns=["qid", "docno", "relevance"])
    assert read_judgements(frame) == read_judgements(GRADED) == GRADED
    listed = {"1": {"13": 1.0, "d": 1.0}}
    assert read_judgements({1: [13, "d"]}) == read_judgements(saved("a", "1 13\n1 d\n")) == listed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 1\n1 3 high\n", "line 2: the grade must be a finite number"),
        ("1 2 1\n1 2 0\n", "line 2: .* both 1 and 0"),
        ("1 Q0 d 1 0.5 run\n", "found 6 fields"),
        ("1 28 0 0.0\n1 35 0 0.0\n1 38 0 0.0\n", "the second field varies"),
        ("query,document,stars\n1,2,0\n", "name them query, document and grade"),
        ("", "no judgements"),
    ],
)
def test_bad_judgements(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_judgements(saved("qrels", content))


def test_bag_of_words(saved):
    source = read_source(saved("docword.txt", "2\n3\n2\n1 3 4\n2 1 5\n"))
    (entries,) = source.batches
    assert source.shape == (2, 3)
    assert [part.tolist() for part in entries] == [[0, 1], [2, 0], [4, 5]]
    with pytest.raises(InputError, match="line 4: the column must be .* from 1 to 3"):
        list(read_source(saved("bad.txt", "2\n3\n1\n1 4 1\n")).batches)


@pytest.mark.parametrize(
    ("path", "options", "count", "labels"),
    [
        ("20news-bydate.tar.xz", {}, 18_846, 20),
        ("masakhanews-fra/test.tsv", {}, 422, 5),
        ("thucnews-zh/dev.txt", {"text": 0, "label": 1}, 10_000, 10),
    ],
)
def test_real_corpora(data, path, options, count, labels):
    texts, _, found = read(data / "text" / path, **options)
    assert (len(texts), len(set(found))) == (count, labels)


def test_real_judgements_and_counts(data):
    for path, queries in {"med/MED.REL": 30, "cran/cranqrel": 225, "npl/qrels": 93}.items():
        assert len(read_judgements(data / "retrieval" / path)) == queries
    kos = read_source(data / "formats/uci-bow")
    assert kos.shape == (3430, 6906)
    assert sum(len(entries.values) for entries in kos.batches) == 353_160
