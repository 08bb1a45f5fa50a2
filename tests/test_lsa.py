"""Weights, geometry and search, against dense computations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from texts import assert_ranked, bm25, count_matrix, topic_texts, unit, weighted

import ritz
from ritz.tasks.text.weights import CHOICES

TEXTS = topic_texts(150)
QUERY = "w1 w2 w2 w45"
K = 8
MEASURES = {
    "cosine": lambda a, b: unit(a) @ unit(b).T,
    "dot": lambda a, b: a @ b.T,
    "euclidean": lambda a, b: -cdist(a, b),
}


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ritz.storage.readers.documents.BATCH_DOCUMENTS", 40)
        return ritz.LSA(K, tol=1e-6).fit(TEXTS)


@pytest.fixture(scope="module")
def dense(model):
    """The counts, the weighted query, and U, s and V."""
    counts = count_matrix(TEXTS, model.terms)
    u, s, vt = np.linalg.svd(weighted(counts))
    query = weighted(count_matrix([QUERY], model.terms), collection=counts)
    return counts, query, u[:, :K], s[:K], vt[:K].T


def test_the_child_safety_example():
    titles = [
        "infant toddler",
        "baby child home",
        "child safety home",
        "baby health safety infant toddler",
        "baby proofing",
        "guide proofing",
        "baby guide",
        "safety guide child proofing home",
    ]
    model = ritz.LSA(3, local_weight="count", global_weight="none").fit(titles)
    matrix = unit(count_matrix(titles, model.terms))
    query = unit(count_matrix(["child safety"], model.terms))[0]
    assert matrix.shape == (8, 9)
    assert_ranked(model.search("child safety", mode="cosine"), range(8), matrix @ query, 4)
    v = np.linalg.svd(matrix)[2][:3].T
    hits = model.search("Child Safety", mode="latent")
    assert_ranked(hits, range(8), unit(matrix @ v) @ unit(query @ v), 8)
    assert hits["id"][0] == 2


@pytest.mark.parametrize("local", CHOICES["local_weight"])
def test_every_weighting_comes_from_the_kept_counts(local):
    model = ritz.LSA(K).fit(iter(TEXTS))  # The text cannot be read twice.
    counts = count_matrix(TEXTS, model.terms)
    for overall, norm in product(CHOICES["global_weight"], CHOICES["normalization"]):
        model.refit(local_weight=local, global_weight=overall, normalization=norm)
        matrix = weighted(counts, local, overall, norm)
        np.testing.assert_allclose(model.s, np.linalg.svd(matrix)[1][:K], rtol=1e-4)
        np.testing.assert_allclose(model.document_vectors, matrix @ model.term_vectors, atol=1e-4)


@pytest.mark.parametrize("k", [K, 3])
@pytest.mark.parametrize("power", [1, 0], ids=["weighted", "unweighted"])
@pytest.mark.parametrize("measure", MEASURES)
def test_relatedness_uses_the_scalings_of_each_pair(model, dense, measure, power, k):
    _, query, u, s, v = dense
    u, s, v, score = u[:, :k], s[:k], v[:, :k], MEASURES[measure]
    options, terms = {"measure": measure, "weighted": bool(power), "k": k}, model.terms
    documents, words, half = u * s**power, v * s**power, s ** (power / 2)
    sign = -1 if measure == "euclidean" else 1
    for between, first, second, expected in (
        ("terms", terms[:3], terms, score(words[:3], words)),
        ("documents", [0, 1, 2], range(150), score(documents[:3], documents)),
        ("term-document", terms[:3], range(150), score(v[:3] * half, u * half)),
    ):
        found = model.relatedness(first, second, between, **options)
        np.testing.assert_allclose(sign * found, expected, atol=2e-4)

    folded = query @ v / s
    hits = model.search(QUERY, 20, mode="latent", **options)
    assert_ranked(hits, range(150), score(folded * s**power, documents)[0], 20)
    listed = model.expand(QUERY.split(), 20, keep_seeds=True, **options)
    assert_ranked(listed, terms, score(folded * half, v * half)[0], 20)
    alike = model.similar_documents(0, **options)
    assert_ranked(alike, range(1, 150), score(documents[:1], documents[1:])[0], 10, 1e-3)
    alike = model.similar_terms(terms[0], **options)
    assert_ranked(alike, terms[1:], score(words[:1], words[1:])[0], 10, 1e-3)


def test_lexical_search_is_bm25_and_cosine_search_matches_terms(model, dense):
    counts, query, *_ = dense
    expected = bm25(counts, count_matrix([QUERY], model.terms)[0])
    assert_ranked(model.search(QUERY, 999, mode="lexical"), range(150), expected, sum(expected > 0))
    assert_ranked(model.search(QUERY, mode="cosine"), range(150), weighted(counts) @ query[0], 10)


@pytest.mark.parametrize("mode", ["blend", "latent", "lexical", "cosine"])
def test_batches_and_filters_give_what_single_queries_do(model, mode, monkeypatch):
    monkeypatch.setattr("ritz.pipeline.lsa.retrieval._QUERIES_AT_ONCE", 2)
    queries = [QUERY, "w90 w91", "", "w200", "w130 w3"]
    batch = model.search(queries, 5, mode=mode)
    assert list(batch.columns) == ["query", "id", "score"]
    for query in queries:
        single, own = model.search(query, 5, mode=mode), batch[batch["query"] == query]
        assert own["id"].tolist() == single["id"].tolist()
        np.testing.assert_allclose(own["score"], single["score"], atol=1e-5)
    everything = model.search(QUERY, 150, mode=mode)
    odd = model.search(QUERY, 5, mode=mode, ids=range(1, 150, 2))
    assert odd["id"].tolist() == [id for id in everything["id"] if id % 2][:5]


def test_concepts_list_the_heaviest_terms(model):
    concepts, vectors = model.concepts(4, k=3), model.term_vectors
    for concept in range(3):
        best = np.argsort(-np.abs(vectors[:, concept]))[:4]
        assert concepts[concepts["concept"] == concept]["term"].tolist() == [
            model.terms[at] for at in best
        ]


def test_a_training_document_folds_in_to_its_stored_vector(model, dense):
    np.testing.assert_allclose(model.transform(TEXTS), model.document_vectors, atol=1e-6)
    *_, u, s, _ = dense
    np.testing.assert_allclose(np.abs(model.document_vectors), np.abs(u * s), atol=1e-4)
    assert model.transform(["w1 unheard"]).shape == (1, K)


def test_a_word_too_rare_for_the_concepts_is_still_found():
    model = ritz.LSA(K).fit([*topic_texts(300), "w1 zyzzyva"])
    assert "zyzzyva" not in model.terms
    assert model.search("zyzzyva")["id"][0] == model.search("zyzzyva w200")["id"][0] == 300


def test_limits_on_terms():
    having = pd.Series([word for text in TEXTS for word in set(text.split())]).value_counts()
    model = ritz.LSA(K, min_df=4, max_df=0.1).fit(TEXTS)
    assert set(model.terms) == set(having[having.between(4, 15)].index)
    model.refit(min_df=1, max_df=1.0, max_terms=20)
    assert sorted(having[model.terms], reverse=True) == having[:20].tolist()


SCRIPTS = {
    "hindi": "हिन्दी भाषा की किताब",
    "decomposed": "un cafe\u0301 noir",
    "upper": "STRASSE UND HÄUSER",
    "letter": "vitamin c tablets",
    "other letter": "vitamin d tablets",
    "chinese": "北京大学的图书馆",
    "japanese": "東京でラーメンを食べた",
    "elision": "l'avion d’Airbus",
    "empty": "",
    "stop words": "the of and",
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("हिन्दी", "hindi"),
        ("CAFÉ", "decomposed"),
        ("straße häuser", "upper"),
        ("vitamin c", "letter"),
        ("Vitamin D", "other letter"),
        ("图书馆", "chinese"),
        ("ラーメン", "japanese"),
        ("avion", "elision"),
        ("airbus", "elision"),
    ],
)
def test_any_script_is_searchable_and_empty_documents_never_match(query, expected):
    model = ritz.LSA().fit(SCRIPTS)  # Fewer documents than the default k, too.
    assert model.ids == list(SCRIPTS)
    for mode in ("blend", "latent", "lexical", "cosine"):
        found = model.search(query, mode=mode)["id"].tolist()
        assert found[0] == expected and not {"empty", "stop words"} & set(found)
    assert model.similar_documents("empty").empty


def test_unknown_words_are_named(model):
    with pytest.warns(ritz.UnknownWordsWarning, match="'xyzzy'"):
        pd.testing.assert_frame_equal(model.search("w1 xyzzy"), model.search("w1"))
    for mode in ("blend", "latent", "lexical", "cosine"):
        with pytest.warns(ritz.UnknownWordsWarning):
            assert model.search("xyzzy", mode=mode).empty
    with pytest.warns(ritz.UnknownWordsWarning) as caught:
        assert model.expand(["xyzzy", "plugh"]).empty
    assert caught[0].message.words == ["xyzzy", "plugh"]


def test_stemming_and_stop_words():
    texts = ["the runner runs", "running shoes", "a quiet library"]
    assert ritz.LSA().fit(texts).search("runs", mode="lexical")["id"].tolist() == [0]
    stemmed = ritz.LSA(stem="english", stop_words=["Shoes"]).fit(texts)
    assert set(stemmed.search("runs", mode="lexical")["id"]) == {0, 1}
    assert "the" in stemmed.terms and "shoe" not in stemmed.terms


def test_ready_counts_give_the_model_of_their_text(model, dense):
    counted = ritz.LSA(K, tol=1e-6).fit(sp.csr_array(dense[0]), vocabulary=model.terms)
    np.testing.assert_allclose(counted.document_vectors, model.document_vectors, atol=1e-4)
    assert counted.search(QUERY.upper())["id"].tolist() == model.search(QUERY)["id"].tolist()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda _: ritz.LSA().fit([]), "no documents"),
        (lambda _: ritz.LSA().fit(["the", ""]), "only stop words"),
        (lambda _: ritz.LSA(min_df=999).fit(TEXTS), "remove every term"),
        (lambda _: ritz.LSA().fit([(1, "x"), (1, "y")]), "more than one document has the id '1'"),
        (lambda _: ritz.LSA().fit(sp.eye_array(3), vocabulary=["x"]), "1 words and the matrix 3"),
        (lambda _: ritz.LSA().fit(-sp.eye_array(3)), "negative"),
        (lambda _: ritz.LSA(local_weight="tf"), "choose from binary"),
        (lambda _: ritz.LSA(method="qr").fit(TEXTS), "no method 'qr'"),
        (lambda _: ritz.LSA().search("x"), "not fitted"),
        (lambda model: model.search("w1", k=99), "model's 8 concepts"),
        (lambda model: model.search("w1", mode="bm25"), "choose from blend"),
        (lambda model: model.search("w1", n=0), "n must be"),
        (lambda model: model.search([["w1", "w2"]]), "expected text"),
        (lambda model: model.similar_documents("x"), "no document has the id 'x'"),
        (lambda model: model.remove(range(150)), "no documents"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(model, action, message):
    with pytest.raises(ritz.InputError, match=message):
        action(model)
    assert len(model) == 150


def test_tables_and_missing_texts_fold_in_as_they_were_fitted():
    table = pd.DataFrame({"id": range(5), "text": [*TEXTS[:4], None]})
    model = ritz.LSA(3).fit(table)
    for texts in (table, table["text"]):
        np.testing.assert_allclose(model.transform(texts), model.document_vectors, atol=1e-6)


def test_a_query_of_stop_words_says_why_nothing_matches():
    model = ritz.LSA().fit(["red fish", "blue fish"])
    with pytest.warns(ritz.UnknownWordsWarning, match="stop words.*'the', 'of'") as caught:
        assert model.search("the of").empty
    assert caught[0].filename == __file__
    with pytest.raises(ritz.InputError, match="weighted must be"):
        model.search("fish", weighted=None)
