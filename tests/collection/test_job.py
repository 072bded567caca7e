"""`--job` for Kubernetes, through the real API server. The tests play the controllers, and make the pods."""

import re
import time

import pytest

from configcheck.jobs.kinds.base import job_kinds
from tests.rig import kueue, snapshots, tools
from tests.rig.cli import configcheck
from tests.rig.cluster import reference_to

GPU = {"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/gpu": "8"}}}
TEMPLATE = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [GPU]}}
JOB = {"template": {"spec": {"containers": [GPU], "restartPolicy": "Never"}}}
APP = {"selector": {"matchLabels": {"app": "x"}}, "template": TEMPLATE}
OF_TRAINER = {"job-name": "trainer"}
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def log(host, network="IB", more=""):
    lines = ["NCCL version 2.26.2+cuda12.8", "Bootstrap: Using eth0:10.0.0.1<0>", f"Using network {network}"]
    return ("HF_TOKEN=s3cret\n" + "".join(f"{host}:7:7 [0] NCCL INFO {line}\n" for line in lines) + more).encode()


def no_memory_lock(host):
    warning = "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
    return f"{host}:7:9 [0] misc/ibvwrap.cc:94 NCCL WARN {warning}\n"


def ended(code, reason="Error"):
    return {"terminated": {"exitCode": code, "reason": reason}}


def owner(version, kind, name):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "uid": "1"}}


def create(cluster, version, kind, name, spec, parent=None, **more):
    cluster.add_namespace("ml")
    metadata = {"name": name, "ownerReferences": parent and [reference_to(parent)]}
    body = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec} | more
    return cluster.api("POST", f"/apis/{version}/namespaces/ml/{kind.lower()}s", body)


def pod_on_a_lost_node(cluster, name, parent=None, labels=None, namespace="ml"):
    """Nothing is probed for it, so a run is quick."""
    return cluster.add_pod(namespace, name, {"nodeName": "lost", "containers": [GPU]}, labels, parent)


def pods_of(result):
    return sorted(each["name"].split("/")[1] for node in result.json["nodes"] for each in node["workloads"])


def pending(cluster, name):
    pod = cluster.add_pod("ml", name, {"containers": [GPU]}, OF_TRAINER)
    unfit = {"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available: 3 Insufficient cpu."}
    status = {"phase": "Pending", "conditions": [unfit], "containerStatuses": None}
    cluster.api("PATCH", f"/api/v1/namespaces/ml/pods/{pod['metadata']['name']}/status", {"status": status})


@pytest.fixture
def trainer(cluster):
    """Three ranks that run, and another job's pod beside one of them."""
    image, pods = cluster.image(), []
    for number, node in enumerate(cluster.add_nodes(4)[:3]):
        pods.append(cluster.add_workload(node, f"trainer-{number}", image, labels=OF_TRAINER))
        cluster.kubelet.logs[f"trainer-{number}"] = log(f"trainer-{number}")
    cluster.add_workload("gpu-1", "other-0", image, labels={"job-name": "other"})
    return pods


def test_live_pods_and_the_logs_of_dead_ones_are_compared(cluster, kube, trainer):
    cluster.set_pod_status(trainer[2], "Failed", ended(1))
    cluster.kubelet.logs["trainer-2"] = log("trainer-2", "Socket")
    collected = kube("collect", "--job", "ml/trainer")
    assert pods_of(collected) == ["trainer-0", "trainer-1", "trainer-2"] and "s3cret" not in collected.said
    assert collected.workload_fact("ncclConfigs", "gpu-1")["value"]["NCCL_PROTO"] == "Simple,LL128"
    assert "ml/trainer-2 on gpu-3: the container main ended with exit code 1" in collected.err
    result = kube("diff", "--job", "trainer", "--peers", "--skip=rule")
    assert result.verdicts == {"gpu-1": "pass", "gpu-2": "pass", "gpu-3": "drift"}
    assert result.finding("ncclTransport", "gpu-3")["actual"] == "Socket"


@pytest.mark.parametrize("state", [{"running": {}}, {"waiting": {"reason": "CrashLoopBackOff"}}], ids=["up", "down"])
def test_the_cause_is_found_in_the_log_from_before_a_restart(cluster, kube, trainer, state):
    cluster.set_pod_status(trainer[1], "Running", state, {"restartCount": 2, "lastState": ended(1)})
    cluster.kubelet.previous_logs["trainer-1"] = log("trainer-1", more=no_memory_lock("trainer-1"))
    result = kube("explain", "--job", "ml/trainer", form="table")
    assert result.code == 0 and "previous log of ml/trainer-1/main:5" in " ".join(result.out.split())


@pytest.mark.parametrize("with_logs", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_explain_names_the_rank_that_differs_also_beside_a_dead_one(cluster, kube, with_logs):
    images = [cluster.image({"FI_PROVIDER": "tcp"}), cluster.image()]
    for number, node in enumerate(cluster.add_nodes(1) * 5):
        image_id = "trainer@sha256:" + "ab"[number == 1] * 64
        pod = cluster.add_workload(node, f"trainer-{number}", images[number > 0], labels=OF_TRAINER, image_id=image_id)
        cluster.kubelet.logs[f"trainer-{number}"] = log(f"trainer-{number}") if with_logs else b""
    cluster.set_pod_status(pod, "Succeeded", ended(0, "Completed"), {"imageID": image_id})
    said = " ".join(kube("explain", "--job", "ml/trainer", form="table").out.split())
    assert re.search(r"ncclConfigs.FI_PROVIDER is tcp, but 3 of 4 peers have absent where: ml/trainer-0/main", said)
    assert re.search(r"imageDigest is sha256:b+, but 4 of 5 peers have sha256:a+ where: ml/trainer-1/main", said)


def test_the_pods_of_earlier_tries_do_not_outvote_those_that_run(cluster, kube, write):
    (node,) = cluster.add_nodes(1)
    for number in range(3):
        pod = cluster.add_workload(node, f"trainer-old{number}", labels=OF_TRAINER)
        state = {"terminated": {"exitCode": 1, "finishedAt": pod["metadata"]["creationTimestamp"]}}
        cluster.set_pod_status(pod, "Failed", state, {"imageID": "trainer@sha256:" + "a" * 64})
    time.sleep(1)  # Kubernetes keeps whole seconds.
    cluster.add_node("gpu-2")
    for number in range(2):
        cluster.add_workload("gpu-2", f"trainer-{number}", labels=OF_TRAINER, image_id="trainer@sha256:" + "b" * 64)
    stored = write(kube("collect", "--job", "ml/trainer", "--only=imageDigest,gpuModel").out)
    result = kube("diff", "--from", stored, "--job", "trainer", "--peers", "--only=imageDigest")
    assert result.verdicts == {"gpu-1": "pass", "gpu-2": "pass"}


def test_a_failed_init_container_is_read_and_a_stopped_sidecar_is_no_fault(cluster, kube):
    steps = [{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}, GPU | {"name": "check"}]
    spec = {"nodeName": cluster.add_nodes(1)[0], "initContainers": steps, "containers": [GPU]}
    pod = cluster.add_pod("ml", "trainer-0", spec, OF_TRAINER)
    common = {"image": "x", "imageID": "", "ready": False, "restartCount": 0}
    states = [common | {"name": name, "state": ended(code)} for name, code in (("proxy", 143), ("check", 1))]
    cluster.set_pod_status(pod, "Failed", {"waiting": {"reason": "PodInitializing"}}, initContainerStatuses=states)
    cluster.kubelet.logs["trainer-0"] = log("trainer-0", more=no_memory_lock("trainer-0"))
    said = " ".join(kube("explain", "--job", "ml/trainer", form="table").out.split())
    assert "log of ml/trainer-0/check:5" in said and "check ended with exit code 1" in said and "proxy" not in said


@pytest.mark.slow
@pytest.mark.parametrize(("more", "why"), [(b"", "broke off"), (b"step\n", "had not ended")], ids=["silent", "endless"])
def test_a_log_with_no_end_is_given_up_and_its_start_is_used(cluster, kube, more, why):
    cluster.add_node("gpu-1", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    cluster.add_workload("gpu-1", "trainer-0", labels=OF_TRAINER)
    cluster.kubelet.logs["trainer-0"] = (
        log("trainer-0", "Socket") + b"step\n" * 9999,
        more * 999,
    )  # The server buffers.
    result = kube("collect", "--job", "ml/trainer", "--timeout=1.5")
    assert why in result.err and result.workload_fact("ncclTransport", "gpu-1")["value"] == "Socket"


def test_a_launcher_is_no_rank_and_its_log_speaks_for_the_workers(cluster, kube):
    labels, image = {"training.kubeflow.org/job-name": "mpi"}, cluster.image()
    for number, node in enumerate(cluster.add_nodes(3)[:2]):
        cluster.add_workload(node, f"mpi-worker-{number}", image, labels=labels)
    cluster.add_workload("gpu-3", "mpi-launcher", image, gpus=0, labels=labels)
    cluster.kubelet.logs["mpi-launcher"] = log("mpi-worker-0") + log("mpi-worker-1", "Socket")
    result = kube("collect", "--job", "ml/mpi")
    assert pods_of(result) == ["mpi-worker-0", "mpi-worker-1"]
    assert [result.workload_fact("ncclTransport", node)["value"] for node in ("gpu-1", "gpu-2")] == ["IB", "Socket"]


def test_without_the_right_to_read_logs_it_says_so_and_goes_on(cluster, kube, trainer):
    user = cluster.limited_user(("get list", "nodes pods"), ("get create", "pods/exec"))
    for node in ("gpu-1", "gpu-2", "gpu-3"):
        cluster.add_host_pod(node)
    result = kube("explain", "--job", "ml/trainer", "--via=exec", kubeconfig=user, form="table")
    said = " ".join(result.out.split())
    assert result.code == 0 and "The logs were not read" in said and "pods/log" in said and "2.26.2" in said


@pytest.mark.slow
def test_the_right_to_read_pods_and_their_logs_is_enough_to_name_the_cause(cluster, kube, trainer):
    cluster.kubelet.logs["trainer-1"] += no_memory_lock("trainer-1").encode()
    user = cluster.limited_user(("get list", "pods pods/log"))
    result = kube("explain", "--job", "ml/trainer", kubeconfig=user, form="table")
    assert result.code == 3 and "log of ml/trainer-1/main:5" in " ".join(result.out.split())


def test_each_pod_that_cannot_be_read_gets_its_reason(cluster, kube, trainer):
    cluster.set_pod_status(trainer[0], "Failed", ended(137, "OOMKilled"))
    cluster.set_pod_status(trainer[1], "Running", {"running": {}}, {"restartCount": 1})
    cluster.api("DELETE", "/api/v1/nodes/gpu-3")
    pending(cluster, "trainer-3")
    cluster.add_node("gpu-5", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    cluster.add_workload("gpu-5", "trainer-5", labels=OF_TRAINER)
    stuck = cluster.add_workload("gpu-4", "trainer-4", labels=OF_TRAINER)
    cluster.set_pod_status(stuck, "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "no\x1b[2J tag"}})
    result = kube("collect", "--job", "ml/trainer")
    assert (result.code, result.node("gpu-3")["error"]) == (3, "the node is no longer in the cluster")
    assert [note["text"] for note in result.json["notes"]][:5] == [
        "ml/trainer-0 on gpu-1: the container main ran out of memory, and ended with exit code 137 (OOMKilled).",
        "ml/trainer-2 on gpu-3: the node is no longer in the cluster.",
        "ml/trainer-4 on gpu-4: the container main has not started: ImagePullBackOff: no\\x1b[2J tag.",
        "ml/trainer-5 on gpu-5: the node is NotReady.",
        "ml/trainer-3: Pending, with no node: 0/3 nodes are available: 3 Insufficient cpu.",
    ]
    assert "Could not read the previous log of ml/trainer-1/main" in result.err


def test_a_pod_that_has_failed_is_unknown_and_the_others_are_checked(cluster, kube, trainer, golden):
    cluster.set_pod_status(trainer[1], "Failed", ended(1))
    cluster.api("DELETE", "/api/v1/nodes/gpu-3")
    result = kube("diff", "--pod=ml/trainer-0,trainer-1,ml/trainer-2", "--golden", golden)
    assert (result.code, result.verdicts) == (3, {"gpu-1": "pass", "gpu-2": "unknown", "gpu-3": "unknown"})
    assert "has ended with exit code 1" in result.finding("ncclConfigs.NCCL_PROTO", "gpu-2")["reason"]


@pytest.fixture
def ray_kinds(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plurals = {kind: f"{kind.lower()}s" for kind in ("RayJob", "RayCluster")}
    for kind, plural in plurals.items():
        versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        spec = {
            "group": "ray.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        }
        cluster.api("POST", DEFINITIONS, {"metadata": {"name": f"{plural}.ray.io"}, "spec": spec})
    tools.wait_for(
        lambda: all(cluster.request("GET", f"/apis/ray.io/v1/{each}").status == 200 for each in plurals.values())
    )
    yield
    for plural in plurals.values():
        cluster.api("DELETE", f"{DEFINITIONS}/{plural}.ray.io")
    for path in ("apps/v1/namespaces/ml/replicasets", "batch/v1/namespaces/ml/cronjobs"):
        cluster.api("DELETE", f"/apis/{path}")


@pytest.mark.slow
def test_a_job_is_found_through_the_owners_of_its_pods(cluster, kube, ray_kinds):
    def child(version, kind, name, spec, parent, pod):
        pod_on_a_lost_node(cluster, pod, create(cluster, version, kind, name, spec, parent))

    child("apps/v1", "ReplicaSet", "web-5d8c7b9f4", APP, owner("apps/v1", "Deployment", "web"), "web-a")
    child("apps/v1", "ReplicaSet", "web-api-7f9c6", APP, owner("apps/v1", "Deployment", "web-api"), "web-api-a")
    for run in ("29000000", "29000060"):
        child("batch/v1", "Job", f"nightly-{run}", JOB, owner("batch/v1", "CronJob", "nightly"), f"nightly-{run}-a")
    tune = create(cluster, "ray.io/v1", "RayJob", "tune", {})
    child("ray.io/v1", "RayCluster", "tune-x7k2p", {}, tune, "tune-head")
    child("batch/v1", "Job", "tune", JOB, tune, "tune-submitter")
    create(cluster, "ray.io/v1", "RayJob", "guest", {}, status={"rayClusterName": "shared"})
    pod_on_a_lost_node(cluster, "shared-head", labels={"ray.io/cluster": "shared"})
    expected = {
        "web": ["web-a"],
        "nightly": ["nightly-29000060-a"],
        "tune": ["tune-head", "tune-submitter"],
        "guest": ["shared-head"],
        "job-web-1a2b3": ["web-a"],
    }
    with kueue.kueue_kinds(cluster):
        create(
            cluster, f"{kueue.GROUP}/v1beta2", "Workload", "job-web-1a2b3", {}, owner("apps/v1", "Deployment", "web")
        )
        assert {name: pods_of(kube("collect", "--job", f"ml/{name}")) for name in expected} == expected
    user = cluster.limited_user(("list", "pods"), ("get", "nodes"))
    for name in ("web", "nightly", "tune"):
        assert pods_of(kube("collect", "--job", f"ml/{name}", kubeconfig=user)) == expected[name]


@pytest.mark.slow
def test_each_kind_that_we_know_is_told_from_the_others_of_one_name(cluster, kube):
    kinds = [kind for kind in job_kinds() if kind.group]
    for number, kind in enumerate(kinds):
        labels = {"training.kubeflow.org/job-name": "same"} if kind.group == "kubeflow.org" else {}
        pod_on_a_lost_node(cluster, f"pod-{number}", owner(f"{kind.group}/v1", kind.kind, "same"), labels)
    result = kube("explain", "--job", "ml/same")
    assert result.code == 2 and 'jobs of several kinds are named "same": ml/cronjob.batch/same' in result.err
    for typed, kind in (("job.batch.volcano.sh", "VolcanoJob"), ("PyTorchJob", "PyTorchJob")):
        number = [type(each).__name__ for each in kinds].index(kind)
        assert pods_of(kube("collect", "--job", f"ml/{typed}/same")) == [f"pod-{number}"]


@pytest.mark.slow
def test_labels_join_pods_whose_owners_cannot_be_read(cluster, kube):
    of_set = {"leaderworkerset.sigs.k8s.io/name": "serve"}
    pod_on_a_lost_node(cluster, "serve-0", owner("apps/v1", "StatefulSet", "serve"), of_set)
    pod_on_a_lost_node(cluster, "serve-0-1", owner("apps/v1", "StatefulSet", "serve-0"), of_set)
    pod_on_a_lost_node(
        cluster, "llm-node-0", owner("batch/v1", "Job", "llm-node"), {"jobset.sigs.k8s.io/jobset-name": "llm"}
    )
    wrapped = {"workload.codeflare.dev/appwrapper": "bundle"}
    pod_on_a_lost_node(cluster, "inner-0", owner("kubeflow.org/v1", "PyTorchJob", "inner"), wrapped)
    for name in ("bare-0", "bare-1", "bare-debug"):
        pod_on_a_lost_node(cluster, name)
    expected = {"serve": ["serve-0", "serve-0-1"], "bundle": ["inner-0"], "bare": ["bare-0", "bare-1"]}
    assert {name: pods_of(kube("collect", "--job", f"ml/{name}")) for name in expected} == expected
    for typed in ("ml/llm", "ml/trainjob/llm", "ml/llm-node-0"):
        assert pods_of(kube("collect", "--job", typed)) == ["llm-node-0"]
    assert pods_of(kube("collect", "--job", "jobset/llm", "--namespace=ml")) == ["llm-node-0"]


def test_a_job_that_cannot_be_read_gets_clear_words(cluster, kube):
    pending(cluster, "trainer-0")
    create(cluster, "batch/v1", "Job", "queued", JOB | {"suspend": True})
    for namespace in ("ml", "research"):
        pod_on_a_lost_node(cluster, "twin-0", labels={"job-name": "twin"}, namespace=namespace)
    messages = {
        "--job=ml/trainr": 'the namespace "ml" has no job named "trainr"; did you mean "trainer"?',
        "--job=ml/queued": "the Job ml/queued has no pods: it is suspended",
        "--job=twin": 'several namespaces have a job "twin": ml/twin and research/twin',
        "--job=ml/trainer": "ml/trainer-0: Pending, with no node: 0/3 nodes are available",
        "--pod=ml/trainer-0": 'the pod "ml/trainer-0" is Pending, with no node: 0/3 nodes are available',
        "--job=ml/../secrets?x": "--job takes NAME, NAMESPACE/NAME",
    }
    for typed, message in messages.items():
        result = kube("explain", typed)
        assert result.code == 2 and message in result.err, typed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gate", "gate is for a job that has not started"),
        ("audit", "audit marks nodes"),
        ("diff -f job.yaml", "give only one"),
        ("diff --all", "cannot be used with --all"),
        ("explain --via=local", "--via local cannot reach pods"),
        ("explain --job=", "--job is empty"),
        ("collect --job=12 --via=pod", "--job 12 is a Slurm job"),
    ],
)
def test_what_makes_no_sense_with_a_job_is_refused(words, message):
    command, *more = words.split()
    result = configcheck(command, "--job=ml/trainer", *more)
    assert result.code == 2 and message in result.err


def test_a_job_is_picked_out_of_a_snapshot(stored):
    def rank(job, number, protocol):
        return snapshots.workload(f"ml/{job}-{number}/main", {"NCCL_PROTO": protocol}) | {"job": f"ml/{job}"}

    nodes = [snapshots.node(f"gpu-{n}", rank("a", n, "LL"), rank("b", n, str(n))) for n in (1, 2)]
    nodes.append(snapshots.node("gpu-3", gpuDriverVersion="550.90.07"))
    codes = [stored(*nodes, words=["--peers", "--skip=rule", "--job", job]).code for job in ("a", "ml/b", "c")]
    assert codes == [0, 1, 2]
