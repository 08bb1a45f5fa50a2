"""Changing and saving an LSA model, on threads, on a cluster and from the command line."""

import copy
import gc
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import leftovers
from texts import topic_texts

import ritz

TEXTS = {f"d{row}": text for row, text in enumerate(topic_texts(240))}
NEW = {"d3": "w7 w8 quasar", "e1": "quasar pulsar w1", "e2": "pulsar w100"}


def fitted(documents, **options):
    return ritz.LSA(8, tol=1e-6).fit(documents, **options)


def assert_same_model(found, expected):
    assert (found.ids, sorted(found.terms)) == (expected.ids, sorted(expected.terms))
    np.testing.assert_allclose(found.s, expected.s, rtol=1e-5)
    for mode in ("blend", "latent", "lexical"):
        ours, theirs = (model.search("w1 w7 w100", mode=mode) for model in (found, expected))
        assert ours["id"].tolist() == theirs["id"].tolist()
        np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-4)


def test_adding_and_removing_give_the_model_of_the_documents_left():
    model = fitted(iter(TEXTS.items())).add(NEW)
    assert {"quasar", "pulsar"} <= set(model.terms)
    assert set(model.search("quasar", 2)["id"]) == {"d3", "e1"}
    left = {id: text for id, text in TEXTS.items() if id != "d3"} | NEW
    assert_same_model(model, fitted(left))
    model.remove(["d0", "e1", "e2"])
    assert_same_model(model, fitted({id: left[id] for id in left if id not in ("d0", "e1", "e2")}))
    with pytest.warns(ritz.UnknownWordsWarning, match="pulsar"):
        assert model.search("pulsar").empty


def test_a_warm_start_saves_passes_and_misses_no_new_topic(monkeypatch):
    monkeypatch.setattr("ritz.pipeline.lsa.fitting._warm_start_pays", lambda *_: True)
    texts = dict(enumerate(topic_texts(3000, vocabulary=1200, topics=30)))
    model = fitted(texts)
    cold = model.report["passes"]
    assert model.remove([5]).report["passes"] < cold
    new = {5000 + row: "quasar pulsar nebula" for row in range(60)}
    del texts[5]
    np.testing.assert_allclose(model.add(new).s, fitted(texts | new).s, rtol=1e-5)


def test_documents_without_ids_never_take_an_id_that_was_used():
    model = ritz.LSA().fit(["red fish", "blue fish", "old boat"]).remove([2]).add(["new boat"])
    assert model.ids == [0, 1, 3]
    assert model.add({"1": "green sea"}).search("sea")["id"].tolist() == ["1"] and len(model) == 3


def test_a_saved_model_moves_and_names_a_lost_file(tmp_path, temporary_folder):
    model = fitted(TEXTS)
    model.save(tmp_path / "a.zarr")
    moved = Path(shutil.move(tmp_path / "a.zarr", tmp_path / "là bas"))
    ritz.verify(moved)
    assert_same_model(ritz.open(moved), model)
    group = zarr.open_group(moved, mode="r")
    np.testing.assert_array_equal(group[group.attrs["ritz"]["factors"]]["s"][:], model.s)
    lost = next(moved.glob("*/counts/c.0"))
    lost.unlink()
    with pytest.raises(ritz.StoreError, match=f"{lost.parts[-3]}/counts/c.0 is missing"):
        ritz.open(moved)
    del model
    gc.collect()
    assert leftovers(tmp_path) == leftovers(temporary_folder) == []


def test_saving_to_its_own_store_writes_only_what_changed(tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.readers.documents.BATCH_DOCUMENTS", 60)
    path = tmp_path / "a.zarr"
    model = fitted(TEXTS, out=path)
    before = {file: file.stat().st_ino for file in path.glob("*/counts/c.0")}
    model.remove(["d0"]).save(path)
    kept = [file for file in before if file.exists() and file.stat().st_ino == before[file]]
    assert (len(before), len(kept)) == (4, 3)
    model.add(NEW).save(path)
    assert_same_model(ritz.open(path), model)


def test_saving_never_discards_anothers_work(tmp_path):
    path = tmp_path / "a.zarr"
    first, second = fitted(TEXTS, out=path), ritz.open(path).add({"mine": "w1"})
    first.add(NEW).save(path)
    with pytest.raises(ritz.StoreError, match="has changed since"):
        second.save(path)
    with pytest.raises(FileExistsError):
        fitted(TEXTS).save(path)
    assert "e1" in ritz.open(path).ids


def test_a_custom_tokenizer_is_asked_for_again(tmp_path):
    def tokenizer(text):
        return text.split("|")

    ritz.LSA(tokenizer=tokenizer).fit(["New York|city", "York|town"], out=tmp_path / "a.zarr")
    with pytest.raises(ritz.InputError, match="tokenizer=..."):
        ritz.open(tmp_path / "a.zarr")
    model = ritz.open(tmp_path / "a.zarr", tokenizer=tokenizer)
    assert model.search("New York")["id"].tolist() == [0]
    ritz.export(tmp_path / "a.zarr", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["terms"].tolist() == ["New York", "city", "York", "town"]


def test_a_cluster_gives_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.readers.documents.BATCH_DOCUMENTS", 50)
    expected = fitted(TEXTS).add(NEW).remove(["d9"])
    with ritz.cluster(Path(__file__).parents[1] / "dask-cluster.yaml") as client:
        fitted(TEXTS, out=tmp_path / "a.zarr")
        model = ritz.open(tmp_path / "a.zarr").add(NEW).remove(["d9"])
        model.save(tmp_path / "a.zarr")
        steps = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert {"tokenize", "count-words", "weigh", "gram", "fold-in"} <= set(steps)
    assert model.report["workers"] == 2
    assert_same_model(ritz.open(tmp_path / "a.zarr"), expected)


def test_the_commands(call):
    def rows(line):
        status, output, messages = call(f"lsa {line} --json")
        assert status == 0, messages
        return json.loads(output)

    labels = [f"topic {row % 6}" for row in range(240)]
    table = pd.DataFrame({"ID": list(TEXTS), "Text": list(TEXTS.values()), "Category": labels})
    table.to_csv("texts.csv", sep=";", index=False)
    Path("new.jsonl").write_text(
        "".join(json.dumps({"id": id, "text": NEW[id]}) + "\n" for id in NEW)
    )
    Path("queries.tsv").write_text("id\ttext\nq\tw1 w2\n")
    Path("qrels").write_text("".join(f"q 0 d{row} 1\n" for row in range(0, 240, 6)))
    model = fitted(TEXTS)

    assert rows("fit texts.csv -k 8 --tol 1e-6 -o m.zarr")["shape"] == [240, len(model.terms)]
    hits = rows("search m.zarr 'w1 w2' -n 3")
    assert [hit["id"] for hit in hits] == model.search("w1 w2", 3)["id"].tolist()
    assert TEXTS[hits[0]["id"]][:20] in call("lsa search m.zarr 'w1 w2'")[1]
    listed = [row["term"] for row in rows("expand m.zarr w1 w2 -n 5")]
    assert listed == model.expand(["w1", "w2"], 5)["term"].tolist()
    assert rows("similar m.zarr d0")[0]["id"] == model.similar_documents("d0")["id"][0]
    assert len(rows("concepts m.zarr -k 3")) == 3
    scored = rows("evaluate m.zarr queries.tsv qrels --mode latent -k 6 8")
    assert [(row["k"], row["map"]) for row in scored] == [(6, 1), (8, pytest.approx(1, abs=0.1))]
    assert len(rows("evaluate m.zarr --seeds w1 --label 'topic 0' -n 10")) == 6
    assert rows("add m.zarr new.jsonl")["shape"][0] == 242
    assert rows("remove m.zarr e2")["shape"][0] == 241
    assert rows("refit m.zarr -k 5 --global-weight idf -o n.zarr")["k"] == 5
    assert (ritz.open("m.zarr").k, leftovers(Path())) == (8, [])
    assert "exists; pass --overwrite" in call("lsa fit texts.csv -o m.zarr")[2]


def test_searching_loads_none_of_the_slow_libraries(tmp_path):
    fitted(TEXTS, out=tmp_path / "a.zarr")
    script = "import sys, ritz.pipeline.cli as c; c.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "lsa", "search", tmp_path / "a.zarr", "w1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "opening" in printed and not {"zarr", "pandas", "distributed"} & set(printed)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_outlasts_the_models_store_and_scratch(tmp_path, clone):
    model = fitted(TEXTS, out=tmp_path / "a.zarr").add(NEW)
    twin, expected = clone(model), model.search("w1 quasar")
    shutil.rmtree(tmp_path / "a.zarr")
    del model
    gc.collect()
    twin.save(tmp_path / "b.zarr")
    ritz.verify(tmp_path / "b.zarr")
    pd.testing.assert_frame_equal(ritz.open(tmp_path / "b.zarr").search("w1 quasar"), expected)


@pytest.mark.parametrize("ids", [(1.0, 2.5), (b"x", b"y"), pd.to_datetime(["2020", "2021"])])
def test_an_id_is_found_as_it_was_given(ids):
    model = ritz.LSA().fit(zip(ids, ["red fish", "blue fish"], strict=True))
    assert model.search("fish", ids=[ids[1]])["id"].tolist() == model.ids[1:]
    assert model.remove(ids[0]).terms == ["fish", "blue"]
    for wrong in (np.array([True, False]), pd.DataFrame({"id": ids})):
        with pytest.raises(ritz.InputError, match="expected ids"):
            model.search("fish", ids=wrong)
