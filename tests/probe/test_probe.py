import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot, WorkloadSnapshot
from configcheck.nccl.decide import with_choices
from configcheck.parsers import Found, Parser, Scope, Unknown
from configcheck.parsers.base import Wanted
from configcheck.parsers.registry import all_parsers, parsers_in
from configcheck.parsers.runner import Probe
from configcheck.probe.frames import IncompleteOutput
from configcheck.probe.snippet import Snippet as Hinted
from tests.rig import cases, cli, roots, tools


class Snippet(Parser):
    def __init__(self, name, script):
        self.name, self.script = name, script

    def parse(self, output):
        return Found(output.text)


@pytest.fixture(params=["dash", "bash", "busybox"])
def shell(request):
    return [tools.static_busybox(), "sh"] if request.param == "busybox" else [tools.program(request.param)]


def run(shell, timeout=60, **snippets):
    probe = Probe([Snippet(*pair) for pair in snippets.items()], Wanted(), timeout)
    output = subprocess.run(shell, input=probe.script().encode(), capture_output=True, timeout=30).stdout
    return probe, output


def facts(shell, timeout=60, **snippets):
    probe, output = run(shell, timeout, **snippets)
    return probe.parse(output)[Scope.NODE]


@settings(max_examples=15)
@given(
    texts=st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=2, max_size=4),
    times=st.sampled_from([1, 300]),
)
def test_any_output_arrives_whole_in_its_own_section(shell, write, texts, times):
    texts = [text * times + "\n@f0:forged\n@f0=1\nexit:0\n@end" for text in texts]
    found = facts(shell, **{f"f{n}": Hinted(f"cat {write(text)}", name=f"f{n}") for n, text in enumerate(texts)})
    assert [fact.value for fact in found.values()] == texts


def test_a_bad_section_costs_only_itself(shell):
    marker = f"{os.getpid()}.5"
    found = facts(
        shell,
        timeout=4,
        hangs=f"printf '\\nexit:0\\n'; trap '' TERM; sleep {marker} & sleep {marker}",
        hangs_if_needed=Hinted(f"sleep {marker}", only_if="true"),
        needless=Hinted("echo never", only_if="false"),
        needed=Hinted("echo needed", only_if="true"),
        fails="echo broken >&2; exit 3",
        malformed="if then fi )",
        reads_stdin="cat",
        fine="echo fine",
    )
    assert found["hangs"] == found["hangs_if_needed"] == Unknown("no answer in 2 s")
    assert (found["needless"], found["needed"]) == (Found(""), Found("needed\n"))
    assert found["fails"] == Unknown("broken")
    assert isinstance(found["malformed"], Unknown)
    assert (found["reads_stdin"], found["fine"]) == (Found(""), Found("fine\n"))
    assert subprocess.run(["pgrep", "-f", f"sleep {marker}"]).returncode == 1


def test_a_flood_of_output_costs_only_its_section(shell):
    floods = {"lines": "yes", "one_line": "tr '\\000' x </dev/zero", "short_lines": Hinted("yes", short_lines=True)}
    found = facts(shell, **floods, fine="echo fine")
    assert found == dict.fromkeys(floods, Unknown("more than 256 KiB of output")) | {"fine": Found("fine\n")}


def test_a_snippet_may_exit_exec_or_set_its_own_trap(shell):
    found = facts(shell, exits="echo a; exit 0; echo b", execs="exec echo a", traps="trap 'echo a' EXIT", fails="false")
    assert [found[name] for name in ("exits", "execs", "traps")] == [Found("a\n")] * 3
    assert found["fails"] == Unknown("the command ended with status 1")


def test_output_that_is_cut_or_has_lost_a_line_is_never_taken_as_whole():
    probe, output = run(["sh"], a="echo one; echo two")
    for length in range(len(output) - 1):
        with pytest.raises(IncompleteOutput):
            probe.parse(output[:length])
    assert isinstance(probe.parse(re.sub(rb"@\w+:two\n", b"", output))[Scope.NODE]["a"], Unknown)


def test_a_script_that_arrives_in_part_does_not_start(shell):
    script = Probe([Snippet("a", "echo ran")], Wanted(), 60).script()
    assert subprocess.run(shell, input=script[:-2].encode(), capture_output=True).stdout == b""


def test_every_shell_finds_the_same_facts_with_at_most_four_nvidia_smi_calls(shell, tmp_path):
    calls = tmp_path / "calls"
    files = {"etc/nccl.conf": "NCCL_DEBUG=WARN\r\n", "proc/driver/nvidia/capabilities/gpu0/mig/gi1/access": ""}
    files |= {"proc/sys/kernel/hostname": "node-a\n", "etc/hosts": "127.0.1.1 node-a\n"}
    network = cases.resolved("ok-hgx-infiniband")["node"]["files"]
    files |= {path: text for path, text in network.items() if "/net/" in path}
    root = roots.node_root(
        tmp_path / "a root", smi_calls=calls, files=files, nccl={roots.NCCL: tools.real_nccl("2.18.1")}
    )
    names = frozenset(all_parsers()) - {"gpuMemoryUsed"}
    probe = Probe([parser for scope in Scope for parser in parsers_in(scope, names)], Wanted(names), 60)
    env = cli.ENV | {"LD_LIBRARY_PATH": f"/$(reboot)/*:/{roots.GKE}/lib64", "NCCL_A": "* $(x) '\"=\\n\t\n"}
    found = probe.parse(
        subprocess.run(shell, input=probe.script(str(root), "test").encode(), capture_output=True, env=env).stdout
    )
    node = NodeSnapshot("a", {}, found[Scope.NODE], [WorkloadSnapshot("b", found[Scope.WORKLOAD])], revision=REVISION)
    (node,) = with_choices(Snapshot([node])).nodes
    found = {Scope.NODE: node.facts, Scope.WORKLOAD: node.workloads[0].facts}
    for scope in Scope:
        assert not [fact for fact in found[scope].values() if isinstance(fact, Unknown)]
        assert (found[scope]["ncclVersion"].value, found[scope]["ncclPluginVersion"].value) == (
            "2.18.1",
            "ncclNetPlugin_v7",
        )
    expected = {"LD_LIBRARY_PATH": env["LD_LIBRARY_PATH"], "NCCL_A": env["NCCL_A"], "NCCL_DEBUG": "WARN\r"}
    assert found[Scope.WORKLOAD]["ncclConfigs"].value == expected
    assert len(calls.read_text().splitlines()) == 4


def test_secrets_are_not_in_the_raw_output(tmp_path):
    secrets = {"HF_TOKEN": "s3cret\nNCCL_X=1", "MY_NCCL_KEY": "s3cret", "CCL_PROTO": "s3cret", "FI_KEY": "s3cret"}
    conf = "AWS_KEY=s3cret\nexport TOKEN=NCCL_s3cret\nCCL_DEBUG=s3cret\nNCCL_DEBUG=WARN\n"
    root = roots.node_root(tmp_path, files={"etc/nccl.conf": conf})
    probe = Probe(parsers_in(Scope.WORKLOAD, frozenset(all_parsers())), Wanted(), 60)
    env = cli.ENV | secrets | {"HOME": "/s3cret", "PYTHONPATH": "/s3cret", "VIRTUAL_ENV": "/s3cret"}
    output = subprocess.run(["sh"], input=probe.script(str(root), "test").encode(), capture_output=True, env=env).stdout
    assert b"NCCL_DEBUG=WARN" in output
    assert b"s3cret" not in output


def test_a_hang_ends_even_where_proc_shows_other_processes(namespaces):
    # In a PID namespace of its own, with the machine's /proc. `cat` keeps the namespace alive and waits for EOF.
    stuck = {"hangs": "sleep 60", "later": Hinted("sleep 61", only_if="true"), "test": Hinted(":", only_if="sleep 62")}
    found = facts(["unshare", "-rpf", "sh", "-c", "sh | cat"], timeout=4, fine="echo fine", **stuck)
    assert found == dict.fromkeys(stuck, Unknown("no answer in 2 s")) | {"fine": Found("fine\n")}


def test_a_parser_that_fails_makes_only_its_own_fact_unknown():
    broken = Snippet("broken", "echo a")
    broken.parse = lambda output: 1 / 0
    probe = Probe([broken, Snippet("fine", "echo a")], Wanted(), 60)
    found = probe.parse(subprocess.run(["sh"], input=probe.script().encode(), capture_output=True).stdout)[Scope.NODE]
    assert (found["broken"].status, found["fine"].value) == ("unknown", "a\n")


def test_a_job_that_runs_as_another_user_is_unknown(tmp_path):
    tools.need_root()
    probe = Probe(parsers_in(Scope.WORKLOAD, frozenset({"ncclConfigs", "ncclVersion"})), Wanted(), 60)
    container = ["unshare", "-pf", "--mount-proc", "sh", "-c", "setpriv --reuid=1 sleep 60 & exec setpriv --reuid=2 sh"]
    output = subprocess.run(container, input=probe.script().encode(), capture_output=True, env=cli.ENV).stdout
    assert ["runs as another user" in fact.reason for fact in probe.parse(output)[Scope.WORKLOAD].values()] == [
        True
    ] * 2


def test_with_no_root_programs_come_from_the_users_path(shell, tmp_path):
    root = roots.node_root(tmp_path, smi="bin/nvidia-smi", cuda="12.3")
    probe = Probe(parsers_in(Scope.NODE, frozenset({"cudaVersion"})), Wanted(), 60)
    env = {"PATH": f"{root}/bin", "SHELLOPTS": "errexit:nounset"}
    output = subprocess.run(shell, input=probe.script().encode(), capture_output=True, env=env).stdout
    assert probe.parse(output)[Scope.NODE]["cudaVersion"].value == "12.3"


def test_every_shell_reads_the_hardware_alike(shell, tmp_path):
    node = cases.resolved("iommu-on-by-command-line")["node"]
    root = roots.node_root(tmp_path / "a root", **node)
    expected = {
        "pcieAcs": "on",
        "iommuMode": "DMA",
        "virtualization": "none",
        "fabricManagerProcess": "stopped",
        "driverLibraryVersion": "570.124.06",
        "rdmaPortRate": 400,
        "interfaceMtu": 1500,
        "file": {"/sys/kernel/iommu_groups/20/type": "DMA"},
    }
    wanted = Wanted(keys={"file": frozenset(expected["file"])})
    probe = Probe(parsers_in(Scope.NODE, frozenset(expected)), wanted, 60)
    output = subprocess.run(shell, input=probe.script(str(root)).encode(), capture_output=True).stdout
    found = probe.parse(output)[Scope.NODE]
    assert {name: found[name].value for name in expected} == expected
