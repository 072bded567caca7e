"""What the probe prints of a root's libraries and settings, to hold a skeleton against the whole image."""

import os
import subprocess

from configcheck.parsers.nccl.settings import WorkloadParser
from configcheck.parsers.runner import script_variables
from configcheck.parsers.workload.process_views import LIBRARIES_SCRIPT, SETTINGS_SCRIPT
from configcheck.probe.script import Script
from tests.rig import roots

PROBE = Script([LIBRARIES_SCRIPT, SETTINGS_SCRIPT], WorkloadParser.libraries, 240)
ADAPTER = {"files": {"sys/class/infiniband/mlx5_0/device/uevent": "DRIVER=mlx5_core\n"}}


def records(root, env):
    """In order, on a node with one adapter. Within a record, the order of a set of words does not count."""
    script = PROBE.text(script_variables(str(roots.fill(root, ADAPTER)), str(os.getpid())))
    done = subprocess.run(["/bin/sh"], input=script.encode(), env=env, cwd="/", capture_output=True, check=True)
    found = []
    for section in PROBE.sections(PROBE.frames(done.stdout)).values():
        assert (section.status, section.problem) == (0, ""), section
        for kind, _, rest in (line.partition("\t") for line in section.text.splitlines()):
            found.append((kind, " ".join(sorted(set(rest.split()))) if kind in ("words", "provides") else rest))
    return found
