"""The matrices that the benchmarks decompose."""

import json

import numpy as np
import scipy.sparse as sp

TOPICS = 500
TOPICS_PER_DOCUMENT = 3
BLOCK_ROWS = 5000


def topic_blocks(rows, columns, words, seed=0):
    """Yield tf-idf row blocks of a generated corpus whose documents average `words` tokens.

    Half of a document's tokens follow one Zipf law over the vocabulary. The rest come from three
    topics, each a Zipf law over its own ordering of the vocabulary. Topic sizes are skewed too.
    """
    rng = np.random.default_rng(seed)
    spelling = rng.permutation(columns).astype(np.int32)
    offsets = rng.integers(columns, size=TOPICS)
    strides = rng.integers(1, columns, size=TOPICS)
    popularity = np.arange(1, TOPICS + 1) ** -0.5
    background_share = 0.5 * np.log1p(1 / np.arange(1, columns + 1)) / np.log(columns)
    idf = np.empty(columns, np.float32)
    idf[spelling] = 1 - np.log(-np.expm1(-words * (background_share + 0.5 / columns)))
    for start in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - start)
        lengths = np.maximum(rng.lognormal(np.log(words) - 0.125, 0.5, count).astype(int), 1)
        owner = np.repeat(np.arange(count, dtype=np.int32), lengths)
        rank = (columns ** rng.random(len(owner))).astype(np.int64) - 1
        topics = rng.choice(TOPICS, (count, TOPICS_PER_DOCUMENT), p=popularity / popularity.sum())
        draw = rng.integers(2 * TOPICS_PER_DOCUMENT, size=len(owner))
        topic = topics[owner, draw // 2]
        rank = np.where(draw % 2, (offsets[topic] + strides[topic] * rank) % columns, rank)
        tokens = (np.ones(len(owner), np.float32), (owner, spelling[rank]))
        block = sp.csc_array(tokens, shape=(count, columns)).tocsr()
        block.data = (1 + np.log(block.data)) * idf[block.indices]
        norms = np.sqrt(np.add.reduceat(block.data**2, block.indptr[:-1]))
        block.data /= np.repeat(norms, np.diff(block.indptr))
        yield block


def topic_corpus(rows=100_000, columns=100_000, words=360):
    return sp.vstack(list(topic_blocks(rows, columns, words)), format="csr")


def tfidf(path):
    """The tf-idf matrix of a JSON Lines file with a `text` field, terms in two or more texts."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    with open(path, encoding="utf-8") as lines:
        texts = (json.loads(line)["text"] for line in lines)
        return sp.csr_array(TfidfVectorizer(min_df=2).fit_transform(texts))
