"""Logs that NVIDIA's libnccl wrote, in three releases."""

import pytest

from tests.rig.cli import configcheck
from tests.rig.job_logs import choices, explained, job, nodes_of, real
from tests.rig.nccl import logs
from tests.rig.nccl.sandbox import RELEASES

pytestmark = pytest.mark.usefixtures("namespaces")
every_release = pytest.mark.parametrize("release", RELEASES)


@every_release
def test_a_healthy_job_is_quiet_and_each_fact_has_its_line(write, release):
    text = job("healthy", "healthy", "healthy", release=release)
    path = write(text, "job.log")
    report = configcheck("diff", "--from", path, "--peers", "--format=json")
    statuses = {finding["status"] for node in report.json["nodes"] for finding in node["findings"]}
    assert (report.code, statuses) == (0, {"match", "skipped"})
    assert explained(path).opening.leads == []

    facts = configcheck("collect", "--from", path, "--format=json").node("gpu-2")["workloads"][0]["facts"]
    assert sorted(facts["ncclAdapters"]["value"].split(",")) == ["mlx5_0", "mlx5_1"]
    assert facts["ncclConfigs"]["value"] == {"NCCL_IB_HCA": "mlx5", "NCCL_SOCKET_IFNAME": "eth0"}
    assert facts["ncclPluginVersion"]["status"] == "absent"
    # The ranks here are not rank 0, which alone prints its release up to 2.21.
    assert facts.get("ncclVersion", {}).get("value") == (None if release == "2.18.1" else release)
    for name, value in (("ncclTransport", "IB"), ("ncclInterface", "eth0")):
        file, _, number = facts[name]["source"].rpartition(":")
        line = text.splitlines()[int(number) - 1]
        assert (facts[name]["value"], file, line.startswith("gpu-2:"), value in line) == (value, str(path), True, True)


@every_release
@pytest.mark.parametrize(
    ("setup", "cause", "fix"),
    [
        ("no libibverbs", "libibverbs could not be loaded", "apt-get install libibverbs1"),
        ("no device file", "no active RDMA port", "/dev/infiniband"),
        ("other provider", "has no provider that it can load", "ibverbs-providers"),
        ("other kernel driver", "mlx5 provider does not fit the node's kernel driver", "from its vendor"),
        ("plugin lacks a library", "the net plugin needs libgone.so.1", "LD_LIBRARY_PATH"),
        ("turned off", "NCCL_IB_DISABLE turns", "Unset NCCL_IB_DISABLE"),
        ("forced", "told to use: libibverbs could not be loaded", "NCCL_NET"),
        ("no interface", "found no network interface", "NCCL_SOCKET_IFNAME"),
    ],
)
def test_the_odd_host_is_named_first_with_the_cause_and_the_fix(write, release, setup, cause, fix):
    lead = explained(write(job("healthy", "healthy", setup, release=release))).opening.leads[0]
    assert (nodes_of(lead), cause in lead.text, fix in lead.fix) == (["gpu-3"], True, True), lead


@every_release
def test_a_plugin_is_named(write, release):
    seen = choices(write(real("plugin", release=release)))["gpu-1"]
    assert (seen["transport"], seen["plugin"]) == ("plugin", "Site")


@every_release
def test_when_every_rank_uses_tcp_it_says_so_and_fails_only_if_rdma_was_asked_for(write, release):
    path = write(job("no libibverbs", "no libibverbs", release=release))
    said = configcheck("explain", "--from", path).out
    assert said.startswith("Most likely wrong: NCCL uses TCP (Socket), because libibverbs could not be loaded")
    assert "Every rank uses TCP" in said
    report = configcheck("diff", "--from", path, "--peers", "--format=json")
    assert (report.code, report.statuses("rule.ncclLog")) == (0, {"warn"})
    asked = write(job("no device file", "no device file", release=release))
    assert configcheck("diff", "--from", asked, "--peers").code == 1


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_rank_that_waits_names_the_one_that_is_missing(write, release):
    path = write(real("waits", release=release))
    (lead,) = explained(path).opening.leads
    assert "rank 1 of 2" in lead.text and "rank 0 never finished starting" in lead.text
    assert configcheck("diff", "--from", path, "--rules-only").code == 3


@pytest.mark.parametrize("release", RELEASES[1:])
def test_a_refused_connection_follows_from_the_fault_of_the_rank_that_should_listen(write, release):
    refused = write(real("refused", "gpu-1", release))
    (alone,) = explained(refused).opening.leads
    assert "does not accept NCCL's connection. The other end is 10.0.0.5" in alone.text

    opening = explained(refused, write(real("no interface", "gpu-5", release))).opening
    assert (nodes_of(opening.leads[0]), list(map(nodes_of, opening.consequences))) == (["gpu-5"], [["gpu-1"]])


def test_a_warning_that_nccl_got_over_is_no_failure(write):
    """The stand-in adapter refuses the call with which NCCL tries DMA-BUF."""
    path = write(logs.written("2.27.7")["healthy"])
    report = configcheck("diff", "--from", path, "--rules-only", "--format=json")
    finding = report.finding("rule.ncclLog")
    assert (report.code, finding["status"], "ibv_alloc_pd" in finding["reason"]) == (0, "warn", True)


@pytest.mark.parametrize(
    ("release", "advice"), [("2.18.1", None), ("2.27.7", "run ncclras, or"), ("2.32.7", "NCCL_RUN_RAS_DIAGNOSTICS=1")]
)
def test_with_no_fault_it_says_what_it_ruled_out_and_offers_what_the_release_has(write, release, advice):
    opening = explained(write(job("healthy", "healthy", release=release))).opening
    assert any("fallback to TCP" in text for text in opening.ruled_out)
    assert not any("stuck" in text or "GPUDirect" in text for text in opening.ruled_out)  # These logs end before that.
    steps = " ".join(opening.next_steps)
    assert advice in steps if advice else "ncclras" not in steps


def test_a_host_with_an_adapter_less_is_the_lead(write):
    lead = explained(write(job("healthy", "one adapter", "healthy"))).opening.leads[0]
    assert nodes_of(lead) == ["gpu-2"]
