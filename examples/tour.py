"""Write the data for workflow.yaml, and run it. Further arguments go to `ritz run`.

The text and its word counts are real: the docstrings of Python's own library. The films and their
ratings are generated.
"""

import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ritz.pipeline.cli import main

HERE = Path(__file__).resolve().parent
DOCSTRING = re.compile(r'(?:def|class) (\w+)[^"]{0,400}?:\n\s+r?"""(.*?)"""', re.DOTALL)
GENRES = np.array(["Action", "Comedy", "Documentary", "Drama", "Horror", "Romance"])


def docstrings():
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        parts = path.relative_to(library).with_suffix("").parts
        if parts[0] not in ("encodings", "idlelib", "pydoc_data", "site-packages", "test"):
            for name, text in DOCSTRING.findall(path.read_text("utf-8", "replace")):
                if len(text) > 40:
                    yield {"id": ".".join([*parts, name]), "text": text, "label": parts[0]}


def word_counts(texts):
    words = texts.str.lower().str.findall("[a-z]{3,}").explode().dropna()
    return sp.csr_array((np.ones(len(words), "f4"), (words.index, pd.factorize(words)[0])))


def films_and_ratings(users=2000, films=600):
    """People pick and rate films by a taste for their genres, and a few films are popular."""
    rng = np.random.default_rng(0)
    genre = rng.integers(len(GENRES), size=films)
    traits = np.eye(len(GENRES))[genre] + rng.normal(0, 0.2, (films, len(GENRES)))
    liking = rng.normal(0, 0.7, (users, len(GENRES))) @ traits.T + rng.normal(0, 0.4, films)
    chance = np.exp(liking) * rng.lognormal(-3.6, 0.8, films)
    user, film = np.nonzero(rng.random(chance.shape) < chance)
    rating = np.rint(3 + liking[user, film] + rng.normal(0, 0.5, len(user))).clip(1, 5)
    titles = [f"Generated {name.lower()} {number}" for number, name in enumerate(GENRES[genre])]
    return (
        pd.DataFrame({"item": range(films), "title": titles, "genres": GENRES[genre]}),
        pd.DataFrame({"user": user, "item": film, "rating": rating}),
    )


def write_data(folder):
    folder.mkdir(exist_ok=True)
    texts = pd.DataFrame(docstrings()).drop_duplicates("id", ignore_index=True)
    texts.to_json(folder / "docstrings.jsonl", orient="records", lines=True)
    sp.save_npz(folder / "counts.npz", word_counts(texts["text"]))
    for name, table in zip(("films.csv", "ratings.csv"), films_and_ratings(), strict=True):
        table.to_csv(folder / name, index=False)


if __name__ == "__main__":
    write_data(HERE / "data")
    print("Real: Python's docstrings. Generated: the films and their ratings.", file=sys.stderr)
    sys.exit(main(["run", str(HERE / "workflow.yaml"), *sys.argv[1:]]))
