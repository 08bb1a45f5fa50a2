import os
import shlex
import tempfile
from pathlib import Path

import pytest

from ritz.pipeline.cli import main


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
