import os
import tempfile
from pathlib import Path

import pytest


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
