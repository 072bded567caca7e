"""Finds the programs that the tests need, and fetches those that can be had without root.

`python -m tests.rig.tools` fetches them all ahead of a run.
"""

import asyncio
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "configcheck-tests"
KUBERNETES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd", "kubernetes-helm"]
NCCL_RELEASES = ("2.18.1", "2.32.7")


@contextmanager
def locked(name):
    """Parallel test workers share the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def fetched(name, fetch):
    folder = CACHE / name
    with locked(name):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fetch(folder)
            (folder / ".complete").touch()
    return folder


def conda_packages(name, specs):
    async def install(folder):
        import rattler

        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder, show_progress=False)

    return fetched(name, lambda folder: asyncio.run(install(folder)))


def kubernetes_program(name):
    return str(conda_packages("kubernetes-1.34", KUBERNETES) / "bin" / name)


def pip_install(*words):
    subprocess.run(
        [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable, *words], check=True
    )


def real_nccl(release):
    """libnccl.so.2 from NVIDIA's wheel."""
    wheel = f"nvidia-nccl-cu12=={release}"
    folder = fetched(f"nccl-{release}", lambda folder: pip_install("--no-deps", "--target", folder, wheel))
    return folder / "nvidia/nccl/lib/libnccl.so.2"


def small_torch():
    """The programs of conda-forge's PyTorch for CPUs, on the oldest Python that the trial's script supports."""
    specs = ["python 3.9.*", "pytorch 2.7.1.* cpu_generic*", "importlib-metadata"]  # torchrun needs the last on 3.9.
    return conda_packages("torch-2.7.1-cpu", specs) / "bin"


def missing(what):
    """Outside CI a test may be skipped for what the machine lacks. In CI that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; see docs/development.md")


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or missing(name)


def need_root():
    if os.geteuid():
        missing("root")


@cache
def static_busybox():
    installed = shutil.which("busybox")
    if installed and subprocess.run(["ldd", installed], capture_output=True).returncode:
        return Path(installed)

    def unpack(folder):
        if subprocess.run([program("apt-get"), "download", "-qq", "busybox-static"], cwd=folder).returncode:
            missing("a static busybox")
        subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), folder], check=True)

    return next(fetched("busybox", unpack).glob("**/bin/busybox"))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"waited {seconds} s for {condition}")


def listens(port):
    with socket.create_connection(("127.0.0.1", port), 1):
        return True


@contextmanager
def running(command, log=None, **options):
    with open(log or os.devnull, "ab") as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    kubernetes_program("kubectl")
    for release in NCCL_RELEASES:
        real_nccl(release)
