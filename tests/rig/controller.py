"""Runs the controller against a test cluster, and publishes snapshots for it as agents do."""

import json
import os
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.rig import cli, snapshots, tools, warm_start

CONFIG_MAPS = "/api/v1/namespaces/configcheck/configmaps"
GOLDEN = "facts: {gpuDriverVersion: 570.124.06}"
WRONG = {"gpuDriverVersion": "550.90.07"}
UNVERIFIED = {"key": "configcheck/unverified", "effect": "NoSchedule"}


def publish(cluster, name, *workloads, age=0, node=None, text=None, **values):
    """Writes the ConfigMap that the node's agent would. `values` change a healthy node's facts."""
    node = node or cluster.node(name)
    probed_at = datetime.fromtimestamp(time.time() - age, UTC).isoformat(timespec="milliseconds")
    body = {
        "metadata": {
            "name": f"configcheck-node.{name}",
            "labels": {"app.kubernetes.io/name": "configcheck", "app.kubernetes.io/component": "snapshot"},
            "annotations": {"configcheck/probed-at": probed_at},
        },
        "data": {
            "schemaVersion": "1",
            "nodeUid": node["metadata"]["uid"],
            "bootId": node["status"]["nodeInfo"]["bootID"],
            "snapshot.json": text or json.dumps(snapshots.node(name, *workloads, **values)),
        },
    }
    if cluster.request("POST", CONFIG_MAPS, body).status == 409:
        cluster.api("PUT", f"{CONFIG_MAPS}/configcheck-node.{name}", body)


def join(cluster, name, labels=None, taints=(), **values):
    """Adds a node whose agent reports at once."""
    publish(cluster, name, node=add_node(cluster, name, labels, taints), **values)


def add_node(cluster, name, labels=None, taints=(), **options):
    """Nothing probes it, so it needs no root directory."""
    return cluster.add_node(name, labels, spec={"taints": list(taints)}, root=cluster.folder, **options)


def labels(cluster, key="verdict"):
    nodes = (item["metadata"] for item in cluster.items("/api/v1/nodes"))
    return {node["name"]: node["labels"].get(f"configcheck/{key}") for node in nodes}


def taints(cluster, name):
    return [taint["key"] for taint in cluster.node(name)["spec"].get("taints", ())]


def condition(cluster, name):
    return next((each for each in cluster.node(name)["status"]["conditions"] if each["type"] == "ConfigDrift"), {})


def eventually(read, expected, seconds=60):
    """Waits until `read()` gives `expected`."""
    deadline = time.monotonic() + seconds
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.15)
    assert found == expected


def await_verdicts(cluster, **verdicts):
    eventually(lambda: {name: found for name, found in labels(cluster).items() if name in verdicts}, verdicts)


@dataclass
class Running:
    process: warm_start.Fork | subprocess.Popen
    port: int
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def says(self, text):
        tools.wait_for(lambda: text in self.log or self.process.poll() is not None, 60)
        assert text in self.log

    def get(self, path):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}") as answer:
            return answer.read().decode()

    def metric(self, series):
        samples = (line.rpartition(" ") for line in self.get("/metrics").splitlines())
        return next((float(value) for name, _, value in samples if name == f"configcheck_{series}"), None)

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        return self.process.wait(30)


@contextmanager
def controller(cluster, *words, kubeconfig=None, until="watching"):
    """Yields once the controller's log holds `until`."""
    port, log_file = tools.free_port(), cluster.folder / f"controller-{os.urandom(4).hex()}.log"
    command = [cli.PROGRAM, "controller", "--namespace=configcheck", *map(str, words), f"--listen=127.0.0.1:{port}"]
    env = cli.environment({"KUBECONFIG": kubeconfig or cluster.kubeconfig})
    # The benchmarks measure the memory of a process of its own.
    start = warm_start.running if "PYTEST_CURRENT_TEST" in os.environ else tools.running
    with start(command, log_file, env=env) as process:
        running = Running(process, port, log_file)
        try:
            running.says(until)
            yield running
        except Exception:
            print(running.log)
            raise
        finally:
            running.stop()
        assert "Traceback" not in running.log and "internal error" not in running.log, running.log
