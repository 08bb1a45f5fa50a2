# `python examples/tour.py` writes data/ and runs this file. After that, `ritz run` can.
output: results
stages:
  counts:   {task: ingest, input: data/counts.npz}
  spectrum: {task: svd, input: counts, k: 100}
  library:  {task: lsa, input: data/docstrings.jsonl, k: 100}
  hits:     {task: search, model: library, query: compress a file, n: 5}
  words:    {task: expand, model: library, seeds: [socket, port], measure: dot, n: 50}
  films:    {task: cf, input: data/ratings.csv, items: data/films.csv, holdout: 0.1}
  picks:    {task: recommend, model: films, users: [1], n: 5}
