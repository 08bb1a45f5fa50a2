"""What the readers of tables share: ids, numbers, titles and encodings. And matrices as tables."""

import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from test_cf_readers import DAY
from test_cf_readers import read as read_ratings
from test_documents import read as read_documents

import ritz
from ritz.pipeline.cli import main
from ritz.storage.readers.documents.judgements import read_judgements
from ritz.storage.readers.files import lines

CELLS = np.array([[1.5, 0, -2], [0, 0, 0], [0, 1234.25, 7]])
FRAME = pd.DataFrame(CELLS, ["x", "NA", "é"], ["a", "b c", "d"])
ENTRIES = "row,col,value\n0,0,1.5\n2,1,1234.25\n0,2,-2\n2,2,3\n2,2,4\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def column(values, role, separator="\t", name=None):
    frame = pd.DataFrame({"user": "u", "item": "i", "rating": 1} | {name or role: values})
    return frame.to_csv(sep=separator, index=False)


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["1.0", "0.0", "112552.0"], ["1", "0", "112552"]),
        (["1,0", "20,00"], ["1", "20"]),
        (["99999", "1e+05"], ["99999", "100000"]),
        (["1.200000000000000000e+01"], ["12"]),
        (["31", "1,029", "1\xa0234"], ["31", "1029", "1234"]),
        (["1.0", "9007199254740993"], ["1", "9007199254740993"]),
        (["007", "7", "7.0", "NA"], None),
        (["1", "1.0", "1.1", "1.10"], None),
        (["9007199254740992.0", "9007199254740993.0"], None),
        (["1e3", "12e45"], None),
        (["ana", "total"], None),
        (["sum"], None),
    ],
)
def test_ids_are_whole_numbers_only_if_all_are(written, ids, saved, caplog):
    assert [row[0] for row in read_ratings(saved(column(written, "user")))] == (ids or written)
    assert ("Reading the user" in caplog.text) == bool(ids)


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["1", "1.000"], ["1", "1000"]),
        (["1.024", "1.000.000"], ["1024", "1000000"]),
        (["1.000", "2.000"], ["1", "2"]),
    ],
)
def test_points_group_ids_between_semicolons(written, ids, saved):
    assert [row[0] for row in read_ratings(saved(column(written, "user", ";")))] == ids


def test_decimal_ids_are_integers():
    frame = pd.DataFrame({"user": [Decimal("12.000")], "item": 1, "rating": 1})
    assert read_ratings(frame)[0][0] == "12"


def test_later_files_spell_versions_as_the_model_does(saved, tmp_path, capsys):
    model = ritz.Recommender(method="means").fit(saved("a,1.0,1\na,1.1,3\na,1,5\n"))
    model.save(tmp_path / "m.zarr")
    assert model.evaluate(later := saved("b,1.0,1\n"))["rmse"] < 0.01
    main(["cf", "predict", str(tmp_path / "m.zarr"), str(later), "--json"])
    assert json.loads(capsys.readouterr().out)[0]["item"] == "1.0"
    assert list(model.add(later).ratings_of("b")["item"]) == ["1.0"]
    lsa = ritz.LSA(k=1).fit(saved("id,text\n1.0,red fox\n1.1,grey wolf\n"))
    assert sorted(lsa.add(saved("id,text\n1.0,red hen\n")).ids) == ["1.0", "1.1"]
    assert lsa.evaluate({"q": "hen"}, saved("q 0 1.0 1\n"), mode="lexical")["map"][0] == 1


def test_float_ids_agree_between_files(saved):
    items = saved("movieId,title\n5.0,Five\n", "items.csv")
    model = ritz.Recommender(method="means").fit(saved("1.0,5.0,4\n2.0,6.0,2\n"), items=items)
    assert model.predict(1, 5)[0] == pytest.approx(4) and model.titles[0] == "Five"
    assert read_judgements(saved("1.0,13.0,2.0\n")) == {"1": {"13": 2}}
    assert read_documents(saved("id,text\n13.0,some words\n"))[1] == ["13"]
    assert read_documents(pd.DataFrame({"id": ["13.0"], "text": "some words"}))[1] == ["13.0"]


@pytest.mark.parametrize(
    ("written", "separator", "numbers"),
    [
        (["1,234", "1,234,567"], ",", [1234, 1234567]),
        (["1,234", "2.5"], ",", [1234, 2.5]),
        (["1.234", "2,5"], ";", [1234, 2.5]),
        (["1,250", "2,5"], ";", [1.25, 2.5]),
        (["1.250", "2.5"], ";", [1.25, 2.5]),
        (["1.250", "3"], ",", [1.25, 3]),
        (["1\xa0234,5", "1'000", "−2"], ";", [1234.5, 1000, -2]),
        (["1.250", "3.000"], ";", [1.25, 3]),
        (["3,5", "2.5"], ";", [3.5, 2.5]),
    ],
)
def test_thousands_and_decimals(written, separator, numbers, saved):
    path = saved(column(written, "rating", separator))
    assert [row[2] for row in read_ratings(path)] == numbers


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (column(["3", "1.234"], "rating", ";"), "line 3: .* thousands or decimals"),
        (column(["1.234"] * 400 + ["1.234.567"], "rating"), "line \\d+: .* thousands or decimals"),
        (column(["034545104X", "9.78044E+12"], "item"), "line 3: a spreadsheet has cut the item"),
        (column(["1.0"] * 400 + ["1.1"], "user"), "line 402: the user 1.1 is not a whole"),
        (column([45322] * 400 + [0] + [45323] * 9, "date"), "line 402: this date is unlike"),
        (column(["31/01/2024"] * 400 + ["01/31/2024"], "date"), "line 402: .* not a time"),
        ("1,2,3,12:30\n", "line 1: '12:30' is not a time"),
        ("user,item,rating\n1,2,3\nTotal,2,3\n", "line 3: this row holds the totals"),
        ("user,item,rating\n,,stars\n1,2,3\n", "line 2: .* totals or units"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook"),
    ],
)
def test_what_cannot_be_known_is_refused(content, message, saved, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 100)
    monkeypatch.setattr("ritz.storage.readers.tables.delimited.OPENING_BYTES", 100)
    with pytest.raises(ritz.InputError, match=f"table.csv: .*{message}"):
        read_ratings(saved(content))


@pytest.mark.parametrize("written", [45322, 20240131, 20240131.0, DAY])
def test_numbers_in_a_column_of_dates(written, saved):
    assert read_ratings(saved(column([written], "date")))[0][3] == DAY
    assert read_ratings(saved(column([written], "time")))[0][3] == written


def test_a_time_of_day_is_not_the_date(saved):
    assert read_ratings(saved("user,item,rating,date,time\n1,2,3,2024-01-31,9:30\n"))[0][3] == DAY
    rows = read_ratings(saved(column(["Wed 31/01/2024", "Thu 01/02/2024"], "date")))
    assert [row[3] for row in rows] == [DAY, DAY + 86400]


@pytest.mark.parametrize("above", ["Ratings,,\n,,\n", "sep=,\n", "# By: me, today\n# Rows: 2\n"])
@pytest.mark.parametrize("header", ["", "wer,was,note\n", "user,item,rating\n"])
@pytest.mark.parametrize("separator", ",\t")
def test_titles_above_any_header_or_none(above, header, separator, saved):
    path = saved((above + header + "1,2,3\n4,5,1\n").replace(",", separator))
    assert read_ratings(path) == [("1", "2", 3), ("4", "5", 1)]


def test_spaces_within_tabbed_names_and_separators_at_the_end(saved):
    assert read_ratings(saved("Ann Lee\t12\t4\nBo Yu\t3\t5\n"))[0] == ("Ann Lee", "12", 4)
    assert read_ratings(saved("u1\tTHX 1138\t5\n")) == [("u1", "THX 1138", 5)]
    assert read_judgements(saved("1 0 d1 1,5\n1 0 d2 0,5\n")) == {"1": {"d1": 1.5, "d2": 0.5}}
    assert read_ratings(saved("1,2,3,4,\n")) == [("1", "2", 3, 4)]


@pytest.mark.parametrize("name", ["José", "Müller", "Søren", "it’s", "£5", "Größe"])
@pytest.mark.parametrize("before", [1, 300])
def test_one_windows_accent_anywhere(name, before, saved, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 500)
    path = saved(column(["bob"] * before + [name], "user").encode("cp1252"))
    assert read_ratings(path)[-1][0] == name


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_streamed(indent, saved, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 23)
    texts = ["é],[" * count for count in range(40)]
    text = json.dumps([{"text": one} for one in texts], indent=indent, ensure_ascii=False)
    assert read_documents(saved(text, "a.json"))[0] == texts
    assert read_documents(saved(" [ ]\n", "a.json")) == ()
    for broken in (text[:-1], text[:-1] + ",]", text + "[]", text.replace("},", "}", 1)):
        with pytest.raises(ritz.InputError, match=r"a.json: line \d+: .*JSON array"):
            read_documents(saved(broken, "a.json"))


def test_json_numbers_keep_their_digits(saved):
    rows = [(1.0, 2, 3)] * 300 + [(2**53 + 1, 2, 3.5)]
    text = "".join(f'{{"user": {u}, "item": {i}, "rating": {r}}}\n' for u, i, r in rows)
    assert read_ratings(saved(text, "a.jsonl"))[-2:] == [("1", "2", 3), (str(2**53 + 1), "2", 3.5)]


@pytest.mark.parametrize("name", ["queries.tsv", "queries.txt"])
def test_ids_before_a_tab_need_no_header(name, saved):
    path = saved("3\tchild safety\n7\tlate trains\n\n", name)
    assert read_documents(path) == (["child safety", "late trains"], ["3", "7"], None)


def test_blank_lines_at_the_end_are_no_documents(saved, monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 8)
    path = saved("one" + "\n" * 30 + "two\n \n" + "\n" * 30, "a.txt")
    assert read_documents(path)[0] == ["one", *[""] * 29, "two"]


@pytest.mark.parametrize(("gap", "size"), [(0, 2**20), (2**20, 5)])
def test_a_first_row_beyond_the_first_chunk_is_read(gap, size, saved):
    path = saved("id,text\n" + "\n" * gap + f"1,{'a' * size}\n")
    assert read_documents(path) == (["a" * size], ["1"], None)


def savetxt(cells):
    np.savetxt(file := io.StringIO(), cells)
    return file.getvalue()


def ingested(path):
    matrix = ritz.ingest(path, path.parent / "a.zarr", overwrite=True)
    labels = (matrix.row_labels, matrix.column_labels)
    return matrix.to_scipy().toarray(), *(one and one[:].tolist() for one in labels)


@pytest.mark.parametrize(
    ("content", "rows", "columns"),
    [
        (FRAME.to_csv(), FRAME.index, FRAME.columns),
        (FRAME.to_csv(sep=";", decimal=",").encode("utf-16"), FRAME.index, FRAME.columns),
        (FRAME.to_parquet(), FRAME.index, FRAME.columns),
        (FRAME.assign(kind=FRAME.index).to_csv(index=False), FRAME.index, FRAME.columns),
        ("Results\n\n" + FRAME.to_csv(index=False, sep="\t"), None, FRAME.columns),
        (FRAME.to_csv(header=False), FRAME.index, None),
        (pd.DataFrame(CELLS).to_csv(), "012", "012"),
        ("1.5,0,-2,\n0,0,0,\n0,1234.25,7,\n", None, None),
        (savetxt(CELLS), None, None),
        (ENTRIES, None, None),
        ("i j x\n1 1 1.5\n3 2 1234.25\n1 3 -2\n3 3 7\n", None, None),
        (
            "user,item,rating,time\n9,a,1.5,1\n8,b,0,1\n7,b,1234.25,1\n9,c,-2,1\n7,c,7,1",
            "987",
            "abc",
        ),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_matrices_as_tables(content, rows, columns, saved):
    cells, *labels = ingested(saved(content))
    assert_array_equal(cells, CELLS)
    assert labels == [None if one is None else list(one) for one in (rows, columns)]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("source,target,weight\n0,1,2\n2,3,4\n", "if each line is an entry"),
        ("doc,token,count\nx,7,2\nx,3,4\n", "if each line is an entry"),
        ("1\t10\t2\t881250949\n2\t3\t4\t881250949\n", "if each line is an entry"),
        ("row,col,value,a,b,c,d\n1,1,2,3,4,5,6\n", "if each line is an entry"),
        ("a,b\nTrue,1.5\nTrue,2.5\n", "'a' as the row labels"),
        (",a,a\n,7,9\n0,1.5,2\n", "if it is a header"),
        ("word,1.5,0.5\nof,3,4\n", "if it is values"),
        ("row,col,x,y\n1,1,2,3\n", "leaving out y"),
        ("country,2001,2005,2010\nfr,2,1,4\nde,4,5,6\n", "if it is a header"),
        ("sample_id,a\n9,2.5\n4,1\n", "'sample_id' as values"),
        (pd.DataFrame(CELLS).to_csv(header=False), "'0' as values"),
        (FRAME.set_axis([[1, 1, 2], [1, 2, 1]]).to_parquet(), "'__index_level_0__' as values"),
        ("a,b,c\n1.5,True,1\n3.5,False,1\n", "'b' as the row labels"),
        ("day,a,b\n2024-01-30,1,2\n2024-01-31,3,4\n", ""),
        (FRAME.to_csv(), ""),
        (FRAME.to_parquet(), ""),
        (savetxt(CELLS), ""),
        (ENTRIES, ""),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_doubtful_reading_of_a_table_is_told(content, warning, saved, caplog):
    ingested(saved(content))
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_a_zip_stands_for_the_one_file_in_it(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv.zip")
    assert_array_equal(ingested(tmp_path / "a.csv.zip")[0], CELLS)
    pd.DataFrame({"query": [1], "doc": [2]}).to_csv(tmp_path / "q.csv.zip", index=False)
    assert read_judgements(tmp_path / "q.csv.zip") == {"1": {"2": 1}}


def test_stray_files_are_not_ratings(saved):
    for name in ("~$ratings.csv", "ratings.csv.bak", "._ratings.csv", "THUMBS.DB"):
        saved(b"\0\1", name)
    assert read_ratings(saved("1,2,3\n", "ratings.csv").parent) == [("1", "2", 3)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,1,2.5\n2,3,1\n", "entries or a dense matrix"),
        ("0,1\n0.5,2\n", "header or data"),
        ("a,b\n1,2\n3,\n", "line 3, column 'b': the value is missing"),
        ("a,b\n1,2\n3,nan\n", "line 3, column 'b': the value must be a finite"),
        pytest.param("1.5,2,\n" * 300 + "1,2,3\n", "line 301: .* more values", id="late column"),
        ("a,b\n1,2\n3\n", "line 3: expected 2 fields"),
        (",a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4: this row holds the totals"),
        (ENTRIES + "Total,7,1240\n", "line 7: the row must be"),
        (ENTRIES + "1,-1,2\n", "line 7: the column must be a whole number"),
        (ENTRIES.replace("value", "size"), "name the column of values"),
        ("some,words\nand,more\n", "not recognised"),
    ],
)
def test_bad_matrix_tables(content, message, saved):
    with pytest.raises(ritz.InputError, match=f"table.csv: .*{message}"):
        ingested(saved(content))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_that_were_joined_with_their_headers(mark, saved):
    parts = ["user,item,rating\na,x,1\n", "user,item,rating\nb,y,2\n"]
    assert read_ratings(saved(mark + mark.join(parts))) == read_ratings(saved(parts[0] + "b,y,2"))
    with pytest.raises(ritz.InputError, match="line 5"):
        read_ratings(saved("".join(parts) + "c,z,many\n"))
    quoted = 'id,text\n1,"the columns:\nid,text\nand so on"\nid,text\n2,next\n'
    assert read_documents(saved(quoted))[0] == ["the columns:\nid,text\nand so on", "next"]


@pytest.mark.parametrize(
    "dates", [["01.02.2024", "01.31.2024"], ["2024-01-30", "2024-01-29", "45322"]]
)
def test_a_date_that_is_spelled_unlike_the_others_is_refused(dates, saved):
    with pytest.raises(ritz.InputError, match=f"line {len(dates) + 1}"):
        read_ratings(saved(column(dates, "time", name="date")))


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_a_matrix_from_r_has_no_name_above_its_row_labels(separator, saved):
    text = '"a" "b"\n"1" 1.5 0\n"2" 0 7\n'.replace(" ", separator)
    cells, *labels = ingested(saved(text, "table.txt"))
    assert (cells.tolist(), labels) == ([[1.5, 0], [0, 7]], [["1", "2"], ["a", "b"]])
