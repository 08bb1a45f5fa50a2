"""Search quality on public collections, and word lists on 20 Newsgroups.

RITZ_DATA=FOLDER python benchmarks/retrieval.py
"""

import os
import sys
from pathlib import Path

import pandas as pd
from measuring import print_table, verdict

import ritz

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import collections_on_disk  # noqa: E402


def search(data):
    found = {}
    for name in ("med", "cran", "npl"):
        documents, *judged = getattr(collections_on_disk, name)(data)
        found[name.upper()] = ritz.LSA().fit(documents).evaluate(*judged).set_index("mode")["map"]
    maps = pd.DataFrame(found)
    maps["mean"] = maps.mean(axis=1)
    print_table(
        ["MAP", *maps], [[mode, *map("{:.3f}".format, row)] for mode, row in maps.iterrows()]
    )
    gains = maps.loc["blend"] / maps.loc["lexical"]
    return gains.min() >= 1 and gains["mean"] >= 1.15


def word_lists(data):
    model = ritz.LSA(200).fit(data / "text/20news-bydate.tar.xz")
    scored = pd.concat(
        model.evaluate_expansion(model.typical_terms(label, 4), label, k=[50, 200])
        for label in sorted(set(model.labels))
    )
    means = (
        scored[scored["weighted"]].groupby(["k", "measure"])[["precision", "recall", "f"]].mean()
    )
    rows = [[*key, *map("{:.3f}".format, row)] for key, row in means.iterrows()]
    print_table(["k", "measure", "precision", "recall", "F₁"], rows)


if __name__ == "__main__":
    data = Path(os.environ["RITZ_DATA"])
    met = search(data)
    word_lists(data)
    sys.exit(verdict({"MAP": met}))
