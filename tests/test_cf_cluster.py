"""Ratings on disk, on worker processes, and through interruptions: the same bits every time."""

import os
import signal
from pathlib import Path

import dask
import numpy as np
import pytest
from helpers import leftovers
from ratings import planted

import ritz
from ritz.pipeline.session import Session
from ritz.tasks.execution import events, workers

TRAIN, _ = planted(users=6000, items=150)
METHODS = [{"method": "gibbs"}, {"method": "sgd"}, {"implicit": True}, {"method": "soft-impute"}]


def vectors(settings, **options):
    model = ritz.Recommender(14, epochs=4, **settings).fit(
        TRAIN.assign(rating=TRAIN.rating.abs()), **options
    )
    return np.vstack([model.user_factors, model.item_factors]), model.report


@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_threads_and_spilling_do_not_change_a_bit(settings, tmp_path, monkeypatch):
    expected, _ = vectors(settings)
    with dask.config.set(num_workers=3):
        np.testing.assert_array_equal(vectors(settings)[0], expected)
    assert not np.array_equal(vectors(settings | {"seed": 1})[0], expected)

    monkeypatch.setattr("ritz.pipeline.session.capacity_within", lambda budget: 9_500_000)
    monkeypatch.setattr("ritz.pipeline.cf.fitting.Fit._needed_bytes", lambda self: 8_000_000)
    assert 8 * len(TRAIN) > Session(None, None, None).capacity // 6
    np.testing.assert_array_equal(vectors(settings, out=tmp_path / "m.zarr")[0], expected)
    assert not leftovers(tmp_path)


def test_vectors_beyond_the_budget_are_refused_before_training():
    rows = {"user": np.arange(300_000), "item": 0, "rating": 1}
    with pytest.raises(ritz.MemoryBudgetError, match="raise `memory` or lower k"):
        ritz.Recommender(200, memory="1GB").fit(rows)


@pytest.mark.parametrize("settings", METHODS, ids=str)
def test_an_interrupted_fit_goes_on_from_its_checkpoint(settings, tmp_path, monkeypatch):
    def interrupt(job, step, **figures):
        if step == 3:
            raise KeyboardInterrupt

    expected, _ = vectors(settings)
    with monkeypatch.context() as patch, dask.config.set({"ritz.checkpoint-interval": 0}):
        patch.setattr(events, "record", interrupt)
        for name in ("sound", "damaged"):
            with pytest.raises(KeyboardInterrupt):
                vectors(settings, out=tmp_path / name / "m.zarr")
    for file in (tmp_path / "damaged").rglob("checkpoint"):
        file.write_bytes(file.read_bytes()[:-99] + bytes(99))
    for name, spared in (("sound", 2), ("damaged", 0)):
        found, report = vectors(settings, out=tmp_path / name / "m.zarr")
        np.testing.assert_array_equal(found, expected)
        assert report["resumed_after"] == spared and not leftovers(tmp_path / name)


def test_workers_give_the_same_bits_even_if_one_is_killed(tmp_path, monkeypatch):
    expected = [vectors(settings)[0] for settings in METHODS]
    with ritz.cluster(Path(__file__).parents[1] / "dask-cluster.yaml") as client:
        for settings, own in zip(METHODS, expected, strict=True):
            found, report = vectors(settings, out=tmp_path / "m.zarr", overwrite=True)
            np.testing.assert_array_equal(found, own)
            assert report["workers"] == 2

        original, steps = workers.Workers.run, []

        def run(self, name, *rest):
            steps.append(name)
            if name == "cf-blocks" and steps.count(name) == 8:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
            return original(self, name, *rest)

        monkeypatch.setattr(workers.Workers, "run", run)
        np.testing.assert_array_equal(vectors({"method": "sgd"})[0], expected[1])
        assert steps.count("cf-users") > 1
    assert not leftovers(tmp_path)
