"""The recipe for an image that has no configcheck."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.rig import cli, roots, tools

ENTER = 'mount -t proc proc proc; mount --bind /dev/null dev/null; mount --rbind /sys sys; exec chroot . "$@"'


@pytest.mark.slow
def test_the_copy_runs_the_gate_in_an_image_with_no_python_and_no_glibc(tmp_path, namespaces):
    pod = yaml.safe_load((tools.REPO / "examples/kubernetes/copied-gate-job.yaml").read_text())["spec"]["template"][
        "spec"
    ]
    image = roots.container_root(tmp_path / "image")
    for folder in ("preflight", "sys"):
        (image / folder).mkdir(exist_ok=True)
    shutil.copy(tools.REPO / "examples/copy-configcheck.sh", image / "preflight")
    shell, script, folder = pod["initContainers"][0]["command"]
    env = cli.environment({"PATH": f"{Path(cli.PROGRAM).parent}:{cli.ENV['PATH']}"})
    subprocess.run([shell, f"{image}{script}", tmp_path / "copy"], env=env, check=True)
    (tmp_path / "copy").rename(f"{image}{folder}")
    (image / "preflight/golden.yaml").write_text("ncclConfigs: {NCCL_PROTO: Simple}")

    def start(protocol):
        env = cli.environment({"NCCL_PROTO": protocol, "PYTHONHOME": "/the/jobs/own"})
        command = ["unshare", "-rmnpf", "sh", "-ec", ENTER, "sh", *pod["containers"][0]["command"], "env"]
        return subprocess.run(command, cwd=image, env=env, capture_output=True, text=True)

    passed, blocked = start("Simple"), start("LL")
    assert (passed.returncode, "PYTHONHOME=/the/jobs/own" in passed.stdout) == (0, True), passed.stderr
    assert "configcheck" not in passed.stdout
    assert (blocked.returncode, blocked.stdout) == (1, "")
    assert "NCCL_PROTO is LL" in (image / "dev/termination-log").read_text()
    shutil.rmtree(image)
