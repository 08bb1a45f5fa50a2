"""The same program on real worker processes."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import dask
import distributed
import numpy as np
import psutil
import pytest
from helpers import (
    assert_contract,
    decaying,
    leftovers,
    random_matrix,
    sparse_with_spectrum,
    wait_until,
)

import ritz
from ritz.pipeline.cluster import _on_loopback
from ritz.tasks.execution import workers
from ritz.tasks.svd.plan import Machines, Size, make_plan

VALUES = decaying(30_000)
MATRIX = sparse_with_spectrum(VALUES, 50_000)
CLUSTER_FILE = Path(__file__).parents[1] / "dask-cluster.yaml"


@pytest.fixture(scope="module")
def client():
    with ritz.cluster(CLUSTER_FILE) as started:
        yield started


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 1000)
        return ritz.ingest(MATRIX, tmp_path_factory.mktemp("cluster") / "a.zarr")


@pytest.fixture(params=[False, True], ids=["basis on the driver", "basis sharded"])
def sharded(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("ritz.tasks.svd.plan._DRIVER_BASIS_BYTES", 0)
    return request.param


@pytest.fixture
def on_pass(monkeypatch):
    """Calls `action(number, jobs)` as each Lanczos pass is about to be sent out."""

    def install(action):
        original, passes = workers.Workers.run, []

        def run(self, name, jobs, *rest):
            if name == "gram":
                passes.append(name)
                action(len(passes), jobs)
            return original(self, name, jobs, *rest)

        monkeypatch.setattr(workers.Workers, "run", run)

    return install


def test_workers_meet_the_contract_and_repeat_to_the_bit(client, stored, sharded, tmp_path):
    result = ritz.svd(stored, 30, out=tmp_path / "s.zarr", memory="2GB")
    assert (result.report.workers, result.report.sharded) == (2, sharded)
    assert_contract(MATRIX, result, expected=VALUES)
    ritz.verify(result)
    for found, expected in zip(ritz.svd(stored, 30, memory="2GB"), result, strict=True):
        np.testing.assert_array_equal(found, expected)
    with dask.config.set(scheduler="threads"):
        local = ritz.svd(stored, 30)
    assert local.report.workers == 0
    assert ((local.vt * result.vt).sum(axis=1) > 0.9999).all()
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("kind", ["wide", "deficient", "tiny", "dense"])
def test_arrays_reach_the_workers_through_scratch(kind, client, sharded, tmp_path):
    matrix, k = {
        "wide": (random_matrix(200, 3000), 5),
        "deficient": (sparse_with_spectrum(np.r_[decaying(6), np.zeros(400)], 700), 12),
        "tiny": (np.array([[3.0], [4.0]]), 1),
        "dense": (random_matrix(50, 40), 5),
    }[kind]
    method = "dense" if kind == "dense" else "auto"
    assert_contract(matrix, ritz.svd(matrix, k, method=method, out=tmp_path / "s.zarr"))
    assert leftovers(tmp_path) == []


def test_graphs_hold_no_data_and_one_task_a_worker(client, on_pass, tmp_path, monkeypatch):
    monkeypatch.setattr("ritz.storage.matrices.ingest.PARTITION_ENTRIES", 10_000)
    monkeypatch.setattr("ritz.storage.matrices.ingest.SMALLEST_PARTITION", 1000)
    matrix = ritz.ingest(MATRIX, tmp_path / "a.zarr")
    sizes = []
    on_pass(lambda _, jobs: sizes.append([len(pickle.dumps(job)) for job in jobs.values()]))
    ritz.svd(matrix, 5)
    assert len(matrix.table) >= 48
    assert {len(jobs) for jobs in sizes} == {2}
    assert np.max(sizes) < 20_000


def test_a_long_run_leaves_the_scheduler_flat(client, on_pass, temporary_folder):
    tasks, files = [], []

    def look(number, jobs):
        tasks.append(len(client.cluster.scheduler.tasks))
        files.append(len(list(temporary_folder.rglob("panels/*"))))

    on_pass(look)
    with pytest.raises(ritz.ConvergenceError):
        ritz.svd(
            sparse_with_spectrum(np.linspace(1, 0.5, 3000), 3000), 4, tol=1e-12, max_passes=200
        )
    assert len(tasks) == 200
    assert max(tasks) <= 8
    assert max(files) <= 40
    wait_until(lambda: not client.cluster.scheduler.tasks)
    wait_until(lambda: not any(client.run(lambda: len(workers._seats)).values()))


def dying(job, flag):
    """A job that kills its worker just before it writes its result, the first time it runs."""

    def run(site):
        if not os.path.exists(flag):
            Path(flag).touch()
            site.write = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        return job(site)

    return run


def test_a_worker_killed_mid_pass_changes_nothing(client, stored, sharded, on_pass, tmp_path):
    def doom(number, jobs):
        if number == 7:
            address = min(jobs)
            jobs[address] = dying(jobs[address], str(tmp_path / "died"))

    before = set(client.nthreads())
    on_pass(doom)
    result = ritz.svd(stored, 30)
    assert len(before & set(client.nthreads())) == 1
    assert_contract(MATRIX, result, expected=VALUES)
    client.wait_for_workers(2, timeout=60)


def test_a_worker_that_joins_takes_a_share(client, stored, sharded, on_pass):
    shares = []

    def grow(number, jobs):
        shares.append(len(jobs))
        if number == 5:
            client.cluster.scale(3)
            client.wait_for_workers(3, timeout=60)

    on_pass(grow)
    result = ritz.svd(stored, 30)
    client.cluster.scale(2)
    assert (shares[0], shares[-1]) == (2, 3)
    assert_contract(MATRIX, result, expected=VALUES)
    wait_until(lambda: len(client.nthreads()) == 2)


def test_many_workers_share_the_basis(stored):
    """More than a site reads at once. In this process, where each costs little."""
    options = {"processes": False, "threads_per_worker": 1, "memory_limit": None}
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=11, **options, **loopback):
        result = ritz.svd(stored, 3)
    assert (result.report.workers, result.report.sharded) == (11, True)
    assert_contract(MATRIX, result, expected=VALUES)


def test_a_path_that_workers_cannot_see_is_named(client):
    hidden = ritz.ingest(random_matrix(50, 40), "memory://only-on-the-driver/a.zarr")
    with pytest.raises(ritz.ClusterError, match="cannot see memory://only-on-the-driver/a.zarr"):
        ritz.svd(hidden, 3)


def test_a_damaged_chunk_is_named_by_the_worker(client, tmp_path):
    matrix = ritz.ingest(random_matrix(50, 40), tmp_path / "a.zarr")
    (tmp_path / "a.zarr/partitions/0/rows/c.0").unlink()
    with pytest.raises(ritz.StoreError, match="rows/c.0 is missing"):
        ritz.svd(matrix, 3)


def test_svd_inside_a_task_uses_that_worker(client, stored):
    report = client.submit(lambda path: ritz.svd(path, 3).report, stored.path).result(timeout=60)
    assert report.converged and report.workers == 0


def test_everything_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listening) >= 6
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_a_file_that_names_no_dashboard_gets_one_on_loopback():
    def batch_cluster(scheduler_options=None): ...

    assert _on_loopback(distributed.LocalCluster, {})["dashboard_address"] == "127.0.0.1:0"
    options = _on_loopback(batch_cluster, {"scheduler_options": {"port": 1}})
    assert options == {"scheduler_options": {"dashboard_address": "127.0.0.1:0", "port": 1}}


def test_late_workers_are_waited_for_until_the_timeout(client, tmp_path):
    address, file = client.scheduler.address, tmp_path / "cluster.yaml"
    file.write_text(f"address: {address}\nworkers: 3\ntimeout: 200ms")
    with (
        pytest.raises(ritz.ClusterError, match="2 of 3 workers joined within 0.2 s"),
        ritz.cluster(file),
    ):
        pass
    file.write_text(f"address: {address}\nworkers: 3\ntimeout: 60s")
    options = ["--nthreads=1", "--no-nanny", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    late = subprocess.Popen([sys.executable, "-m", "dask", "worker", address, *options])
    try:
        with ritz.cluster(file):
            assert ritz.svd(random_matrix(50, 40), 2).report.workers == 3
    finally:
        late.kill()
        late.wait()
    wait_until(lambda: len(client.nthreads()) == 2)


@pytest.mark.parametrize(
    "text, message",
    [
        ("class: LocalCluster\nkwarg: {}", "unknown key `kwarg`; did you mean `kwargs`"),
        ("class: [", "not valid YAML"),
        ("", "keys and values"),
        ("module: no_such_package\nclass: X", "needs the module no_such_package"),
        ("module: subprocess\nclass: Popen", "no Dask cluster class named Popen"),
        ("class: LocalCluster\nworkers: none", "will not do for `workers`"),
        ("class: LocalCluster\ntimeout: soon", "like 90s"),
        ("version: 2\nclass: LocalCluster", "version 2"),
        ("workers: 2", "either a `class`"),
    ],
)
def test_mistakes_in_the_cluster_file_are_named(text, message, tmp_path):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(ritz.ClusterError, match=message), ritz.cluster(tmp_path / "cluster.yaml"):
        pass


def test_an_address_where_no_scheduler_answers_is_named():
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "300ms"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(ritz.ClusterError, match=f"no Dask scheduler answers at {address}"),
            ritz.cluster(address),
        ):
            pass


@pytest.mark.parametrize("closed", ["client", "cluster"])
def test_a_cluster_lost_between_steps_is_named(closed):
    options = {"n_workers": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as own:
        team = workers.Workers(own, None)
        (own if closed == "client" else cluster).close()
        with pytest.raises(ritz.ClusterError, match="the cluster was lost"):
            team.members()


def test_a_script_without_a_main_guard_is_told_so(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import ritz\nwith ritz.cluster({str(CLUSTER_FILE)!r}): pass")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert 'under `if __name__ == "__main__":`' in run.stderr.splitlines()[-1]


def test_workers_that_are_too_small_are_told_the_limit_they_need():
    machines = Machines(capacity=-(10**8), threads=1, driver_capacity=10**9, workers=2)
    with pytest.raises(ritz.MemoryBudgetError, match=r"`memory_limit`, so that must be 7.* MB"):
        make_plan(Size(1000, 0, 0), 5, np.dtype(np.float32), machines)
