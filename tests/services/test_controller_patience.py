"""What is not seen yet decides no mark, in the controller and in the audit."""

import time
from dataclasses import dataclass

import pytest

from configcheck.parsers.base import Scope
from configcheck.parsers.registry import parsers_in, stable_facts
from configcheck.text.times import time_text
from tests.rig import controller as rig
from tests.rig import hardware, snapshots
from tests.rig.controller import (
    GOLDEN,
    UNVERIFIED,
    WRONG,
    add_node,
    await_verdicts,
    condition,
    controller,
    eventually,
    labels,
    taints,
)

DRIFT = "configcheck/drift"
NO_DRIVER = {"gpuDriverVersion": None}
# An audit asks an agent for all that its release reads.
THE_REST = {p.name: None for p in parsers_in(Scope.NODE, stable_facts()) if p.since == 1 and not p.node_info}


def publish(cluster, name, **values):
    rig.publish(cluster, name, **THE_REST | snapshots.HEALTHY | values)


def join(cluster, name, labels=None, taints=(), **values):
    publish(cluster, name, node=add_node(cluster, name, labels, taints), **values)


@dataclass
class Marker:
    """The controller or the audit. `settle` lets it see all that was done so far."""

    cluster: object
    audit: object

    def settle(self, **expected):
        if self.audit:
            self.audit()
        else:  # The controller takes changes in order, so it has seen the rest once it has marked a later node.
            name = f"later-{time.monotonic_ns()}"
            add_node(self.cluster, name, {"node.kubernetes.io/instance-type": name, "configcheck/verdict": "drift"})
            publish(self.cluster, name, text="{")
            eventually(lambda: "JSON" in condition(self.cluster, name).get("message", ""), True)
            self.cluster.api("DELETE", f"/api/v1/nodes/{name}")
        eventually(
            lambda: {name: condition(self.cluster, name).get("status") for name in expected},
            expected,
            0 if self.audit else 60,
        )


@pytest.fixture(params=["controller", "audit"])
def marker(request, cluster, kube):
    def start(*words):
        if request.param == "controller":
            running = controller(cluster, *words)
            running.__enter__()
            request.addfinalizer(lambda: running.__exit__(None, None, None))
            return Marker(cluster, None)

        def audit():
            result = kube("audit", "--all", "--via=agent", "--no-workloads", "--namespace=configcheck", *words)
            assert result.code == 0, result.err

        return Marker(cluster, audit)

    return start


def tainted(cluster):
    return [name for name in labels(cluster) if DRIFT in taints(cluster, name)]


def set_status(cluster, name, boot, ready="True", since=None):
    state = {"type": "Ready", "status": ready} | ({"lastTransitionTime": time_text(since)} if since else {})
    others = [each for each in cluster.node(name)["status"]["conditions"] if each["type"] != "Ready"]
    status = {"nodeInfo": {"bootID": boot}, "conditions": [state, *others]}
    cluster.api("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})


def booted_long_ago(cluster, name):
    """A Node's age cannot be set, so the record says it."""
    record = '{"causes":[],"controller":"","at":[1,1],"written":1,"boot":["boot-1",1]}'
    publish(cluster, name, node=add_node(cluster, name, annotations={"configcheck/causes": record}))


def test_grace_counts_from_a_reboot_but_not_from_a_moment_of_not_ready(cluster, marker, write):
    for name in ("rebooted", "flapped", "rebooted-early"):
        booted_long_ago(cluster, name)
    set_status(cluster, "rebooted-early", "boot-2", since=time.time() - 1000)
    marking = marker("--golden", write(GOLDEN), "--taint", "--max-taint=3")
    marking.settle(rebooted="False", flapped="False")
    set_status(cluster, "rebooted", "boot-2")
    set_status(cluster, "flapped", "boot-1", since=time.time())
    for name in ("rebooted", "flapped", "rebooted-early"):
        publish(cluster, name, **NO_DRIVER)
    marking.settle(rebooted="Unknown", flapped="True", **{"rebooted-early": "True"})
    eventually(lambda: "not installed yet" in condition(cluster, "rebooted")["message"], True)
    eventually(lambda: tainted(cluster), ["flapped", "rebooted-early"])


def test_a_new_check_withdraws_no_pass_before_the_agent_has_read_it(cluster, kube, marker, write):
    def publish_keys(name, age=0, **keys):
        publish(cluster, name, age=age, sysctl={"vm.swappiness": "0"} | keys)

    for name in ("met", "broken", "never"):
        add_node(cluster, name)
        publish_keys(name, age=1000 if name == "never" else 0)
    join(cluster, "lacks-the-fact")
    join(cluster, "failed", sysctl="?hung")
    golden = write(GOLDEN)
    marking = marker("--golden", golden, "--max-age=300")
    marking.settle(met="False", broken="False", failed="False")
    publish_keys("never", age=290)  # The golden must change in the 10 s that it has left.
    marking.settle()
    golden.write_text("facts: {gpuDriverVersion: 570.124.06, sysctl.kernel.pid_max: 99}")
    marking.settle(failed="Unknown", met="False", broken="False", **{"lacks-the-fact": "False"})
    # The pass's end counts from the snapshot in force when it is written, and a node rests between two writes.
    eventually(lambda: "passEnds" in cluster.node("never")["metadata"]["annotations"]["configcheck/causes"], True)
    publish_keys("never")  # Its agent works, but has another golden.
    add_node(cluster, "new", {"configcheck/verdict": "pass"}, [UNVERIFIED])
    publish_keys("new")
    marking.settle(new="Unknown", met="False", broken="False")
    assert taints(cluster, "new") == [UNVERIFIED["key"]]
    eventually(lambda: kube("status", "--node=met", "--exit-code").code, 0)
    publish_keys("met", **{"kernel.pid_max": "99"})
    publish_keys("broken", **{"kernel.pid_max": "7"})
    marking.settle(met="False", broken="True")
    eventually(lambda: marking.settle() or condition(cluster, "never")["status"], "Unknown", 30)
    assert "met" not in [event["involvedObject"]["name"] for event in cluster.items("/api/v1/events")]


@pytest.fixture
def agent(cluster, kube):
    """Runs a node's real agent once."""

    def run(name, golden):
        words = ["--node", name, "--host-root", cluster.kubelet.node_roots[name], "--namespace=configcheck"]
        result = kube("agent", *words, "--once", "--golden", golden)
        assert result.code == 0, result.err

    return run


MET_ALREADY = """
facts:
  gpuDriverVersion: 570.124.06
  gpuCount: 8
  mtu.eth1: 1500
  sysctl.vm.odd_knob: {absent: true}
  file./sys/kernel/mm/ksm/run: 0
  bootParameter.odd: {absent: true}
  kernelModules: {contains: odd}
ncclConfigs: {FI_ODD_MODE: {absent: true}}
anyOf: [{facts: {gpuCount: 4}}, {facts: {sysctl.vm.other_knob: {absent: true}}}]
"""


def test_adding_checks_that_are_met_already_withdraws_no_pass(cluster, agent, marker, write):
    def awaits_the_agent():
        marking.settle(a="False")
        return "passEnds" in cluster.node("a")["metadata"]["annotations"]["configcheck/causes"]

    files = {"sys/class/net/eth1/mtu": 1500, "sys/kernel/mm/ksm/run": 0, "proc/modules": "odd 1 0 - Live 0x0"}
    cluster.add_node("a", **hardware.files(files | {"proc/cmdline": "quiet"}))
    agent("a", golden := write(GOLDEN))
    marking = marker("--golden", golden, "--taint")
    marking.settle(a="False")
    before = condition(cluster, "a"), labels(cluster)
    write(MET_ALREADY, "next.txt").replace(golden)
    eventually(awaits_the_agent, True)
    agent("a", golden)
    eventually(awaits_the_agent, False)
    assert (condition(cluster, "a"), labels(cluster)) == before  # With the time of its last change.


def devices(*numbers, **last):
    """Adapters and their interfaces. `last` describes the faults of number 2."""
    mtu = last.pop("mtu", 9000)
    return hardware.together(
        hardware.files({"sys/module/ib_core/parameters/netns_mode": "N"}),
        *(hardware.adapter(f"mlx5_{number}", **last if number == 2 else {}) for number in numbers),
        *(hardware.interface(f"eth{number}", mtu if number == 2 else 9000) for number in numbers),
    )


def test_a_pod_that_takes_the_faulty_device_lifts_no_mark(cluster, agent, marker, write):
    faults = {
        "firmware": {"firmware": "27.1"},
        "port": {"state": "1: DOWN"},
        "rule": {"width": 8},
        "mtu": {"mtu": 1500},
    }
    golden = write("facts: {nicFirmware: 28.39.3560, rdmaPortsActive: 3, mtu.eth2: 9000}\nrules: {devicesAlike: fail}")
    for name, fault in faults.items():
        cluster.add_node(name, **devices(0, 1, 2, **fault))
        agent(name, golden)
    marking = marker("--golden", golden, "--taint", "--max-taint=100%")
    marking.settle(**dict.fromkeys(faults, "True"))
    for in_view, status in (((0, 1), "True"), ((0, 1, 2), "False")):
        for name in faults:
            cluster.set_root(name, **devices(*in_view))
            agent(name, golden)
        marking.settle(**dict.fromkeys(faults, status))
        eventually(lambda: tainted(cluster), sorted(faults) if status == "True" else [])


def test_hidden_nodes_neither_free_the_drifted_nor_blame_the_healthy(cluster, marker):
    late = [f"late-{number}" for number in range(7)]
    for name in ("good", *late):
        join(cluster, name)
    for name in ("bad-1", "bad-2"):
        join(cluster, name, **WRONG)
    marking = marker("--peers", "--taint", "--max-taint=100%", "--max-age=300")
    marking.settle(good="False")
    eventually(lambda: tainted(cluster), ["bad-1", "bad-2"])
    for name in late[:3]:
        publish(cluster, name, age=400)
    for name in late[3:5]:
        set_status(cluster, name, "boot-1", ready="False")
    for name in late[5:]:
        cluster.api("DELETE", f"/api/v1/namespaces/configcheck/configmaps/configcheck-node.{name}")
    marking.settle(good="Unknown", **{"bad-1": "True", "bad-2": "True"}, **dict.fromkeys(late, "Unknown"))
    assert tainted(cluster) == ["bad-1", "bad-2"]


def test_hidden_drift_still_counts_for_the_limit_on_taints(cluster, marker, write):
    for name in "abc":
        join(cluster, name, **WRONG)
    marking = marker("--golden", write(GOLDEN), "--taint", "--max-taint=1")
    marking.settle(a="True", b="True", c="True")
    for name in "ab":
        publish(cluster, name, age=4000)
    marking.settle(a="True", b="True", c="True")
    assert tainted(cluster) == []


def test_a_kernel_patch_gives_its_taint_to_a_lost_gpu(cluster, marker, write):
    join(cluster, "patched", kernelVersion="6.8.1")
    join(cluster, "broken", kernelVersion="6.8.0")
    marking = marker("--golden", write("facts: {kernelVersion: 6.8.0, gpuCount: 8}"), "--taint", "--max-taint=1")
    marking.settle(patched="True", broken="False")
    eventually(lambda: tainted(cluster), ["patched"])
    publish(cluster, "broken", kernelVersion="6.8.0", gpuCount=7)
    marking.settle(patched="True", broken="True")
    eventually(lambda: tainted(cluster), ["broken"])


def test_a_node_that_karpenter_waits_for_keeps_fitting_its_pods(cluster, kube, write):
    """Karpenter drops only startup taints from its picture of such a node, and takes the labels as they are."""
    template = {"karpenter.sh/nodepool": "gpus", "configcheck/verdict": "pass"}
    words = ["--golden", write(GOLDEN), "--taint", "--max-taint=100%"]
    add_node(cluster, "silent", template, [UNVERIFIED])
    join(cluster, "drifted", template, [UNVERIFIED], **WRONG)
    join(cluster, "unheld", template, **WRONG)
    join(cluster, "old", template | {"karpenter.sh/initialized": "true"}, [UNVERIFIED], **WRONG)
    with controller(cluster, *words):
        await_verdicts(cluster, unheld="drift", old="drift")
        eventually(lambda: [condition(cluster, n).get("status") for n in ("silent", "drifted")], ["Unknown", "True"])
        stored = write(snapshots.snapshot(snapshots.node("drifted", **WRONG)))
        assert kube("audit", "--from", stored, "--namespace=configcheck", *words).code == 0
        for name in ("silent", "drifted"):
            assert (labels(cluster)[name], taints(cluster, name)) == ("pass", [UNVERIFIED["key"]])
        publish(cluster, "silent")
        eventually(lambda: taints(cluster, "silent"), [])


def test_an_audit_marks_a_new_karpenter_node_that_no_startup_taint_holds(cluster, kube, write):
    """A node whose driver is broken offers no GPU, so Karpenter never calls it initialized."""
    template = {"karpenter.sh/nodepool": "gpus", "configcheck/verdict": "pass"}
    join(cluster, "held", template, [UNVERIFIED], **WRONG)
    join(cluster, "unheld", template, **WRONG)
    words = ["--all", "--via=agent", "--namespace=configcheck", "--golden", write(GOLDEN), "--taint", "--max-taint=2"]
    assert "configcheck: taint unheld\n" in kube("audit", *words).err
    assert (labels(cluster), tainted(cluster)) == ({"held": "pass", "unheld": "drift"}, ["unheld"])
