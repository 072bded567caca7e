"""The files of each release open whole, and keep their verdicts.

v2/ was written by 0.2.0 (85b8506), v3/ by 0.3.0 (119a73e), and v4/ by 0.4.0 (5b4e95f).
"""

import json
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pytest

from configcheck import load_snapshot
from tests.rig import controller
from tests.rig.cli import configcheck

LEASES = "/apis/coordination.k8s.io/v1/namespaces/configcheck/leases"


@pytest.fixture(params=["v2", "v3", "v4"])
def release(request):
    return Path(__file__).with_name(request.param)


def read(path):
    return json.loads(path.read_text())


def statuses(report):
    """A later release may add findings, but only ones that are skipped or match."""
    found = defaultdict(set)
    for node in report["nodes"]:
        found[node["name"]] = node["verdict"]
        for finding in node["findings"]:
            found[node["name"], finding["workload"], finding["fact"]].add(finding["status"])
    return found


def assert_same_verdicts(report, path):
    now, then = statuses(report), statuses(read(path))
    assert {key: now.get(key) for key in then} == then
    assert [key for key in now.keys() - then.keys() if now[key] - {"skipped", "match"}] == []


def test_snapshot_keeps_every_fact(release):
    def facts(document):
        return {
            (node["name"], holder["name"], name): [fact.get(key) for key in ("status", "value", "source", "reason")]
            for node in document["nodes"]
            for holder in (node, *node["workloads"])
            for name, fact in holder["facts"].items()
        }

    assert (
        facts(load_snapshot(release / "snapshot.json").to_dict()).items()
        >= facts(read(release / "snapshot.json")).items()
    )


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["report-rules.json", "report-captured.json"])
def test_snapshot_keeps_its_verdicts(release, write, name, saved_again):
    report = release / name
    words = ["--rules-only"] if "rules" in name else ["--golden", release / "captured.yaml"]
    snapshot = write(load_snapshot(release / "snapshot.json").to_dict()) if saved_again else release / "snapshot.json"
    names = ",".join(node["name"] for node in read(report)["nodes"])
    assert_same_verdicts(configcheck("diff", "--from", snapshot, "--node", names, "--format=json", *words).json, report)


@pytest.fixture
def upgraded(release, cluster):
    """A cluster as the release's agents, audit and controller left it. Only the agents' heartbeats are new."""
    uids = {}
    for node in read(release / "nodes.json"):
        about = node["metadata"]
        added = cluster.add_node(
            about["name"], about["labels"], node["spec"], node["status"], cluster.folder, about["annotations"]
        )
        uids[about["uid"]] = added["metadata"]["uid"]
    cluster.add_workload("gpu-1", "trainer")
    text = (release / "configmaps.json").read_text()
    for old, new in uids.items():
        text = text.replace(old, new)
    for config_map in json.loads(text):
        if "snapshot.json" in config_map["data"]:
            config_map["metadata"]["annotations"]["configcheck/probed-at"] = datetime.now(UTC).isoformat()
        cluster.api("POST", controller.CONFIG_MAPS, config_map)
    for lease in read(release / "leases.json"):
        cluster.api("POST", LEASES, lease)
    return cluster


def test_agents_snapshots_stored_reports_and_history(release, upgraded, kube):
    by_agent = kube("diff", "--all", "--via=agent", "--golden", release / "golden.yaml")
    assert_same_verdicts(by_agent.json, release / "report-agents.json")
    for stored, name in [
        ("configcheck-report", "status-audit.json"),
        ("configcheck-controller", "status-controller.json"),
    ]:
        status = kube("status", "--report-name", stored).json
        assert_same_verdicts(status, release / name)
        then = read(release / name)
        assert status["firstSeen"] == then["firstSeen"]
        assert [key for key in ("silenced", "silences") if key in then and status[key] != then[key]] == []
    assert kube("history").json["changes"] == read(release / "history.json")["changes"]


def test_a_new_controller_takes_over_the_lease_the_taint_and_the_state(release, upgraded, kube):
    with controller.controller(upgraded, "--golden", release / "golden.yaml", "--taint", "--max-taint=1", "--grace=0"):
        controller.eventually(lambda: kube("status").verdicts, {"gpu-1": "pass", "gpu-2": "drift"})
        assert kube("status").json["firstSeen"] == read(release / "status-controller.json")["firstSeen"]
        assert [controller.taints(upgraded, name) for name in ("gpu-1", "gpu-2")] == [[], ["configcheck/drift"]]
        assert controller.labels(upgraded) == {"gpu-1": "pass", "gpu-2": "drift"}
