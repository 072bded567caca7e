"""Runs the cases in tests/cases/. Every case may have:

    like       another case to start from; maps merge, and null removes a key
    exit       the right exit status, or a list of right ones
    says       texts that the output holds
    hides      texts that neither the output nor the snapshot holds

A node case builds one node (see roots.py), and runs `configcheck diff --via local` on it:

    node, env  the node, and the workload's environment
    shm        the size of a tmpfs at the node's /dev/shm
    memlock    the workload's limit on locked memory, in bytes
    golden     its text; left out, --rules-only
    command    the subcommand and further flags
    findings   {fact: a status that some finding has}; "flagged" is drift or warn, and "none" is no alarm
    quiet      true: no finding at all is drift, warn or unknown
    facts      {fact: value, or "absent" or "unknown"}, as `collect` finds it on the node or in its workload

A script case runs `script` with `sh -e`, in a folder that holds:

    inputs     {file: text}
    fleets     {file: {node: {fact: value}}}: snapshots; the keys `labels` and `env` give labels and a workload
    roots      {folder: a node}, or {folder: {like: CASE, ...}}
"""

import json
from functools import cache

import yaml

from tests.rig import cli, roots, snapshots, tools, warm_start

ALARMS = {"drift", "warn", "unknown"}
_ENV = {"HOME": "/root", "KUBECONFIG": "/nonexistent"}


@cache
def all_cases():
    texts = (path.read_text() for path in sorted(tools.REPO.glob("tests/cases/*.yaml")))
    return {name: case for text in texts for name, case in yaml.load(text, yaml.CSafeLoader).items()}


def merged(base, change):
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    changed = {key: merged(base.get(key), value) for key, value in change.items()}
    return {key: value for key, value in (base | changed).items() if not (key in base and change.get(key, 0) is None)}


def resolved(name):
    """The case, with what it is `like` merged in."""
    case = all_cases()[name]
    if "like" in case:
        base = resolved(case["like"])
        case = merged({key: base[key] for key in ("node", "env", "inputs", "fleets", "roots") if key in base}, case)
    named_roots = {
        folder: merged(resolved(root["like"])["node"], root) if "like" in root else root
        for folder, root in case.get("roots", {}).items()
    }
    return case | {"roots": named_roots}


def run(case, folder):
    code, said = (_run_script if "script" in case else _run_on_node)(case, folder)
    right = case.get("exit", code)
    assert code in (right if isinstance(right, list) else [right]), said
    assert [text for text in case.get("says", []) if text not in said] == [], said
    assert [text for text in [*case.get("hides", []), "Traceback", "internal error"] if text in said] == [], said


def command_on_node(case, folder):
    """Builds the case's node, and returns a function that runs a command on it."""
    root = roots.node_root(folder / "root", **case.get("node", {}))
    wrapper = []
    if "shm" in case:
        mount = f'mkdir -p {root}/dev/shm && mount -t tmpfs -o size={case["shm"]} shm {root}/dev/shm && exec "$@"'
        wrapper += ["unshare", "-rm", "sh", "-c", mount, "sh"]
    if "memlock" in case:
        tools.need_root()
        wrapper += ["prlimit", f"--memlock={case['memlock']}", "setpriv", "--bounding-set=-ipc_lock"]

    def command(*words):
        target = ["--via=local", "--host-root", root, "--timeout=8", "--format=json"]
        return cli.configcheck(*words, *target, env=_ENV | case.get("env", {}), wrapper=wrapper)

    return command


def _run_on_node(case, folder):
    command = command_on_node(case, folder)
    (folder / "golden.yaml").write_text(case.get("golden", ""))
    golden = ["--golden", folder / "golden.yaml"] if "golden" in case else ["--rules-only"]
    report = command(*case.get("command", ["diff"]), *golden)
    if report.code != 2:
        assert report.node()["verdict"] == {0: "pass", 1: "drift", 3: "unknown"}[report.code]
    for fact, status in case.get("findings", {}).items():
        seen, right = report.statuses(fact), {"drift", "warn"} if status == "flagged" else {status}
        assert not seen & ALARMS if status == "none" else seen & right, report.findings(fact)
    if case.get("quiet"):
        assert [finding for finding in report.node()["findings"] if finding["status"] in ALARMS] == []
    if "facts" not in case and "hides" not in case:
        return report.code, report.said
    snapshot = command("collect")
    node = snapshot.node()
    facts = {name: fact for holder in (*node["workloads"], node) for name, fact in holder["facts"].items()}
    seen = {name: str(facts[name].get("value", facts[name]["status"])) for name in case.get("facts", {})}
    assert seen == case.get("facts", {})
    return report.code, report.said + snapshot.said


def _snapshot(fleet):
    nodes = []
    for number, (name, given) in enumerate(fleet.items()):
        labels = {"kubernetes.io/hostname": name, "node.kubernetes.io/instance-type": "lab"} | given.get("labels", {})
        facts = snapshots.facts({fact: value for fact, value in given.items() if fact not in ("labels", "env")})
        workload = {"name": f"ml/job-{number}/main", "facts": snapshots.facts({"ncclConfigs": given.get("env")})}
        nodes.append(
            {"name": name, "labels": labels, "facts": facts, "workloads": [workload] if "env" in given else []}
        )
    return json.dumps(snapshots.snapshot(*nodes))


def _run_script(case, folder):
    fleets = {name: _snapshot(fleet) for name, fleet in case.get("fleets", {}).items()}
    for name, text in (case.get("inputs", {}) | fleets).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name, description in case["roots"].items():
        roots.node_root(folder / name, **description)
    (folder / "bin").mkdir()
    env = cli.environment(_ENV | {"PATH": f"{folder}/bin:{cli.ENV['PATH']}"} | case.get("env", {}))
    done = warm_start.run_script(
        case["script"], cli.PROGRAM, folder / "bin/configcheck", 90, cwd=folder, env=env, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr
