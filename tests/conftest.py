import os
import shlex
import tempfile
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (So that the limit below reaches its BLAS too.)
from threadpoolctl import threadpool_limits

from ritz.pipeline.cli import main

if os.environ.get("PYTEST_XDIST_WORKER"):  # Spinning BLAS threads would starve the other tests.
    threadpool_limits(1)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("RITZ_DATA"):
        pytest.skip("set RITZ_DATA to the folder of real data")
    return Path(os.environ["RITZ_DATA"])


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path_factory, monkeypatch):
    """Each test's own system temporary folder, so that none finds another's checkpoints."""
    folder = tmp_path_factory.mktemp("system")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process and `tmp_path`. Gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ritz.pipeline.cli._set_up_process", lambda: None)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())
