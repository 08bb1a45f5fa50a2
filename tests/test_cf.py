"""Predicting, recommending, adding and saving, against brute force."""

import copy
import logging
import pickle
import re
import tracemalloc
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import leftovers
from ratings import dense_scores, planted, rmse

import ritz
from ritz.pipeline.cf.settings import METHODS

TRAIN, TEST = planted()


@pytest.fixture(scope="module")
def model():
    return ritz.Recommender(epochs=20).fit(TRAIN)


def fitted(rows, **settings):
    return ritz.Recommender(**{"epochs": 8} | settings).fit(rows)


def test_ids_stay_distinct_through_save_and_open(tmp_path):
    ids = ["007", "7", "NA", str(2**53 + 1), str(2**53), "nan", "7.0"]
    lines = [f"{id},{item},{at}" for at, id in enumerate(ids) for item in ids]
    (tmp_path / "r.csv").write_text("\n".join(["user,item,rating", *lines]))
    ritz.Recommender(epochs=30).fit(tmp_path / "r.csv", out=tmp_path / "m.zarr")
    opened = ritz.open(tmp_path / "m.zarr")
    assert list(opened.users) == list(opened.items) == ids
    np.testing.assert_allclose(opened.predict(ids, "NA"), range(7), atol=0.6)

    for large in ([2**53, 2**53 + 1], [2**64 - 2, 2**64 - 1]):
        frame = pd.DataFrame({"user": np.repeat(large, 20), "item": [*range(20)] * 2})
        fitted(frame.assign(rating=np.repeat([1, 5], 20))).save(tmp_path / "n.zarr", overwrite=True)
        low, high = ritz.open(tmp_path / "n.zarr").predict(large, 0)
        assert low < 2 < 4 < high


@pytest.mark.filterwarnings("error")
def test_records_and_uuids_are_ratings_and_ids(model):
    users = {user: uuid.UUID(int=user) for user in range(400)}
    one = fitted(TRAIN.assign(user=TRAIN.user.map(users)).to_records(index=False), epochs=20)
    assert one.predict(users[7], 3) == one.predict(str(users[7]), 3) == model.predict(7, 3)


@pytest.mark.filterwarnings("error")
def test_a_number_and_its_text_are_the_same_id(model, tmp_path):
    TRAIN.to_csv(tmp_path / "r.csv", index=False)
    from_text = fitted(tmp_path / "r.csv", epochs=20)
    expected = model.predict(42, [1, 2])
    for one in (model, from_text):
        for user in (42, "42", 42.0, np.int16(42), pd.Series([42, 42], dtype="category")):
            np.testing.assert_array_equal(one.predict(user, ["1", 2]), expected)


def test_the_unknown_get_the_known_sides_bias_and_a_warning(model):
    with pytest.warns(ritz.UnknownIdsWarning, match="1 unknown user .nobody"):
        by_item = model.predict("nobody", model.items)
    with pytest.warns(ritz.UnknownIdsWarning, match="unknown item"):
        by_user = model.predict(model.users, -1)
    with pytest.warns(ritz.UnknownIdsWarning):
        assert model.predict("nobody", "nothing")[0] == pytest.approx(TRAIN.rating.mean())
    for side, ids, found in (("item", model.items, by_item), ("user", model.users, by_user)):
        assert np.corrcoef(found, TRAIN.groupby(side).rating.mean()[ids])[0, 1] > 0.85
    with pytest.warns(ritz.UnknownIdsWarning):
        listed = model.recommend("nobody", n=5)
    assert set(listed["item"]) <= set(TRAIN["item"].value_counts().index[:15])


@pytest.mark.parametrize(("factor", "shift"), [(1, -3), (-20, 0), (1e-9, 0), (1e20, 0)])
def test_any_scale_gives_the_same_accuracy(model, factor, shift):
    train, test = (part.assign(rating=part.rating * factor + shift) for part in (TRAIN, TEST))
    found = rmse(fitted(train, epochs=20), test) / abs(factor)
    assert found == pytest.approx(rmse(model, TEST), rel=0.03)


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_ratings_give_finite_models(method):
    skewed = TRAIN[:2000].assign(rating=np.random.default_rng(0).pareto(0.4, 2000))
    settings = {"method": method, "k": 6} | ({"epochs": 10} if method == "stagewise" else {})
    for rows in ([(1, 1, 0)], TRAIN[:50].assign(rating=0), skewed):
        frame = pd.DataFrame(rows).set_axis(["user", "item", "rating"], axis=1)
        one = ritz.Recommender(**settings).fit(frame)
        found = one.predict(frame.user, frame["item"])
        assert (np.isfinite(found) & (found >= 0)).all()
        assert np.isfinite(one.recommend(rated=True).score).all()


def test_the_latest_of_a_pair_counts_and_only_clicks_are_summed(caplog):
    rows = [("a", "x", 1, 30), ("a", "x", 2, 10), ("b", "y", 3, 5), ("b", "y", 4, 5)]
    with caplog.at_level(logging.WARNING, "ritz"):
        timed = ritz.Recommender(method="means").fit(rows)
    assert "2 of the ratings repeat" in caplog.text and timed.report["repeats"] == 2
    assert timed.predict("a", ["x", "y"]) == pytest.approx([1, 4])
    untimed = ritz.Recommender(method="means").fit([row[:3] for row in rows])
    assert untimed.predict("a", ["x", "y"]) == pytest.approx([2, 4])

    summed = fitted([("a", "x", 3), ("b", "y", 7)], implicit=True)
    np.testing.assert_array_equal(fitted(rows, implicit=True).user_factors, summed.user_factors)


@pytest.mark.parametrize(
    "settings", [{}, {"implicit": True}, {"method": "neighbours", "epochs": None}]
)
def test_top_n_equals_brute_force(settings):
    train = TRAIN.assign(
        rating=TRAIN.rating.clip(2.5, 3.5)
    )  # So that many predictions are clipped.
    one, unclipped = fitted(train, **settings), fitted(train, clip=False, **settings)
    users = one.users[::-7]
    scores = pd.DataFrame([unclipped.predict(user, one.items) for user in users], users, one.items)
    if "method" not in settings:
        np.testing.assert_allclose(scores, dense_scores(one)[::-7], atol=1e-5)
    found = one.recommend(users, n=7, by="rating", include=one.items[:90], exclude=one.items[:5])
    assert list(found.user.unique()) == list(users)
    for user, own in found.groupby("user"):
        allowed = scores.loc[user][one.items[5:90]].drop(
            train["item"][train.user == user], errors="ignore"
        )
        np.testing.assert_allclose(allowed[own["item"]], allowed.nlargest(7), atol=1e-5)
    np.testing.assert_allclose(found.score, one.predict(found.user, found["item"]), atol=1e-5)


@pytest.mark.parametrize("by", ["relevance", "rating", "popularity"])
@pytest.mark.parametrize("settings", [{}, {"implicit": True}], ids=str)
def test_skipping_hopeless_items_changes_no_list(settings, by):
    random = np.random.default_rng(0)
    items = random.zipf(1.2, 12_000) % 2000
    rows = {"user": np.arange(12_000) % 600, "item": items, "rating": 1 + items % 5}
    one, options = fitted(rows, k=6, **settings), {"by": by, "exclude": [2, 3]}
    # Short lists of users are scored against every item.
    expected = pd.concat(one.recommend(some, **options) for some in np.split(one.users, 3))
    found = one.recommend(**options)
    np.testing.assert_allclose(found.score, expected.score, rtol=1e-4, atol=1e-6)
    assert (found["item"].to_numpy() == expected["item"].to_numpy()).mean() > 0.99


def test_top_ten_for_very_many_users_takes_little_memory():
    random = np.random.default_rng(0)
    users, items = np.arange(150_000).repeat(2), random.integers(5000, size=300_000)
    one = fitted({"user": users, "item": items, "rating": items % 5}, k=4, epochs=1)
    one.recommend(0, by="rating")
    tracemalloc.start()
    found = one.recommend(n=10, by="rating")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 1_500_000 and peak < 300e6  # All the scores would take 3 GB.
    scores = one.user_factors[-1] @ one.item_factors.T + one.item_biases
    scores[np.isin(one.items, items[-2:])] = -np.inf
    np.testing.assert_array_equal(found["item"][-10:], one.items[np.argsort(-scores)[:10]])


@pytest.mark.parametrize("by", ["relevance", "rating", "popularity"])
def test_a_short_list_has_nothing_seen(model, by):
    unseen = set(model.items) - set(TRAIN["item"][TRAIN.user == 3])
    assert sorted(model.recommend(3, n=10**9, by=by)["item"]) == sorted(unseen)
    assert list(model.recommend([], by=by).columns) == ["user", "item", "score"]
    assert model.ratings_of([]).empty


def test_one_lucky_rating_does_not_top_the_list():
    lucky = pd.DataFrame({"user": range(30), "item": range(1000, 1030), "rating": 9})
    listed = ritz.Recommender(method="means").fit(pd.concat([TRAIN, lucky]))
    assert (listed.recommend(by="rating")["item"] >= 1000).mean() > 0.9
    assert (listed.recommend()["item"] >= 1000).mean() < 0.01


def test_an_items_twin_is_the_most_similar():
    twin = TRAIN[TRAIN["item"] == 4].assign(item=999)
    one = ritz.Recommender(epochs=20).fit(
        pd.concat([TRAIN, twin]), items={999: "Twin", 5000: "Unrated"}
    )
    found = one.similar_items(4, n=3)
    assert (found["item"][0], found.title[0], found.title[1]) == (999, "Twin", None)
    with pytest.raises(ritz.InputError, match="5000 is not an item"):
        one.similar_items(5000)


def test_one_new_rating_is_folded_in_with_the_whole_history():
    one = fitted(TRAIN, method="als", k=6, clip=False)
    before, lists = dense_scores(one), one.recommend().query("user != 7")
    item = one.recommend(7, n=1)["item"][0]
    one.add([("7", item, -4)])
    after, own = dense_scores(one), one.users == 7
    np.testing.assert_array_equal(after[~own], before[~own])
    pd.testing.assert_frame_equal(one.recommend().query("user != 7"), lists)
    assert item not in set(one.recommend(7, n=1000)["item"])

    history = pd.concat([TRAIN[TRAIN.user == 7], pd.DataFrame({"item": [item], "rating": [-4]})])
    at, scale = pd.Index(one.items).get_indexer(history["item"]), TRAIN.rating.std(ddof=0)
    design = np.column_stack([one.item_factors[at], np.ones(len(at))])
    prior = one._fitted.prior(0)
    ridges = np.diag([prior.ridge * len(at) ** 0.5 * scale] * 6 + [3])
    targets = history.rating - one.mean - one.item_biases[at]
    expected = np.linalg.solve(design.T @ design + ridges, design.T @ targets)
    np.testing.assert_allclose(
        [*one.user_factors[own][0], *one.user_biases[own]], expected, atol=1e-4
    )


@pytest.mark.parametrize("method", ["gibbs", "sgd", "soft-impute"])
def test_new_users_and_items_are_predicted_about_as_well_as_by_refitting(method, tmp_path):
    def is_new(part):
        return (part.user % 10 == 0) | (part["item"] % 10 == 0)

    one = ritz.Recommender(method=method).fit(TRAIN[~is_new(TRAIN)], out=tmp_path / "m.zarr")
    new = TRAIN[is_new(TRAIN)]
    one.add(new[new.user % 20 == 0].query("item % 10 != 0")).add(
        new.query("user % 20 != 0 or item % 10 == 0")
    )
    one.save(tmp_path / "m.zarr")
    opened, test = ritz.open(tmp_path / "m.zarr"), TEST[is_new(TEST)]
    assert (
        rmse(opened, test)
        == rmse(one, test)
        < 1.1 * rmse(ritz.Recommender(method=method).fit(TRAIN), test)
    )
    assert (
        dict(zip(opened.items, opened.item_counts, strict=True))
        == TRAIN["item"].value_counts().to_dict()
    )
    assert (opened.recommend()["item"] % 10 == 0).any()
    assert ritz.Recommender(method="means").fit(tmp_path / "m.zarr").report["ratings"] == len(TRAIN)


@pytest.mark.parametrize("method", ["gibbs", "sgd", "als"])
def test_a_warm_start_needs_a_fraction_of_the_epochs(method):
    earlier = ritz.Recommender(method=method).fit(
        TRAIN.sample(frac=0.95, random_state=0).query("user > 3")
    )
    cold, warm = (
        ritz.Recommender(method=method).fit(TRAIN),
        ritz.Recommender().fit(TRAIN, warm_start=earlier),
    )
    assert warm.report["method"] == method and 3 * len(warm.history) <= len(cold.history)
    assert rmse(warm, TEST) < 1.02 * rmse(cold, TEST)
    with pytest.raises(ritz.InputError, match="use the same"):
        ritz.Recommender(k=3).fit(TRAIN, warm_start=earlier)


def test_evaluation_equals_its_definitions(model):
    figures = model.evaluate(TEST, n=5, threshold=3)
    errors = model.predict(TEST.user, TEST["item"]) - TEST.rating
    recalls, gains, lists = [], [], model.recommend(n=5).groupby("user")["item"]
    for user, liked in TEST[TEST.rating >= 3].groupby("user")["item"]:
        hits, discounts = lists.get_group(user).isin(liked).to_numpy(), 1 / np.log2(np.arange(2, 7))
        recalls.append(hits.sum() / len(liked))
        gains.append(discounts[hits].sum() / discounts[: len(liked)].sum())
    expected = [
        np.mean(errors**2) ** 0.5,
        errors.abs().mean(),
        len(TEST),
        np.mean(recalls),
        np.mean(gains),
    ]
    found = [figures[name] for name in ("rmse", "mae", "count", "recall", "ndcg")]
    assert found == pytest.approx(expected, rel=1e-5)
    assert (figures["seen"], model.evaluate(TRAIN[:9])["seen"]) == (0, 9)


@pytest.mark.parametrize("split", ["time", "listed"])
def test_held_out_ratings_do_not_reach_the_model(split):
    train = TRAIN.assign(time=np.random.default_rng(0).permutation(len(TRAIN)))
    late = train.time >= 0.8 * len(train)
    options = {"holdout": 0.2, "split": "time"} if split == "time" else {"holdout": train[late]}
    one, other = (
        ritz.Recommender(epochs=5).fit(
            train.assign(rating=train.rating + shift * late), refit=False, **options
        )
        for shift in (0, 100)
    )
    np.testing.assert_array_equal(one.item_factors, other.item_factors)
    assert one.report["holdout"]["count"] == pytest.approx(late.sum(), abs=1)
    assert one.report["holdout"]["rmse"] < 1 < 99 < other.report["holdout"]["rmse"]


def test_after_a_holdout_the_model_knows_everything(model):
    one = ritz.Recommender(epochs=20).fit(TRAIN, holdout=0.1)
    np.testing.assert_array_equal(one.item_factors, model.item_factors)
    assert one.history[-1]["validation_rmse"] == pytest.approx(
        one.report["holdout"]["rmse"], rel=0.02
    )


def test_saving_again_writes_only_what_changed(tmp_path):
    path = tmp_path / "m.zarr"
    one = fitted(TRAIN)
    one.save(path)
    before, rival = {file: file.stat().st_ino for file in path.rglob("c.*")}, ritz.open(path)
    twin = copy.copy(one)
    one.add([("new", 1, 4)]).save(path)
    new = [file for file in path.rglob("c.*") if before.get(file) != file.stat().st_ino]
    assert sum(file.stat().st_size for file in new) < 3000
    ritz.verify(path)
    assert ritz.info(path)["ratings"] == len(TRAIN) + 1 and not leftovers(tmp_path)
    assert ritz.open(path).predict("new", 2) == one.predict("new", 2)
    for stale in (rival, twin):
        with pytest.raises(ritz.StoreError, match="has changed"):
            stale.save(path)
    ritz.export(path, tmp_path / "m.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "m.npz")["item_factors"], one.item_factors)


def test_a_copy_is_a_model_of_its_own(model):
    before = model.predict(1, model.items)
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(twin.predict(1, model.items), before)
    assert twin.add([(1, 5, -9)]).predict(1, 5) < model.predict(1, 5)
    np.testing.assert_array_equal(model.predict(1, model.items), before)


def test_every_damaged_file_is_named(model, tmp_path):
    model.save(tmp_path / "m.zarr")
    for file in (tmp_path / "m.zarr").rglob("c.*"):
        content = file.read_bytes()
        file.write_bytes(bytes([content[0] ^ 64]) + content[1:])
        with pytest.raises(ritz.StoreError, match=file.parent.name):
            ritz.open(tmp_path / "m.zarr").add([(1, "new", 3)]).recommend()
        file.write_bytes(content)


def test_an_index_out_of_range_never_reaches_a_kernel(tmp_path):
    one = fitted(TRAIN)
    one._fitted.groups[0].ratings.bundle.held["columns"][0] = 10**9
    one.save(tmp_path / "m.zarr")
    with pytest.raises(ritz.StoreError, match="columns does not fit"):
        ritz.open(tmp_path / "m.zarr").recommend()


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"method": "magic"}, {}, "choose from gibbs"),
        ({"k": 0}, {}, "k must be"),
        ({"k": 10**4}, {}, "the limit is 500"),
        ({"step": 0.1}, {}, "gibbs has no `step`"),
        ({"method": "sgd", "step": 1e4}, {}, "lower `step`"),
        ({"method": "batch", "step": 1e9}, {}, "lower `step`"),
        ({"method": "sgd", "implicit": True}, {}, "needs the method als"),
        ({"method": "als", "relatedness": 1}, {}, "needs genres"),
        ({}, {"holdout": 1}, "between 0 and 1"),
        ({}, {"split": "time"}, "needs times"),
        ({}, {"items": {"x": "X"}}, "none of the rated items"),
        ({"implicit": "no"}, {}, "implicit must be True or False"),
        ({}, {"warm_start": 5}, "takes a recommender"),
        ({}, {"colour": 1}, "no option `colour`"),
    ],
)
def test_mistakes_name_their_cure_and_leave_nothing(settings, options, message, tmp_path):
    with pytest.raises(ritz.RitzError, match=message):
        ritz.Recommender(**settings).fit(TRAIN, out=tmp_path / "m.zarr", **options)
    assert not list(tmp_path.iterdir())


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[1] / "docs/ratings.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], names := {})
    assert names["model"].predict("ana", 7) > 3 > names["model"].predict("ana", 8)


def test_the_command_line(call, tmp_path):
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    (tmp_path / "items.csv").write_text(
        "item,title\n" + "".join(f"{n},=Film {n}\n" for n in range(120))
    )
    assert call("cf fit train.csv --items items.csv --epochs 10 -o m.zarr")[0] == 0
    one = ritz.open("m.zarr")
    assert f'"rmse": {one.evaluate(TEST)["rmse"]}' in call("cf evaluate m.zarr test.csv --json")[1]
    assert one.recommend(42, n=1).title[0] in call("cf recommend m.zarr 42 -n 1")[1]
    assert one.similar_items(3, n=1).title[0] in call("cf similar m.zarr 3 -n 1")[1]
    assert str(one.predict(4, 6)[0]) in call("cf predict m.zarr 4 5 6 --json")[1]

    call("cf predict m.zarr test.csv -o p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").rating, one.predict(TEST.user, TEST["item"]))
    assert call("cf recommend m.zarr -o p.csv")[0] == 1
    call("cf recommend m.zarr -n 2 -o p.csv --overwrite")
    written = pd.read_csv("p.csv")
    assert len(written) == 2 * len(one.users) and written.title.str.startswith("'=").all()

    call("cf add m.zarr test.csv")
    call("cf fit m.zarr --warm-start m.zarr -o m.zarr --overwrite")
    assert ritz.info("m.zarr")["ratings"] == len(TRAIN) + len(TEST) and ritz.open("m.zarr").titles
    table = call("cf compare train.csv --methods means als")[1]
    assert [line.split()[0] for line in table.splitlines()] == ["method", "means", "als", "most"]
    assert not leftovers(tmp_path)
