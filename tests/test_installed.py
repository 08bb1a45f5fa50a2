"""The built wheel, away from the checkout. `.ci/installs` tries other Pythons and libraries."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import scipy.io
from helpers import random_matrix

ROOT = Path(__file__).parents[1]
LAYERS = ("pipeline", "tasks", "storage")


def build_wheel(folder):
    for name in (*LAYERS, "ritz"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=skipped)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    return next(folder.glob("dist/*.whl"))


def test_the_wheel_runs_beside_a_users_modules_with_nowhere_to_cache(tmp_path):
    site, work, home = (tmp_path / name for name in ("site", "work", "home"))
    with zipfile.ZipFile(build_wheel(tmp_path / "source")) as wheel:
        wheel.extractall(site)
    sources = {file.relative_to(ROOT) for name in LAYERS for file in (ROOT / name).rglob("*.py")}
    assert all((site / "ritz" / file).is_file() for file in sources)
    # A file where a folder should go stops root too, which permissions do not.
    for place in [home, *(file.with_name("__pycache__") for file in site.rglob("__init__.py"))]:
        place.touch()
    work.mkdir()
    for name in LAYERS:
        (work / f"{name}.py").write_text("raise SystemExit('the user\\'s own module')")
    scipy.io.mmwrite(work / "a.mtx", matrix := random_matrix(400, 150))

    def run(*arguments):
        kept = {key: text for key, text in os.environ.items() if "CACHE" not in key}
        given = {"cwd": work, "env": kept | {"PYTHONPATH": str(site), "HOME": str(home)}}
        return subprocess.check_output([sys.executable, *arguments], text=True, **given)

    assert run("-c", "import ritz.tasks; print(ritz.tasks.__file__)").startswith(str(site))
    found = json.loads(run("-m", "ritz", "svd", "a.mtx", "-k", "5", "-o", "s.zarr", "--json"))
    expected = np.linalg.svd(matrix.toarray(), compute_uv=False)[:5]
    np.testing.assert_allclose(found["s"], expected, rtol=1e-6)
