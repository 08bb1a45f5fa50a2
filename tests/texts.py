"""Generated documents, and plain dense twins of what LSA computes from them."""

from collections import Counter

import numpy as np


def topic_texts(count, seed=0, topics=6, vocabulary=240):
    """Each text draws most of its words from the topic `row % topics`."""
    rng, size = np.random.default_rng(seed), vocabulary // topics

    def text(topic):
        own = topic * size + rng.zipf(1.4, rng.integers(5, 30)) % size
        return " ".join(f"w{word}" for word in [*own, *rng.integers(vocabulary, size=4)])

    return [text(row % topics) for row in range(count)]


def count_matrix(texts, terms):
    counters = [Counter(text.split()) for text in texts]
    return np.array([[counter[term] for term in terms] for counter in counters], float)


def weighted(counts, local="log", overall="entropy", normalization="cosine", collection=None):
    """The weights of docs/text.md. The global ones come from `collection`, by default `counts`."""
    collection = counts if collection is None else collection
    documents, having = len(collection), (collection > 0).sum(axis=0)
    shares = collection / collection.sum(axis=0)
    entropy = (shares * np.log(np.where(shares, shares, 1))).sum(axis=0)
    matrix = {
        "binary": counts > 0,
        "count": counts,
        "length": counts / counts.sum(axis=1, keepdims=True),
        "log": np.log1p(counts),
        "augmented": (counts > 0) * (0.5 + 0.5 * counts / counts.max(axis=1, keepdims=True)),
    }[local] * {
        "none": 1.0,
        "idf": np.log(documents / having),
        "probabilistic": np.log(np.maximum((documents - having) / having, 1)),
        "entropy": 1 + entropy / np.log(documents),
    }[overall]
    return unit(matrix) if normalization == "cosine" else matrix


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def bm25(counts, query_counts):
    having, lengths = (counts > 0).sum(axis=0), counts.sum(axis=1, keepdims=True)
    idf = np.log(1 + (len(counts) - having + 0.5) / (having + 0.5))
    return (
        counts
        * 2.2
        / (counts + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
        @ (idf * query_counts)
    )


def assert_ranked(found, names, scores, n, atol=2e-4):
    """`found` has the `n` best of `names`, with their `scores`. Near ties may swap."""
    listed, given = (found[column].tolist() for column in found.columns[-2:])
    assert len(set(listed)) == n
    np.testing.assert_allclose(given, np.sort(scores)[::-1][:n], atol=atol)
    np.testing.assert_allclose(given, [scores[list(names).index(x)] for x in listed], atol=atol)
