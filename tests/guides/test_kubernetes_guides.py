"""No scheduler or controller manager runs here, so the steps run the chart's agents and audit."""

import re
import shutil

import pytest
import yaml

from tests.guides.runner import follow
from tests.rig import cases, data_path, job_logs, node_proc, tools

pytestmark = pytest.mark.slow
OLD = {"driver": "550.90.07", "cuda": "12.4"}


@pytest.fixture
def kubeconfig(cluster, tmp_path):
    """A copy, which a step can replace with another user's."""
    (tmp_path / "deploy").symlink_to(tools.REPO / "deploy")
    yield shutil.copy(cluster.kubeconfig, tmp_path / "kubeconfig")
    cluster.tool("helm", "uninstall", "configcheck", "-n", "configcheck", check=False)


def run_the_chart(cluster, kube, images=None):
    """One round of each agent, then one audit, with the chart's own arguments and the audit's own rights."""
    for name, root in cluster.kubelet.node_roots.items():
        if cluster.request("GET", f"/api/v1/nodes/{name}").status != 200:
            continue
        with node_proc.running_node(shutil.copytree(root, f"{root}-{name}", symlinks=True)) as node:
            for pod, image in (images or {}).get(name, {}).items():
                node.start(image, node_proc.containerd_cgroup(node_proc.container_id(*pod.split("/"))))
            words = ["--node", name, "--host-root", node.root, "--namespace=configcheck", "--once"]
            assert kube("agent", *words, wrapper=node.enter).code == 0
    job = cluster.api("GET", "/apis/batch/v1/namespaces/configcheck/cronjobs/configcheck-audit")["spec"]["jobTemplate"]
    pod = job["spec"]["template"]["spec"]
    token = cluster.token_for("configcheck", pod["serviceAccountName"])
    result = kube(*pod["containers"][0]["args"], kubeconfig=cluster.kubeconfig_for(token, "configcheck"))
    assert result.code == 0, result.err


def write_job(folder, pods, env=None):
    variables = [{"name": name, "value": value} for name, value in (env or {}).items()]
    container = {"name": "main", "image": "trainer", "env": variables, "resources": {"limits": {"nvidia.com/gpu": 8}}}
    spec = {"parallelism": pods, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}, "spec": spec}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))


def test_the_first_hour(cluster, kube, kubeconfig, tmp_path):
    cluster.add_nodes(4)
    cluster.set_root("gpu-4", driver=OLD["driver"])
    steps = {"the agents and the audit run": lambda: run_the_chart(cluster, kube)}
    follow("first-hour", tmp_path, {"KUBECONFIG": kubeconfig}, steps)
    assert ("550.90.07" in (tmp_path / "report.html").read_text(), cluster.probe_pods()) == (True, [])


def test_a_slow_job(cluster, kube, kubeconfig, tmp_path):
    machine = cases.resolved(data_path.IB)["node"]
    files = {path: text for path, text in machine["files"].items() if not path.startswith("proc/")}
    image = {"nccl": machine["nccl"], "plugins": {}, "files": files}
    for index, name in enumerate(cluster.add_nodes(3, description=machine)):
        own = cases.merged(image, data_path.NO_DEVICES) if index == 2 else image
        cluster.add_workload(name, f"trainer-{index}", cluster.image(**own), labels={"job-name": "trainer"})
        log = job_logs.real("no device file" if index == 2 else "healthy", f"trainer-{index}")
        cluster.kubelet.logs[f"trainer-{index}"] = log.replace("NCCL_", "").replace("2.27.7", "2.26.2").encode()

    def crashed():
        closed = "socketProgress: Connection closed by remote peer 10.0.0.2<40291>"
        lost = "".join(job_logs.warn(host, closed) for host in ("gpu-1", "gpu-3", "gpu-4"))
        cause = job_logs.warn("gpu-2", "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory")
        (tmp_path / "slurm-4711.out").write_text(job_logs.started(4) + lost + cause)
        (tmp_path / "good.log").write_text(job_logs.job("healthy", "healthy"))
        (tmp_path / "slow.log").write_text(job_logs.job("healthy", "one adapter"))

    def audits():
        assert kube("audit", "--all", "--peers", "--no-workloads", "--namespace=configcheck").code == 0
        cluster.set_root("gpu-2", **cases.merged(machine, data_path.port("mlx5_1", state="1: DOWN\n")))
        assert kube("audit", "--all", "--peers", "--no-workloads", "--namespace=configcheck").code == 0

    steps = {"jobs left their logs": crashed, "audits ran before and after a change": audits}
    follow("slow-job", tmp_path, {"KUBECONFIG": kubeconfig}, steps)


def test_a_driver_rollout(cluster, kubeconfig, tmp_path):
    def machine(fabric_manager, driver="570.124.06", **description):
        files = {
            f"usr/lib64/libnvidia-ml.so.{driver}": "",
            "usr/bin/nv-fabricmanager": f"#!/bin/sh\necho 'Fabric Manager version is : {fabric_manager}'\n",
            "proc/driver/nvidia-nvswitch/devices/0000:07:00.0/information": "",
            "proc/812/comm": "nv-fabricmanage\n",
        }
        return description | {"driver": driver, "files": files}

    for name in ("gpu-1", "gpu-2", "gpu-3"):
        cluster.add_node(name, {"kubernetes.io/hostname": name}, **machine(OLD["driver"], **OLD))
    steps = {
        "gpu-1 is upgraded": lambda: cluster.set_root("gpu-1", **machine(OLD["driver"])),
        "Fabric Manager is upgraded": lambda: cluster.set_root("gpu-1", **machine("570.124.06")),
        "a job needs two nodes": lambda: write_job(tmp_path, pods=2),
        "gpu-2 is upgraded": lambda: cluster.set_root("gpu-2", **machine("570.124.06")),
    }
    follow("driver-rollout", tmp_path, {"KUBECONFIG": kubeconfig}, steps)
    job = cluster.api("GET", "/apis/batch/v1/namespaces/default/jobs/train")
    assert set(re.findall(r"gpu-\d", str(job["spec"]["template"]["spec"]["affinity"]))) == {"gpu-2", "gpu-3"}


def test_a_shared_cluster(cluster, kube, kubeconfig, tmp_path):
    cluster.add_nodes(3)
    cluster.set_root("gpu-3", **OLD)
    image = cluster.image({"NCCL_P2P_DISABLE": "1"})
    cluster.add_workload("gpu-1", "trainer-0", image, namespace="vision")

    def log_in():
        member = {"token": cluster.token, "as": "member", "as-groups": ["ml-users"]}
        shutil.copy(cluster.kubeconfig_for(None, "vision", user=member), kubeconfig)
        write_job(tmp_path, pods=2, env={"NCCL_PROTO": "Simple"})

    steps = {
        "the agents and the audit run": lambda: run_the_chart(
            cluster, kube, {"gpu-1": {"vision/trainer-0/main": image}}
        ),
        "a member of the team logs in": log_in,
    }
    follow("shared-cluster", tmp_path, {"KUBECONFIG": kubeconfig}, steps)
    assert (cluster.kubelet.execs, cluster.kubelet.probe_pods, cluster.items("/apis/batch/v1/jobs")) == ([], [], [])
