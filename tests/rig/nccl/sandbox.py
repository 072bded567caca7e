"""A container in which the probe and one release of NCCL look at the same machine. It needs namespaces of its own."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

from configcheck.model.facts import Absent, Found, readings_of
from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot, WorkloadSnapshot
from configcheck.nccl.decide import with_choices
from configcheck.parsers.base import Scope
from configcheck.parsers.registry import parsers_in, wanting
from configcheck.parsers.runner import Probe
from tests.rig import roots, tools
from tests.rig.nccl import machines
from tests.rig.nccl.setups import LIBRARIES, ON_PATH

RELEASES = (tools.NCCL_RELEASES[0], "2.27.7", tools.NCCL_RELEASES[-1])
FACTS = {"transport": "ncclTransport", "interface": "ncclInterface", "adapters": "ncclAdapters"}
ENVIRONMENT = {"LD_LIBRARY_PATH": f"/{ON_PATH}"}
C_LIBRARIES = "libc.so.6 libm.so.6 libdl.so.2 librt.so.1 libpthread.so.0 libgcc_s.so.1 libstdc++.so.6"
CLONE_NEWNET, MS_BIND, MNT_DETACH = 0x40000000, 0x1000, 2

libc = ctypes.CDLL(None, use_errno=True)


def namespaces():
    return [tools.program("unshare"), "-rmnpf", "--mount-proc", "--kill-child"]


def mount(source, target, kind=None):
    if libc.mount(os.fsencode(source), os.fsencode(target), kind and kind.encode(), 0 if kind else MS_BIND, None):
        raise OSError(ctypes.get_errno(), f"cannot mount {source}")


def unmount(target):
    libc.umount2(os.fsencode(target), MNT_DETACH)


def asker(release):
    """The command and the environment of a process that answers questions as ask.py says."""
    command = [sys.executable, "-S", machines.HERE / "ask.py", tools.real_nccl(release)]
    return command, ENVIRONMENT | {"LD_PRELOAD": str(machines.kernel_stand_in())}


class Sandbox:
    def __init__(self, root, release):
        self.root = root
        root.mkdir()
        mount("tmpfs", root, "tmpfs")
        roots.add_busybox(root)
        for folder in ("proc", "kernel", "dev", "lib64", LIBRARIES):
            (root / folder).mkdir(parents=True)
        # Most images have dash. Its tests ask the kernel, and BusyBox's do not.
        (root / "bin/sh").unlink()
        shutil.copy(tools.program("dash"), root / "bin/sh")
        shutil.copy("/lib64/ld-linux-x86-64.so.2", root / "lib64")
        for name in C_LIBRARIES.split():
            shutil.copy(machines.SYSTEM / name, root / LIBRARIES)
        bound = {f"dev/{name}": f"/dev/{name}" for name in ("null", "zero", "urandom")}
        for path, source in (bound | {f"{LIBRARIES}/libnccl.so.2": tools.real_nccl(release)}).items():
            (root / path).touch()
            mount(source, root / path)
        mount("proc", root / "proc", "proc")
        self._enter = shutil.copy(machines.built("enter.c", "-static"), root / "bin/rank")
        command, environment = asker(release)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._nccl = subprocess.Popen(command, env=environment | {"PATH": os.environ["PATH"]}, text=True, **pipes)
        wanted = wanting(FACTS.values())
        self._probe = Probe(parsers_in(Scope.WORKLOAD, wanted.facts), wanted, timeout=2400)

    def compare(self, machine, all_settings, before_launch):
        """For each of the settings: our choices, NCCL's, and its log.

        One probe reads a rank for each. `before_launch` adds a probe of its own for the last, as `explain` in a shell.
        """
        enter = self._set_up(machine)
        with _ranks(enter, all_settings) as pids:
            facts = self._facts(enter, {}, caller="")
            ours = [_our_choices(facts, pid) for pid in pids]
            if before_launch:
                ours[-1] = _our_choices(self._facts(enter, all_settings[-1], caller="self"), "self")
            logs = [self._log(pid, settings) for pid, settings in zip(pids, all_settings, strict=True)]
        return zip(ours, map(_nccls_choices, logs), logs, strict=True)

    def log(self, machine, settings, **question):
        """What NCCL prints on that machine."""
        with _ranks(self._set_up(machine), [settings]) as (pid,):
            return self._log(pid, settings, **question)

    def _set_up(self, machine):
        """Gives the words that start a program there."""
        machines.build(self.root, machine)
        if libc.unshare(CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        subprocess.run(["sh", "-ec", machines.network_commands(machine.interfaces)], check=True)
        unmount(self.root / "kernel")
        mount("sysfs", self.root / "kernel", "sysfs")
        return [self._enter, self.root, str(int(machine.privileged))]

    def _facts(self, enter, settings, caller):
        script = self._probe.script(caller=caller).encode()
        output = subprocess.check_output([*enter, "/bin/sh"], input=script, env=ENVIRONMENT | settings)
        workload = WorkloadSnapshot("job", facts=self._probe.parse(output)[Scope.WORKLOAD])
        (node,) = with_choices(Snapshot([NodeSnapshot("node", workloads=[workload], revision=REVISION)])).nodes
        return node.workloads[0].facts

    def _log(self, pid, settings, **more):
        question = {"ask": "start", "like": pid, "env": settings, "until": r"Using network .*\n"} | more
        print(json.dumps(question), file=self._nccl.stdin, flush=True)
        return json.loads(self._nccl.stdout.readline())["log"]


@contextmanager
def _ranks(enter, all_settings):
    ready, starting = os.pipe()
    ranks = [subprocess.Popen(enter, env=ENVIRONMENT | settings, stdout=starting) for settings in all_settings]
    os.close(starting)
    os.read(ready, 1)
    os.close(ready)
    try:
        yield [str(rank.pid) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def _our_choices(facts, pid):
    """Each is a value and a reason. The value is None if it is unknown."""
    choices = {}
    for choice, name in FACTS.items():
        readings = readings_of(facts[name])
        (fact,) = (each for each in readings if len(readings) == 1 or pid in each.subject.names)
        if isinstance(fact, Found):
            choices[choice] = ",".join(sorted(fact.value.split(","))), fact.source
        else:
            choices[choice] = "none" if isinstance(fact, Absent) else None, fact.reason
    return choices


def _nccls_choices(log):
    """It leaves out what NCCL did not get to, and the adapters of a plugin."""
    network = re.search(r"Using network (.*)\n", log)
    if not (network or re.search(r"\nresult [1-9]", log)):
        raise RuntimeError(f"NCCL neither chose a network nor refused to start:\n{log}")
    if not (interface := re.search(r"Bootstrap ?: Using ([^:\s]+):", log)):
        return {"interface": "none"}
    name = network[1] if network else "none"
    if name not in ("IB", "Socket", "none"):
        return {"interface": interface[1], "transport": "plugin"}
    adapters = re.findall(r"\](\w+):\d", "".join(re.findall("NET/IB : Using.*", log))) if name == "IB" else []
    return {"interface": interface[1], "transport": name, "adapters": ",".join(sorted(set(adapters))) or "none"}
