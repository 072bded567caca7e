import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.rig import tools

TORCH = "torch==2.14.1"


def fetch_torch():
    """A folder that holds PyTorch and NVIDIA's wheels. REAL_TORCH names another, from pip install --target."""
    if given := os.environ.get("REAL_TORCH"):
        return Path(given)

    def install(folder):
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-cache-dir"]
        # With its temporary files on the same disk, pip moves these 5 GB and does not copy them.
        subprocess.run([*command, "--target", folder, TORCH], env=os.environ | {"TMPDIR": str(tools.CACHE)}, check=True)

    return tools.fetched(TORCH.replace("==", "-"), install)


@pytest.fixture(scope="session")
def torch_packages():
    return fetch_torch()


@pytest.fixture
def folder(torch_packages):
    """On PyTorch's disk, so that hard links reach it."""
    tools.CACHE.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=tools.CACHE)).resolve()
    yield path
    shutil.rmtree(path)
