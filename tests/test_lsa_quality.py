"""Retrieval quality on public collections, and the measures themselves."""

import collections_on_disk as collections
import numpy as np
import pandas as pd
import pytest
from texts import topic_texts

import ritz
from ritz.pipeline.lsa.measures import ranking_quality


def test_the_measures_of_a_worked_example():
    grades = {"a": 2, "b": 1, "missed": 1, "x": 0, "y": -1}
    found = ranking_quality({"q": ["x", "a", "y", "b"]}, {"q": grades}, n=3)
    ideal = 2 + 1 / np.log2(3) + 1 / 2
    expected = {"map": 1 / 3, "ndcg": 2 / np.log2(3) / ideal, "precision": 1 / 3, "recall": 1 / 3}
    assert found == pytest.approx(expected)


def test_each_listed_word_is_scored_as_a_classifier():
    table = pd.DataFrame({"text": topic_texts(120), "label": np.arange(120) % 6})
    model = ritz.LSA(6).fit(table)
    scored = model.evaluate_expansion(["w1", "w2"], 0, n=15, measure="dot", alpha=2).iloc[0]
    words = model.expand(["w1", "w2"], 15, measure="dot")["term"]
    having = np.array([[word in text.split() for text in table["text"]] for word in words])
    correct = having[:, table["label"] == 0].sum(axis=1)
    precision, recall = correct / having.sum(axis=1), correct / 20
    f = np.divide(3 * precision * recall, 2 * precision + recall, np.zeros(15), where=correct > 0)
    expected = [precision.mean(), recall.mean(), f.mean()]
    assert scored[["precision", "recall", "f"]].tolist() == pytest.approx(expected)


def test_the_default_search_beats_bm25(data):
    found = {}
    for name in ("med", "cran", "npl"):
        documents, *judged = getattr(collections, name)(data)
        found[name] = ritz.LSA().fit(documents).evaluate(*judged).set_index("mode")["map"]
    maps = pd.DataFrame(found).T
    assert maps["lexical"].tolist() == pytest.approx([0.505, 0.295, 0.215], abs=0.015)
    assert (maps["blend"] >= maps["lexical"]).all()
    assert maps["blend"].mean() >= 1.15 * maps["lexical"].mean()
    assert maps["latent"]["med"] >= 0.67


def test_deerwesters_result_on_med(data):
    """They give 0.51 for 100 concepts, against 0.45 for term matching."""
    documents, queries, qrels = collections.med(data)
    raw = {"local_weight": "count", "global_weight": "none", "normalization": "none"}
    stop_words = data / "retrieval/smart-stop-words.txt"
    model = ritz.LSA(100, min_df=2, stop_words=stop_words, **raw).fit(documents)
    judged = pd.read_csv(qrels, sep=r"\s+", header=None).groupby(0)[2].agg(set)

    def interpolated_precision(query, mode):
        ranking = model.search(queries[query], len(model), mode=mode)["id"]
        ranks = np.flatnonzero(ranking.isin(judged[query])) + 1
        found = np.arange(1, len(ranks) + 1)
        enough = (found / len(judged[query]) >= level / 10 for level in range(1, 10))
        return np.mean([(found / ranks)[where].max(initial=0) for where in enough])

    with pytest.warns(ritz.UnknownWordsWarning):
        latent, matching = (
            np.mean([interpolated_precision(query, mode) for query in queries])
            for mode in ("latent", "cosine")
        )
    assert (latent, matching) == pytest.approx((0.51, 0.45), abs=0.03)
    assert latent > matching + 0.04


def test_20_newsgroups_as_it_stands(data):
    model = ritz.LSA().fit(data / "text/20news-bydate.tar.xz")
    assert (len(model), len(set(model.labels))) == (18_846, 20)
    scored = model.evaluate_expansion(["bmw", "audi", "toyota", "ford"], "rec.autos")
    cosine, dot = (
        scored.query(f"measure == '{name}' and weighted").iloc[0] for name in ("cosine", "dot")
    )
    assert cosine["precision"] > dot["precision"] and dot["recall"] > cosine["recall"]


def test_french_and_chinese_headlines_find_their_own_kind(data):
    for path, columns in (
        ("masakhanews-fra/test.tsv", {}),
        ("thucnews-zh/dev.txt", {"text": 0, "label": 1}),
    ):
        model = ritz.LSA().fit(data / "text" / path, **columns)
        labels = model.labels
        nearest = (model.similar_documents(row, 1)["id"][0] for row in range(200))
        assert np.mean([labels[other] == labels[row] for row, other in enumerate(nearest)]) > 0.55


def test_a_uci_bag_of_words(data):
    model = ritz.LSA(10, min_df=1).fit(data / "formats/uci-bow/docword.kos.txt.gz", counts=True)
    assert (len(model), len(model.terms), model.report["converged"]) == (3430, 6906, True)
