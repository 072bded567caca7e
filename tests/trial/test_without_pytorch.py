"""All that a trial does before PyTorch has loaded. tests/realtorch has the rest."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from configcheck.trial import launchers, script
from configcheck.trial.verdict import Report, Verdict
from tests.rig import cli, tools
from tests.rig.cli import configcheck

HANGS = """
import os, subprocess, time
helper = subprocess.Popen(["sleep", "600"])
with open(os.environ["PIDS"] + ".new", "w") as file:
    print(os.getpid(), helper.pid, file=file)
os.rename(file.name, os.environ["PIDS"])
time.sleep(600)
"""


def with_torch(write, source):
    folder = write(source, "site/torch.py").parent
    return {"PYTHONPATH": folder, "PIDS": folder / "pids"}


def are_gone(pids):
    def is_gone(pid):
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    return tools.wait_for(lambda: all(map(is_gone, pids.read_text().split())), 5)


def test_without_pytorch_both_forms_exit_3_and_do_not_start_the_job(write):
    job = ["--", sys.executable, "-c", "print('started')"]
    path = write(configcheck("trial", "--script").out, "trial.py")
    alone = subprocess.run([sys.executable, "-IS", path, *job], capture_output=True, text=True)
    full = configcheck("trial", *job)
    assert (full.code, full.out) == (3, "")
    assert f"needs PyTorch, and {sys.executable} has none" in full.err
    assert (alone.returncode, alone.stdout, alone.stderr) == (full.code, full.out, full.err)


def test_the_script_takes_the_commands_options_and_says_that_it_must_be_a_file():
    from configcheck.commands.trial import command

    def piped(*words):
        source = configcheck("trial", "--script").out
        return subprocess.run([sys.executable, "-IS", "-", *words], input=source, capture_output=True, text=True)

    usage, done = piped("--help").stdout, piped()
    names = {name for each in command.params for name in each.opts if name.startswith("-")} - {"--script"}
    assert [name for name in (*names, "torchrun") if name not in usage] == []
    assert (done.returncode, "save it as a file" in done.stderr) == (3, True)


@pytest.mark.parametrize(
    ("golden", "networks", "status"),
    [
        (b"facts: {ncclTransport: IB}", ["IB", "IB"], 0),
        ("---\r\n# Ours.\r\nfacts:\r\n\r\n  ncclTransport: 'IB' # Fast.\r\n".encode("utf-16"), ["IB", "IB"], 0),
        (b'{"facts": {"ncclTransport": "IB"}}', ["IB", "Socket"], 1),
        (b"facts:\n  ncclTransport: IB\n", ["IB", None], 3),
        (b"facts:\n  ncclTransport: IB\n  ncclVersion: 2.26.2\n", ["IB", "IB"], 3),
        (b"extends: other\nfacts: {ncclTransport: IB}", ["IB", "IB"], 3),
    ],
)
def test_the_script_checks_a_goldens_transport_and_refuses_all_else(tmp_path, monkeypatch, golden, networks, status):
    logs = [[f"gpu:1:1 [0] NCCL INFO Using network {name}"] if name else [] for name in networks]
    reports = [Report(rank, "gpu", log=log) for rank, log in enumerate(logs)]
    (tmp_path / "golden.yaml").write_bytes(golden)
    monkeypatch.setattr(sys, "argv", ["trial.py", f"--golden={tmp_path}/golden.yaml"])
    monkeypatch.setattr(script, "run", lambda options, review, python: review.judge(Verdict(0, []), reports).status)
    assert script.main() == status


def test_a_long_log_keeps_what_nccl_chose_and_its_end(write):
    source = """
for number in range(2000):
    print("gpu:1:1 [0] NCCL INFO", "Using network IB" if number == 900 else f"line {number}")
raise OSError
"""
    said = configcheck("trial", "--", sys.executable, env=with_torch(write, source)).err
    assert ("Using network IB" in said, "line 1999" in said, said.count("\n") < 410) == (True, True, True)


def test_the_jobs_python_is_the_one_in_the_command_then_in_its_script_then_on_path(write):
    pythons = [write("", f"{name}/python3.10") for name in "ab"]
    on_path, launcher = write("", "c/python3"), write(f"#!{pythons[1]} -s\n", "launcher")
    for path in (*pythons, on_path):
        path.unlink()
        path.symlink_to(os.path.realpath(sys.executable))
    launcher.chmod(0o755)
    env = {"PATH": on_path.parent}
    commands = {pythons[0]: ["/usr/bin/nice", pythons[0], "train.py"], pythons[1]: [launcher], on_path: ["/bin/true"]}
    for python, command in commands.items():
        assert f"{python} has none" in configcheck("trial", "--", *command, env=env).err
    nowhere = configcheck("trial", env={"PATH": "/nonexistent"})
    assert (nowhere.code, "no Python in COMMAND or on PATH" in nowhere.err) == (3, True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libcudnn.so.9: cannot open\\x1b[2J')", r"ImportError: libcudnn.so.9: cannot open\x1b[2J"),
        ("import numpy_of_another_kind", "ModuleNotFoundError: No module named 'numpy_of_another_kind'"),
        ("import os; os.kill(os.getpid(), 4)", "its process was killed by SIGILL"),
        ("import os; os._exit(0)", "its process ended with status 0"),
    ],
)
def test_a_pytorch_that_cannot_load_fails_the_first_step(write, source, cause):
    env = with_torch(write, source) | {"NODE_NAME": "gpu-7", "RANK": 5, "WORLD_SIZE": 8, "MASTER_ADDR": "127.0.0.1"}
    result = configcheck("trial", "--", sys.executable, "-c", "print('started')", env=env)
    assert (result.code, result.out) == (1, "")
    assert f'failed at step "import" on rank 5 (gpu-7): {cause}\n' in result.err


def test_no_secret_is_shown(write):
    source = """
import os
print("the password is hunter2", os.environ, flush=True)
print("gpu-1:1:1 [0] NCCL INFO NCCL_X set by environment to", os.environ["HF_TOKEN"], flush=True)
raise OSError(f"refused {os.environ['HF_TOKEN']} at https://me:hunter2@proxy.example")
"""
    env = with_torch(write, source) | {"HF_TOKEN": "hf_0123456789"}
    result = configcheck("trial", "--", sys.executable, "train.py", "--password=hunter2", env=env)
    assert "refused *** at https://***@proxy.example" in result.err
    assert "NCCL_X set by environment to ***" in result.err
    assert ("hunter2" in result.said, "hf_0" in result.said) == (False, False)


def test_a_hang_ends_at_the_time_limit_and_leaves_no_process(write):
    env = with_torch(write, HANGS)
    result = configcheck("trial", "--backend=gloo", "--timeout=3", "--", sys.executable, env=env)
    assert (result.code, 'step "import"' in result.err, "did not end within the time limit" in result.err) == (
        1,
        True,
        True,
    )
    assert not env["PIDS"].exists() or are_gone(env["PIDS"])  # A slow machine may not get so far.


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_process(write, number, code):
    env = with_torch(write, HANGS)
    process = cli.start("trial", "--backend=gloo", "--", sys.executable, env=env)
    tools.wait_for(env["PIDS"].exists)
    process.send_signal(number)
    result = cli.finish(process)
    assert (result.code, f"stopped by {number.name}" in result.err) == (code, code > 0)
    assert are_gone(env["PIDS"])


@pytest.mark.parametrize(
    ("words", "env", "code", "says"),
    [
        (["--script", "--timeout=5"], {}, 2, "give them to the file"),
        (["--golden=/nonexistent.yaml"], {}, 2, "/nonexistent.yaml"),
        (["--min-bandwidth=0"], {}, 2, "--min-bandwidth"),
        (["--", "no-such-program"], {}, 127, "cannot run no-such-program"),
        ([], {"WORLD_SIZE": 4}, 3, "only one of RANK and WORLD_SIZE"),
        ([], {"RANK": 4, "WORLD_SIZE": 4}, 3, 'RANK is "4", and must be a number from 0 to 3'),
        ([], {"RANK": 0, "WORLD_SIZE": "two"}, 3, 'WORLD_SIZE is "two"'),
        ([], {"MASTER_PORT": "tcp://10.0.0.1:80"}, 3, "MASTER_PORT is"),
        ([], {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 2}, 3, "mpirun -x MASTER_ADDR"),
    ],
)
def test_bad_input_is_named(words, env, code, says):
    result = configcheck("trial", *words, env=env | {"PATH": os.path.dirname(sys.executable)})
    assert (result.code, result.out, says in result.err) == (code, "", True), result.err


def test_a_golden_of_which_a_trial_can_check_nothing_is_refused(write):
    result = configcheck("trial", "--golden", write("facts: {gpuCount: 8}"))
    assert (result.code, "no check that a trial can make" in result.err) == (2, True)


STEP = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=3 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=16"
MPI = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0"


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ("", (0, 1, 0, "")),
        ("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=16", (0, 1, 0, "")),  # A batch script.
        (f"{STEP} SLURM_STEP_NUM_NODES=1", (3, 4, 1, "127.0.0.1")),
        (
            f"{STEP} SLURM_STEP_NODELIST=127.0.[3,5-6].[7-8],127.0.0.9 SLURM_JOB_NODELIST=127.0.0.1",
            (3, 4, 1, "127.0.3.7"),
        ),
        (f"{STEP} RANK=9 WORLD_SIZE=32 LOCAL_RANK=2 MASTER_ADDR=head", (9, 32, 2, "head")),
        (f"{STEP} RANK=3 WORLD_SIZE=4 MASTER_ADDR=head", (3, 4, 1, "head")),
        (f"{MPI} OMPI_COMM_WORLD_LOCAL_SIZE=2", (1, 2, 0, "127.0.0.1")),
        (f"{MPI} {STEP} SLURM_STEP_NODELIST=127.0.0.3 SLURM_JOB_NODELIST=127.0.0.[2-3]", (1, 2, 0, "127.0.0.2")),
        ("PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 MASTER_ADDR=head", (5, 8, 1, "head")),
    ],
)
def test_the_launcher_nearest_to_the_rank_gives_its_place(monkeypatch, variables, place):
    monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
    found = launchers.find_place()
    assert (found.rank, found.size, found.local_rank, found.address) == place
