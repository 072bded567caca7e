"""`--image` with no manifest."""

import json
import socket
from dataclasses import replace

import pytest

import configcheck
from configcheck import Found, Snapshot, Status, Targets
from tests.rig import cli, data_path, libraries, oci, roots, training_image
from tests.rig.training_image import NCCL, SITE, SYSTEM, TORCH, VERBS, nccl, torch

pytestmark = pytest.mark.xdist_group("upcoming-image")
REQUIRES = "cuda>=13.0 brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=550,driver<551"


@pytest.fixture(scope="module")
def h100(tmp_path_factory):
    return training_image.node(tmp_path_factory.mktemp("node"), "h100", data_path.IB)


def changed(node, name=None, **values):
    return replace(
        node, name=name or node.name, facts=node.facts | {fact: Found(value) for fact, value in values.items()}
    )


def alarms(reference, *nodes, **options):
    """For each node, what is wrong with the image there."""
    targets = Targets(snapshot=Snapshot(list(nodes)))
    report = configcheck.diff(targets, image=reference, **options or {"rules_only": True})
    order = [node.name for node in nodes]
    wrong = (Status.DRIFT, Status.WARN, Status.UNKNOWN)
    return [
        {
            each.fact: each.status.value + "?" * (not each.required)
            for each in node.findings
            if each.workload and each.status in wrong
        }
        for node in sorted(report.nodes, key=lambda node: order.index(node.name))
    ]


def test_a_healthy_image_passes_in_each_command_and_no_secret_is_shown(image, h100, write):
    reference = image({TORCH: torch("sm_80", "sm_90")}, env={"HF_TOKEN": "hunter2", "NCCL_IB_TC": "52"})
    fleet = write(Snapshot([h100]).to_dict(), "fleet.json")
    runs = [
        cli.configcheck(*words, "--from", fleet, "--image", reference)
        for words in (["diff", "--rules-only", "--format=json"], ["gate", "--rules-only"], ["explain"])
    ]
    assert [run.code for run in runs] == [0, 0, 0]
    assert {each["status"] for each in runs[0].node()["findings"] if each["workload"]} <= {"match"}
    assert runs[0].statuses("rule.gpuKernels") == runs[0].statuses("rule.rdmaUsable") == {"match"}
    assert "transport: IB" in runs[2].out and "library: 2.27.3" in runs[2].out
    assert not any("hunter2" in run.said for run in runs)


@pytest.mark.parametrize("path", [TORCH, NCCL])
@pytest.mark.parametrize("size", [0, 3000])
def test_a_damaged_library_does_not_pass(image, h100, path, size):
    files = {TORCH: torch("sm_90"), NCCL: nccl("2.27.3+cuda12.8")}
    files[path] = files[path][:size]
    assert alarms(image(files), h100)[0]["rule.imageSeen"] == "unknown"


@pytest.mark.parametrize("prefix", ["opt/venv", "srv/own"])
def test_a_pytorch_that_is_not_on_the_path_is_said_to_be_unchecked(image, h100, prefix):
    reference = image({f"{prefix}/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so": torch("sm_80")})
    assert alarms(reference, h100) == [{"rule.imageSeen": "unknown?"}]


def test_a_pytorch_without_cuda_warns(image, h100):
    for_cpus = {TORCH.replace("cuda", "cpu"): roots.small_library()}
    assert alarms(image(for_cpus), h100) == [{"rule.gpuKernels": "warn"}]
    assert alarms(image(for_cpus | {TORCH: torch("sm_90")}), h100) == [{}]


def test_each_kind_of_node_gets_its_own_answer(image, h100):
    reference = image({TORCH: torch("sm_80", "sm_90")})
    nodes = [
        h100,
        changed(h100, "b200", computeCapability="10.0"),
        changed(h100, "arm", cpuArchitecture="aarch64"),
        changed(h100, "old", gpuDriverVersion="470.256.02", driverLibraryVersion="470.256.02", cudaVersion="11.4"),
    ]
    assert alarms(reference, *nodes) == [
        {},
        {"rule.gpuKernels": "drift"},
        {"rule.imageArchitecture": "drift"},
        {"rule.cudaDriverSupport": "drift"},
    ]
    assert alarms(reference, h100, changed(h100, "twin"), peers=True) == [{}, {}]
    (group,) = configcheck.explain(Targets(snapshot=Snapshot([nodes[2]])), image=reference).groups
    assert [each.fact for each in group.findings] == ["rule.imageArchitecture"]
    result = configcheck.gate(Targets(snapshot=Snapshot(nodes[:2])), image=reference, rules_only=True, need=1)
    assert (result.passed, result.good, result.bad) == (True, ["h100"], ["b200"])


def test_an_index_gives_each_node_the_image_of_its_architecture(tmp_path, h100):
    layout = oci.Layout(tmp_path / "index")
    for_arm = training_image.files() | {NCCL: nccl("2.26.2+cuda12.8")}
    reference = layout.finish(
        layout.index(layout.image(training_image.files()), layout.image(for_arm, architecture="arm64"))
    )
    nodes = Snapshot([h100, changed(h100, "arm", cpuArchitecture="aarch64")])
    groups = configcheck.explain(Targets(snapshot=nodes), image=reference).groups
    assert {group.workloads[0].node: group.choices["library"].value for group in groups} == {
        "h100": "2.27.3",
        "arm": "2.26.2",
    }


@pytest.mark.parametrize(
    ("targets", "answers"),
    [
        (["sm_80", "sm_90a", "sm_100f"], {"8.9": None, "9.0": None, "10.3": None, "12.0": "drift", "7.5": "drift"}),
        (["sm_100a", "compute_90a"], {"10.3": "drift", "9.0": "warn"}),
        (["sm_86", "compute_86"], {"8.0": "drift", "10.0": "warn"}),
    ],
)
def test_which_kernels_a_gpu_can_run(image, h100, targets, answers):
    reference = image({NCCL: nccl("2.27.3+cuda12.8", *targets)})
    found = alarms(
        reference, *(changed(h100, f"gpu-{number}", computeCapability=number) for number in sorted(answers, key=float))
    )
    assert [each.get("rule.gpuKernels") for each in found] == [answers[number] for number in sorted(answers, key=float)]


def test_an_older_snapshot_is_judged_by_its_gpu_model(image, h100):
    older = replace(
        h100,
        revision=4,
        facts={n: f for n, f in h100.facts.items() if n not in ("computeCapability", "mountableFiles")},
    )
    nodes = older, changed(older, "h200", gpuModel="NVIDIA GB200")
    assert alarms(image({TORCH: torch("sm_90")}), *nodes) == [{}, {"rule.gpuKernels": "drift"}]


def test_the_toolkits_conditions(image, h100):
    nodes = [
        changed(h100, "a-unmet"),
        changed(
            h100, "b-named-branch", gpuDriverVersion="550.90.07", driverLibraryVersion="550.90.07", cudaVersion="12.4"
        ),
        changed(
            h100,
            "c-not-that-brand",
            gpuDriverVersion="550.90.07",
            driverLibraryVersion="550.90.07",
            cudaVersion="12.4",
            gpuModel="NVIDIA GeForce RTX 4090",
        ),
        changed(h100, "d-new-enough", cudaVersion="13.0"),
        changed(h100, "e-toolkit-uses-cdi", containerToolkitVersion="1.18.1"),
    ]
    found = alarms(image(env={"NVIDIA_REQUIRE_CUDA": REQUIRES}), *nodes)
    assert [each.get("rule.imageRequirements") for each in found] == ["drift", None, "drift", None, "warn"]
    assert alarms(image(env={"NVIDIA_REQUIRE_CUDA": REQUIRES, "NVIDIA_DISABLE_REQUIRE": "1"}), h100) == [{}]


def test_the_toolkit_puts_a_newer_compat_package_first(image, h100):
    cuda_13 = {NCCL: nccl("2.28.9+cuda13.0"), f"{SITE}/nvidia/cuda_runtime/lib/libcudart.so.12": None}
    compat = {
        "usr/local/cuda/compat/libcuda.so.580.65.06": libraries.compat_libcuda("13.0", [535, 570, 580]),
        "usr/local/cuda/compat/libcuda.so.1": oci.Symlink("libcuda.so.580.65.06"),
    }
    assert alarms(image(cuda_13), h100) == [{"rule.cudaDriverSupport": "drift"}]
    assert alarms(image(cuda_13 | compat), h100) == [{}]


def test_an_ngc_image_links_its_compat_package_as_it_starts(image, h100):
    files = {
        NCCL: nccl("2.28.9+cuda13.0"),
        "usr/local/cuda/compat/lib.real/libcuda.so.580.65.06": libraries.compat_libcuda("13.0", [535, 570, 580]),
        "usr/local/cuda/compat/lib.real/libcuda.so.1": oci.Symlink("libcuda.so.580.65.06"),
    }
    variables = {"LD_LIBRARY_PATH": "/usr/local/cuda/compat/lib", "_CUDA_COMPAT_PATH": "/usr/local/cuda/compat"}
    not_served = changed(h100, "old", gpuDriverVersion="560.35.03", driverLibraryVersion="560.35.03")
    assert alarms(image(files, env=variables), h100, not_served) == [{}, {"rule.cudaDriverSupport": "drift"}]


def test_a_library_that_the_loader_refuses_is_not_used(image, h100):
    plugin = bytearray(libraries.plugin())
    plugin[18] ^= 62 ^ 183  # For the other CPU.
    verbs = libraries.library("libibverbs.so.1", "int verbs;", needs=["libnl-3.so.200"])
    files = {f"{SYSTEM}/libnccl-net.so": bytes(plugin), VERBS: verbs, f"{SYSTEM}/libnl-3.so.200": "damaged"}
    files["lib64/libc.so.6"] = roots.small_library()
    (group,) = configcheck.explain(Targets(snapshot=Snapshot([h100])), image=image(files)).groups
    assert (group.choices["plugin"].value, group.choices["transport"].value) == ("none", "Socket")


def test_without_verbs_the_fast_network_is_lost(image, h100):
    (group,) = configcheck.explain(Targets(snapshot=Snapshot([h100])), image=image({VERBS: None})).groups
    assert group.choices["transport"].value == "Socket" and "libibverbs" in group.choices["transport"].reason
    assert alarms(image({VERBS: None}, env={"NCCL_NET": "IB"}), h100) == [{"rule.rdmaUsable": "drift"}]


def test_what_depends_on_the_pod_is_unknown_and_fails_nothing(image, h100, write):
    golden = write(
        "facts: {memlockLimit: unlimited, ncclVersion: {equals: 2.27.3, scope: workload}}\n"
        "ncclConfigs: {NCCL_PROTO: Simple, NCCL_ALGO: Ring}"
    )
    reference = image({"etc/nccl.conf": "NCCL_ALGO=Ring\n"}, env={"NCCL_GRAPH_FILE": "/mounted/graph.xml"})
    assert alarms(reference, h100, golden=golden) == [
        {"memlockLimit": "unknown?", "ncclConfigs.NCCL_PROTO": "unknown?", "ncclConfigs.NCCL_GRAPH_FILE": "warn"}
    ]
    assert alarms(image(env={"NCCL_PROTO": "LL"}), h100, golden=golden)[0]["ncclConfigs.NCCL_PROTO"] == "drift"


def test_on_gke_the_nodes_plugin_must_load_in_the_image(image, tmp_path):
    glibc = {name: training_image.versioned("libc.so.6", name, tmp_path) for name in ("GLIBC_2.31", "GLIBC_2.34")}
    plugin = libraries.plugin(source="int use(void); int start(void) { return use(); }", needs=[glibc["GLIBC_2.34"]])
    root = roots.node_root(tmp_path / "gke", plugins={}, files={roots.PLUGIN: plugin})
    (node,) = configcheck.collect(Targets(via="local", host_root=root, workloads=False)).nodes

    def with_glibc(name):
        return image({f"{SYSTEM}/libc.so.6": glibc[name]}, env={"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"})

    assert alarms(with_glibc("GLIBC_2.34"), node) == [{}]
    (report,) = configcheck.diff(
        Targets(snapshot=Snapshot([node])), image=with_glibc("GLIBC_2.31"), rules_only=True
    ).nodes
    (cause,) = report.causes
    assert cause.fact == "rule.ncclPluginLoads" and "GLIBC_2.34" in cause.reason
    # A snapshot of 0.4.0 does not hold the node's files.
    older = replace(
        node, revision=4, facts={name: fact for name, fact in node.facts.items() if name != "mountableFiles"}
    )
    assert alarms(with_glibc("GLIBC_2.31"), older) == [{"rule.imageSeen": "unknown"}]


def test_with_no_nodes_it_reports_what_the_image_shows(image):
    explained = cli.configcheck("explain", "--image", image({VERBS: None}))
    assert "library: 2.27.3" in explained.out and "libibverbs.so.1 is not in the image" in " ".join(
        explained.out.split()
    )
    misspelt = image(env={"NCCL_SOCKET_IFNAM": "eth0"})
    checked = cli.configcheck("diff", "--image", misspelt, "--format=json")
    assert (checked.code, checked.statuses("rule.ncclSettingName")) == (0, {"warn"})
    assert configcheck.gate(image=misspelt).passed
    assert "with the image alone" in configcheck.gate(image=misspelt, only=["rule.gpuKernels"]).message
    with pytest.raises(configcheck.ConfigcheckError, match="name some"):
        configcheck.gate(image=misspelt, need=2)
    assert not configcheck.gate(image=image(env={"NCCL_NET": "gIB"})).passed


def test_an_image_with_no_gpu_software_is_no_evidence(tmp_path, h100):
    reference = oci.build(tmp_path / "empty", {"etc/os-release": "ID=alpine\n"})
    assert alarms(reference, h100)[0]["rule.imageSeen"] == "unknown?"
    assert cli.configcheck("diff", "--image", reference).code == 3


def test_nothing_of_the_image_runs_or_is_loaded(image, h100, tmp_path):
    trap = f"#!/bin/sh\necho ran >{tmp_path}/ran\n"
    variables = {
        "PATH": f"/tools:{tmp_path}",
        "X": f"'$(echo ran >{tmp_path}/ran)",
        "NCCL_A": f"`echo >{tmp_path}/ran`\nNCCL_B=1",
    }
    reference = image({"tools/awk": trap, "tools/python3": trap}, env=variables, Entrypoint=["/tools/awk"])
    explanation = configcheck.explain(Targets(snapshot=Snapshot([h100])), image=reference)
    assert not (tmp_path / "ran").exists() and "NCCL_B" not in json.dumps(explanation.to_dict())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--read-images"], "needs -f"),
        (["--image", "x", "--read-images"], "goes without --read-images"),
        (["--image", "oci:missing"], "oci:missing"),
        (["--image", "oci:missing", "--peers"], "name some"),
    ],
)
def test_bad_usage(words, said):
    result = cli.configcheck("diff", *words)
    assert result.code == 2 and said in result.err


def test_timeout_ends_the_wait_for_a_silent_registry():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reference = f"127.0.0.1:{silent.getsockname()[1]}/train"
        result = cli.configcheck("gate", "--image", reference, "--on-unknown=allow", "--timeout=0.3", timeout=45)
    assert result.code == 2 and "in time" in result.err
