"""Logs that NVIDIA's libnccl writes on machines with one fault each. `written(release)` gives them by name."""

import hashlib
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from tests.rig import tools
from tests.rig.nccl import machines
from tests.rig.nccl.sandbox import Sandbox, mount, namespaces, unmount
from tests.rig.nccl.setups import ON_PATH, Adapter, Machine, Plugin

HOST = "gpu-0"
ADDRESS = "10.0.0.5"
_PORT = [("4: ACTIVE", "InfiniBand")]
_HEALTHY = Machine(
    interfaces={"eth0": ("up", [f"{ADDRESS}/24"])},
    adapters=[Adapter("mlx5_0", _PORT), Adapter("mlx5_1", _PORT)],
    privileged=False,
    verbs="",
    providers={"mlx5": ""},
    plugins=[],
)
_MEETING = {"NCCL_COMM_ID": f"{ADDRESS}:5000", "NCCL_SOCKET_RETRY_CNT": "1"}


def _with_plugin(kind, **changes):
    return replace(_HEALTHY, plugins=[Plugin(f"{ON_PATH}/libnccl-net.so", kind, (6, 8, 10))], **changes)


_NO_VERBS = replace(_HEALTHY, verbs="not installed")
_SETUPS = {
    "healthy": (_HEALTHY, {"NCCL_IB_HCA": "mlx5", "NCCL_SOCKET_IFNAME": "eth0"}),
    "one adapter": (_HEALTHY, {"NCCL_IB_HCA": "mlx5_1", "NCCL_SOCKET_IFNAME": "eth0"}),
    "plugin": (_with_plugin("site"), {}),
    "no libibverbs": (_NO_VERBS, {}),
    "no device file": (replace(_HEALTHY, adapters=[Adapter("mlx5_0", _PORT, mode=None)]), {"NCCL_IB_HCA": "mlx5"}),
    "other provider": (replace(_HEALTHY, providers={"mlx5": "other release"}), {}),
    "other kernel driver": (replace(_HEALTHY, adapters=[Adapter("mlx5_0", _PORT, abi=8)]), {}),
    "plugin lacks a library": (_with_plugin("lacks-library", adapters=[]), {}),
    "turned off": (_HEALTHY, {"NCCL_IB_DISABLE": "1"}),
    "forced": (_NO_VERBS, {"NCCL_NET": "IB"}),
    "no interface": (_HEALTHY, {"NCCL_SOCKET_IFNAME": "ens9"}),
}
_OF_RANKS = {
    "waits": {"arguments": [0, 2], "until": r"Init START\n"},
    "refused": {"arguments": [1, 2], "until": r"WARN .*onnect.*\n"},
}
"""Older releases print nothing while they wait, and try to connect for 20 seconds."""


@cache
def written(release):
    """The host is HOST in each."""
    sources = b"".join(path.read_bytes() for path in sorted(machines.HERE.glob("*.*")))
    tools.real_nccl(release)  # The namespaces have no network.

    def write(folder):
        folder.mkdir(exist_ok=True)
        command = [*namespaces(), sys.executable, "-m", __name__, release]
        (folder / "logs.json").write_bytes(subprocess.check_output(command, cwd=tools.REPO))

    folder = tools.fetched(f"logs-{release}-{hashlib.sha256(sources).hexdigest()[:8]}", write)
    return json.loads((folder / "logs.json").read_text())


def _write(folder, release):
    sandbox, usual = Sandbox(folder / release, release), {"NCCL_DEBUG_SUBSYS": "INIT,ENV,BOOTSTRAP"}
    logs = {name: sandbox.log(machine, usual | settings, host=HOST) for name, (machine, settings) in _SETUPS.items()}
    for name, question in _OF_RANKS.items() if release != tools.NCCL_RELEASES[0] else ():
        logs[name] = sandbox.log(_HEALTHY, usual | _MEETING, host=HOST, ask="join", **question)
    # What comes later is the fault of the stand-in for CUDA.
    return {name: "".join(_up_to_the_network(log)) if name in _SETUPS else log for name, log in logs.items()}


def _up_to_the_network(log):
    for line in log.splitlines(keepends=True):
        yield line
        if "Using network" in line:
            return


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        mount("tmpfs", scratch, "tmpfs")
        print(json.dumps(_write(Path(scratch), sys.argv[1])))
        unmount(scratch)
