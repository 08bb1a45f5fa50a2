"""Collaborative filtering beside LIBMF, myFM, Surprise and implicit, on the same cores.

    RITZ_DATA=FOLDER python benchmarks/cf.py methods|daily|libmf|surprise|myfm|implicit [DATA ...]

The peers are PyPI's libmf, scikit-surprise, implicit and myfm. myFM needs NumPy 1, so MYFM_PYTHON
can name another interpreter for it. Every tenth rating is held out. ritz's times include numbering
the ids and sorting the ratings, and the peers' do not.
"""

import argparse
import copy
import os
import sys
import warnings
from functools import partial
from pathlib import Path
from statistics import median

import cf_peers
import numpy as np
import pandas as pd
import scipy.sparse as sp
from cf_data import TEN_MILLION, every_tenth, generated, real
from measuring import alternate, print_table, ratio, timed, verdict
from threadpoolctl import threadpool_limits

import ritz
from ritz.pipeline.cf.settings import METHODS, PROFILES

MOST_RMSE = {"ml-latest-small": 0.820, "movietweetings": 1.550, "jester": 3.945}
LEAST_RATIO = {"libmf": 2, "surprise": 10, "myfm": 20}
TITLES = {"movietweetings": "MovieTweetings", "jester": "Jester", "generated": "10M, generated"}
GENRES = {"ml-latest-small": "movies.csv"}
VARIANTS = {f"`{method}`": {"method": method} for method in METHODS}
REFINEMENTS = {
    "`gibbs` with genres": {},
    "`sgd` with `clip=False`": {"method": "sgd", "clip": False},
    "`sgd` with `relatedness=3`": {"method": "sgd", "relatedness": 3},
} | {f"`sgd` with the profile `{name}`": {"method": "sgd", "profile": name} for name in PROFILES}


def title(name):
    return TITLES.get(name, name)


def load(name):
    frame = pd.concat(generated(*TEN_MILLION)) if name == "generated" else real(name)
    numbers = {side: pd.factorize(frame[side])[0] for side in ("user", "item")}
    return every_tenth(frame.assign(**numbers).reset_index(drop=True))


def error(predict, train, test):
    found = predict(test.user.to_numpy(), test["item"].to_numpy())
    return np.mean((found.clip(train.rating.min(), train.rating.max()) - test.rating) ** 2) ** 0.5


def fitter(train, **settings):
    return lambda: ritz.Recommender(**settings).fit(train)


def measured(train, test, genres=None, **settings):
    ritz.Recommender(**settings).fit(train[:500], items=genres)
    seconds, model = timed(partial(ritz.Recommender(**settings).fit, train, items=genres))
    found = model.evaluate(test, threshold=train.rating.mean(), time=False)
    return found | {"seconds": seconds, "timed_rmse": model.evaluate(test)["rmse"]}


def methods(names, options):
    """Every method on the first data set, and the default one on all."""
    parts = {name: every_tenth(real(name)) for name in names}
    first = names[0]
    runs = {label: measured(*parts[first], **settings) for label, settings in VARIANTS.items()}
    if first in GENRES:
        genres = Path(os.environ["RITZ_DATA"]) / "ratings" / first / GENRES[first]
        runs |= {
            label: measured(*parts[first], genres, **own) for label, own in REFINEMENTS.items()
        }
    rows = []
    for label, run in sorted(runs.items(), key=lambda pair: pair[1]["rmse"]):
        with_times = f"{run['timed_rmse']:.3f}" * (run["timed_rmse"] != run["rmse"])
        rows.append([label, f"{run['rmse']:.3f}", with_times, f"{run['seconds']:.2f}"])
    print_table([title(first), "RMSE", "Given the test's times", "Seconds"], rows)

    rows, met = [], {}
    for name in names:
        run = runs["`gibbs`"] if name == first else measured(*parts[name])
        figures = (f"{run[figure]:.3f}" for figure in ("rmse", "ndcg", "popular_ndcg"))
        rows.append([title(name), *figures, f"{run['seconds']:.2f}"])
        met[f"{name} RMSE"] = run["rmse"] <= MOST_RMSE[name]
        met[f"{name} nDCG"] = run["ndcg"] > run["popular_ndcg"]
    ranking = "nDCG@10 for ratings above the mean", "By popularity"
    print_table(["At defaults, without times", "RMSE", *ranking, "Seconds"], rows)
    return met


def quickest(train, test, target):
    """The fastest of a few short runs of ritz that is at least as accurate as `target`."""
    found = []
    for method, k in (("sgd", 14), ("sgd", 30), ("gibbs", 30)):
        fitter(train[:500], method=method, k=k)()
        for epochs in (3, 4, 6, 8, 12, 20, 40, 80):
            settings = {"method": method, "k": k, "epochs": epochs}
            seconds, model = timed(fitter(train, **settings))
            if (reached := error(model.predict, train, test)) <= target:
                found.append((seconds, reached, settings))
            if (
                reached <= target
                or len(model.history) < epochs
                or found
                and seconds > min(found)[0]
            ):
                break
    return min(found)[1:] if found else (reached, settings)


def race(peer, names, options):
    rows, met = [], {}
    for name in names:
        train, test = load(name)
        scale = float(train.rating.std())
        if peer == "libmf":
            penalties = [round(share * scale, 3) for share in (0.03, 0.05, 0.08, 0.12)]
            setups = {f"LIBMF, penalty {one}": cf_peers.libmf(train, one) for one in penalties}
        else:
            setups = {"Surprise `SVD`": cf_peers.surprise(train)} if peer == "surprise" else {}
        runs = {label: timed(fit) for label, fit in setups.items()}
        if peer == "myfm":
            runs[f"myFM, {options.sweeps} sweeps"] = cf_peers.myfm(train, test, options.sweeps)
        target, label = min((error(run[1], train, test), label) for label, run in runs.items())
        reached, settings = quickest(train, test, target)
        if peer == "libmf":
            times = alternate({"ritz": fitter(train, **settings), peer: setups[label]}, 3)
        else:  # Too slow to repeat.
            times = alternate({"ritz": fitter(train, **settings)}, 3) | {peer: [runs[label][0]] * 3}
        theirs, ours, gain = median(times[peer]), median(times["ritz"]), ratio(times, peer)
        ritz_label = "`{method}`, k = {k}, {epochs} epochs".format(**settings)
        figures = f"{target:.3f}", f"{theirs:.3g}", ritz_label, f"{reached:.3f}", f"{ours:.2f}"
        rows.append([title(name), label, *figures, f"**{gain:.1f}x**"])
        met[f"{peer} on {name}"] = reached <= target and gain >= LEAST_RATIO[peer]
    print_table(["Data", "Peer", "RMSE", "Seconds", "ritz", "RMSE", "Seconds", "Faster"], rows)
    return met


def daily(names, options):
    """A model of 99% of the ratings meets the rest."""
    rows, met = [], {}
    for name in names:
        train, test = load(name)
        new = train.sample(frac=0.01, random_state=0)
        earlier = ritz.Recommender().fit(train.drop(new.index))
        copy.copy(earlier).add(new)  # Its first call loads kernels.
        runs = {"cold": timed(fitter(train))}
        runs["warm"] = timed(partial(ritz.Recommender().fit, train, warm_start=earlier))
        runs["add"] = timed(partial(earlier.add, new))
        cells = (f"{error(one.predict, train, test):.3f} in {t:.2f} s" for t, one in runs.values())
        rows.append([title(name), *cells])
        met[f"warm start on {name}"] = runs["warm"][0] < runs["cold"][0] / 3
    print_table(["RMSE with 1% more ratings", "Cold fit", "Warm start", "`add`"], rows)
    return met


def ndcg(lists, users, wanted):
    """`lists` has ten items for each of `users`; `wanted` is a matrix of the held-out pairs."""
    gains = 1 / np.log2(np.arange(2, 12))
    hits = wanted[users.repeat(10), lists.ravel()].reshape(-1, 10)
    return np.mean(hits @ gains / gains.cumsum()[np.diff(wanted.indptr)[users].clip(max=10) - 1])


def implicit(names, options):
    rows, met = [], {}
    for name in names:
        train, test = (part[["user", "item"]] for part in load(name))
        shape = np.maximum(train.max(), test.max()) + 1
        clicks, wanted = (
            sp.csr_array((np.ones(len(part), "f"), (part.user, part["item"])), tuple(shape))
            for part in (train, test)
        )
        clicks, users = sp.csr_matrix(clicks), np.intersect1d(train.user, test.user)
        clicks.indices, clicks.indptr = clicks.indices.astype("i"), clicks.indptr.astype("i")

        def their_lists(engine, users=users, clicks=clicks):
            with threadpool_limits(1, "blas"):
                return engine.recommend(users, clicks[users], N=10)[0]

        grid = [(1, 0.01), (1, 10), (3, 30), (3, 100), (10, 100)][
            :: 2 if name == "generated" else 1
        ]
        setups = {pair: cf_peers.implicit_als(clicks, *pair) for pair in grid}
        engines = {pair: fit() for pair, fit in setups.items()}
        scores = {pair: ndcg(their_lists(one), users, wanted) for pair, one in engines.items()}
        best, fit = max(scores, key=scores.get), fitter(train, implicit=True)
        model = fit()
        ours = ndcg(model.recommend(users)["item"].to_numpy(), users, wanted)
        fitting = alternate({"ritz": fit, "implicit": setups[best]}, options.rounds)
        listing = {
            "ritz": partial(model.recommend, users),
            "implicit": partial(their_lists, engines[best]),
        }
        gains = ratio(fitting, "implicit"), ratio(alternate(listing, options.rounds), "implicit")
        accuracy = f"{scores[grid[0]]:.3f}", f"{scores[best]:.3f}", f"{ours:.3f}"
        rows.append([title(name), *accuracy, *(f"**{gain:.1f}x**" for gain in gains)])
        met[f"implicit on {name}"] = ours >= 0.98 * scores[best] and min(gains) >= 1.5
    heads = "`implicit` nDCG@10", "Tuned", "ritz", "Fit faster", "Top 10 faster"
    print_table(["Data", *heads], rows)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["methods", "daily", "implicit", *LEAST_RATIO])
    parser.add_argument(
        "names", nargs="*", metavar="DATA", help=f"generated, {', '.join(MOST_RMSE)}"
    )
    parser.add_argument("--sweeps", type=int, default=30, help="of myFM")
    parser.add_argument("--rounds", type=int, default=3, help="beside implicit")
    options = parser.parse_args()
    if missing := cf_peers.missing(options.what):
        return missing
    warnings.simplefilter("ignore", ritz.UnknownIdsWarning)
    run, names = {
        "methods": (methods, list(MOST_RMSE)),
        "daily": (daily, list(MOST_RMSE)),
        "implicit": (implicit, ["ml-latest-small", "movietweetings"]),
        "myfm": (partial(race, "myfm"), ["jester"]),
    }.get(options.what, (partial(race, options.what), ["jester", "generated"]))
    return verdict(run(options.names or names, options))


if __name__ == "__main__":
    sys.exit(main())
