"""A damaged model gives the right answer or names the file. A replaced one goes on answering."""

import gc
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import psutil
import pytest
from ratings import planted
from texts import topic_texts

import ritz
from ritz.storage.folders import folder_at
from ritz.storage.held import held
from ritz.storage.plain import read_plain, write_plain
from ritz.storage.store import open_store
from ritz.storage.writing import seal

TEXTS = {f"d{row}": text for row, text in enumerate(topic_texts(300))}
RATINGS = planted(60, 40)[0].assign(time=lambda frame: frame.index)


def make_lsa(path):
    table = pd.DataFrame({"id": list(TEXTS), "text": list(TEXTS.values()), "label": "x"})
    ritz.LSA(6).fit(table, out=path, overwrite=True)


def ask_lsa(model):
    found = [model.search("w1 w7", mode=mode, openings=True) for mode in ("blend", "cosine")]
    found += [model.expand("w1"), model.similar_documents("d4")]
    return [*(frame.to_dict("list") for frame in found), model.labels, model.terms]


def make_recommender(path):
    titles = {"item": range(40), "title": "A", "genres": ["x|y", "y"] * 20}
    model = ritz.Recommender(4, epochs=2).fit(RATINGS, items=pd.DataFrame(titles))
    model.add([("ana", 1, 4), (3, "new", 2)]).save(path, overwrite=True)


def ask_recommender(model):
    model.add([("bo", 2, 1), ("bo", "newer", 5)])
    found = model.recommend(n=3), model.similar_items(1), model.ratings_of(model.users)
    return [frame.to_dict("list") for frame in found], model.predict(model.users, 2, 9).tolist()


def make_gha(path):
    rows = np.random.default_rng(0).random((50, 40))
    ritz.GHA(3, center=True).partial_fit(rows).save(path, overwrite=True)


def ask_gha(model):
    return model.partial_fit(np.ones((2, 40))).components_.tolist()


KINDS = {
    "lsa": (make_lsa, ask_lsa),
    "recommender": (make_recommender, ask_recommender),
    "gha": (make_gha, ask_gha),
}


@pytest.fixture(params=KINDS)
def stored(request, tmp_path):
    """A store's path, what to ask of it, and the answers."""
    make, ask = KINDS[request.param]
    make(path := tmp_path / "m.zarr")
    return path, ask, ask(ritz.open(path))


def damages(content, other, random):
    at = random.integers(len(content))
    yield content[:at] + bytes([content[at] ^ 1 << random.integers(8)]) + content[at + 1 :]
    yield from (content[:at], content + b"\0", other, None)
    if content.startswith(b"{"):
        described = json.loads(content)
        yield json.dumps(described | {"shape": [2**40], "attributes": {"ritz": {}}}).encode()


def test_a_damaged_file_is_named_or_does_no_harm(stored):
    (path, ask, expected), random, named = stored, np.random.default_rng(0), 0
    files = sorted(file for file in path.rglob("*") if file.is_file())
    for file in files:
        content, other = file.read_bytes(), random.choice(files).read_bytes()
        choices = list(damages(content, other, random))
        damaged = choices[random.integers(len(choices))]
        file.unlink()
        if damaged is not None:
            file.write_bytes(damaged)
        try:
            assert ask(ritz.open(path)) == expected
        except ritz.StoreError as error:
            assert str(file.relative_to(path)) in str(error) or file.parent == path
            named += 1
        file.write_bytes(content)
    assert named > len(files) / 2


def misfits(array):
    yield from (array[:-1], np.concatenate([array, array]), array.astype(">f2"), array[None])
    if array.dtype.kind in "iu":
        yield from (np.full_like(array, np.iinfo(array.dtype).max), ~array)


def test_arrays_that_do_not_fit_together_reach_no_kernel(stored):
    """As from a faulty writer: the checksums are right."""
    (path, ask, _), refused = stored, 0
    store, folder = open_store(path), folder_at(path)
    fields = {name: value for name, value in store.header.items() if name != "checksum"}
    names = [file.rpartition("/")[0] for file in store.checksums if "/c." in file]
    for name in names:
        array = read_plain(store, name)
        for misfit in misfits(array):
            seal(
                folder, store.kind, fields, store.checksums | write_plain(folder, **{name: misfit})
            )
            try:
                ask(ritz.open(path))
            except ritz.RitzError:
                refused += 1
        write_plain(folder, **{name: array})
    assert refused > 3 * len(names)


def test_an_open_model_outlasts_its_store(stored):
    path, ask, expected = stored
    gc.collect()
    before = psutil.Process().num_fds()
    model, other = ritz.open(path), ritz.open(path)
    ritz.ingest(np.eye(2), path, overwrite=True)
    assert ask(pickle.loads(pickle.dumps(other))) == expected
    other.save(path.with_name("copy.zarr"))
    shutil.rmtree(path)
    assert ask(model) == ask(ritz.open(path.with_name("copy.zarr"))) == expected
    del model, other
    gc.collect()
    assert psutil.Process().num_fds() == before


def test_a_store_that_is_replaced_while_it_is_opened_is_opened_again(tmp_path, monkeypatch):
    def replacing(folder, names):
        monkeypatch.setattr("ritz.storage.parts.held", held)
        ritz.LSA().fit(["new text"], out=path, overwrite=True)
        return held(folder, names)

    make_lsa(path := tmp_path / "m.zarr")
    monkeypatch.setattr("ritz.storage.parts.held", replacing)
    assert ritz.open(path).terms == ["new", "text"]
