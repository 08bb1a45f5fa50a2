"""Time LSA beside its peers, and fail if a target is missed.

python benchmarks/lsa.py --corpus texts.jsonl [fit budget search start]
"""

import argparse
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import median

import corpora
import numpy as np
from measuring import alternate, print_table, ratio, run_ritz, verdict

import ritz

K = 100
ROUNDS = 3


def texts_of(corpus):
    with open(corpus, encoding="utf-8") as lines:
        yield from (json.loads(line)["text"] for line in lines)


def scikit_learn(corpus):
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    weigher = TfidfVectorizer(min_df=2, stop_words="english", dtype=np.float32)
    matrix = weigher.fit_transform(texts_of(corpus))
    TruncatedSVD(K, algorithm="arpack", random_state=0).fit_transform(matrix)


def gensim(corpus):

    from gensim.corpora import Dictionary
    from gensim.models import LsiModel, TfidfModel
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    split = re.compile(r"\w\w+").findall  # Faster than gensim's own tokenizer.
    texts = [
        [word for word in split(text.lower()) if word not in ENGLISH_STOP_WORDS]
        for text in texts_of(corpus)
    ]
    words = Dictionary(texts)
    words.filter_extremes(no_below=2, no_above=1, keep_n=None)
    counts = list(map(words.doc2bow, texts))
    LsiModel(TfidfModel(dictionary=words)[counts], K, words, random_seed=0, dtype=np.float32)


def fit(corpus, folder):
    path = folder / "model.zarr"
    command = ("lsa", "fit", corpus, "-k", K, "-o", path, "--overwrite")
    contenders = {
        "ritz": lambda: ritz.LSA(K).fit(corpus, out=path, overwrite=True),
        "`ritz lsa fit`, start-up included": lambda: run_ritz(*command),
        "scikit-learn": lambda: scikit_learn(corpus),
        "gensim": lambda: gensim(corpus),
    }
    contenders["ritz"]()  # Loads the compiled kernels.
    shape = ritz.info(path)["shape"]
    times = alternate(contenders, ROUNDS)
    rows = [[name, f"{median(times[name]):.3g}", f"{ratio(times, name):.1f}x"] for name in times]
    size = f"{Path(corpus).stat().st_size / 1e6:.0f} MB, {shape[0]:,} x {shape[1]:,}"
    print_table([f"From JSON Lines to a model: {size}", "seconds", "ratio"], rows)
    return ratio(times, "scikit-learn") >= 5 and ratio(times, "gensim") >= 15


def budget(corpus, folder):
    """Each copy has ids of its own. The vocabulary stays, but every word becomes a term."""
    larger = folder / "larger.jsonl"
    with open(larger, "w") as file:
        for _ in range(10):
            file.writelines(json.dumps({"text": text}) + "\n" for text in texts_of(corpus))
    rows, peaks = [], {}
    for memory in ("1GB", "8GB"):
        path = folder / f"{memory}.zarr"
        found = json.loads(run_ritz("lsa", "fit", larger, "-o", path, "--memory", memory, "--json"))
        peaks[memory] = found["peak_memory"]
        rows.append([memory, f"{found['seconds']:.3g}", f"{peaks[memory] / 1e6:,.0f}"])
    size = "{:,} x {:,}".format(*found["shape"])
    print_table([f"Ten copies, {size}: budget", "seconds", "peak, MB"], rows)
    return peaks["1GB"] <= 1e9


def search(_, folder):
    rng, words = np.random.default_rng(0), [f"w{number}" for number in range(50_000)]
    blocks = (block.ceil() for block in corpora.topic_blocks(500_000, len(words), 60))
    ritz.LSA(K).fit(blocks, vocabulary=words, out=folder / "large.zarr")
    model = ritz.open(folder / "large.zarr")
    queries = [" ".join(words[at] for at in rng.integers(len(words), size=4)) for _ in range(256)]
    vectors, few = model.document_vectors, queries[:32]
    contenders = {"scan": lambda: [vectors @ vectors[at] for at in range(len(few))]}
    for mode in ("blend", "latent", "lexical"):
        contenders[mode] = lambda mode=mode: [model.search(one, mode=mode) for one in few]
        contenders[f"{mode} batch"] = lambda mode=mode: model.search(queries, mode=mode)
    times = {name: seconds[1:] for name, seconds in alternate(contenders, 1 + 2 * ROUNDS).items()}
    rows, met = (
        [["one float32 scan, NumPy", f"{median(times['scan']) / len(few) * 1e3:.2f}", "1", "", ""]],
        True,
    )
    for mode in ("blend", "latent", "lexical"):
        scans = ratio(times, mode, "scan")
        saving = ratio(times, mode, f"{mode} batch") * len(queries) / len(few)
        single, batched = (
            median(times[mode]) / len(few),
            median(times[f"{mode} batch"]) / len(queries),
        )
        rows.append(
            [mode, f"{single * 1e3:.2f}", f"{scans:.2f}", f"{batched * 1e3:.2f}", f"{saving:.1f}x"]
        )
        met &= mode == "lexical" or (scans <= 1.5 and saving >= 5)
    heads = ["500,000 generated documents", "one query, ms", "scans", "in a batch, ms", "saving"]
    print_table(heads, rows)
    return met


def start(corpus, folder):
    texts = (text for text, _ in zip(texts_of(corpus), range(2000), strict=False))
    ritz.LSA(K).fit(texts, out=folder / "small.zarr")
    commands = {
        "ritz lsa search": ("lsa", "search", folder / "small.zarr", "horse"),
        "ritz --help": ("--help",),
    }
    times = alternate(
        {name: lambda words=words: run_ritz(*words) for name, words in commands.items()}, 7
    )
    print_table(
        ["From start to answer", "seconds"],
        [[f"`{name}`", f"{median(times[name]):.2f}"] for name in times],
    )
    return median(times["ritz lsa search"]) <= 1.2


def main():
    known = {run.__name__: run for run in (fit, budget, search, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--corpus", required=True, help="JSON Lines with a `text` field")
    options, met = parser.parse_args(), {}
    warnings.simplefilter("ignore", ritz.UnknownWordsWarning)
    for name in options.names or known:
        with tempfile.TemporaryDirectory() as folder:
            met[name] = known[name](options.corpus, Path(folder))
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
