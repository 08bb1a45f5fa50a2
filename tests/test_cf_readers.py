"""Ratings and items as people save them."""

import gzip
import zipfile

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ritz
from ritz.pipeline.cf.sources import batches_of
from ritz.storage.readers.ratings.catalogs import read_catalog
from ritz.storage.readers.ratings.columns import Reading

DAY = 1_706_659_200  # 31 January 2024
ROWS = [("007", "é1", 3.5, DAY), ("7", "NA", 0.0, DAY + 86400), ("007", "NA", -1.25, DAY)]
CLEAN = f"user,item,rating,time\n007,é1,3.5,{DAY}\n7,NA,0,{DAY + 86400}\n007,NA,-1.25,{DAY}\n"
BODY = CLEAN.partition("\n")[2]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating", "time"])


def read(source, **options):
    rows = []
    for users, items, values, times in batches_of(source, Reading(**options)):
        ids = (map(str, side.to_pylist()) for side in (users, items))
        rows += zip(
            *ids, values.tolist(), *([] if times is None else [times.tolist()]), strict=True
        )
    return rows


def dated(first, second):
    return CLEAN.replace(str(DAY), first).replace(str(DAY + 86400), second)


def european(text):
    return text.replace(",", ";").replace(".", ",")


FILES = {
    "no header": BODY,
    "semicolons and decimal commas": european(CLEAN),
    "those with no header": european(BODY),
    "tabs": BODY.replace(",", "\t"),
    "spaces": BODY.replace(",", "  "),
    "pipes": CLEAN.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "a byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "a title": "Our ratings\n\n" + CLEAN,
    "other names": "User ID,movieId,STARS,Timestamp\n" + BODY,
    "unfamiliar names": "wer,was,note,wann\n" + BODY,
    "another order and an index": FRAME.iloc[:, ::-1].to_csv(),
    "quoted line breaks": FRAME.assign(review='so\n"good", really').to_csv(index=False),
    "dates": dated("2024-01-31", "2024-02-01"),
    "zones": dated("2024-01-31T01:00:00+01:00", "2024-02-01T00:00:00Z"),
    "tabs and clock times": dated("2024-01-31 00:00", "2024-02-01 00:00")
    .partition("\n")[2]
    .replace(",", "\t"),
    "days first": dated("31/01/2024", "01/02/2024"),
    "months first": dated("1/31/2024 12:00 AM", "2/1/2024 12:00 AM"),
    "dots": dated("31.01.2024", "01.02.2024"),
    "month names": dated("31 Jan 2024", "1 February 2024"),
    "milliseconds": dated(f"{DAY}000", f"{DAY + 86400}e3").replace(",-", ",−"),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "Parquet": FRAME.assign(time=pd.to_datetime(FRAME.time, unit="s", utc=True)).to_parquet(),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_gives_the_clean_files_ratings(kind, tmp_path):
    path, content = tmp_path / "mes données.csv", FILES[kind]
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert read(path) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",0,", ",good,"), "r.csv: line 3: the rating must be a finite number.*good"),
        (CLEAN.replace(",0,", ",,"), "line 3: the rating is missing"),
        (CLEAN.replace(",0,", ",nan,"), "line 3: the rating must be"),
        (CLEAN.replace(",0,", ",1e99,"), "line 3: the rating must be"),
        ('user,item,rating\n1,2,3\n1,3,"1,234"', "line 3: the comma .* thousands or decimals"),
        (CLEAN.replace("\n7,", "\n\n,"), "line 4: the user is missing"),
        ("a,b,c,d\n" + BODY.replace("NA,-", "-"), "line 4: expected 4 fields"),
        (dated("03/01/2024", "01/02/2024"), "line 2: .* day or the month first"),
        (dated("2024-01-31", "soon"), "line 3: 'soon' is not a time"),
        ("user,item\n1,2\n", "no column holds the rating .*implicit"),
        ("74,1.5,99,2,3,99\n" * 3, "6 columns have no names"),
        ("user,item,rating\n", "no ratings"),
        ("", "no ratings"),
        ("1:\n5,3,2005-09-06\n2:\n6,x,2005-09-06\n", "line 4: the rating must be"),
    ],
)
def test_a_fault_is_named_by_file_and_line(content, message, tmp_path):
    (tmp_path / "r.csv").write_text(content)
    with pytest.raises(ritz.InputError, match=message):
        read(tmp_path / "r.csv")


def test_options_settle_what_is_ambiguous(tmp_path):
    (tmp_path / "r.csv").write_bytes(dated("01/02/2024", "02/02/2024").encode("cp1252"))
    found = read(tmp_path / "r.csv", user="item", item=0, time_format="%d/%m/%Y", encoding="cp1252")
    assert found[0] == ("é1", "007", 3.5, DAY + 86400)
    assert read(tmp_path / "r.csv", time=False, rating=False, rated=False)[1] == ("7", "NA", 1)


def test_objects_folders_and_archives(tmp_path):
    frames = [
        FRAME,
        FRAME.astype({"user": "category"}),
        FRAME.set_axis(range(4), axis=1),
        FRAME.to_dict("list"),
    ]
    for source in (*frames, ROWS, iter(ROWS), dask.dataframe.from_pandas(FRAME, 2)):
        assert read(source) == ROWS
    dask.dataframe.from_pandas(FRAME, 2).to_parquet(tmp_path / "parts")
    (tmp_path / "parts/.DS_Store").write_bytes(b"\0\1")
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as archive:
        archive.writestr("ml/ratings.csv", CLEAN)
        archive.writestr("ml/movies.csv", "movieId,title\n1,One\n")
    assert read(tmp_path / "parts") == read(tmp_path / "ml.zip") == ROWS
    (tmp_path / "parts/test.csv").write_text(CLEAN)
    with pytest.raises(ritz.InputError, match="several kinds"):
        read(tmp_path / "parts")


def test_a_sparse_matrix_keeps_its_numbers_and_its_zeros(tmp_path):
    matrix = sp.coo_array(([0.0, 2, 4], ([2, 0, 2], [1, 3, 3])), (3, 4))
    model = ritz.Recommender(method="means").fit(matrix)
    assert list(model.items) == [0, 1, 2, 3] and model.predict(0, [1, 3]) == pytest.approx(
        [0, 3], abs=1e-6
    )
    ritz.ingest(matrix, tmp_path / "a.zarr", row_labels=list("abc"))
    assert sorted(read(tmp_path / "a.zarr")) == [("a", "3", 2), ("c", "1", 0), ("c", "3", 4)]
    with pytest.raises(ritz.InputError, match="which ratings are missing"):
        read(matrix.toarray())


def test_the_netflix_layout_with_its_probe_and_titles(tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.readers.files.lines.CHUNK_BYTES", 37)
    random, expected = np.random.default_rng(0), []
    (tmp_path / "training_set").mkdir()
    for movie in range(1, 13):
        rows = [
            (str(user), str(movie), random.integers(1, 6), DAY) for user in range(movie * 3 % 11)
        ]
        text = f"{movie}:\n" + "".join(f"{row[0]},{row[2]},2024-01-31\n" for row in rows)
        (tmp_path / f"training_set/mv_{movie:07}.txt").write_text(text)
        with open(tmp_path / "all.txt", "a", newline="\r\n") as file:
            file.write(text)
        expected += rows
    assert read(tmp_path / "training_set") == read(tmp_path / "all.txt") == expected

    (tmp_path / "probe.txt").write_text("1:\n0\n2\n3:\n8\n")
    (tmp_path / "movie_titles.txt").write_bytes(b"1,2003,Up, Up and Away\n2,NULL,L\xe9on\n")
    options = {"holdout": tmp_path / "probe.txt", "items": tmp_path / "movie_titles.txt"}
    model = ritz.Recommender(epochs=2).fit(tmp_path / "training_set", **options)
    assert model.report["holdout"]["count"] == 3 and model.titles[:3] == [
        "Up, Up and Away",
        "Léon",
        None,
    ]


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n01,"Up, Up",A|B\n2,Léon,\n',
        "01::Up, Up::A|B\n2::Léon::\n",
        "Genre;Name;ID\nA, B;Up, Up;01\n;Léon;2\n",
        "item\ttitle\tA\tB\n01\tUp, Up\t1\t1\n2\tLéon\t0\t0\n",
    ],
)
def test_tables_of_items(content, tmp_path):
    (tmp_path / "items.dat").write_text(content)
    found = [column.to_pylist() for column in read_catalog(tmp_path / "items.dat", None)]
    assert found == [["01", "2"], ["Up, Up", "Léon"], ["A|B", ""]]


def test_public_files_read_as_they_stand(data):
    for name, items, counts, title in (
        ("ml-latest-small", "movies.csv", (610, 9724, 100_836), "Toy Story (1995)"),
        (
            "movietweetings/ratings.dat",
            "../movies.dat",
            (16_554, 10_506, 100_000),
            "Skyfall (2012)",
        ),
    ):
        path = data / "ratings" / name
        model = ritz.Recommender(method="means").fit(path, items=(path / items).resolve())
        assert tuple(model.report[key] for key in ("users", "items", "ratings")) == counts
        assert model.titles[0] == title and all(model.titles)
