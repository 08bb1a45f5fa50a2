"""Ratings with planted factors, and independent arithmetic on a recommender's arrays."""

import numpy as np
import pandas as pd

NOISE = 0.4


def planted(users=400, items=120, density=0.3, seed=0):
    """Training and test ratings of rank 3 plus biases. Low numbers are popular items."""
    random = np.random.default_rng(seed)
    p, q = random.normal(0, 0.6, (users, 4)), random.normal(0, 0.6, (items, 4))
    table = 3 + p[:, :3] @ q[:, :3].T + p[:, 3:] + q[:, 3]
    user, item = np.nonzero(random.random(table.shape) < density * np.linspace(1.6, 0.4, items))
    rating = (table[user, item] + random.normal(0, NOISE, len(user))).round(3)
    frame = pd.DataFrame({"user": user, "item": item, "rating": rating})
    held = random.random(len(frame)) < 0.15
    return frame[~held].reset_index(drop=True), frame[held].reset_index(drop=True)


def rmse(model, test):
    return np.mean((model.predict(test.user, test["item"]) - test.rating) ** 2) ** 0.5


def dense_scores(model):
    biases = model.user_biases[:, None] + model.item_biases
    return model.mean + biases + model.user_factors @ model.item_factors.T


def dense_table(model, frame):
    """Users by items in the model's order, with NaN for a gap."""
    return (
        frame.pivot(index="user", columns="item", values="rating")
        .loc[model.users, model.items]
        .to_numpy()
    )
