"""Which fault is the first. These need GPUs or a fabric, so their lines follow the formats of NCCL's source."""

import pytest

from configcheck import Snapshot, Targets, diff, explain
from configcheck.logs.joining import with_logs
from configcheck.logs.messages import Role, all_messages
from configcheck.logs.reader import LogReader
from configcheck.model.snapshot import NodeSnapshot, Note, WorkloadSnapshot
from tests.rig.cli import configcheck
from tests.rig.job_logs import explained, info, nodes_of, started, step, warn

CLOSED = "socketProgress: Connection closed by remote peer 10.0.0.{}<4242>"
SHM = "Error: failed to extend /dev/shm/nccl-Xk2p1a to 9637892 bytes, error: No space left on device (28)"
SMALL_SHM = "/dev/shm is too small, or cannot be written"
RETRY = info("gpu-1", "Call to connect returned Connection timed out, retrying")
PINNING = "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
TIMED_OUT = "[rank1]:[E ProcessGroupNCCL.cpp:607] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL()\n"


def verdicts(path):
    return {node.name: node.verdict.value for node in diff(Targets(snapshot=path), rules_only=True).nodes}


def test_the_first_fault_leads_though_it_is_printed_last_and_only_its_host_fails(write):
    after = warn("gpu-3", "[Proxy Service 2] Failed to execute operation Connect from rank 2, retcode 2")
    lost = warn("gpu-1", CLOSED.format(3)) + warn("gpu-2", CLOSED.format(1))
    path = write(started(3) + lost + warn("gpu-3", SHM) + after)
    opening = explained(path).opening
    assert [(nodes_of(lead), lead.quote) for lead in opening.leads] == [(["gpu-3"], SHM)]
    assert list(map(nodes_of, opening.consequences)) == [["gpu-1", "gpu-2"]]
    assert verdicts(path) == {"gpu-1": "pass", "gpu-2": "pass", "gpu-3": "drift"}


def test_with_no_cause_in_any_log_the_silent_end_is_named(write):
    path = write(started(3) + warn("gpu-1", CLOSED.format(3)) + warn("gpu-2", CLOSED.format(1)))
    (lead,) = explained(path).opening.leads
    assert lead.text == "another rank closed its connection. The other end is gpu-3"
    assert verdicts(path)["gpu-1"] == "drift"


def test_of_two_causes_the_earlier_by_the_clock_leads(write):
    late, early = warn("gpu-1", SHM, time="2026-03-01 10:00:09"), warn("gpu-2", PINNING, time="2026-03-01 10:00:01")
    assert [lead.quote for lead in explained(write(started(2) + late + early)).opening.leads] == [PINNING, SHM]


def test_a_warning_that_is_not_known_is_shown_as_it_is_and_leads_lost_connections(write):
    odd = warn("gpu-2", "The frobnicator of rank 1 is 17 degrees off")
    path = write(started(2) + odd)
    (finding,) = [f for node in diff(Targets(snapshot=path), rules_only=True).nodes for f in node.findings if f.hint]
    assert (finding.status, "The frobnicator of rank 1 is 17 degrees off" in finding.reason) == ("warn", True)
    assert "frobnicator" in explained(write(started(2) + warn("gpu-1", CLOSED.format(2)) + odd)).opening.leads[0].quote


def test_a_local_interface_leads_the_connections_that_it_breaks(write):
    text = started(2).replace("eth0:10.0.0.2", "docker0:172.17.0.1")
    refused = warn("gpu-1", "socketStartConnect: Connect to 172.17.0.1<4242> failed : Software caused connection abort")
    lead = explained(write(text + refused)).opening.leads[0]
    assert (nodes_of(lead), "docker0" in lead.text, "NCCL_SOCKET_IFNAME" in lead.fix) == (["gpu-2"], True, True)


def test_what_healthy_runs_print_is_quiet(write):
    harmless = [text for row in all_messages() if row.role is Role.HARMLESS and not row.place for text in row.examples]
    text = started(2) + "".join(warn("gpu-1", each) for each in harmless)
    text += warn("gpu-1", "Call to bind failed: Address already in use").replace("misc/socket", "ras/client_support")
    text += info("gpu-1", "dlvsym failed on mlx5dv_reg_dmabuf_mr - undefined symbol version MLX5_1.25")
    text += info("gpu-1", CLOSED.format(2)) + "libibverbs: Warning: couldn't load driver 'libmlx4-rdmav34.so'\n"
    text += warn("gpu-2", CLOSED.format(1)) + info(
        "gpu-2", "comm 0x55d0 rank 1 nranks 2 cudaDev 0 busId 1b000 - Destroy COMPLETE"
    )
    assert explained(write(text)).opening.leads == []


def test_tcp_on_one_node_is_harmless(write):
    path = write(started(1, "Socket") + info("gpu-1", "comm 0x55d0 rank 0 nRanks 8 nNodes 1 localRanks 8 localRank 0"))
    opening = explained(path).opening
    assert (opening.leads, "does no harm" in opening.notes[0].text) == ([], True)


def test_one_hosts_log_can_show_that_its_job_spans_nodes_on_tcp(write):
    path = write(started(1, "Socket") + info("gpu-1", "comm 0x55d0 rank 0 nRanks 16 nNodes 2 localRanks 8 localRank 0"))
    assert explained(path).opening.leads[0].text == "NCCL uses TCP (Socket)"


def test_a_rank_that_never_finished_starting_is_named_unless_ray_dropped_lines(write):
    text = started(4).replace(step("gpu-3", 2, 4, "COMPLETE"), "")
    (lead,) = explained(write(text)).opening.leads
    assert (nodes_of(lead), lead.text.startswith("rank 2 of 4 never finished starting")) == (["gpu-3"], True)
    assert verdicts(write(text)) == {"gpu-1": "pass", "gpu-2": "pass", "gpu-3": "unknown", "gpu-4": "pass"}
    dropped = text.replace("COMPLETE\n", "COMPLETE [repeated 3x across cluster]\n", 1)
    assert explained(write(dropped)).opening.leads == []


def test_the_host_that_never_joined_comes_before_those_that_wait_for_it(write):
    text = "".join(line for line in started(3).splitlines(True) if "COMPLETE" not in line and "rank 2" not in line)
    first, second = explained(write(text)).opening.leads
    assert (nodes_of(first), nodes_of(second)) == (["gpu-3"], ["gpu-1", "gpu-2"])
    assert "rank 2 of 3" in second.text and "ranks 0-1 never finished" in second.text


@pytest.mark.parametrize(("is_cause", "first"), [(True, "it ran out of memory"), (False, "/dev/shm is too small")])
def test_a_launchers_log_reaches_each_pod_and_notes_take_their_place(is_cause, first):
    pods = {"node-a": "ml/gpu-1/main", "node-b": "ml/gpu-2-x7k2p/main", "node-c": "ml/launcher/main"}
    nodes = [NodeSnapshot(node, workloads=[WorkloadSnapshot(pod, job="ml/job")]) for node, pod in pods.items()]
    logs = LogReader()
    logs.read([(started(2) + warn("gpu-2", SHM)).encode()], "launcher", "node-c", pods["node-c"])
    note = Note("it ran out of memory", is_fault=True, is_cause=is_cause)
    leads = explain(Targets(snapshot=with_logs(Snapshot(nodes, notes=[note]), logs))).opening.leads
    assert leads[0].text.startswith(first)
    assert [place[:2] for lead in leads for place in lead.where] == [("node-b", pods["node-b"])]


def test_the_output_of_a_trial_that_failed_before_nccl_started(write):
    line = 'failed at step "GPU" on rank 3 (gpu-2): RuntimeError: Found no NVIDIA driver'
    path = write(f"0: configcheck trial: {line}\n1: configcheck trial: {line}\n")
    result = configcheck("explain", "--from", path)
    assert (result.code, result.out) == (0, f"Most likely wrong: the trial {line}\n")
    assert configcheck("diff", "--from", path, "--rules-only").code == 3


@pytest.mark.parametrize(
    ("lines", "leads"),
    [
        ([info("gpu-1", "group.cc:64 -> 2 [Async thread]")], ["a call to NCCL failed, and NCCL printed no warning"]),
        ([info("gpu-1", "misc/socket.cc:47 -> 3")], []),
        ([RETRY], ["NCCL cannot reach another rank over TCP, and keeps trying"]),
        ([RETRY, warn("gpu-1", "Connect to f")], ["NCCL cannot reach another rank over TCP, and keeps trying"]),
        ([RETRY, step("gpu-1", 0, 2, "COMPLETE")], []),
        ([warn("gpu-1", "Call to open failed: No such file"), warn("gpu-1", SHM)], [SMALL_SHM]),
        ([warn("gpu-1", "[Service thread] Error encountered progressing"), warn("gpu-2", SHM)], [SMALL_SHM]),
    ],
)
def test_a_weak_sign_leads_only_where_there_is_no_better_one(write, lines, leads):
    assert [lead.text for lead in explained(write(started(2) + "".join(lines))).opening.leads] == leads


def test_two_hosts_that_differ_are_a_lead_though_a_third_does_not_say(write):
    text = started(3) + info("gpu-1", "cudaDriverVersion 12080") + info("gpu-2", "cudaDriverVersion 12040")
    (lead,) = explained(write(text)).opening.leads
    assert lead.text == "the ranks differ in cudaVersion: 12.8 on gpu-1; 12.4 on gpu-2"


@pytest.mark.parametrize(
    "failure",
    [
        'failed at step "rendezvous": ranks 1-2 never arrived',
        "failed on rank 0 (gpu-1): no log of NCCL's shows the transport",
        "failed: the all-reduces work, but NCCL did not choose what it should",
    ],
)
def test_a_failed_trial_is_the_lead_and_is_of_an_earlier_run_once_another_has_passed(write, failure):
    failed, passed = f"configcheck trial: {failure}\n", "configcheck trial: passed: ranks 0-1 (gpu-1, gpu-2), by nccl\n"

    def leads(text):
        return [lead.text for lead in explained(write(text)).opening.leads]

    assert leads(failed) == leads(started(2) + failed) == leads(failed + passed + failed) == [f"the trial {failure}"]
    assert leads(failed + passed + started(2)) == [f"in an earlier run, the trial {failure}"]
    assert leads(passed + started(2)) == []


def test_a_start_that_ends_in_the_next_file_of_a_rotated_log_has_finished(write):
    lines = started(2).splitlines(keepends=True)
    for cut in range(1, len(lines)):
        assert explained(write("".join(lines[:cut])), write("".join(lines[cut:]))).opening.leads == []
    stuck = write("".join(lines[:-1]))
    (lead,) = explained(stuck, write(step("gpu-2", 1, 2, "COMPLETE", identity="0x77"))).opening.leads
    assert (nodes_of(lead), "never finished" in lead.text) == (["gpu-2"], True)


def test_pytorchs_timeout_is_a_lead_that_blames_no_host(write):
    ended = info("gpu-2", "comm 0x55d0 rank 1 nranks 2 cudaDev 0 busId 1b000 - Destroy COMPLETE")
    for files in [started(2) + TIMED_OUT], [started(2) + ended + TIMED_OUT], [started(2), TIMED_OUT]:
        paths = list(map(write, files))
        (lead,) = explained(*paths).opening.leads
        assert (nodes_of(lead), lead.text.startswith("PyTorch gave up waiting")) == (["gpu-1", "gpu-2"], True)
        assert verdicts(paths) == {"gpu-1": "pass", "gpu-2": "pass"}


@pytest.mark.parametrize("fault", [SHM, CLOSED.format(1)])
def test_pytorchs_timeout_gives_way_to_a_fault_that_nccl_names(write, fault):
    (lead,) = explained(write(started(2) + TIMED_OUT + warn("gpu-2", fault))).opening.leads
    assert (nodes_of(lead), lead.quote) == (["gpu-2"], fault)


def test_pytorchs_timeout_is_of_the_run_that_printed_it(write):
    def are_earlier(text):
        return {"earlier run" in lead.text for lead in explained(write(text)).opening.leads}

    again = started(2).replace("busId 1b000", "busId 1c000")
    assert are_earlier(started(2) + TIMED_OUT + again) == {True}
    assert False in are_earlier(started(2) + TIMED_OUT + again + TIMED_OUT)
