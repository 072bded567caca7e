"""The laws of verdicts, over `diff` and `gate`. The audit's are in tests/services."""

import copy
import itertools
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import configcheck
from configcheck import Absent, Found, Targets, Unknown, Verdict
from configcheck.compare.capture import capture
from configcheck.model.facts import PROCESS, Subject, combine
from configcheck.model.image import IMAGE, Kernels, PlannedImage
from configcheck.model.values import Kind
from configcheck.parsers.base import Scope
from configcheck.parsers.registry import all_parsers, families, parsers_in, parsers_of, wanting
from configcheck.rules.registry import all_rules
from configcheck.rules.run import facts_needed, run_rule
from tests.rig import cases, snapshots

pytestmark = pytest.mark.xdist_group("laws")

SETTINGS = {"NCCL_PROTO": "Simple", "NCCL_CROSS_NIC": "0"}
WAYS = ("golden", "peers", "against")
SWEPT_WAYS = ("golden", *(pytest.param(way, marks=pytest.mark.slow) for way in WAYS[1:]))
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "train"},
    "spec": {
        "parallelism": 4,
        "template": {"spec": {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}},
    },
}
OF_IMAGES = {
    "imageArchitecture": PlannedImage(("arm64",), "amd64"),
    "imageRequirements": PlannedImage(requirements=("NVIDIA_REQUIRE_CUDA=cuda>=13.0",)),
    "gpuKernels": PlannedImage(kernels=(Kernels("PyTorch", "/libtorch_cuda.so", ("sm_80",)),)),
    "imageSeen": PlannedImage(unseen="hidden"),
}
"""For each rule about images, an image that must not pass it."""
ONLY_WARNS = "imageDigest"
"""In a captured golden, because the next job may have another image."""

KEYS = {"file": "/sys/kernel/mm/ksm/run", "sysctl": "kernel.numa_balancing", "nvidiaParameter": "EnableGpuFirmware"}
COMPARABLE = {
    (parser.scope == "workload", name)
    for name, parsers in all_parsers().items()
    for parser in parsers
    if parser.comparable
}


def collected(folder, case):
    return cases.command_on_node(case, folder)("collect").node()


def with_every_fact(node):
    """Makes up a value for each fact that the node lacks. Without observations, NCCL's choices can be changed."""
    for holder in (node, node["workloads"][0]):
        holder.pop("observations", None)
    for in_workload, name in sorted(COMPARABLE):
        parser, facts = parsers_of(name)[-in_workload], facts_at(node, in_workload)
        if not facts.get(name, {}).get("value"):
            value = {KEYS.get(name, "key"): "1"} if name in families() else 1 if parser.kind is Kind.NUMBER else "1.2"
            facts[name] = {"status": "found", "value": value}
    return node


@dataclass
class Lab:
    """Four alike nodes with every fact, and a golden captured from them."""

    folder: Path
    node: dict
    numbers: itertools.count = field(default_factory=itertools.count)

    def __post_init__(self):
        self.earlier = self.load(self.fleet())
        self.golden_text = capture(self.earlier, "lab").text
        self.golden = self.write(self.golden_text)
        report = self.diff(self.fleet(), "golden", skip=["rule"])
        assert report.verdict is Verdict.PASS
        self.in_golden = {(bool(f.workload), f.fact) for f in report.nodes[0].findings if f.status == "match"}

    def write(self, text):
        path = self.folder / f"{next(self.numbers)}.json"
        path.write_text(text)
        return path

    def fleet(self):
        nodes = [copy.deepcopy(self.node) | {"name": f"gpu-{number}"} for number in range(4)]
        for number, node in enumerate(nodes):
            node["labels"] = {"node.kubernetes.io/instance-type": "lab"}
            node["workloads"][0]["name"] = f"ml/train-{number}/main"
        return nodes

    def load(self, nodes):
        return configcheck.load_snapshot(self.write(json.dumps({"nodes": nodes})))

    def options(self, ways):
        return {way: {"golden": self.golden, "peers": True, "against": self.earlier}[way] for way in ways}

    def diff(self, nodes, *ways, **more):
        return configcheck.diff(Targets(snapshot=self.load(nodes)), **self.options(ways) | more)

    def gate(self, nodes, *ways, **more):
        return configcheck.gate(Targets(snapshot=self.load(nodes)), **self.options(ways) | more)

    def places(self, way):
        """Each (in a workload, fact, key) that this way of comparing looks at."""
        for in_workload, holder in enumerate((self.node, self.node["workloads"][0])):
            for name, fact in holder["facts"].items():
                parser = parsers_of(name)[-in_workload]
                if not parser.comparable or (way, name) == ("golden", ONLY_WARNS):
                    continue
                for key in fact["value"] if isinstance(fact["value"], dict) else [None]:
                    if way != "golden" or (bool(in_workload), f"{name}.{key}" if key else name) in self.in_golden:
                        yield bool(in_workload), name, key


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    return Lab(folder, with_every_fact(collected(folder, cases.resolved("ok-hgx-infiniband") | {"env": SETTINGS})))


def facts_at(node, in_workload):
    return (node["workloads"][0] if in_workload else node)["facts"]


def change(node, place):
    in_workload, name, key = place
    fact = facts_at(node, in_workload)[name]
    holder, key = (fact["value"], key) if key else (fact, "value")
    old = holder[key]
    holder[key] = old[1:] or ["gdrdrv"] if isinstance(old, list) else old + 1 if isinstance(old, int) else f"7{old}"


def verdicts(report):
    return {node.name: node.verdict.value for node in report.nodes}


@pytest.mark.parametrize("way", SWEPT_WAYS)
def test_changing_any_one_value_fails_that_node_and_no_other(lab, way):
    assert lab.diff(lab.fleet(), way).verdict is Verdict.PASS
    places = list(lab.places(way))
    left_out = {name for name, parsers in all_parsers().items() if way == "golden" and not parsers[0].captured}
    left_out |= {ONLY_WARNS} if way == "golden" else set()
    assert {place[:2] for place in places} == {each for each in COMPARABLE if each[1] not in left_out}
    for number, place in enumerate(places):
        nodes = lab.fleet()
        change(nodes[number % 4], place)
        seen = verdicts(lab.diff(nodes, way, skip=["rule"]))
        assert seen.pop(f"gpu-{number % 4}") != "pass" and set(seen.values()) == {"pass"}, place
        assert way == "against" or not lab.gate(nodes, way, skip=["rule"]), place


@pytest.mark.parametrize("way", SWEPT_WAYS)
@pytest.mark.parametrize("hidden", [{"status": "unknown"}, None], ids=["unknown", "missing"])
def test_hiding_any_input_never_passes_and_blames_nobody(lab, way, hidden):
    for in_workload, name in {place[:2] for place in lab.places(way)}:
        nodes = lab.fleet()
        facts_at(nodes[0], in_workload)[name] = hidden
        seen = verdicts(lab.diff(nodes, way, skip=["rule"]))
        assert seen == {"gpu-0": "unknown", "gpu-1": "pass", "gpu-2": "pass", "gpu-3": "pass"}, name
        assert way == "against" or lab.gate(nodes, way, skip=["rule"]).exit_code == 3, name


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("hidden", [{"error": "no route", "facts": {}}, {"unlisted": "forbidden"}, {"facts": {}}])
def test_hiding_a_node_or_its_workloads_never_passes(lab, way, hidden):
    nodes = lab.fleet()
    nodes[0] |= hidden | {"workloads": []}
    assert verdicts(lab.diff(nodes, way))["gpu-0"] == "unknown"


def first_case_of(rule):
    """A case in which the rule fires."""
    for name, case in cases.all_cases().items():
        if case.get("findings", {}).get(rule.finding_name) in ("drift", "warn", "flagged") and "golden" not in case:
            return name
    raise LookupError(f"add a case to tests/cases/ in which {rule.finding_name} fires")


# No node case holds a log. tests/logs/test_judging.py holds that rule to this law.
OF_NODE_CASES = [rule for rule in all_rules().values() if not rule.on_request and rule.name != "ncclLog"]
FAULTS = [
    *((rule.name, first_case_of(rule)) for rule in OF_NODE_CASES),
    *(
        pytest.param(None, name, marks=pytest.mark.slow)
        for name, case in cases.all_cases().items()
        if case.get("exit") == 1 and "findings" in case and not {"golden", "command"} & set(case)
    ),
]


def inputs_of(rules):
    """What a live check of these rules collects."""
    facts = wanting(name for rule in rules for name in facts_needed(rule)).facts
    return facts | {parser.name for scope in Scope for parser in parsers_in(scope, facts)}


def own_findings(report):
    return {node.name: node.own.findings for node in report.nodes}


@pytest.mark.parametrize(("rule", "case"), FAULTS)
def test_a_rule_that_fires_passes_with_no_input_hidden_and_its_node_is_judged_alone(tmp_path, rule, case):
    (tmp_path / "one.json").write_text(json.dumps({"nodes": [collected(tmp_path, cases.resolved(case))]}))
    (tmp_path / "strict.yaml").write_text(f"facts: {{osId: {{present: true}}}}\nrules: {{{rule}: fail}}")
    options = {"golden": tmp_path / "strict.yaml", "only": [f"rule.{rule}"]} if rule else {"rules_only": True}
    snapshot = configcheck.load_snapshot(tmp_path / "one.json")
    (node,) = snapshot.nodes
    report = configcheck.diff(Targets(snapshot=snapshot), **options)
    assert report.verdict is Verdict.DRIFT
    inputs = inputs_of([all_rules()[rule]] if rule else all_rules().values())
    for holder in (node, *node.workloads):
        for fact, seen in holder.facts.items():
            if fact in inputs and not isinstance(seen, Unknown):
                holder.facts[fact] = Unknown("hidden")
                hidden = configcheck.diff(Targets(snapshot=snapshot), **options)
                assert hidden.verdict is not Verdict.PASS, fact
                assert holder is node or own_findings(hidden) == own_findings(report), fact
                holder.facts[fact] = seen


def test_a_workloads_fault_never_explains_the_nodes_own_away(tmp_path, write):
    case = cases.merged(
        cases.resolved(first_case_of(all_rules()["fabricReady"])), cases.all_cases()["stub-libcuda-first"]
    )
    (node,) = configcheck.diff(Targets(snapshot=write({"nodes": [collected(tmp_path, case)]})), rules_only=True).nodes
    causes = {(finding.fact, finding.is_nodes_own) for finding in node.causes}
    assert causes == {("rule.fabricReady", True), ("rule.driverLibraryMatch", False)}


@pytest.mark.parametrize(
    ("rule", "facts"),
    [
        ("gpuIdle", {"gpuMemoryUsed": Found({"0": "9000"}), "gpuCount": Found(1)}),
        ("gpuSharing", {"slurmTaskGpus": Found({"0": "GPU-a", "1": "GPU-a"})}),
    ],
)
def test_the_gates_rules_never_mark_a_node_or_pass_with_an_input_hidden(rule, facts):
    assert {name for name, each in all_rules().items() if each.on_request} == {"gpuIdle", "gpuSharing", *OF_IMAGES}
    for hidden in (None, *facts):
        node = configcheck.NodeSnapshot("a", facts=facts | {hidden: Unknown("hidden")})
        (finding,) = run_rule(all_rules()[rule], node, None)
        assert (finding.status, finding.blocks, finding.is_nodes_own) == ("unknown" if hidden else "drift", True, False)


@pytest.mark.parametrize("rule", OF_IMAGES)
def test_the_rules_about_images_never_mark_a_node_or_match_with_an_input_hidden(rule):
    values = {"gpuModel": "NVIDIA H100", "computeCapability": "9.0", "cpuArchitecture": "x86_64"}
    facts = {
        name: Found(value) for name, value in (values | {"gpuDriverVersion": "570.1", "cudaVersion": "12.8"}).items()
    }
    workload = configcheck.WorkloadSnapshot("w", {IMAGE: Found("x", details=OF_IMAGES[rule].stored())}, planned=True)
    for hidden in ((), *itertools.combinations(facts, 1), *itertools.combinations(facts, 2)):
        seen = facts | dict.fromkeys(hidden, Unknown("hidden"))
        findings = run_rule(all_rules()[rule], configcheck.NodeSnapshot("a", facts=seen, workloads=[workload]), None)
        assert findings and {finding.status for finding in findings} <= {"drift", "unknown"}, hidden
        assert not any(finding.is_nodes_own and finding.status == "drift" for finding in findings), hidden


def damaged_fleet(lab, data):
    nodes, places = lab.fleet(), list(lab.places("golden"))
    damage = st.tuples(st.sampled_from(nodes), st.sampled_from(places))
    for node, place in data.draw(st.lists(damage, min_size=1, max_size=4, unique_by=lambda d: (d[0]["name"], d[1][1]))):
        if data.draw(st.booleans()):
            change(node, place)
        else:
            facts_at(node, place[0])[place[1]] = {"status": "unknown"}
    return nodes


def failing(report):
    return {name for name, verdict in verdicts(report).items() if verdict != "pass"}


EITHER_WAY = """
facts: {ncclVersion: ">=2.20", ncclPluginVersion: {present: true}, rdmaPortsActive: 2}
extraNcclConfigs: fail
anyOf:
  - {facts: {gpuDriverVersion: 999.*}}
  - {facts: {gpuCount: 8, ncclVersion: 2.*}, ncclConfigs: {NCCL_PROTO: Simple}}
  - {facts: {gpuCount: 7}, ncclConfigs: {NCCL_PROTO: 7Simple}}
  - {ncclConfigs: {NCCL_CROSS_NIC: 70}}
"""
WITHOUT_WORKLOADS = [{"workloads": []}, {"workloads": [], "unlisted": "forbidden"}, {"workloads": [], "ignored": "no"}]


@settings(max_examples=40)
@given(data=st.data(), ways=st.sets(st.sampled_from(WAYS), min_size=1), either_way=st.booleans())
def test_no_change_of_workloads_changes_a_nodes_own_findings(lab, data, ways, either_way):
    nodes = damaged_fleet(lab, data)
    for name in data.draw(st.sets(st.sampled_from(["ncclVersion", "ncclPluginVersion", "nicFirmware"]))):
        nodes[0]["facts"][name] = {"status": "absent"}
    more = {"golden": lab.write(EITHER_WAY)} if either_way else {}
    before = own_findings(lab.diff(nodes, *ways, **more))
    places = [place for place in lab.places("peers") if place[0]]
    for node in nodes:
        node["workloads"] = copy.deepcopy(lab.node["workloads"])
        for place in data.draw(st.lists(st.sampled_from(places), max_size=4, unique_by=lambda place: place[1])):
            if status := data.draw(st.sampled_from(["", "absent", "unknown"])):
                facts_at(node, True)[place[1]] = {"status": status}
            else:
                change(node, place)
        node |= data.draw(st.sampled_from([{}, {}, *WITHOUT_WORKLOADS]))
    assert own_findings(lab.diff(nodes, *ways, **more)) == before


@pytest.mark.parametrize("way", WAYS)
def test_no_fact_of_a_workload_changes_its_nodes_own_findings(lab, way):
    before = own_findings(lab.diff(lab.fleet(), way))
    for place in (place for place in lab.places(way) if place[0]):
        nodes = lab.fleet()
        change(nodes[0], place)
        assert own_findings(lab.diff(nodes, way)) == before, place


@settings(max_examples=60)
@given(data=st.data(), size=st.integers(3, 9))
def test_hiding_nodes_never_frees_or_blames_another(lab, data, size):
    nodes = [copy.deepcopy(lab.fleet()[0]) | {"name": f"gpu-{number}", "workloads": []} for number in range(size)]
    _, name, key = place = data.draw(st.sampled_from([place for place in lab.places("peers") if not place[0]]))
    for node in nodes:
        fault = data.draw(st.sampled_from(["", "", "changed", "lacking"]))
        if fault == "changed":
            change(node, place)
        elif fault and key:
            del node["facts"][name]["value"][key]
    before = verdicts(lab.diff(nodes, "peers", skip=["rule"]))
    hidden = data.draw(st.sets(st.integers(1, size - 1), min_size=1))
    for number in hidden:
        facts = nodes[number]["facts"] | {name: {"status": "unknown"}}
        nodes[number] |= data.draw(st.sampled_from([{"error": "stale", "facts": {}}, {"facts": facts}]))
    after = verdicts(lab.diff(nodes, "peers", skip=["rule"]))
    assert [node for node in before if after[node] not in (before[node], "unknown")] == []


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_hiding_nodes_never_frees_or_blames_another_in_any_small_pool(lab, size):
    """A key that only some nodes have takes ways through the vote that a random fleet seldom finds."""

    def outcome(pool, hides):
        nodes = [
            snapshots.node(f"gpu-{number}", bootParameter="?hung" if hides and is_hidden else keys)
            for number, (keys, is_hidden) in enumerate(pool)
        ]
        return verdicts(lab.diff(nodes, "peers", skip=["rule"]))

    kinds = itertools.product([{}, {"iommu": "pt"}, {"iommu": "off"}], [False, True])
    for pool in itertools.combinations_with_replacement(kinds, size):
        before, after = outcome(pool, hides=False), outcome(pool, hides=True)
        assert [node for node in before if after[node] not in (before[node], "unknown")] == [], pool


@settings(max_examples=25)
@given(data=st.data(), way=st.sampled_from(WAYS), added=st.sampled_from(WAYS))
def test_adding_a_comparison_never_turns_a_failure_into_a_pass(lab, data, way, added):
    nodes = damaged_fleet(lab, data)
    assert failing(lab.diff(nodes, way)) <= failing(lab.diff(nodes, way, added))


@settings(max_examples=15)
@given(data=st.data())
def test_adding_a_document_or_an_unrelated_setting_never_turns_a_failure_into_a_pass(lab, data):
    nodes = damaged_fleet(lab, data)
    either = "anyOf: [{facts: {gpuCount: 4}}, {ncclConfigs: {NCCL_CUMEM_ENABLE: 0}}]\n"
    for text in (lab.golden_text, either):
        golden = lab.write(text)
        before = failing(lab.diff(nodes, golden=golden))
        assert before
        other_pool = lab.write(f"{text}---\nmatch: {{pool: other}}\nfacts: {{gpuCount: 8}}\n")
        assert failing(lab.diff(nodes, golden=other_pool)) == before
        noisy = copy.deepcopy(nodes)
        for node in noisy:
            facts_at(node, True)["ncclConfigs"].get("value", {})["NCCL_IB_TIMEOUT"] = "22"
        assert failing(lab.diff(noisy, golden=golden)) == before
        job = copy.deepcopy(JOB)
        blocked = not lab.gate(nodes, golden=golden, manifest=lab.write(json.dumps(job)))
        job["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "NCCL_IB_TIMEOUT", "value": "22"}]
        more = f'{json.dumps(job)}\n---\n{{"apiVersion": "v1", "kind": "Service", "metadata": {{"name": "s"}}}}'
        assert (not lab.gate(nodes, golden=golden, manifest=lab.write(more))) == blocked


@settings(max_examples=20)
@given(data=st.data(), random=st.randoms(use_true_random=False))
def test_the_order_of_nodes_and_facts_changes_nothing(lab, data, random):
    def outcome(nodes):
        report, result = lab.diff(nodes, *WAYS), lab.gate(nodes, "golden", "peers", need=3)
        return {node.name: set(node.findings) for node in report.nodes}, result.verdict, set(result.good)

    nodes = damaged_fleet(lab, data)
    before = outcome(nodes)
    for holder in (*nodes, *(node["workloads"][0] for node in nodes)):
        holder["facts"] = dict(random.sample(list(holder["facts"].items()), len(holder["facts"])))
    renamed = {node["name"]: f"gpu-{place}" for place, node in enumerate(random.sample(nodes, len(nodes)))}
    assert outcome(nodes[::-1]) == before
    report = lab.diff([node | {"name": renamed[node["name"]]} for node in nodes], "golden", "peers")
    original = verdicts(lab.diff(nodes, "golden", "peers"))
    assert verdicts(report) == {renamed[name]: verdict for name, verdict in original.items()}


@settings(max_examples=15)
@given(data=st.data())
def test_nodes_that_share_an_answer_get_the_one_that_they_get_alone(lab, data):
    snapshot = lab.load(damaged_fleet(lab, data))
    apart = replace(snapshot, nodes=[copy.deepcopy(node) for node in snapshot.nodes])
    shared, alone = (configcheck.diff(Targets(snapshot=each), **lab.options(WAYS)) for each in (snapshot, apart))
    assert shared.to_dict() == alone.to_dict()


READINGS = st.sampled_from(
    [
        Found("1"),
        Found("2"),
        Found("1", details={"libcuda": ["550"]}),
        Absent(),
        Absent(details={"a": ["1"]}),
        Unknown(),
    ]
)


@given(readings=st.lists(READINGS, min_size=1, max_size=5), kind=st.sampled_from([PROCESS, "GPU"]), data=st.data())
def test_the_order_of_ranks_or_devices_changes_nothing(readings, kind, data):
    parts = [(Subject(kind, (str(number),)), reading) for number, reading in enumerate(readings)]
    assert combine(data.draw(st.permutations(parts))) == combine(parts)
