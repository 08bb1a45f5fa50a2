"""Workflows: checking the file, skipping, failing, overlapping, and running on workers."""

import json
import os
import signal
import threading
from pathlib import Path

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
import scipy.io
from helpers import assert_contract, leftovers, random_matrix, wait_until
from texts import topic_texts

import ritz
from ritz.pipeline.workflow.commands import Command

MATRIX = random_matrix(400, 150)
TEXTS = topic_texts(90)
FILE = """\
output: results
stages:
  sports: {task: expand, model: news, seeds: [w1, w2], n: 7}
  news:   {task: lsa, input: articles.txt, k: 6}
  hits:   {task: search, model: news, query: w1 w2, n: 3}
  scores: {task: evaluate, model: news, queries: queries.tsv, judgements: qrels, k: [3, 6]}
  stored: {task: ingest, input: counts.mtx}
  cells:  {task: svd, input: stored, k: 5}
"""


@pytest.fixture
def file(tmp_path):
    folder = tmp_path / "mon étude"
    folder.mkdir()
    (folder / "articles.txt").write_text("\n".join(TEXTS))
    (folder / "queries.tsv").write_text("id\ttext\nq\tw1 w2\n")
    (folder / "qrels").write_text("q 0 0 1\nq 0 6 1\n")
    with open(folder / "counts.mtx", "wb") as matrix:
        scipy.io.mmwrite(matrix, MATRIX)
    (folder / "workflow.yaml").write_text(FILE)
    return folder / "workflow.yaml"


@pytest.fixture
def pageless(monkeypatch):
    monkeypatch.setattr("ritz.pipeline.report.workflow.write_workflow_report", lambda *_: None)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def ran(file):
    """The stages that a run runs, which the plan foretells."""
    workflow = ritz.Workflow(file)
    planned = {row["stage"] for row in workflow.plan() if row["action"] == "run"}
    assert planned == {name for name, one in workflow.run().items() if one.status == "ran"}
    return planned


def assert_as_single_commands(outcomes):
    model = ritz.LSA(6).fit(TEXTS)
    assert_contract(MATRIX, ritz.open(outcomes["cells"]))
    pd.testing.assert_frame_equal(
        outcomes["sports"].open(), model.expand(["w1", "w2"], 7), atol=1e-3
    )
    assert outcomes["hits"].open()["id"].tolist() == model.search("w1 w2", 3)["id"].tolist()


def test_the_command_runs_every_stage_and_writes_the_report(file, call):
    results = file.parent / "results"
    status, output, _ = call(f"run '{file}' --dry-run")
    assert (status, results.exists()) == (0, False) and "800 MB" in output
    status, output, messages = call(f"run '{file}'")
    assert status == 0 and output.endswith(f"report: {results}/report.html\n"), messages
    assert pd.read_csv(results / "sports.csv")["term"][0] in output
    page = (results / "report.html").read_text()
    assert page.count("<section") == 7 and str(file.parent) not in page
    again = json.loads(call(f"run '{file}' --json")[1])["stages"]
    assert {stage["status"] for stage in again} == {"skipped"}
    assert_as_single_commands(ritz.Workflow(file).run())
    assert leftovers(file.parent) == [".workflow"]


def test_a_change_reruns_only_what_depends_on_it(file, pageless):
    folder = file.parent
    assert len(ran(file)) == 6
    os.utime(folder / "articles.txt")
    assert ran(file) == set()
    edit(file, "n: 7", "n: 8")
    assert ran(file) == {"sports"}
    stamp = os.stat(folder / "articles.txt")
    edit(folder / "articles.txt", "w1 ", "w2 ")  # The same size and, below, the same time.
    os.utime(folder / "articles.txt", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert ran(file) == {"news", "sports", "hits", "scores"}
    (folder / "results/hits.csv").unlink()
    edit(file, "k: 5", "k: 4")
    assert ran(file) == {"hits", "cells"}
    assert ran(folder.rename(folder.with_name("moved")) / file.name) == set()


def test_a_failed_stage_is_named_and_the_others_are_kept(file):
    edit(file, "k: 6}", "k: 6, min_df: 999}")
    with pytest.raises(ritz.WorkflowError, match="the stage `news` failed: min_df") as caught:
        ritz.Workflow(file).run()
    statuses = {name: one.status for name, one in caught.value.outcomes.items()}
    assert (statuses["sports"], statuses["cells"]) == ("blocked", "ran")
    assert "remove every term" in (file.parent / "results/report.html").read_text()
    with pytest.raises(ritz.WorkflowError, match="`hits` blocked: it needs the stage `news`"):
        ritz.Workflow(file)["hits"].compute()
    edit(file, ", min_df: 999", "")
    assert ran(file) == {"news", "sports", "hits", "scores"}


@pytest.mark.parametrize("name", ["sports.csv", "report.html", "news.zarr"])
def test_only_the_workflows_own_outputs_are_replaced(file, name, pageless):
    results = file.parent / "results"
    ritz.Workflow(file).run()
    if name == "news.zarr":
        ritz.open(results / name).add(["w1 mine"]).save(results / name)
    else:
        (results / name).write_text("my notes")
    with pytest.raises(FileExistsError, match=f"{name}.*--overwrite"):
        ritz.Workflow(file).run()
    ritz.Workflow(file, overwrite=True).run()
    assert len(ritz.open(results / "news.zarr")) == 90


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds:", "sedes:", r"yaml:3:39: the stage `sports` has the unknown key `sedes`.*`seeds`"),
        ("output:", "outptu:", r"yaml:1:1: .*did you mean `output`"),
        ("task: svd", "task: sdv", r"yaml:8:12: .*did you mean `svd`"),
        ("task: svd,", "", "`cells` has no known `task`"),
        (", k: 5", "", "`cells` needs `k`"),
        ("n: 7", "n: many", r"yaml:3:56: .*`n` must be a whole number, not 'many'"),
        ("n: 7", "n: [1, 2]", "takes one value"),
        ("n: 7", "keep_seeds: maybe", "true or false"),
        ("n: 7", "n: 7, N: 8", "has `n` twice"),
        ("k: 5", "k: 5, method: lanczoz", "no method 'lanczoz'"),
        ("k: 6}", "k: 6, method: lanczoz}", "no method 'lanczoz'"),
        ("k: 6}", "k: 6, stem: inglish}", "yaml:4:50: .*no stemmer for 'inglish'"),
        ("n: 3", "mode: latnet", "no mode 'latnet'"),
        ("n: 7", "measure: cos", "no measure 'cos'"),
        ("n: 7", "n: 0", "n must be a whole number from 1"),
        ("[w1, w2]", "[]", "`seeds` is empty"),
        (" judgements: qrels,", "", "give `queries` and `judgements`"),
        ("task: ingest", "task: cf, holdout: 10", "holdout must be a share"),
        ("task: ingest", "task: cf, holdout: [1]", "yaml:7:22: .*takes one value"),
        ("k: 6}", "k: 6, local_weight: tf}", "choose from binary"),
        ("counts.mtx", "count.mtx", r"yaml:7:26: .*no file or folder at .*count.mtx"),
        ("model: news, seeds", "model: new, seeds", "did you mean the stage `news`"),
        ("model: news, seeds", "model: cells, seeds", "needs a model of the kind lsa"),
        ("counts.mtx", "cells", "a cycle: (stored needs cells needs stored|cells needs stored)"),
        ("hits:  ", "news:  ", "`news` is repeated"),
        ("hits:  ", "../hit:", "will not do as a stage's name"),
        ("articles.txt", ".", "holds the output"),
        ("k: 5", "k: !!python/object/apply:os.getpid []", "the tag .* is not allowed"),
        ("k: 5", "k: &loop [*loop]", "nested too deeply"),
        ("k: 5}", "k: 5", "not valid YAML"),
        (FILE, "", "must hold keys and values"),
    ],
)
def test_the_whole_file_is_checked_before_any_work(file, old, new, message):
    edit(file, old, new)
    with pytest.raises(ritz.InputError, match=message):
        ritz.Workflow(file).run()
    assert not (file.parent / "results").exists()


def test_a_second_run_at_the_same_time_is_refused(tmp_path, monkeypatch):
    described = {"output": tmp_path, "stages": {"a": {"task": "ingest", "input": MATRIX}}}

    def run_again(*_):
        with pytest.raises(ritz.StoreError, match="another run is writing"):
            ritz.Workflow(described).run()

    monkeypatch.setattr("ritz.pipeline.report.workflow.write_workflow_report", run_again)
    assert [ritz.Workflow(described).run()["a"].status for _ in "12"] == ["ran", "skipped"]


def test_a_file_as_people_type_it(file):
    text = """
    Stages:
      news: &text {Task: LSA, Input: articles.txt, min-df: 2, tol: 1e-5, stop_words: none, stem: }
      other: {<<: *text, K: 3}
      words: {task: expand, model: news, seeds: [no, 007, null], keep-seeds: Yes}
    """
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    stages = ritz.Workflow(file).stages
    assert stages["other"].options == stages["news"].options | {"k": 3}
    assert (stages["news"].options["tol"], stages["words"].options["keep_seeds"]) == (1e-5, True)
    assert stages["words"].options["seeds"] == ["no", "007", "null"]


@pytest.mark.parametrize(("memory", "together"), [("2GB", 2), ("1GB", 1)])
def test_independent_stages_overlap_within_one_budget(
    tmp_path, monkeypatch, pageless, memory, together
):
    meeting, running, seen = threading.Barrier(together, timeout=20), [], []

    def function(source, k, memory, out, **_):
        running.append(memory - ritz.tasks.execution.memory.LIBRARY_BYTES)
        meeting.wait()
        seen.append(sum(running))
        meeting.wait()
        running.pop()

    monkeypatch.setattr(Command, "function", staticmethod(function))
    stages = {name: {"task": "svd", "input": MATRIX, "k": 1} for name in "abcd"}
    with dask.config.set(num_workers=2):
        ritz.Workflow({"output": tmp_path, "stages": stages}, memory=memory).run()
    assert seen == [dask.utils.parse_bytes(memory) - ritz.tasks.execution.memory.LIBRARY_BYTES] * 4


def test_a_stage_too_large_for_its_share_runs_alone(tmp_path, pageless):
    matrix = random_matrix(3000, 2500, 0.001)
    dense = {"task": "svd", "input": matrix, "k": 2, "method": "dense"}
    stages = {"large": dense, "small": {"task": "ingest", "input": MATRIX}}
    needed = ritz.tasks.svd.dense.dense_bytes(matrix.shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ritz.pipeline.workflow.sharing._LEAST", 1)
        patch.setattr("ritz.tasks.execution.memory.SMALLEST_BUDGET", 1)
        memory = ritz.tasks.execution.memory.LIBRARY_BYTES + needed * 3 // 2
        outcomes = ritz.Workflow({"output": tmp_path, "stages": stages}, memory=memory).run()
    assert outcomes["large"].open().report.method == "dense"


def test_stages_mix_with_the_users_own_lazy_work(tmp_path):
    stages = {"top": {"task": "svd", "input": dask.delayed(lambda x: x * 2)(MATRIX), "k": 3}}
    workflow = ritz.Workflow({"output": tmp_path, "stages": stages})
    halved = dask.delayed(lambda outcome: outcome.open().s / 2)(workflow["top"])
    expected = np.linalg.svd(MATRIX.toarray(), compute_uv=False)[:3]
    np.testing.assert_allclose(halved.compute(scheduler="sync"), expected, rtol=1e-4)
    assert workflow["top"].compute().status == "skipped"


@pytest.mark.parametrize("memory", [None, "1GB"], ids=["driven on the worker", "driven from here"])
def test_one_single_threaded_worker_is_enough(file, memory, pageless):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(**options) as client:
        outcomes = ritz.Workflow(file, memory=memory).run()
        tasks, spans = client.run_on_scheduler(
            lambda dask_scheduler: (
                list(dask_scheduler.task_prefixes),
                list(dask_scheduler.extensions["spans"].spans_search_by_tag),
            )
        )
    assert {"news-tokenize", "news-gram", "cells-gram"} <= set(tasks)
    assert ("news-stage" in tasks) == (memory is None)
    assert {"news", "cells"} <= set(spans)
    assert_as_single_commands(outcomes)


def test_an_interruption_stops_every_stage(tmp_path):
    stored = ritz.ingest(random_matrix(60_000, 50_000, 1e-3), tmp_path / "a.zarr")
    slow = {"task": "svd", "input": stored.path, "k": 100, "tol": 1e-12}
    workflow = ritz.Workflow({"output": tmp_path / "out", "stages": dict.fromkeys("abc", slow)})

    def interrupt():
        wait_until(lambda: list(tmp_path.glob("out/.workflow/*.json")))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        workflow.run()
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".workflow"]


def test_table_cells_never_become_formulas(tmp_path, pageless):
    ids = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "'=x", "007", "NA", 'a,"b"\r\n=c']
    stages = {
        "model": {"task": "lsa", "input": dict.fromkeys(ids, "=cmd word")},
        "hits": {"task": "search", "model": "model", "query": "word", "mode": "lexical"},
    }
    hits = ritz.Workflow({"output": tmp_path, "stages": stages}).run()["hits"]
    cells = pd.read_csv(Path(hits), dtype=str, keep_default_na=False)[["id", "opening"]].to_numpy()
    assert not any(cell[0] in "=+-@\t\r" for cell in cells.ravel())
    assert hits.open()["id"].tolist() == ids
