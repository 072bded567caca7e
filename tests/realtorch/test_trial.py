"""The trial with the real PyTorch on Python 3.9. Each node is a network namespace of the test's."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig import cli, slurm, tools
from tests.rig.cli import configcheck

pytestmark = pytest.mark.usefixtures("namespaces")

NETWORK = """
mount -t tmpfs run /run
printf '127.0.0.1 localhost\n10.0.0.10 node0\n10.0.0.11 node1\n10.0.0.12 node2\n' >hosts
echo 'hosts: files' >nsswitch.conf
for name in hosts nsswitch.conf; do mount --bind $name /etc/$name; done
ip link add switch up type bridge
for node in 0 1 2; do
  ip netns add node$node
  ip link add port$node up mtu 9000 master switch type veth peer name eth0 mtu 9000 gso_max_segs 1 netns node$node
  ip -n node$node address add 10.0.0.1$node/24 dev eth0
  for name in lo eth0; do ip -n node$node link set $name up; done
done
on() {
  (set +e; ip netns exec node$1 unshare -u sh -c "hostname node$1; $2" >out.$1 2>err.$1; echo $? >code.$1) &
}
"""
JOB = """
import gc, os
gc.disable()  # PyTorch then loads sooner.
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
print("the job has", int(total), "ranks", flush=True)
dist.barrier()
os._exit(0)  # PyTorch's teardown can hang on a busy machine.
"""
GLOO = "configcheck trial --backend gloo"


@pytest.fixture
def env(tmp_path, write):
    write(JOB, "job.py")
    write("print('started')", "started.py")
    write(configcheck("trial", "--script").out, "trial.py")
    faulty = Path(__file__).with_name("faulty_python.py")
    write(f'#!/bin/sh\nexec {tools.small_torch()}/python {faulty} "$@"\n', "faulty/python").chmod(0o755)
    return cli.environment({"PATH": f"{tools.small_torch()}:{Path(cli.PROGRAM).parent}:{cli.ENV['PATH']}"})


@pytest.fixture
def nodes(tmp_path, env):
    """Runs one command on each node, and gives their results. No process may be left."""

    def run(*commands, setup=""):
        tools.program("ip")
        starts = "\n".join(f"on {node} {shlex.quote(command)}" for node, command in enumerate(commands))
        script = f"{NETWORK}{setup}\n{starts}\nwait\nps -eo stat=,args= >left"
        unshare = [tools.program("unshare"), "-rnmpf", "--kill-child", "--mount-proc"]
        subprocess.run([*unshare, "sh", "-ec", script], cwd=tmp_path, env=env, check=True, timeout=700)
        assert [line for line in (tmp_path / "left").read_text().splitlines() if "--as-child" in line] == []
        texts = [
            [(tmp_path / f"{name}.{node}").read_text() for name in ("code", "out", "err")]
            for node in range(len(commands))
        ]
        return [cli.Result(int(code), out, err) for code, out, err in texts]

    return run


@pytest.fixture
def ranks(nodes):
    """Runs one rank on each node, each with its own variables."""

    def run(command, *variables, size=None, setup=""):
        place = f"WORLD_SIZE={size or len(variables)} LOCAL_RANK=0 MASTER_ADDR=10.0.0.10 MASTER_PORT=29500"
        return nodes(*(f"env RANK={rank} {place} {own} {command}" for rank, own in enumerate(variables)), setup=setup)

    return run


def assert_all_fail(results, *texts):
    for result in results:
        assert (result.code, result.out, [text for text in texts if text not in result.err]) == (1, "", []), result.err


def at_the_time_limit(run, reached):
    """A slow machine can use up a short limit before the fault is reached. Then it gets a longer one."""
    for limit in (18, 60, 200):
        results = run(f"{GLOO} --timeout {limit} -- python started.py")
        if all(reached in result.err for result in results if result.code != 3):
            break
    return results


def test_the_job_meets_on_the_same_port_afterwards(ranks):
    for result in ranks(f"{GLOO} --min-bandwidth 0.0001 -- python job.py", "", ""):
        assert (result.code, result.out) == (0, "the job has 2 ranks\n"), result.err
        assert "passed: ranks 0-1 (node0, node1), by gloo; the bus bandwidth is" in result.err


def test_the_script_under_torchrun_with_a_c10d_rendezvous(nodes):
    torchrun = "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint node0:29400 --rdzv-id job"
    for result in nodes(*[f"{torchrun} trial.py --backend gloo -- python job.py"] * 2):
        assert (result.code, result.out, "trial: passed" in result.err) == (0, "the job has 2 ranks\n", True), (
            result.err
        )


def test_after_a_restart_by_torchrun_the_earlier_pass_does_not_count(nodes, write):
    fault = """[ "$RANK$TORCHELASTIC_RESTART_COUNT" != 11 ] || export FAULT='wrong sum'"""
    job = "echo started; touch ran.$RANK; until [ -e ran.$((1 - RANK)) ]; do sleep 0.1; done; false"
    write(f"{fault}\nexec {GLOO} -- sh -c '{job}' faulty/python", "rank.sh")
    (result,) = nodes("torchrun --nproc-per-node 2 --max-restarts 1 --no-python sh rank.sh")
    failure = 'failed at step "small all-reduce" on rank 1 (node0): ValueError: the result is wrong: a sum is 4'
    assert (result.code, result.out, result.err.count(failure)) == (1, "started\n" * 2, 2), result.err


def test_srun_needs_no_address_and_the_job_starts_as_it_would_without_a_trial(tmp_path, env):
    show = [
        "sh",
        "-c",
        "exec >$0.$SLURM_PROCID; cat; env | grep -v ^SLURM; grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd",
    ]
    (tmp_path / "input").write_text("for the job\n")
    (tmp_path / "slurm").mkdir()
    with slurm.slurm(tmp_path / "slurm", node_check=False) as cluster:
        srun = ["srun", "-N2", "-n2", f"--input={tmp_path}/input", "nohup"]
        own = {"PATH": env["PATH"], "NCCL_DEBUG": "WARN", "GLOO_SOCKET_IFNAME": "lo"}
        cluster.run(*srun, *show, tmp_path / "bare", env=own)
        result = cluster.run(*srun, *GLOO.split(), "--", *show, tmp_path / "tried", env=own)
    assert (result.code, result.err.count("passed: ranks 0-1 (gpu-1, gpu-2)")) == (0, 2), result.err
    for rank in (0, 1):
        bare, tried = (sorted((tmp_path / f"{name}.{rank}").read_text().splitlines()) for name in ("bare", "tried"))
        assert ("for the job" in tried, tried) == (True, bare)


def test_ranks_that_never_arrive_or_have_no_pytorch_are_named(ranks):
    variables = ("", "", f"PATH={Path(sys.executable).parent}")
    *others, without = at_the_time_limit(lambda command: ranks(command, *variables, size=4), "arrived: ranks 0-1")
    assert_all_fail(others, 'step "rendezvous": ranks 2-3 never arrived', "arrived: ranks 0-1 (node0, node1)")
    assert (without.code, without.out, "needs PyTorch" in without.err) == (3, "", True)


def test_a_busy_port(ranks, write):
    write(
        "import os, socket, sys\nbusy = socket.create_server(('', 29500))\nexit(os.system(sys.argv[1]) >> 8)", "busy.py"
    )
    results = ranks(f"python busy.py '{GLOO} -- python started.py'", "", size=2)
    assert_all_fail(results, 'step "rendezvous" on rank 0 (node0)', "address already in use")


def test_a_wrong_interface(ranks):
    results = ranks("python trial.py --backend gloo -- python started.py", "", "GLOO_SOCKET_IFNAME=eth9")
    assert_all_fail(results, 'failed at step "Gloo group" on rank 1 (node1)', "eth9", "fix: Set GLOO_SOCKET_IFNAME")


def test_a_switch_that_drops_large_packets(ranks):
    step = 'failed at step "large all-reduce"'  # It hangs, or the kernel gives up the connection first.
    results = at_the_time_limit(lambda command: ranks(command, "", "", setup="ip link set port1 mtu 1500"), step)
    assert_all_fail(results, step, "compare the MTU")


def test_a_crash_on_rank_0_is_told_from_the_errors_that_follow(ranks):
    results = ranks(f"{GLOO} -- faulty/python started.py", "FAULT=crash", "")
    assert_all_fail(results, 'step "small all-reduce" on rank 0 (node0): its process was killed by SIGKILL')


def test_a_killed_child_is_missed_by_the_others(ranks):
    other, killed = ranks(f"{GLOO} -- faulty/python started.py", "", "'FAULT=kill the child'")
    assert_all_fail([other], "on rank 1 (node1): it stopped answering")
    assert_all_fail([killed], 'step "small all-reduce" on rank 1 (node1): its process was killed by SIGKILL')


def test_sigterm_on_one_rank_stops_all(ranks):
    other, stopped = ranks(f"{GLOO} -- faulty/python started.py", "", "'FAULT=stop the rank'")
    assert_all_fail([other], "on rank 1 (node1): it was stopped by SIGTERM")
    assert (stopped.code, stopped.out) == (143, "")


def test_a_rank_that_is_killed_after_its_report_stops_the_others(ranks):
    other, killed = ranks(f"{GLOO} -- faulty/python started.py", "", "'FAULT=kill the rank late'")
    assert_all_fail([other], "on rank 1 (node1): it stopped answering")
    assert (killed.code, killed.out) == (137, "")


def test_ranks_that_disagree_about_the_size(ranks):
    results = ranks(f"{GLOO} -- python started.py", "", "WORLD_SIZE=3")
    assert_all_fail(results, "on rank 1 (node1): it has 3 ranks and gloo, and rank 0 has 2 ranks")


def test_a_check_that_rank_0_lacks_is_not_passed_over(ranks, write):
    write("facts: {ncclTransport: IB}", "ib.yaml")
    results = ranks(f"{GLOO} -- python started.py", "", "CONFIGCHECK_GOLDEN=ib.yaml CONFIGCHECK_MIN_BANDWIDTH=9999")
    assert_all_fail(results, "on rank 1 (node1): it was given --golden and --min-bandwidth, but rank 0")


def test_the_cuda_build_without_a_gpu_fails_with_that_cause(nodes, torch_packages):
    command = f"PYTHONPATH={torch_packages} CUDA_VISIBLE_DEVICES= python trial.py -- {sys.executable} started.py"
    (result,) = nodes(command)
    assert_all_fail([result], 'failed at step "GPU" on rank 0 (node0)')
    assert "Found no NVIDIA driver" in result.err or "No CUDA GPUs are available" in result.err


OLD, NEW = "2.27.7", tools.NCCL_RELEASES[-1]


def nccl(release=NEW):
    return f"LIBNCCL={tools.real_nccl(release)}"


def test_the_script_names_nccls_warning_and_explain_gives_the_rest(ranks, write):
    own_log = write("an earlier run\n", "nccl.log")
    broken = f"{nccl()} NCCL_SOCKET_IFNAME=eth9 NCCL_DEBUG_FILE={own_log}"
    (result,) = ranks("python trial.py -- faulty/python started.py", broken)
    assert_all_fail(
        [result], 'step "NCCL start" on rank 0 (node0)', "NCCL warns on rank 0 (node0): Bootstrap : no socket"
    )
    assert own_log.read_text() == "an earlier run\n"
    explained = configcheck("explain", "--from", "-", stdin=result.err)
    assert ("node0" in explained.out, "NCCL_SOCKET_IFNAME" in explained.out) == (True, True), explained.said


def test_what_nccl_chose_is_held_against_a_golden_and_the_other_ranks(ranks, write):
    write("facts: {ncclTransport: IB, gpuCount: 8}", "golden.yaml")
    results = ranks("configcheck trial --golden golden.yaml -- faulty/python started.py", nccl(), nccl(OLD))
    assert_all_fail(results, "drift on ranks 0-1 (node0, node1): ncclTransport is Socket", "Using network Socket")
    assert_all_fail(results, "drift on rank 1 (node1): ncclVersion", f"1 with {OLD}")


def test_what_nccl_chose_passes_a_golden_and_a_wrong_prediction_only_warns(ranks, write, tmp_path):
    write(f"facts: {{ncclTransport: Socket, ncclVersion: {NEW}, gpuCount: 8}}", "golden.yaml")
    python = tmp_path / "faulty/python"
    python.write_text(python.read_text().replace("exec", "NCCL_SOCKET_IFNAME=lo exec"))
    (result,) = ranks("configcheck trial --golden golden.yaml -- faulty/python started.py", nccl())
    assert (result.code, result.out) == (0, "started\n"), result.err
    assert "by nccl with the network Socket" in result.err
    assert "ncclInterface lo, but we predicted eth0" in result.err
    assert "NCCL_DEBUG" not in result.err
