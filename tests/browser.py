"""Pages as headless Chromium shows them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server
--disable-background-networking --disable-component-update --disable-sync --hide-scrollbars"""


def visit(url, folder, height=900):
    """The page's DOM and its pixels, after two seconds of its own time. Only loopback resolves."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("install chromium to see pages in a browser")
    command = [
        chromium,
        *_FLAGS.split(),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),  # Root has none.
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        f"--user-data-dir={folder}/profile",
        f"--window-size=1200,{height}",
        f"--screenshot={folder}/page.png",
        "--virtual-time-budget=2000",
        "--dump-dom",
        url,
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    return dom, np.rint(imread(folder / "page.png")[..., :3] * 255)


def pixels_of(image, colour):
    return int((np.abs(image - list(bytes.fromhex(colour))).max(axis=-1) < 12).sum())
