"""A wheel, a git URL and the image each run the main job outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.rig import cli, roots, tools

pytestmark = pytest.mark.xdist_group("install")


@pytest.fixture
def source(tmp_path):
    """The working tree, as a git repository of its own."""
    ignored = shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__", "*.egg-info", "build", "tests")
    copy = shutil.copytree(tools.REPO, tmp_path / "source", symlinks=True, ignore=ignored)
    script = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test"
    subprocess.run(script, shell=True, cwd=copy, check=True)
    return copy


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


def test_image_builds_and_runs_as_a_user(source, tmp_path):
    tools.need_root()
    storage = ["--root", tmp_path / "storage", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]

    def buildah(*words):
        done = subprocess.run([tools.program("buildah"), *storage, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def bootstrap(folder):
        """Debian with Python stands in for the base image, so that no registry is needed."""
        release = subprocess.check_output(". /etc/os-release; echo $VERSION_CODENAME", shell=True, text=True).strip()
        options = ["--quiet", "--variant=essential", "--include=python3-venv,ca-certificates"]
        subprocess.run([tools.program("mmdebstrap"), *options, release, folder / "base.tar"], check=True)

    base = buildah("from", "scratch")
    buildah("add", base, tools.fetched("base-image", bootstrap) / "base.tar", "/")
    buildah("commit", "--rm", "--disable-compression", base, "localhost/base")
    trust = ["--volume", "/etc/ssl/certs:/etc/ssl/certs:ro", "--volume", f"{tmp_path}/pip.conf:/etc/pip.conf:ro"]
    (tmp_path / "pip.conf").write_text("[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n")
    buildah(
        "build", "--isolation=chroot", "--pull-never", *trust, "--build-arg=BASE=localhost/base", "-t", "built", source
    )
    container = buildah("from", "--pull-never", "localhost/built")
    root = roots.node_root(tmp_path / "root")
    run = ["run", "--isolation=chroot", "--volume", f"{root}:/host:ro", container, "--"]
    assert buildah(*run, "id", "-u") == "65532"
    collected = json.loads(buildah(*run, "configcheck", "collect", "--via=local", "--host-root=/host", "--format=json"))
    assert collected["nodes"][0]["facts"]["ncclVersion"]["value"] == "2.26.2"
    shutil.rmtree(tmp_path / "storage")
