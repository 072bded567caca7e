"""Runs the benchmarks and prints a Markdown table. Exits 1 if a goal is missed."""

import compileall
import sys
import tempfile
from pathlib import Path

import configcheck
from benchmarks import (
    controller,
    crowd,
    fleets,
    images,
    logs,
    one_machine,
    pod_changes,
    real_node,
    snapshots,
    trial,
    workloads,
)

BENCHMARKS = {
    "start-up": one_machine.start_up,
    "probe": one_machine.probe,
    "scaling": snapshots.scaling,
    "exec": fleets.by_exec,
    "containers": workloads.eight_containers,
    "agent-cost": workloads.agent_cost,
    "crowd": crowd.many_processes,
    "ssh": fleets.by_ssh,
    "agent": fleets.by_agent,
    "controller": controller.at_scale,
    "pod-cpu": pod_changes.cpu,
    "pod-memory": pod_changes.memory,
    "image": images.pytorch,
    "logs": logs.one_gigabyte,
    "trial": trial.beside_bare_ranks,
    "processes": real_node.processes,
}


def main(names: list[str]) -> int:
    if set(names) - BENCHMARKS.keys():
        sys.exit(f"the benchmarks are: {' '.join(BENCHMARKS)}")
    compileall.compile_dir(Path(configcheck.__file__).parent, quiet=1)  # As an installer does.
    print("| work | configcheck | beside | result | goal |\n|---|---|---|---|---|")
    missed = False
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            for row in BENCHMARKS[name](Path(folder)):
                print(
                    (
                        f"| {row.work} | {row.ours} | {row.beside} | {row.result} | "
                        f"{row.goal}{'' if row.met else ': **missed**'} |"
                    ),
                    flush=True,
                )
                missed |= not row.met
    return int(missed)


sys.exit(main(sys.argv[1:]))
