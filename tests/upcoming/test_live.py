"""A job's image and its node's script, on the nodes of a cluster."""

import pytest

from tests.rig import jobs, kueue, tools, training_image
from tests.rig.controller import add_node, await_verdicts, controller
from tests.rig.image import buildah_in
from tests.rig.registry import registry

pytestmark = pytest.mark.slow
GIB = "/home/kubernetes/bin/gib"
FILES = {
    f"{GIB[1:]}/scripts/good.sh": "export NCCL_PROTO=Simple KEY=hunter2\n",
    f"{GIB[1:]}/scripts/bad.sh": "export NCCL_PROTO=LL\n",
    "opt/site/env.sh": "export NCCL_PROTO=LL\n",
}


def sourcing(script, folder=GIB):
    mounts = [{"name": "v", "mountPath": "/mnt"}]
    container = {"command": ["bash", "-c", f"source /mnt/{script}; torchrun"], "volumeMounts": mounts}
    return {"container": container, "volumes": [{"name": "v", "hostPath": {"path": folder}}]}


@pytest.fixture
def published(cluster, kube):
    cluster.add_node("gpu-1", files=FILES)
    root = cluster.kubelet.node_roots["gpu-1"]
    assert kube("agent", "--node=gpu-1", "--host-root", root, "--namespace=configcheck", "--once").code == 0
    assert "hunter2" not in str(cluster.items("/api/v1/namespaces/configcheck/configmaps"))


def test_an_agent_holds_the_usual_folders_and_a_probe_reads_the_others(cluster, kube, published, image, write):
    def code(via, *mounted):
        words = ["-f", write(jobs.job(**sourcing(*mounted))), "--image", image(), "--golden", write(jobs.GOLDEN)]
        return kube("gate", "--via", via, *words).code

    assert kube("diff", "--all", "--via=agent", "--rules-only", "--image", image()).code == 0
    assert [code(via, "scripts/good.sh") for via in ("agent", "auto")] == [0, 0]
    assert [code("agent", "scripts/bad.sh"), code("agent", "env.sh", "/opt/site")] == [1, 3]
    assert cluster.kubelet.probe_pods == []
    assert code("auto", "env.sh", "/opt/site") == 1


def test_kueue_follows_the_script_of_the_nodes_that_pass(cluster, published, write):
    with kueue.kueue_kinds(cluster):
        kueue.create(cluster, "AdmissionCheck", "configcheck", {"controllerName": "configcheck/admission"})
        kueue.create(cluster, "ResourceFlavor", "any", {})
        add_node(cluster, "new")
        with controller(cluster, "--kueue", "--golden", write(jobs.GOLDEN)):
            await_verdicts(cluster, **{"gpu-1": "pass"})
            for name in ("good", "bad", "missing"):
                kueue.submit(cluster, name, **sourcing(f"scripts/{name}.sh"))
            kueue.answer(cluster, "good", "Ready")
            kueue.answer(cluster, "bad", "Rejected", "NCCL_PROTO is LL")
            kueue.answer(cluster, "missing", "Pending", "the node has no")


def test_each_containers_image_is_read_from_its_registry(kube, published, tmp_path, write):
    tools.need_root()
    buildah, golden = buildah_in(tmp_path), write(jobs.GOLDEN)
    with registry(tmp_path / "blobs") as host:
        for value in ("Simple", "LL"):
            built = training_image.build(tmp_path / value.lower(), env={"NCCL_PROTO": value})
            buildah("push", "-q", "--tls-verify=false", buildah("pull", "-q", built), f"docker://{host}/train:{value}")
        manifests = [write(jobs.job(container={"image": f"{host}/train:{tag}"})) for tag in ("Simple", "LL", "gone")]
        assert [kube("gate", "-f", each, "--read-images", "--golden", golden).code for each in manifests] == [0, 1, 2]
