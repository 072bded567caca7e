"""A wheel and a git URL each run the main job outside the checkout."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.rig import cli, tools


@pytest.fixture
def source(tmp_path):
    """The working tree, as a git repository of its own."""
    ignored = shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__", "*.egg-info", "build", "tests")
    copy = shutil.copytree(tools.REPO, tmp_path / "source", symlinks=True, ignore=ignored)
    script = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
    subprocess.run(script, shell=True, cwd=copy, check=True)
    return copy


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_installs_and_runs_the_main_job(source, tmp_path, cluster, form):
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    if form == "wheel":
        subprocess.run([*uv, "build", "--python", sys.executable, source, "-o", tmp_path / "dist"], check=True)
    package = next(tmp_path.glob("dist/*.whl")) if form == "wheel" else f"git+file://{source}"
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "venv", package], check=True)
    shutil.rmtree(source)
    cluster.add_node("gpu-1", {"node.kubernetes.io/instance-type": "a4-highgpu-8g"})
    cluster.add_workload("gpu-1", "trainer")
    command = [
        tmp_path / "venv/bin/configcheck",
        "diff",
        "--node=gpu-1",
        "--kubeconfig",
        cluster.kubeconfig,
        "--format=html",
    ]
    done = subprocess.run(command, cwd="/", env=cli.ENV, capture_output=True, text=True)
    assert (done.returncode, done.stderr, "NCCL_IB_TC" in done.stdout) == (1, "", True)
    (record,) = tmp_path.glob("venv/lib/*/site-packages/configcheck-*/top_level.txt")
    assert record.read_text().split() == ["configcheck"]


def test_the_images_requirements_pin_every_dependency_with_hashes():
    text = (tools.REPO / "deploy/requirements.txt").read_text()
    pinned = dict(re.findall(r"^(\S+)==(\S+) (?:;.*)?\\\n +--hash=sha256:", text, re.MULTILINE))
    assert "://" not in text
    for line in tomllib.loads((tools.REPO / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(line)
        version = pinned.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"{line}: run scripts/lock-image"
