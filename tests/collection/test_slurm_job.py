"""`--job` for Slurm. Its controller, nodes and commands are real; its accounting is a stand-in for sacct."""

import pytest

from tests.rig import roots, tools
from tests.rig.slurm import slurm

pytestmark = pytest.mark.xdist_group("slurm-job")

SAY = """#!/bin/sh
[ "$SLURMD_NODENAME" = gpu-1 ] && network=IB || network=Socket
echo "$SLURMD_NODENAME:7:7 [0] NCCL INFO NCCL version 2.26.2+cuda12.8"
echo "$SLURMD_NODENAME:7:7 [0] NCCL INFO Using network $network" >&2
"""
# As sacct 22.05 answers. It does not know StdOut.
SACCT = """#!/bin/sh
case $* in *StdOut*) echo 'sacct: error: Invalid field requested: "StdOut"' >&2; exit 1 ;; esac
case $* in *--jobs=900_4*) ;; *) exit 0 ;; esac
printf '%s\\037' 905 900_4 'CANCELLED by 0' 0:0 'gpu-[1-2]' root train "$PWD"
echo 'sbatch --array=1-9 -e %x-%A-%3a.log train.sh -o model.pt'
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm"), node_check=False) as cluster:
        (cluster.folder / "say").write_text(SAY)
        (cluster.folder / "say").chmod(0o755)
        yield cluster


def submit(cluster, *words):
    return cluster.run("sbatch", "--parsable", *words).out.strip()


def wait_until(cluster, job, state):
    tools.wait_for(lambda: f"JobState={state}" in cluster.run("scontrol", "show", "job", job).out, 60)


def collect(cluster, job, *words, env=None):
    return cluster.run("configcheck", "collect", "--job", job, "--format=json", *words, env=env)


def transports(result):
    return {node["name"]: node["workloads"][0]["facts"]["ncclTransport"]["value"] for node in result.json["nodes"]}


def test_an_ended_job_is_read_from_its_output_files(cluster):
    files = ["--job-name=a [b]", "--output=%x-%j.out", "--error=%N-%5j.err"]
    job = submit(cluster, "-N2", *files, "--wrap", "srun ./say; exit 7")
    wait_until(cluster, job, "FAILED")
    result = collect(cluster, job)
    assert transports(result) == {"gpu-1": "IB", "gpu-2": "Socket"}
    assert result.workload_fact("ncclVersion")["value"] == "2.26.2"
    assert f"Slurm job {job} has failed: FAILED, exit code 7:0" in result.err
    with_nodes = collect(cluster, job, "--via=srun", f"--host-root={cluster.folder}/host")
    assert (with_nodes.fact("gpuDriverVersion")["value"], transports(with_nodes)) == ("570.124.06", transports(result))
    next(cluster.folder.glob("*.err")).unlink()
    next(cluster.folder.glob("a *.out")).unlink()
    lost = collect(cluster, job)
    assert lost.code == 3 and "this machine shows no such file" in lost.err


@pytest.mark.slow
def test_a_running_job_is_read_by_steps_of_its_own_though_it_holds_the_whole_node(cluster):
    library = cluster.folder / "roots/gpu-1" / roots.NCCL
    rank = f"{roots.compiled(roots.RANK_SOURCE, '-static')} {library}"
    line = f"FI_PROVIDER=tcp srun sh -c '{rank}; ./say; exec sleep 100'"
    job = submit(cluster, "-N2", "--exclusive", "--gpus=3", "--wrap", line)
    output = cluster.folder / f"slurm-{job}.out"
    tools.wait_for(lambda: output.exists() and output.read_text().count("Using network") == 2, 60)
    waiting = submit(cluster, "-N2", "--array=1-2", "--wrap", "true")
    try:
        result = collect(cluster, job, "--only=ncclConfigs,ncclTransport")
        pending = collect(cluster, waiting)
    finally:
        cluster.run("scancel", job, waiting)
    assert [each["name"] for node in result.json["nodes"] for each in node["workloads"]] == [f"slurm/{job}/0"] * 2
    assert result.workload_fact("ncclConfigs", "gpu-2")["value"]["FI_PROVIDER"] == "tcp"
    assert transports(result) == {"gpu-1": "IB", "gpu-2": "Socket"}
    assert pending.code == 2 and f"Slurm job {waiting} is PENDING" in pending.err


@pytest.mark.slow  # Slurm starts such a job only when it next backfills.
def test_each_part_of_a_heterogeneous_job_is_read(cluster):
    job = submit(cluster, "-w", "gpu-1", ":", "-w", "gpu-2", "--wrap", "srun --het-group=0,1 ./say; sleep 100")
    output = cluster.folder / f"slurm-{job}.out"
    try:
        tools.wait_for(lambda: output.exists() and output.read_text().count("Using network") == 2, 90)
        result = collect(cluster, f"{job}+1", f"--host-root={cluster.folder}/host")
    finally:
        cluster.run("scancel", job)
    assert [node.get("error") for node in result.json["nodes"]] == [None, None]
    assert transports(result) == {"gpu-1": "IB", "gpu-2": "Socket"} and "notes" not in result.json


@pytest.mark.slow
def test_a_job_that_the_controller_has_forgotten_is_looked_up_in_the_accounts(cluster, write):
    unknown = collect(cluster, "900_4")
    assert unknown.code == 2 and "Slurm knows no job 900_4" in unknown.err and "--from" in unknown.err
    sacct = write(SACCT, "bin/sacct")
    sacct.chmod(0o755)
    (cluster.folder / "train.sh").write_text('#!/bin/sh\n#SBATCH --output="run-%j.txt"\n#SBATCH -e unused\n')
    for node, name in (("gpu-1", "train-900-004.log"), ("gpu-2", "run-905.txt")):
        (cluster.folder / name).write_text(f"{node}:7:7 [0] NCCL INFO Using network IB\n")
    env = {"PATH": f"{sacct.parent}:{cluster.env['PATH']}"}
    assert transports(collect(cluster, "900_4", env=env)) == {"gpu-1": "IB", "gpu-2": "IB"}
    assert "has no record of one" in collect(cluster, "901", env=env).err
