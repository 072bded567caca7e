"""Goldens, peers, the gate and snapshots on logs, alone and beside a probe of the same node."""

import json

import pytest

from configcheck import Targets, Unknown, Verdict, collect, diff
from tests.rig import cases, data_path
from tests.rig.cli import configcheck
from tests.rig.job_logs import choices, explained, info, job, real, started, warn

pytestmark = pytest.mark.usefixtures("namespaces")
CHANNEL = "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0"


@pytest.mark.parametrize(
    ("golden", "verdict"),
    [
        ("facts: {ncclVersion: 2.27.7, ncclTransport: IB, ncclInterface: eth0, cudaVersion: 12.8}", "pass"),
        ("facts: {gpuDirectRdma: [peermem, dmabuf]}\nncclConfigs: {NCCL_IB_HCA: mlx5}", "pass"),
        ("facts: {ncclVersion: 2.26.2}", "drift"),
        ("facts: {cudaVersion: '>=13'}", "drift"),
        ("ncclConfigs: {NCCL_IB_HCA: mlx5_1}", "drift"),
        ("facts: {ncclVersion: 2.27.7, gpuDriverVersion: 570.124.06}", "unknown"),
        ("facts: {ncclVersion: {equals: 2.27.7, scope: both}}", "unknown"),
        ("facts: {gpuDirectRdma: dmabuf}", "unknown"),
        ("ncclConfigs: {NCCL_PROTO: Simple}", "unknown"),
        ("ncclConfigs: {NCCL_PROTO: {absent: true}}", "unknown"),
    ],
)
def test_a_golden_is_held_to_what_the_log_says_and_the_rest_is_unknown(write, golden, verdict):
    text = real("healthy") + info("gpu-1", "cudaDriverVersion 12080") + info("gpu-1", f"{CHANNEL}/GDRDMA")
    assert diff(Targets(snapshot=write(text)), golden=write(golden)).verdict.value == verdict


def on_three(lines):
    return started(3) + "".join(info(f"gpu-{number}", text) for number, text in enumerate(lines, 1) if text)


@pytest.mark.parametrize(
    ("lines", "third"),
    [
        ([f"NCCL_IB_TIMEOUT set by environment to {n}." for n in (22, 22, 18)], "drift"),
        ([f"cudaDriverVersion {n}" for n in (12080, 12080, 12040)], "drift"),
        ([f"{CHANNEL}/GDRDMA", f"{CHANNEL}/GDRDMA", CHANNEL], "drift"),
        ([f"NET/OFI Initializing aws-ofi-nccl {v}" for v in ("1.14.0", "1.14.0", "1.13.2-aws")], "drift"),
        (["NCCL_IB_TIMEOUT set by environment to 22."] * 2, "unknown"),
        ([f"{CHANNEL}/GDRDMA"] * 2, "pass"),
        (
            [f"NET/IB : Using [0]{name}:1/RoCE [RO]; OOB eth0:10.0.0.1<0>" for name in ("mlx5_0", "mlx5_0", "roce4")],
            "pass",
        ),
    ],
)
def test_peers_find_the_odd_host_and_take_no_missing_line_for_a_difference(write, lines, third):
    report = diff(Targets(snapshot=write(on_three(lines))), peers=True)
    assert [node.verdict.value for node in report.nodes] == ["pass", "pass", third]
    assert not any("a log does not show" in (cause.expected or "") for cause in report.nodes[2].causes)


def test_a_host_whose_log_ends_before_its_network_does_not_pass(write):
    path = write(started(2) + info("gpu-3", "NCCL version 2.27.7+cuda12.9"))
    for way in ("peers", "rules_only"):
        assert [node.verdict.value for node in diff(Targets(snapshot=path), **{way: True}).nodes][2] == "unknown"


def test_the_gate_keeps_a_job_off_the_host_that_fell_back(write):
    words = [
        "--from",
        write(job("healthy", "healthy", "no libibverbs")),
        "--golden",
        write("facts: {ncclTransport: IB}"),
    ]
    assert (configcheck("gate", *words).code, configcheck("gate", *words, "--node=gpu-[1-2]").code) == (1, 0)


def test_a_snapshot_of_logs_gives_the_same_answers(write, tmp_path):
    log = write(
        job("healthy", "one adapter", "no libibverbs") + warn("gpu-1", "Net : Connection closed by remote peer")
    )
    log = [log, write("nothing of NCCL's"), write(warn("gpu-2", "torn before :9 [0] NCCL INFO this"))]
    snapshot = write(collect(Targets(snapshot=log)).to_dict())
    assert explained(snapshot) == explained(*log)
    assert diff(Targets(snapshot=snapshot), peers=True) == diff(Targets(snapshot=log), peers=True)
    assert collect(Targets(snapshot=snapshot)).to_dict() == json.loads(snapshot.read_text())


def test_one_run_can_be_compared_with_another_and_captured(write, tmp_path):
    good, bad = write(job("healthy", "healthy")), write(job("no libibverbs", "no libibverbs"))
    assert [configcheck("diff", "--from", now, "--against", good).code for now in (good, bad)] == [0, 1]
    result = configcheck("golden", "capture", "--from", good, "-o", golden := tmp_path / "golden.yaml")
    assert result.code == 0, result.said
    assert [configcheck("diff", "--from", now, "--golden", golden).code for now in (good, bad)] == [0, 1]


def test_a_hidden_record_never_passes_and_a_logs_fault_never_marks_the_node(write):
    snapshot = collect(Targets(snapshot=write(real("forced"))))
    report = diff(Targets(snapshot=snapshot), rules_only=True)
    assert report.verdict is Verdict.DRIFT and not any(each.status == "drift" for each in report.nodes[0].own.findings)
    snapshot.nodes[0].workloads[0].facts["seen-log"] = Unknown("hidden")
    assert diff(Targets(snapshot=snapshot), rules_only=True).verdict is Verdict.UNKNOWN


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Snapshots of gpu-1.example: as a healthy node, and with no RDMA devices in its workload."""
    healthy = cases.resolved(data_path.IB) | {"env": {"NCCL_IB_HCA": "mlx5"}}
    nodes = {}
    for name, case in (("IB", healthy), ("Socket", cases.merged(healthy, {"node": data_path.NO_DEVICES}))):
        node = cases.command_on_node(case, tmp_path_factory.mktemp("node"))("collect").node()
        nodes[name] = {"nodes": [node | {"name": "gpu-1.example"}]}
    return nodes


def as_probed(setup):
    return real(setup).replace("2.27.7", "2.26.2").replace("NCCL_SOCKET_IFNAME", "nothing")


def test_a_log_that_agrees_with_the_probe_changes_nothing(write, probed):
    both = [write(probed["IB"]), write(as_probed("healthy"))]
    (group,) = (explanation := explained(*both)).groups
    assert group.workloads[0][:2] == ("gpu-1.example", "local")
    assert "the log agrees" in group.choices["transport"].reason
    assert (explanation.opening.leads, [note for note in explanation.opening.notes if note.fix]) == ([], [])


@pytest.mark.parametrize(
    ("predicted", "setup", "did"), [("IB", "no device file", "Socket"), ("Socket", "healthy", "IB")]
)
def test_what_nccl_did_outranks_what_we_predicted_and_it_says_so(write, probed, predicted, setup, did):
    both = [write(probed[predicted]), write(as_probed(setup))]
    golden = write(f"facts: {{ncclTransport: {did}}}")
    assert diff(Targets(snapshot=both[0]), golden=golden).verdict is Verdict.DRIFT
    for given in (both, [write(collect(Targets(snapshot=both)).to_dict())]):
        surprise = f"the log shows ncclTransport {did}, but we predicted {predicted}"
        report = diff(Targets(snapshot=given), golden=golden)
        assert report.verdict is Verdict.PASS
        assert [each.status for each in report.nodes[0].findings if each.reason == surprise] == ["warn"]
        assert choices(*given)["gpu-1.example"]["transport"] == did
        assert [note.text for note in explained(*given).opening.notes if note.fix] == [surprise]


def test_a_setting_made_inside_the_program_is_named_also_beside_an_older_snapshot(write, probed):
    older = {"nodes": [probed["IB"]["nodes"][0] | {"revision": 4}]}
    both = [write(older), write(as_probed("healthy") + info("gpu-1", "NCCL_P2P_DISABLE set by environment to 1"))]
    report = diff(Targets(snapshot=both), golden=write("ncclConfigs: {NCCL_P2P_DISABLE: {absent: true}}"))
    reasons = [each.reason for each in report.nodes[0].findings if each.fact == "rule.ncclLog"]
    assert (report.verdict, reasons) == (Verdict.DRIFT, ["the log shows NCCL_P2P_DISABLE 1, but we predicted it unset"])
