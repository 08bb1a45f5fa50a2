"""Each method against a dense solution, a planted answer or a figure on public data."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ratings import NOISE, dense_scores, dense_table, planted, rmse

import ritz
from ritz.storage.models.ratings import Rows, offsets
from ritz.tasks.cf.relatedness import Relatedness
from ritz.tasks.cf.solving import Prior, solve
from ritz.tasks.cf.vectors import USERS, Layout, aligned
from ritz.tasks.kernels.drift import nearby_means

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from cf_data import every_tenth, real  # noqa: E402

TRAIN, TEST = planted()


def random_rows(random, counts, width):
    columns = np.concatenate([random.permutation(width)[:count] for count in counts])
    return Rows(
        offsets(counts), columns.astype("i4"), random.gamma(2, size=len(columns)).astype("f")
    )


@pytest.mark.parametrize("k", [0, 1, 7, 14, 15, 30, 47, 150])
def test_the_row_solver_equals_dense_ridge_regression(k):
    random, layout = np.random.default_rng(k), Layout(k, mean=2, scale=1.5)
    rows, free = random_rows(random, [0, 1, 63, 64, 65, 200], 200), layout.free(USERS)
    items, features = layout.random(1, 200, 0.5, k), random.normal(size=(6, 2)).astype("f")
    items[:, layout.bias(1)] = random.normal(size=200)
    pulls = np.zeros((2, layout.width), "f")
    pulls[:, free] = random.normal(size=(2, k + 1))
    found = solve(rows, USERS, items, layout, Prior(2 * np.eye(layout.width), pulls), features)
    for row in range(6):
        _, columns, values, _ = rows.take(np.array([row]))
        design, targets = items[columns][:, free], (values - 2) / 1.5 - items[columns, k + 1]
        pull = design.T @ targets + features[row] @ pulls[:, free]
        expected = np.linalg.solve(design.T @ design + 2 * np.eye(k + 1), pull)
        np.testing.assert_allclose(found[row, free], expected, atol=1e-4)
    np.testing.assert_array_equal(found[:, layout.one(USERS)], 1)


def test_draws_have_the_posteriors_mean_and_covariance():
    random, layout = np.random.default_rng(0), Layout(3)
    rows = random_rows(random, [5], 5).take(np.zeros(40_000, int))
    items, draws = layout.random(1, 5, 1, 0), aligned(random.normal(size=(40_000, 5)), 16)
    means = solve(rows, USERS, items, layout, Prior(np.eye(16)), draws=draws)
    expected = np.linalg.inv(items[:, :4].T @ items[:, :4] + np.eye(4))
    np.testing.assert_allclose(np.cov(draws[:, :4].T), expected, atol=0.015)
    np.testing.assert_allclose(draws.mean(0), means[0], atol=0.015)


@pytest.mark.parametrize("k", [5, 70])
def test_implicit_als_solves_the_weighted_problem_over_all_pairs(k):
    plays = TRAIN.assign(rating=TRAIN.rating.abs().round() - 1).clip(0)
    plays = plays[plays.groupby("item").cumcount() <= plays["item"]]  # Rows of every length.
    model = ritz.Recommender(k, implicit=True, confidence=3, epochs=4).fit(plays)
    counts, users = np.nan_to_num(dense_table(model, plays)), model.user_factors
    prior = model._fitted.prior(1)
    for item in range(len(model.items)):
        weights = 1 + 3 * np.log1p(counts[:, item])
        ridge = prior.ridge * model.item_counts[item] ** prior.power
        gram = (users.T * weights) @ users + ridge * np.eye(k)
        expected = np.linalg.solve(gram, users.T @ (weights * (counts[:, item] > 0)))
        np.testing.assert_allclose(model.item_factors[item], expected, atol=1e-4)


@pytest.mark.parametrize("mu", [0.5, 4])
def test_soft_impute_completes_the_six_by_three_table(mu):
    x = np.nan
    table = np.array([[-1, 3, -1], [4, x, 3], [-3, 1, -4], [x, -1, -1], [3, -2, 1], [-2, 3, x]])
    known, expected = ~np.isnan(table), np.zeros((6, 3))
    for _ in range(3000):
        u, s, vt = np.linalg.svd(np.where(known, table, expected), full_matrices=False)
        expected = u * (s - mu / 2).clip(0) @ vt
    model = ritz.Recommender(
        3, method="soft-impute", penalty=mu, center=False, clip=False, epochs=3000
    )
    model.fit(zip(*known.nonzero(), table[known], strict=True))
    np.testing.assert_allclose(
        [model.predict(row, [0, 1, 2]) for row in range(6)], expected, atol=1e-3
    )


@pytest.mark.parametrize("method", ["means", "svd-zeros", "svd-shifted"])
def test_baselines_equal_their_dense_forms(method):
    model = ritz.Recommender(3, method=method).fit(TRAIN)
    table = dense_table(model, TRAIN)
    shifts = np.nanmean(table, 0) * (method != "svd-zeros")
    u, s, vt = np.linalg.svd(np.nan_to_num(table - shifts), full_matrices=False)
    expected = shifts + (u[:, :3] * s[:3] @ vt[:3]) * (method != "means")
    assert np.linalg.norm(dense_scores(model) - expected) < 0.01 * np.linalg.norm(expected)


def test_neighbours_equal_brute_force():
    model = ritz.Recommender(method="neighbours", clip=False).fit(TRAIN)
    biases, scale = dense_scores(model), TRAIN.rating.std(ddof=0)
    residuals = (dense_table(model, TRAIN) - biases) / scale
    for user in (0, 399):
        gaps = (residuals - residuals[user]) ** 2
        similarities = np.isfinite(gaps).sum(1) / (np.nansum(gaps, 1) + 20)
        near = np.argsort(-similarities)[:200]
        weights = similarities[near] ** 2
        totals = weights @ np.isfinite(residuals[near]) + 10 * weights.mean()
        expected = biases[user] + scale * (weights @ np.nan_to_num(residuals[near])) / totals
        np.testing.assert_allclose(
            model.predict(model.users[user], model.items), expected, atol=1e-4
        )


def test_the_factor_methods_find_planted_factors_and_beat_the_baselines():
    errors = ritz.Recommender().compare(TRAIN, holdout=0.15).set_index("method").rmse
    assert errors["gibbs"] == errors.min() < 1.25 * NOISE
    assert errors["svd-zeros"] > errors["means"] > errors["svd-shifted"] > errors["neighbours"]
    assert errors[["als", "sgd", "stagewise", "batch", "soft-impute"]].max() < errors["neighbours"]


def test_sgd_stops_early_and_reports_validation():
    model = ritz.Recommender(method="sgd", epochs=500).fit(TRAIN)
    assert len(model.history) < 100
    assert model.history[-2]["validation_rmse"] == pytest.approx(rmse(model, TEST), rel=0.15)


def test_relatedness_settles_at_the_minimum_of_the_dense_penalty():
    random = np.random.default_rng(0)
    traits, start = random.normal(size=(30, 4)).astype("f"), random.normal(size=(30, 3))
    units = traits / np.linalg.norm(traits, axis=1, keepdims=True)
    related = (units @ units.T) ** 2
    laplacian = (np.diag(related.sum(1)) - related) * 5 / related.sum(1).mean()
    moved = start.copy()
    Relatedness(traits, 5).relax(moved, np.full(30, 1e4))
    np.testing.assert_allclose((start - moved) * 1e4, laplacian @ start, atol=0.01)


@pytest.mark.parametrize("settings", [{}, {"method": "als", "relatedness": 3}])
def test_genres_help_items_with_few_ratings(settings):
    random = np.random.default_rng(0)
    user, item = np.nonzero(random.random((200, 1500)) < np.where(np.arange(1500) < 40, 0.5, 0.01))
    tastes = random.normal(size=(200, 4))
    frame = pd.DataFrame({"user": user, "item": item, "rating": tastes[user, item % 4]})
    genres = pd.DataFrame(
        {"item": range(1500), "genres": [["a", "b", "c", "d"][n % 4] for n in range(1500)]}
    )
    plain = {name: value for name, value in settings.items() if name == "method"}
    without, having = (
        ritz.Recommender(6, **own)
        .fit(frame, items=items, holdout=0.2, refit=False)
        .report["holdout"]["rmse"]
        for own, items in ((plain, None), (settings, genres))
    )
    assert having < (0.98 if settings else 0.9) * without


def test_profiles_follow_each_users_habits():
    def extreme(frame):  # Odd users give only 1 or 5.
        return frame.assign(
            rating=np.where(frame.user % 2, 1 + 4 * (frame.rating > 3), frame.rating.clip(1, 5))
        )

    train, test = extreme(TRAIN), extreme(TEST).query("user % 2 == 1")
    boldness = {}
    for profile in (None, "histogram", "dirichlet", "response"):
        model = ritz.Recommender(method="sgd", profile=profile).fit(train)
        found = model.predict(test.user, test["item"])
        assert np.corrcoef(found, test.rating)[0, 1] > 0.6
        boldness[profile] = np.abs(found - 3).mean()
    assert boldness["histogram"] > 1.9 and boldness.pop(None) < min(boldness.values())


def test_daily_ratings_do_not_spoil_a_model_with_many_rare_items(data):
    train, test = every_tenth(real("ml-latest-small", data))
    new = train.sample(frac=0.01, random_state=0)
    model = ritz.Recommender().fit(train.drop(new.index))
    before, warm = model.evaluate(test)["rmse"], ritz.Recommender().fit(train, warm_start=model)
    assert max(one.evaluate(test)["rmse"] for one in (warm, model.add(new))) < 1.01 * before


def test_time_is_used_only_where_it_helps():
    random = np.random.default_rng(0)
    moods = random.normal(0, 0.5, (400, 4))
    train, test = (part.assign(time=random.integers(4, size=len(part))) for part in (TRAIN, TEST))
    steady = ritz.Recommender(epochs=20).fit(train.assign(time=train.time * 1e7))
    assert steady.predict(1, 2, times=0) == steady.predict(1, 2, times=1e7) == steady.predict(1, 2)

    train, test = (
        part.assign(
            rating=part.rating + moods[part.user, part.time],
            time=pd.to_datetime(part.time * 9, unit="D"),
        )
        for part in (train, test)
    )
    model = ritz.Recommender(epochs=20).fit(train.sort_values("time"))
    errors = model.predict(test.user, test["item"], times=test.time) - test.rating
    assert model.evaluate(test)["rmse"] == pytest.approx(np.mean(errors**2) ** 0.5)
    assert model.evaluate(test)["rmse"] < 0.92 * rmse(model, test)


@pytest.mark.parametrize(
    ("name", "most"), [("ml-latest-small", 0.820), ("movietweetings", 1.550), ("jester", 3.945)]
)
def test_accuracy_on_public_data_at_defaults(data, name, most):
    train, test = every_tenth(real(name, data))
    model = ritz.Recommender().fit(train)
    figures = model.evaluate(test, threshold=train.rating.mean(), time=False)
    assert figures["rmse"] <= most and figures["ndcg"] > figures["popular_ndcg"]


def test_nearby_means_equal_their_definition():
    random, starts = np.random.default_rng(0), np.array([0, 0, 17, 2500])
    times, residuals = random.exponential(1e5, 2500), random.normal(size=2500).astype("f")
    times[::7], rows, skipped = np.nan, np.array([0, 1, 2, 2]), np.array([-1, 3, -1, 1200])
    found = nearby_means(starts, times, residuals, rows, times[1:5], skipped)
    for query, row in enumerate(rows):
        own = np.setdiff1d(np.arange(*starts[row : row + 2]), skipped[query])
        gaps = (times[own] - times[1 + query]) / np.array([[120], [40e3], [5e6]])
        weights = np.nan_to_num(1 / (1 + gaps**2))
        whole = weights.sum(1) + [2, 5, 10]
        expected = weights @ residuals[own] / whole, weights.sum(1) / whole
        np.testing.assert_allclose([part[query] for part in found], expected, atol=1e-5)
