"""Ratings for the benchmarks: the public sets under RITZ_DATA, and generated ones."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

NETFLIX = (480_189, 17_770, 100_000_000)
TEN_MILLION = (70_000, 10_000, 10_000_000)


def real(name, root=None):
    """ "ml-latest-small", "movietweetings" or "jester", in file order."""
    folder = Path(root or os.environ["RITZ_DATA"]) / "ratings" / name
    if name == "jester":
        wide = pd.read_csv(folder / "jester-data-1.zip", header=None).to_numpy()[:, 1:]
        users, items = np.nonzero(wide != 99)
        return pd.DataFrame({"user": users, "item": items, "rating": wide[users, items]})
    names = ["user", "item", "rating", "time"]
    if name == "movietweetings":
        return pd.read_csv(
            folder / "ratings.dat", sep=":", header=None, usecols=[0, 2, 4, 6]
        ).set_axis(names, axis=1)
    return pd.read_csv(folder / "ratings.csv", header=0, names=names)


def every_tenth(frame):
    held = np.arange(len(frame)) % 10 == 9
    return frame[~held], frame[held]


def generated(users, items, ratings, rank=24, seed=0):
    """Yield frames of 1 to 5 stars from biases, fading factors and noise, with skewed activity."""
    random = np.random.default_rng(seed)
    popularity = random.lognormal(0, 1.8, items)
    popularity = np.minimum(popularity, np.quantile(popularity, 0.995))
    wheel = random.choice(items, 2**22, p=popularity / popularity.sum())
    activity = np.minimum(random.lognormal(0, 1.1, users), 30)
    # Draws that repeat a pair are dropped, so find the number of draws that leaves enough.
    shares, sample, draws = np.bincount(wheel) / len(wheel), activity[:: users // 400 + 1], 1.0
    for _ in range(12):
        distinct = (1 - np.exp(-np.outer(sample * draws, shares))).sum(1).mean()
        draws *= ratings / users / (distinct * activity.mean() / sample.mean())
    counts = np.ceil(activity * draws).astype(int)
    strengths = np.arange(1, rank + 1) ** -0.6
    strengths *= 0.55 / np.linalg.norm(strengths)
    item_factors = (random.standard_normal((items, rank)) * strengths).astype("f")
    item_biases = random.normal(0, 0.45, items)
    for first in range(0, users, 4096):
        own = counts[first : first + 4096]
        picked = wheel[random.integers(len(wheel), size=own.sum())]
        pairs = np.sort(np.repeat(np.arange(len(own)), own) * items + picked)
        user, item = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], items)
        factors = random.standard_normal((len(own), rank), "f")
        stars = np.einsum("ij,ij->i", factors[user], item_factors[item]) + item_biases[item]
        stars += random.normal(3.6, 0.4, len(own))[user] + random.normal(0, 0.8, len(user))
        columns = (user + first).astype("i"), item.astype("i"), stars.round().clip(1, 5).astype("f")
        yield pd.DataFrame(dict(zip(("user", "item", "rating"), columns, strict=True)))
