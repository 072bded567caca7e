"""What differs between the ranks of a job: vendors' settings, PyTorch's release and the image."""

import json

import pytest

from tests.rig import snapshots
from tests.rig.cli import configcheck

A, B, C = (f"sha256:{digit * 64}" for digit in "abc")
SITE = "usr/local/lib/python3.12/site-packages"
SECRETS = ("FI_CXI_COLL_MCAST_TOKEN", "FI_PSM3_UUID", "FI_KEY", "GLOO_LICENSE_KEY", "UCX_ERROR_MAIL_TO", "OFI_NCCL_X")
SETTINGS = {
    "FI_PROVIDER": "efa",
    "OFI_NCCL_PROTOCOL": "RDMA",
    "UCX_TLS": "rc",
    "TORCH_NCCL_BLOCKING_WAIT": "0",
    "GLOO_SOCKET_IFNAME": "eth0",
}


def torch(*releases):
    return {f"{SITE}/torch-{release}.dist-info/METADATA": "Name: torch\n" for release in releases}


def flagged(result):
    findings = ((node["name"], each) for node in result.json["nodes"] for each in node["findings"])
    return {(node, each["fact"], each["status"]) for node, each in findings if each["status"] in ("drift", "unknown")}


def test_the_odd_pod_is_named_and_a_captured_golden_agrees(cluster, kube, write):
    odd = {name: f"{value}1" for name, value in SETTINGS.items()}
    for number, node in enumerate(cluster.add_nodes(3), 1):
        own = {"UCX_NET_DEVICES": f"mlx5_{number}:1", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE": f"/tmp/{number}"}
        env = (odd if number == 2 else SETTINGS) | own | dict.fromkeys(SECRETS, "s3cret")
        image = cluster.image(env, files=torch("2.7.1+cu126" if number == 2 else "2.7.1+cu128"))
        image_id = f"registry-{number}.example/trainer@{B if number == 3 else A}"
        cluster.add_workload(node, f"trainer-{number}", image, labels={"job-name": "trainer"}, image_id=image_id)
    collected = kube("collect", "--all").out
    assert "s3cret" not in collected and not any(name in collected for name in SECRETS)
    stored = write(collected)
    expected = {("gpu-2", f"ncclConfigs.{name}", "drift") for name in SETTINGS}
    expected |= {("gpu-2", "torchVersion", "drift"), image := ("gpu-3", "imageDigest", "drift")}
    assert flagged(kube("diff", "--all", "--peers", "--skip=rule")) == expected
    golden = write(kube("golden", "capture", "--from", stored).out)
    assert flagged(kube("diff", "--from", stored, "--golden", golden, "--skip=rule")) == expected - {image}
    enforced = write(golden.read_text().replace("severity: warn", "severity: fail"))
    assert kube("golden", "capture", "--from", stored, "-o", enforced).code == 0
    assert flagged(kube("diff", "--from", stored, "--golden", enforced, "--skip=rule")) == expected


def test_a_golden_from_running_pods_passes_in_their_entrypoint(local, write):
    rank = snapshots.workload("ml/trainer-0/main", {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}, imageDigest=A)
    stored = write(snapshots.snapshot(snapshots.node("gpu-1", rank, gpuCount=8)))
    golden = write(configcheck("golden", "capture", "--from", stored).out)
    assert A in golden.read_text() and local("gate", "--golden", golden, "--skip=rule").code == 0
    assert local("diff", "--golden", golden, "--skip=rule", env={"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0"}).code == 1
    del rank["facts"]["imageDigest"]
    by_ssh = snapshots.node("gpu-1", rank, gpuCount=8)
    assert configcheck("golden", "update", golden, "--from", write(snapshots.snapshot(by_ssh))).code == 0


def test_one_image_under_several_digests_is_no_difference(cluster, kube, write):
    listed = {"images": [{"names": [f"mirror.example/trainer@{B}", f"registry.example/trainer@{A}", "trainer:v7"]}]}
    pods = [
        ("trainer:v7", f"registry.example/trainer@{A}", None),
        ("trainer:v7", f"docker-pullable://registry.example/trainer@{A}", None),
        ("mirror.example/trainer:v7", f"mirror.example/trainer@{B}", listed),
        (f"trainer@{A}", C, None),
    ]
    for number, (name, image_id, status) in enumerate(pods):
        cluster.add_node(f"gpu-{number}", status=status)
        cluster.add_workload(f"gpu-{number}", f"trainer-{number}", image_name=name, image_id=image_id)
    result = kube("diff", "--all", "--peers", "--only=imageDigest", "--golden", write(f"facts: {{imageDigest: '{A}'}}"))
    assert (result.code, result.statuses("imageDigest")) == (0, {"match"})


def pod(number, digest, role="worker", requested="trainer:v7", release="2.7.1", **details):
    workload = snapshots.workload(f"ml/trainer-{number}/main", {}, torchVersion=release, imageDigest=digest)
    workload["facts"]["imageDigest"]["details"] = {"role": [role], "requested": [requested]} | details
    return snapshots.node(f"gpu-{number}", workload) | {"revision": 5}


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (pod(0, B, "head", "ray:2.9", release=None), {}),
        (pod(0, B, "launcher", "mpi:4", release="2.1.0"), {}),
        (pod(0, B, "head"), {"imageDigest": "drift"}),
        (pod(0, B, requested="trainer:v8"), {"imageDigest": "drift"}),
        (pod(0, B, "master", "trainer:v8", release="2.8.0"), {"torchVersion": "drift"}),
        (pod(0, B, isLocal=["True"]), {"imageDigest": "unknown"}),
        (snapshots.node("gpu-0", snapshots.workload("ml/trainer-0/main", {})) | {"revision": 4}, {}),
    ],
    ids=["head", "launcher", "moved tag", "other tag", "master", "local ID", "older release"],
)
def test_only_pods_that_should_have_one_image_are_compared(stored, first, expected):
    result = stored(first, pod(1, A), pod(2, A), words=["--peers", "--skip=rule"])
    assert flagged(result) == {("gpu-0", *each) for each in expected.items()}


@pytest.mark.parametrize(
    ("providers", "odd"),
    [
        (["efa", "efa", "old"], []),
        (["efa", "EFA", "efa", "tcp", "old"], ["gpu-3"]),
        (["efa", "efa", "efa", None, "old"], ["gpu-3"]),
        (["tcp", "tcp", "efa", "old", "old"], []),
    ],
)
def test_an_older_release_did_not_look_for_vendors_settings_and_casts_no_vote(stored, providers, odd):
    nodes = []
    for number, provider in enumerate(providers):
        settings = {} if provider in ("old", None) else {"FI_PROVIDER": provider}
        workload = snapshots.workload(f"ml/trainer-{number}/main", settings)
        workload["facts"]["ncclConfigs"]["details"] = {} if provider == "old" else {"vendorSettings": ["True"]}
        nodes.append(snapshots.node(f"gpu-{number}", workload))
    result = stored(*nodes, words=["--peers", "--skip=rule"])
    assert flagged(result) == {(node, "ncclConfigs.FI_PROVIDER", "drift") for node in odd}


def test_a_setting_that_an_older_snapshot_did_not_look_for_has_not_changed(local, write):
    env = {"FI_PROVIDER": "efa"}
    files = {"etc/nccl.conf": "UCX_TLS=rc\nFI_KEY=s3cret\n"}
    earlier = local("collect", "--only=ncclConfigs", env=env, files=files).json
    settings = earlier["nodes"][0]["workloads"][0]["facts"]["ncclConfigs"]
    assert settings["value"] == {"FI_PROVIDER": "efa", "UCX_TLS": "rc"} and "FI_KEY" not in json.dumps(earlier)
    settings["value"] = {}
    assert local("diff", "--only=ncclConfigs", "--against", write(earlier), env=env).code == 1
    del settings["details"]["vendorSettings"]
    assert local("diff", "--only=ncclConfigs", "--against", write(earlier), env=env).code == 0


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (torch("2.6.0a0+ecf3bae40a.nv25.1"), "2.6.0a0+ecf3bae40a.nv25.1"),
        ({f"{SITE}/torchvision-0.22.1.dist-info/METADATA": ""}, "absent"),
        (torch("2.7.1", "2.8.0"), "unknown"),
        ({f"{SITE}/torch/lib/libtorch_cuda.so": "built from source"}, "unknown"),
    ],
)
def test_pytorchs_release_is_that_of_its_dist_info_folder(local, files, expected):
    fact = local("collect", "--only=torchVersion", files=files).workload_fact("torchVersion")
    assert fact.get("value", fact["status"]) == expected
