"""The checks of choices that need RDMA, on logs in NCCL's words."""

import pytest

from configcheck.trial.choices import judge_logs, load_golden
from configcheck.trial.verdict import Options, Report, Verdict, verdict_of

PORTS = "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.0.0.1<0>"
START = ["Bootstrap: Using eth0:10.0.0.1<0>", "NCCL version 2.26.2+cuda12.8"]
IB = [*START, PORTS, "Using network IB", "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA"]
TCP = [*START, "Failed to open libibverbs.so[.1]", "Using network Socket"]
ONE_PORT = [line.replace(" [1]mlx5_1:1/IB", "") for line in IB]
OTHER_NAMES = [line.replace("mlx5_1", "mlx5_4") for line in IB]
IB_OR_PLUGIN = """
facts: {ncclVersion: 2.26.2}
anyOf: [{name: ib, facts: {ncclTransport: IB}}, {name: efa, facts: {ofiNcclVersion: 1.14.2}}]
"""


def judged(logs, golden=None, status=0):
    reports = []
    for rank, lines in enumerate(logs):
        start = f"pod-{rank}:7:7 [0] "
        log = [start + line if "NCCL WARN" in line else f"{start}NCCL INFO {line}" for line in lines]
        reports.append(Report(rank, f"gpu-{rank}", log=log))
    verdict = judge_logs(Verdict(status, ["first"]), reports, golden and load_golden(str(golden)))
    return verdict.status, "\n".join(verdict.lines)


@pytest.mark.parametrize("logs", [[IB], [IB, IB, OTHER_NAMES], [IB, IB[:-1]]])
def test_healthy_ranks_add_nothing(logs):
    assert judged(logs) == (0, "first")


@pytest.mark.parametrize(
    ("logs", "golden", "status", "says"),
    [
        ([IB, IB, TCP], "", 1, "drift on rank 2 (gpu-2): ncclTransport is Socket"),
        ([IB, IB, ONE_PORT], "", 0, "warning on rank 2 (gpu-2): ncclAdapters is mlx5_0"),
        ([TCP, TCP], "", 0, "libibverbs"),
        ([TCP, TCP], "facts: {ncclTransport: IB}", 1, "drift on ranks 0-1 (gpu-0, gpu-1): ncclTransport is Socket"),
        ([TCP, TCP], "facts: {ncclTransport: {value: IB, severity: warn}}", 0, "ncclTransport is Socket"),
        ([IB, IB], "facts: {ncclTransport: IB, ncclVersion: 2.26.2, gpuCount: 8}", 0, "first\nnot checked: gpuCount;"),
        ([IB, IB], "facts: {ncclTransport: IB, gpuDirectRdma: peermem}", 0, "not checked on ranks 0-1"),
        ([TCP, TCP], "facts: {gpuDirectRdma: [peermem, dmabuf]}", 1, "gpuDirectRdma is disabled"),
        ([IB, IB], "facts: {ncclVersion: {value: 2.26.2, scope: node}}", 3, "asks it of the node"),
        ([IB, IB], "facts: {ncclTransport: IB, ncclVersion: {value: 1.0.0, scope: node}}", 0, "asks it of the node"),
        ([IB, IB[:2]], "facts: {ncclTransport: IB, ncclVersion: 2.26.2}", 3, "not checked on rank 1 (gpu-1)"),
        ([IB, IB[:2]], "facts: {ncclTransport: {value: IB, optional: true}, ncclVersion: 2.26.2}", 3, "not checked"),
        ([TCP, TCP], IB_OR_PLUGIN, 3, "not checked on ranks 0-1 (gpu-0, gpu-1): ofiNcclVersion"),
        ([IB, IB], IB_OR_PLUGIN, 0, "first"),
        ([IB, [IB[0], *IB[2:]]], "facts: {ncclVersion: 2.26.2}", 0, "not checked on rank 1 (gpu-1): ncclVersion"),
        ([IB, []], "facts: {ncclTransport: IB}", 3, "not checked on rank 1 (gpu-1)"),
        ([[], []], "facts: {ncclTransport: IB}", 3, "no log of NCCL's shows"),
    ],
)
def test_choices(write, logs, golden, status, says):
    found, text = judged(logs, golden and write(golden))
    assert (found, says in text) == (status, True), text


@pytest.mark.parametrize(("limit", "status"), [(None, 0), (4, 0), (4.1, 1)])
def test_the_bandwidth_is_that_of_the_last_rank_to_start(limit, status):
    reports = [Report(rank, "gpu", state="passed", seconds=time) for rank, time in enumerate([3, 0.1, 2, 1])]
    verdict = verdict_of(reports, 4, Options("nccl", 300, limit, False, ()))
    assert (verdict.status, "4.03 GB/s" in verdict.lines[0]) == (status, True)


def test_a_failed_trial_gets_the_logs_diagnosis():
    warning = "misc/ibvwrap.cc:213 NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory"
    status, text = judged([IB, [*IB, warning]], status=1)
    assert (status, text.startswith("first\ndiagnosis on rank 1 (gpu-1): "), "memlock" in text) == (1, True, True), text
