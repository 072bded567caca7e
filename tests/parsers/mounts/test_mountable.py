"""What leaves a node of a script that jobs may source. Real bash says what the script does."""

import os
import subprocess

import pytest

from configcheck import Found, NodeSnapshot
from configcheck.jobs.planned import PlannedWorkloads
from configcheck.parsers.base import Scope
from configcheck.parsers.keyed import Keys
from configcheck.parsers.mounts.mountable import Kind, MountableFiles, NodeFiles
from configcheck.parsers.registry import wanting
from configcheck.parsers.runner import Probe
from tests.rig import jobs, roots, tools

SETS = "export NCCL_PROTO=LL"
KNOWN = [
    SETS,
    f'# It\'s a comment.\n\n  {SETS}  # So is this: hunter2\necho "NCCL_PROTO is $NCCL_PROTO"\n',
    "export TOKEN=hunter2 NCCL_PROTO='LL'\ncurl -H 'key: hunter2' >/dev/null 2>&1 </dev/null || true\n",
    'A=L\nB="${A}"\nNCCL_PROTO=$A${B}\nexport NCCL_PROTO\nA=hunter2\n',
    'export NCCL_PROTO="${EMPTY:-LL}"',
    'A=${EMPTY:-"L"}\nexport NCCL_PROTO="${EMPTY:-"L"}$A"',
    f"{SETS}\ncat <<'E' >/dev/null\nexport NCCL_PROTO=hunter2 '\nE\n",
    f'if [ "$NCCL_PROTO" = x ]; then\n  exit 1\nfi\ncase $STATUS in\n  a) B=hunter2 ;;\nesac\n{SETS}\n',
    f"f() {{\n  local a=${{#B}}\n}}\n{SETS}\n",
    f"{SETS}\n(\nexport NCCL_PROTO=hunter2\n)",
    f'{SETS}\nA="\nexport NCCL_PROTO=hunter2\n"',
    f"{SETS}\necho \\\nexport NCCL_PROTO=hunter2",
    f"{SETS}\necho `echo\nexport NCCL_PROTO=hunter2\n`",
    f"{SETS}\ncat <<E\n\tE\nexport NCCL_PROTO=hunter2\nE",
    f"echo waiting for $((1<<2)) GPUs; (cd /)\ntrue &\nexport A=1; {SETS}; echo done",
    '[[ -n $A &&\n  $B =~ ^(a|b)$ ]] || echo "$(echo \'"\')" >&2\nexport A=1 \\\n  NCCL_PROTO=LL',
    f"A=hunter2\nexport NCCL_PROTO=$A\n{SETS}",
]
UNKNOWN = [
    "A=hunter2\nexport NCCL_PROTO=${A:+LL}",
    "A=hunter2\nexport NCCL_PROTO=${EMPTY:-$A}",
    "export EMPTY=L NCCL_PROTO=$EMPTY",
    "A=1 source ./other.sh",
    "case $STATUS in 0) . ./other.sh ;; esac",
    f"case $STATUS in 0) return ;; esac\n{SETS}",
    f"if(maybe);then\n{SETS}\nfi>/dev/null",
    "A=source; $A ./other.sh",
    "export NCCL_{ALGO,PROTO}=LL",
    'A=PROTO; export B=1 "NCCL_$A=LL"',
    "echo $((NCCL_PROTO=1))",
    f"if maybe; then\n{SETS}\nfi",
    f"maybe &&\n\n{SETS}",
    f"maybe || return 0\n{SETS}",
    f"f() {{\n{SETS}\n}}\nexport NCCL_PROTO=Simple\nf",
    f"for a in $STATUS; do\n{SETS}\ndone",
    f"case $STATUS in 0)\n{SETS}\nesac",
    "export NCCL_PROTO=$(echo LL; : hunter2)",
    "A=Simple\nmaybe && A=LL\nexport NCCL_PROTO=$A",
    "unset NCCL_PROTO",
    ': "${EMPTY:=LL}"\nexport NCCL_PROTO=$EMPTY',
    'A=PROTO; export "NCCL_$A=LL"',
    "A=PROTO; eval export NCCL_$A=LL",
    "maybe && . ./other.sh",
    f"{SETS}\r\n",
    "# long\n" * 10_000 + SETS,
]
DECLARED = {"NCCL_PROTO": "Simple", "EMPTY": ""}


def probed(root, *paths, awk=None):
    probe = Probe([MountableFiles()], wanting(f"mountableFiles.{path}" for path in paths), 60)
    script = probe.script(str(root)).replace(
        "must awk -v most=$MAX_SCRIPT_BYTES", f"must {awk or 'awk'} -v most=$MAX_SCRIPT_BYTES"
    )
    output = subprocess.run(["sh"], input=script.encode(), capture_output=True, check=True).stdout
    return probe.parse(output)[Scope.NODE][MountableFiles.name], output


@pytest.fixture(scope="module", params=["mawk", "gawk", "busybox"])
def read(request, tmp_path_factory):
    scripts = {f"site/{number}.sh": text for number, text in enumerate([*KNOWN, *UNKNOWN])}
    root = roots.fill(tmp_path_factory.mktemp("node"), {"files": scripts | {"etc/os-release": "ID=cos\n"}})
    awk = f"{tools.static_busybox()} awk" if request.param == "busybox" else tools.program(request.param)
    fact, output = probed(root, "/site", awk=awk)
    assert isinstance(fact, Found) and b"hunter2" not in output and b"TOKEN" not in output

    def predicted(script):
        command = ["bash", "-c", f"source /site/{[*KNOWN, *UNKNOWN].index(script)}.sh; torchrun"]
        container = {
            "command": command,
            "env": jobs.env(**DECLARED),
            "volumeMounts": [{"name": "v", "mountPath": "/site"}],
        }
        job = jobs.read(jobs.job(container=container, volumes=[{"name": "v", "hostPath": {"path": "/site"}}]))
        (workload,) = PlannedWorkloads(job, frozenset()).of(
            job.groups[0], NodeSnapshot("gpu-1", facts={MountableFiles.name: fact})
        )
        settings = workload.facts["ncclConfigs"]
        return "?" if "NCCL_PROTO" in Keys.of(settings).unread else settings.declared["NCCL_PROTO"]

    return predicted


def test_what_is_sure_to_be_set_is_known_and_the_rest_is_not(read):
    assert [script for script in KNOWN if read(script) != "LL"] == []
    assert [script for script in UNKNOWN if read(script) != "?"] == []


def test_bash_agrees(tmp_path):
    (tmp_path / "other.sh").write_text(SETS)

    def actual(script, status):
        (tmp_path / "script.sh").write_bytes(script.encode())
        line = "curl() { :; }; maybe() { return $STATUS; }; source script.sh >/dev/null; printenv NCCL_PROTO"
        variables = DECLARED | {"STATUS": status, "PATH": os.defpath}
        return subprocess.run(["bash", "-c", line], env=variables, cwd=tmp_path, capture_output=True).stdout

    assert [script for script in KNOWN if {actual(script, status) for status in "01"} != {b"LL\n"}] == []
    assert [script for script in UNKNOWN if {actual(script, status) for status in "01"} == {b"Simple\n"}] == []


def test_whatever_file_is_named_only_settings_leave(tmp_path):
    files = {
        "etc/shadow": "root:$6$hunter2$hunter2:1:0:::\n",
        "etc/key": "-----BEGIN KEY-----\nhunter2=\nNCCLhunter2==\n",
        "etc/site.conf": "password = hunter2\nNCCL_PROTO=LL TOKEN=hunter2\n",
        "etc/libsecret.so": "hunter2",
        "etc/packed.env": 'export NCCL_PROTO="LL TOKEN=hunter2"\nexport NCCL_ALGO="Ring;TOKEN=hunter2"\n',
        "proc/1/environ": "NCCL_PROTO=hunter2\n",
    }
    root = roots.fill(tmp_path, {"files": files, "links": {"etc/link.sh": "/proc/1/environ"}})
    os.mkfifo(root / "etc/pipe.sh")
    fact, output = probed(root, "/etc", *(f"/{path}" for path in files))
    assert b"hunter2" not in output
    assert {NodeFiles.of(fact).at(path).kind for path in ("/etc/link.sh", "/etc/pipe.sh", "/proc/1/environ")} == {
        Kind.CLOSED
    }
