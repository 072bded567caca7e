"""Settings in a container's command. Real bash says what is right."""

import os
import subprocess

import pytest

from tests.rig.jobs import env, job, values

DECLARED = {"NCCL_PROTO": "Simple", "FAST": "LL", "EMPTY": ""}
UNKNOWN = "?"


def predicted(script):
    container = {"command": ["bash", "-c", script.replace("$", "$$")], "env": env(**DECLARED)}
    return values("NCCL_PROTO", job(container=container))


@pytest.fixture(scope="module")
def actual(tmp_path_factory):
    """What the launcher gets in real bash, whether `maybe` succeeds or fails."""
    folder = tmp_path_factory.mktemp("bin")
    for name, text in {"torchrun": 'echo "@${NCCL_PROTO-unset}" >>"$SEEN"', "maybe": 'exit "$STATUS"'}.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    (folder / "trainer").symlink_to("torchrun")
    (folder / "site.sh").write_text("export NCCL_PROTO=site\n")

    def run(script):
        seen = folder / "seen"
        seen.write_text("")
        for status in "01":
            variables = {"PATH": f"{folder}:{os.defpath}", "STATUS": status, "SEEN": str(seen), "IMAGE": status}
            subprocess.run(
                ["bash", "-c", script], env=DECLARED | variables, cwd=folder, capture_output=True, timeout=30
            )
        return {line[1:] for line in seen.read_text().splitlines()}

    return run


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("export NCCL_PROTO=LL; torchrun", "LL"),
        ("NCCL_PROTO=LL torchrun", "LL"),
        ("NCCL_PROTO=LL; torchrun", "LL"),
        ("A=1 \\\n NCCL_PROTO='L'\"L\" \\\n torchrun a \\\n", "LL"),
        ("env -u A NCCL_PROTO=LL torchrun", "LL"),
        ("exec timeout 60 nice -n 1 env NCCL_PROTO=LL torchrun", "LL"),
        ('export A=1 "NCCL_PROTO=LL"; torchrun & wait', "LL"),
        ("export NCCL_PROTO=$FAST; torchrun", "LL"),
        ('export NCCL_PROTO="$NCCL_PROTO, $FAST"; torchrun', "Simple, LL"),
        ("NCCL_PROTO+=,LL; torchrun", "Simple,LL"),
        ("unset NCCL_PROTO; set -a; NCCL_PROTO=LL; torchrun", "LL"),
        ("bash -ec \"export NCCL_PROTO=$FAST; sh -c 'torchrun'\"", "LL"),
        ("setup() { export NCCL_PROTO=LL; }; setup; torchrun", "LL"),
        ("eval 'export NCCL_PROTO=LL'; torchrun", "LL"),
        ("output=$(NCCL_PROTO=LL torchrun)", "LL"),
        ("source ./site.sh; export NCCL_PROTO=LL; torchrun", "LL"),
        ("maybe && export NCCL_PROTO=LL && torchrun", "LL"),
        ("if [ $STATUS = 0 ]; then export NCCL_PROTO=LL; torchrun; else sleep 0; fi", "LL"),
        ("export NCCL_PROTO=LL && true 2>&1 | cat; torchrun", "LL"),
        ('export NCCL_PROTO="${FAST:-Simple}"; n=$((1 + 2)); args=(-a "$n"); torchrun "${args[@]}"', "LL"),
        ("set -Eeuo pipefail; trap 'kill 0' TERM; maybe || exit 1; export NCCL_PROTO=LL; exec torchrun", "LL"),
        ('main() { local n=8; NCCL_PROTO=LL torchrun "$n"; }; main "$@"', "LL"),
        ("until true; do sleep 1; done; if [[ $IMAGE -eq 0 ]]; then A=1; fi; NCCL_PROTO=LL torchrun", "LL"),
        ("f() { export NCCL_PROTO=LL; }; time -p f; torchrun", "LL"),
        ("cat <<-E\n\thost: $(echo a)\n\tE\ncat <<'E'\n`a`\nE\nNCCL_PROTO=LL torchrun;# a", "LL"),
        ("echo \\ #b; export NCCL_PROTO=LL\ntorchrun", "LL"),
        ("true | \\ \nNCCL_PROTO=LL\ntorchrun", "LL"),
        ('export NCCL_PROTO="${EMPTY:-$FAST}"; torchrun', "LL"),
        ('export NCCL_PROTO="$FAST${EMPTY:-128}${FAST:+,$FAST}${EMPTY:+,x}"; torchrun', "LL128,LL"),
        ('if [[ -n "${FAST}" ]]; then export NCCL_PROTO=LL; else export NCCL_PROTO=x; fi; torchrun', "LL"),
        ('if [ -z "$FAST" ]\nthen export NCCL_PROTO=x; else export NCCL_PROTO=LL; fi; torchrun', "LL"),
        ('[ -n "$FAST" ] && export NCCL_PROTO=LL; torchrun', "LL"),
        ("""sh -c 'exec "$@"' name env NCCL_PROTO=LL torchrun""", "LL"),
        # What does not reach the job.
        ('if [ -n "$EMPTY" ]; then export NCCL_PROTO=LL; fi; torchrun', "Simple"),
        ("# export NCCL_PROTO=LL\necho 'export NCCL_PROTO=LL'; torchrun", "Simple"),
        ("cat <<EOF >notes\nexport NCCL_PROTO=LL\nEOF\ntorchrun", "Simple"),
        ("NCCL_PROTO=LL true; torchrun", "Simple"),
        ("(export NCCL_PROTO=LL); export NCCL_PROTO=LL | cat; export NCCL_PROTO=LL & torchrun", "Simple"),
        ("torchrun; export NCCL_PROTO=LL; source ./site.sh", "Simple"),
        ("unused() { export NCCL_PROTO=LL; }; torchrun", "Simple"),
    ],
)
def test_a_certain_value_is_the_one_that_bash_gives(actual, script, value):
    assert predicted(script) == actual(script) == {value}


@pytest.mark.parametrize(
    "script",
    [
        "export NCCL_PROTO=$IMAGE; torchrun",
        "export NCCL_PROTO=${IMAGE:-Simple}; torchrun",
        "export NCCL_PROTO=$(echo LL); torchrun",
        "export NCCL_PROTO=Simple; source ./site.sh; torchrun",
        "builtin . ./site.sh && torchrun",
        'eval "$(cat site.sh)"; torchrun',
        "export $(echo NCCL_PROTO=LL); torchrun",
        "env $(echo NCCL_PROTO=LL) torchrun",
        "maybe && export NCCL_PROTO=LL; torchrun",
        "maybe || NCCL_PROTO=LL; torchrun",
        "if maybe; then :; elif true; then export NCCL_PROTO=LL; fi; torchrun",
        "if maybe; then NCCL_PROTO=LL torchrun; else torchrun; fi",
        "case $IMAGE in 0) export NCCL_PROTO=LL;; esac; torchrun",
        "for NCCL_PROTO in LL Simple; do torchrun; done",
        "for i in 1 2; do torchrun; export NCCL_PROTO=LL; done",
        "setup() { maybe && return; export NCCL_PROTO=LL; }; setup; torchrun",
        "env -S 'NCCL_PROTO=LL torchrun'",
        "command export NCCL_PROTO=LL # fast\n\\\ntorchrun",
        "true && env >/dev/null NCCL_PROTO=LL torchrun",
        "declare -x NCCL_PROTO=LL && torchrun 2>&1 | tee log",
        "cat >run.sh <<'EOF'\nexport NCCL_PROTO=$FAST\ntorchrun\nEOF\nbash run.sh",
        "cat <<EOF >env.sh\nexport NCCL_PROTO=$FAST\nEOF\n. ./env.sh; torchrun",
        "echo export NCCL_PROTO=LL >env.sh; source env.sh; torchrun",
        "bash <<EOF\nNCCL_PROTO=LL torchrun\nEOF",
        "if maybe; then export NCCL_PROTO=LL; else NCCL_PROTO=LL; fi; torchrun",
        "maybe && export NCCL_PROTO=LL || exit 1; torchrun",
        'echo "$IMAGE" | grep -q 1 && export NCCL_PROTO=LL; torchrun',
        'retry() { for i in 1 2 3; do "$@" && return; done; }; retry env NCCL_PROTO=LL torchrun',
        "NCCL_PROTO=LL; f() { declare -x NCCL_PROTO=Simple; }; f; torchrun",
        "trap 'NCCL_PROTO=LL torchrun' EXIT; true",
        "trap 'NCCL_PROTO=LL nice -n 1 trainer' EXIT; true",
        "f() { export NCCL_PROTO=LL; }; trap f ERR; false; torchrun; f() { :; }",
        "export NCCL_PROTO=LL; f() { return; g() { NCCL_PROTO=Simple; }; }; f; g; torchrun",
        "command_not_found_handle() { NCCL_PROTO=LL torchrun; }; missing",
        "cat <<E\n`NCCL_PROTO=LL torchrun`\nE",
        "cat <<-E\n\t$(NCCL_PROTO=LL torchrun)\n\tE",
        "export NCCL_PROTO=LL; cat <<EOF\n  EOF\nexport NCCL_PROTO=Simple\nEOF\ntorchrun",
        "export NCCL_PROTO=LL; cat <<EOF\nEOF \nexport NCCL_PROTO=Simple\nEOF\ntorchrun",
        "export NCCL_PROTO=LL; cat <<E\na \\\nE\nexport NCCL_PROTO=Simple\nE\ntorchrun",
        "echo a >/dev/null\n\\export NCCL_PROTO=LL; torchrun",
        "true #\\\n\\export NCCL_PROTO=LL; torchrun",
        "echo a\\\n#b; export NCCL_PROTO=LL\ntorchrun",
        "echo {NCCL_PROTO}>log; torchrun",
        "flock lock env $(echo NCCL_PROTO=LL) torchrun",
        "timeout --signal KILL 9 env -i SEEN=$SEEN PATH=$PATH torchrun",
        "NCCL_PROTO=LL torchrun <<E\nno end",
        "read NCCL_PROTO <site.sh; torchrun",
        "unset NCCL_PROTO; torchrun",
        "env -u NCCL_PROTO torchrun",
        "echo a | xargs -I{} sh -c 'NCCL_PROTO=$IMAGE torchrun'",
    ],
)
def test_what_bash_may_change_is_unknown(actual, script):
    assert actual(script) - {"Simple"}
    assert predicted(script) == {UNKNOWN}


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("f() { NCCL_PROTO=LL torchrun; }; X=$(f)", "LL"),
        ("echo $(my-flags); torchrun", "LL"),
        ("N=$(( $(nproc) / 8 )); torchrun --node_rank $(RANK)", "Simple"),
        ("NCCL_PROTO=$(RANK) torchrun", UNKNOWN),
    ],
)
def test_the_kubelet_replaces_only_the_references_to_variables(script, value):
    variables = env(**DECLARED, **{"my-flags": "; export NCCL_PROTO=LL"})
    assert values("NCCL_PROTO", job(container={"command": ["bash", "-c", script], "env": variables})) == {value}
