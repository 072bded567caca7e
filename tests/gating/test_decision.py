"""The gate's decision and its placement of pods, in this process."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import configcheck
from configcheck import Absent, ConfigcheckError, Finding, Found, Snapshot, Status, Targets, Unknown
from configcheck.collection.sources.base import Selected
from configcheck.collection.sources.planned import plan_on
from configcheck.compare.policy import Policy
from configcheck.evaluation import evaluate
from configcheck.gating.demand import Demand
from configcheck.golden.loader import load_goldens
from configcheck.jobs.planned import PlannedWorkloads
from configcheck.kube.nodes import to_node
from configcheck.model.fingerprint import fingerprint
from configcheck.rules.registry import all_rules
from tests.rig import jobs
from tests.rig.jobs import BAD, GOLDEN, document, env, job, node, read, template

NEW = "580.65.06"
WRONG = {"env": env(NCCL_PROTO="LL")}
SECRET = {"env": [{"name": "NCCL_PROTO", "valueFrom": {"secretKeyRef": {}}}]}
GPU, EFA = "nvidia.com/gpu", "vpc.amazonaws.com/efa"


@pytest.fixture(scope="module")
def golden(tmp_path_factory):
    path = tmp_path_factory.mktemp("golden") / "golden.yaml"
    path.write_text(GOLDEN)
    return path


@pytest.fixture(scope="module")
def gate(golden):
    return lambda nodes, *documents, **options: jobs.gate(golden, nodes, *documents, **options)


@pytest.fixture(scope="module")
def on_cluster(golden):
    """Decides for nodes that have Node objects. Each is given as a snapshot, its allocatable and its spec."""
    policy = Policy(goldens=load_goldens(str(golden), None, all_rules()))

    def decide(nodes, *documents, **options):
        kube_nodes = {
            each.name: to_node(
                {
                    "metadata": {
                        "name": each.name,
                        "uid": "",
                        "resourceVersion": "",
                        "creationTimestamp": "2026-01-01T00:00:00Z",
                    },
                    "spec": spec,
                    "status": {"allocatable": offers},
                }
            )
            for each, offers, spec in nodes
        }
        snapshot = Snapshot([each for each, _, _ in nodes])
        if documents:
            plan = plan_on(read(*documents), Selected(snapshot.nodes, kube_nodes))
            snapshot = plan.with_workloads(Snapshot(plan.selected.nodes), PlannedWorkloads(plan.job, frozenset()))
            options |= {"job": plan.job, "candidates": plan.candidates, "without_nodes": plan.without_nodes}
        return evaluate(snapshot, policy, Demand(kube_nodes=kube_nodes, **options), datetime.now(UTC)).decision

    return decide


def nodes(count, **options):
    return [node(f"gpu-{number}", **options) for number in range(count)]


def headline(result):
    return result.message.splitlines()[0].removeprefix("configcheck: ")


# Counts


def test_without_a_number_every_node_must_pass(gate):
    passed, drifted, unread = (gate([node("a"), node("b", driver)]) for driver in (NEW, BAD, None))
    assert [result.exit_code for result in (passed, drifted, unread)] == [0, 1, 3]
    assert (passed.good, passed.need, passed.manifest, passed.notes, passed.fingerprint) == (
        ["a", "b"],
        None,
        None,
        [],
        None,
    )
    assert (drifted.good, drifted.bad, drifted.need, drifted.shortfall, drifted.at_risk) == (["a"], ["b"], None, "", [])
    assert (unread.let_through, drifted.unlike, drifted.differences) == ([], [], [])


def test_unknown_nodes_can_be_let_through_and_drifted_ones_cannot(gate):
    result = gate([node("a", None), node("b", BAD)], need=1, on_unknown="allow")
    assert (result.passed, result.good, result.let_through, result.bad, result.at_risk) == (
        True,
        ["a"],
        ["a"],
        ["b"],
        ["b"],
    )


@pytest.mark.parametrize(
    ("drivers", "code", "said"),
    [
        ([NEW], 1, "too few nodes: the job needs 2 nodes, and there is only 1 schedulable candidate"),
        ([None], 1, "too few nodes: the job needs 2 nodes, and there is only 1 schedulable candidate"),
        ([NEW, BAD], 1, "too few good nodes: the job needs 2 nodes, and 1 of 2 schedulable candidates passed"),
        ([NEW, None], 3, "too few good nodes: the job needs 2 nodes, and 1 of 2 schedulable candidates passed"),
        ([NEW, None, BAD], 1, "too few good nodes: the job needs 2 nodes, and 1 of 3 schedulable candidates passed"),
    ],
)
def test_too_few_nodes_and_too_few_good_nodes_read_differently(gate, drivers, code, said):
    fleet = [node(f"gpu-{number}", driver) for number, driver in enumerate(drivers)]
    for result in (gate(fleet, need=2), gate(fleet, job(2))):
        assert (result.exit_code, result.shortfall, result.need, result.manifest) == (code, said, 2, None)


def test_the_need_of_a_job_that_is_too_large_is_estimated(gate):
    assert gate(nodes(2), job(9, gpus=4)).shortfall.endswith(
        "needs 5 nodes, and there are only 2 schedulable candidates"
    )
    assert gate(nodes(1, gpus=4), job(3)).need == 3


def test_need_counts_only_schedulable_nodes(on_cluster):
    def taint(key, effect="NoSchedule"):
        return {"taints": [{"key": key, "effect": effect}]}

    specs = [{}, taint("pool"), taint("configcheck/drift", "PreferNoSchedule"), {"unschedulable": True}]
    specs += [taint(key) for key in ("configcheck/drift", "configcheck/unverified", "node.kubernetes.io/unreachable")]
    fleet = [(each, {GPU: 8}, spec) for each, spec in zip(nodes(7), specs, strict=True)]
    fleet.append((node("cordoned", BAD), {GPU: 8}, {"unschedulable": True}))
    result = on_cluster(fleet, need=3)
    assert (result.passed, result.good, result.bad, result.at_risk) == (
        True,
        ["gpu-0", "gpu-1", "gpu-2"],
        ["cordoned"],
        [],
    )
    assert not on_cluster(fleet, need=4)
    assert len(on_cluster(fleet[:7]).good) == 7


# Every pod group needs an outcome

POOLS = [node("a", pool="a"), node("b", BAD, pool="b"), node("small", gpus=4, pool="small")]


def in_pool(pool, pods=1, **options):
    return job(pods, f"in-{pool}", nodeSelector={"pool": pool}, **options)


@pytest.mark.parametrize("options", [{}, {"need": 1}])
@pytest.mark.parametrize("pods", [0, 1])
@pytest.mark.parametrize(
    ("pool", "said"),
    [
        ("b", "too few good nodes"),
        (
            "none",
            'too few nodes: no node can take the pods of Job "in-none": 3 with labels that do not fit',
        ),
        ("small", 'too few nodes: no node can take the pods of Job "in-small": its candidates have too few GPUs'),
    ],
)
def test_each_group_needs_a_good_node_of_its_own(gate, pool, said, pods, options):
    result = gate(POOLS, in_pool("a"), in_pool(pool, pods), **options)
    assert (result.exit_code, result.shortfall.startswith(said)) == (1, True)


def test_a_group_with_no_pods_takes_no_room_and_has_its_settings_checked(gate):
    assert (gate(POOLS, in_pool("a"), in_pool("a", 0)).need, gate(POOLS, in_pool("a", 0)).need) == (1, 1)
    assert gate(POOLS, in_pool("a", 0, container=WRONG)).exit_code == 1


def test_a_wrong_manifest_is_not_blamed_on_the_nodes(gate):
    assert (
        gate(nodes(2), job(2, container=WRONG)).shortfall
        == "the job's manifest: ncclConfigs.NCCL_PROTO is LL, expected Simple"
    )
    assert gate([node("a"), node("b", None)], job(2, container=WRONG)).shortfall.startswith("too few good nodes")


def test_a_wrong_setting_is_named_before_an_unknown_one(gate):
    result = gate(POOLS, in_pool("a", container=SECRET), in_pool("small", gpus=4, container=WRONG))
    assert result.shortfall.endswith("NCCL_PROTO is LL, expected Simple")


def test_enough_good_nodes_of_the_wrong_pool_or_size(gate):
    wrong_pool = gate([*POOLS, node("a2", pool="a")], in_pool("a"), in_pool("b"))
    assert wrong_pool.shortfall.endswith(
        '2 of 3 schedulable candidates passed; the pods of Job "in-b" do not fit on those'
    )
    too_small = gate([node("big", BAD), node("small", gpus=4)], job(2, gpus=4))
    assert too_small.shortfall.endswith("1 of 2 schedulable candidates passed; its pods do not fit on those")
    crowded = gate([node("a", pool="a"), *nodes(2, pool="b")], in_pool("a", 2), in_pool("b"))
    assert crowded.shortfall == "too few nodes: the job's pods do not fit on the 3 schedulable candidates"


def test_an_uncounted_kind_is_unknown_until_it_is_let_through(gate):
    training = document("example.org/v1", "Training", {"pod": template()})
    unknown, drifted = gate(nodes(1), training), gate(nodes(1, driver=BAD), training)
    assert (unknown.exit_code, unknown.shortfall.endswith("give --need N"), drifted.exit_code, drifted.need) == (
        3,
        True,
        1,
        None,
    )
    result = gate(nodes(1), training, on_unknown="allow")
    assert (result.passed, result.notes) == (True, ['the pods of Training "train" were not counted; give --need N'])


def test_a_pass_names_everything_that_it_could_not_do(gate):
    documents = [claiming(1, **OWN), in_pool("zero"), document("example.org/v1", "Training", {"gpus": 1})]
    expected = [
        "its devices were not counted",
        "no node was checked",
        "give --need N",
        'cannot keep Training "train" off',
    ]
    for fleet, count in ((POOLS, 4), (POOLS[:1], 3)):
        notes = gate(fleet, *documents, if_no_nodes="allow", on_unknown="allow").notes
        assert all(text in note for text, note in zip(expected[:count], notes, strict=True))


# Placement


def avoiding(**labels):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def claim(kind, name, **request):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"} | request}]}}
    return document("resource.k8s.io/v1", kind, {"spec": spec} if kind.endswith("Template") else spec, name)


def claiming(pods, name="train", gpus=0, **source):
    resources = {"resources": {"claims": [{"name": "c"}], "limits": {GPU: gpus}}}
    return job(pods, name, container=resources, resourceClaims=[{"name": "c"} | source])


def domain(count):
    spec = {"numNodes": count, "channel": {"resourceClaimTemplate": {"name": "channel"}}}
    return document("resource.nvidia.com/v1beta1", "ComputeDomain", spec)


def container(name, gpus, **more):
    return {"name": name, "resources": {"limits": {GPU: gpus}}} | more


OWN, SHARED = {"resourceClaimTemplateName": "t"}, {"resourceClaimName": "s"}
CHANNEL = {"resourceClaimTemplateName": "channel"}
MIG = {"resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}}


@pytest.mark.parametrize(
    ("documents", "need"),
    [
        ([job(8, gpus=1)], 1),
        ([job(9, gpus=1)], 2),
        ([job(3, gpus=3)], 2),
        ([job(2, gpus=2), job(2, gpus=6)], 2),
        ([job(3, gpus=0)], 3),
        ([job(gpus=2), job(container=MIG)], 2),
        ([job(2, container=MIG), job(1, gpus=1)], 3),
        ([job(1, gpus=1), job(2, container=MIG), job(1, gpus=1)], 3),
        ([job(2, gpus=2, initContainers=[container("check", 8)])], 2),
        ([job(2, gpus=4, initContainers=[container("check", 4)])], 1),
        ([job(2, gpus=4, initContainers=[container("sidecar", 1, restartPolicy="Always")])], 2),
        ([job(3, gpus=1, affinity=avoiding(**{"job-name": "train"}))], 3),
        ([job(3, gpus=1, labels={"app": "a"}, affinity=avoiding(app="db"))], 1),
        ([job(2, gpus=2, labels={"app": "a"}, affinity=avoiding(app="db")), job(2, gpus=1, labels={"app": "db"})], 2),
        ([job(2, gpus=1, labels={"app": "a"}, affinity=avoiding(app="db")), job(2, gpus=2, labels={"app": "db"})], 2),
        ([claim("ResourceClaimTemplate", "t"), claiming(2, **OWN)], 1),
        ([claim("ResourceClaimTemplate", "t", count=4), claiming(3, **OWN)], 2),
        ([claim("ResourceClaimTemplate", "t", count=3), claiming(2, gpus=2, **OWN)], 2),
        ([claim("ResourceClaimTemplate", "t", allocationMode="All"), claiming(2, **OWN), job(gpus=1)], 3),
        ([claim("ResourceClaim", "s", count=8), claiming(20, **SHARED), claiming(1, **SHARED)], 1),
        ([claim("ResourceClaim", "s", count=6), claiming(2, **SHARED), job(gpus=2)], 1),
        ([claim("ResourceClaim", "s", count=6), claiming(2, **SHARED), job(gpus=3)], 2),
        ([claiming(2, **OWN)], 2),
        ([domain(2), claiming(2, gpus=4, **CHANNEL)], 2),
        ([domain(2), claiming(1, gpus=2, **CHANNEL), claiming(1, gpus=2, **CHANNEL), job()], 3),
        ([domain(3), claiming(6, gpus=1, **CHANNEL)], 3),
        ([domain(0), claiming(2, gpus=4, **CHANNEL)], 1),
    ],
)
def test_the_nodes_that_pods_take(gate, documents, need):
    enough = gate(nodes(need + 1), *documents)
    assert (enough.passed, enough.need, gate(nodes(need), *documents).passed) == (True, need, True)
    assert gate([*nodes(need - 1), node("bad", BAD)], *documents).exit_code == 1


def test_the_pods_of_a_shared_claim_cannot_spill_to_another_node(gate):
    assert not gate(nodes(3), claim("ResourceClaim", "s"), claiming(2, gpus=4, **SHARED))
    claims = [claim("ResourceClaim", "s", count=4), claim("ResourceClaim", "other")]
    pods = [
        claiming(1, gpus=4, **SHARED),
        claiming(1, gpus=2, resourceClaimName="other"),
        claiming(1, gpus=1, **SHARED),
    ]
    assert not gate(nodes(3), *claims, *pods)


def test_a_domain_needs_its_nodes_among_its_own_candidates(gate):
    member = claiming(4, gpus=1, **CHANNEL)
    member["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "a"}
    assert not gate([node("a", pool="a"), *nodes(2)], domain(2), member, job())


def test_a_node_whose_gpus_were_not_counted_takes_one_pod(gate):
    uncounted = [
        replace(each, facts=each.facts | {"gpuCount": fact})
        for each, fact in zip(nodes(2), (Unknown(), Found("8 / 7")), strict=True)
    ]
    assert [gate(uncounted, job(pods, gpus=1), skip=["rule"]).passed for pods in (2, 3)] == [True, False]


def test_scarce_and_large_nodes_go_to_the_pods_that_need_them(gate):
    fleet = [node("a", pool="a"), node("b")]
    assert gate(fleet, job(), in_pool("a", gpus=4)).need == 2
    assert gate([node("a", gpus=4), node("b", gpus=4), node("c")], job(2, gpus=4)).need == 1
    overlapping = [node("both", x="1", y="1"), node("only-x", x="1"), node("only-y", y="1")]
    assert gate(overlapping, job(1, nodeSelector={"x": "1"}), job(2, nodeSelector={"y": "1"})).passed
    # Taken by their choice of nodes, the small pods would split the one large node.
    fleet = [node("big", pool="a"), node("mid", gpus=2, pool="a"), node("other", gpus=2)]
    assert gate(fleet, in_pool("a", gpus=2), job()).passed


def test_rdma_adapters_are_counted_like_gpus(on_cluster, gate):
    manifest = job(2, container={"resources": {"limits": {GPU: 1, EFA: 4}}})
    fleet = [(each, {GPU: 8, EFA: adapters}, {}) for each, adapters in zip(nodes(3), (4, 4, 0), strict=True)]
    assert (on_cluster(fleet, manifest).need, on_cluster(fleet, manifest).good) == (2, ["gpu-0", "gpu-1"])
    assert gate(nodes(1), manifest).passed


@pytest.mark.parametrize(
    ("manifest", "status"),
    [
        (job(2), "warn"),
        (job(2, container={"env": env(FI_PROVIDER="efa")}), "drift"),
        (job(2, gpus=4, container={"env": env(NCCL_NET="IB")}), "warn"),
        (job(1, container={"env": env(FI_PROVIDER="efa")}), "skipped"),
        (job(2, container={"env": env(NCCL_NET="Socket")}), "skipped"),
        (job(2, container={"securityContext": {"privileged": True}}), "skipped"),
        (job(2, container={"resources": {"limits": {GPU: 8, EFA: 32}}}), "skipped"),
    ],
)
def test_a_job_that_requests_none_of_the_nodes_adapters(on_cluster, manifest, status):
    report = on_cluster([(each, {GPU: 8, EFA: 32}, {}) for each in nodes(2)], manifest).report
    assert [finding.status for finding in report.nodes[0].findings if finding.fact == "rule.rdmaUsable"] == [status]


_NODES = st.lists(
    st.tuples(st.sampled_from([NEW, NEW, jobs.GOOD, BAD, None]), st.sampled_from([2, 4, 8]), st.sampled_from("ab")),
    min_size=1,
    max_size=6,
)
_GROUPS = st.lists(
    st.tuples(st.integers(0, 4), st.sampled_from([1, 2, 3, 4, 8]), st.sampled_from([{}, {}, {"pool": "a"}])),
    min_size=1,
    max_size=3,
)


@settings(max_examples=40)
@given(fleet=_NODES, groups=_GROUPS, uniform=st.booleans(), order=st.randoms())
def test_the_order_and_the_names_of_nodes_change_nothing(gate, fleet, groups, uniform, order):
    documents = [job(1, gpus=1), *(job(pods, gpus=gpus, nodeSelector=selector) for pods, gpus, selector in groups)]

    def outcome(fleet):
        named = [node(f"gpu-{number}", driver, gpus, pool=pool) for number, (driver, gpus, pool) in enumerate(fleet)]
        result = gate(named, *documents, uniform=uniform)
        good = [each for each in named if each.name in result.good]
        if result.passed:  # No pass without the GPUs.
            assert sum(each.facts["gpuCount"].value for each in good) > sum(pods * gpus for pods, gpus, _ in groups)
        return result.verdict, result.need, result.shortfall, result.fingerprint, len(good)

    assert outcome(fleet) == outcome(order.sample(fleet, len(fleet)))


# --uniform

ROLLOUT = [node("a"), node("b", NEW), node("c"), node("d", BAD)]


def test_uniform_picks_one_set_and_keeps_the_job_to_it(gate):
    result = gate(ROLLOUT, job(2), uniform=True)
    assert (result.good, result.bad, result.unlike, result.at_risk) == (["a", "c"], ["b", "d"], ["b"], ["b", "d"])
    assert result.fingerprint == fingerprint(ROLLOUT[0])
    assert result.differences == ["a,c: gpuDriverVersion 570.124.06", f"b: gpuDriverVersion {NEW}"]
    again = configcheck.gate(
        Targets(snapshot=Snapshot([*ROLLOUT, node("joined-later", NEW)])),
        rules_only=True,
        on_unknown="allow",
        manifest=jobs.parse_manifest(result.manifest, ""),
    )
    assert [each.name for each in again.report.nodes] == ["a", "c"]
    assert "NotIn" in gate(ROLLOUT, job(2)).manifest


@pytest.mark.parametrize(("common", "rare"), [(jobs.GOOD, NEW), (NEW, jobs.GOOD)])
def test_uniform_takes_the_largest_set_and_lists_it_first(gate, common, rare):
    fleet = [node("a", rare), node("b", common), node("c", common)]
    result = gate(fleet, need=1, uniform=True)
    assert (result.good, result.differences[0]) == (["b", "c"], f"b,c: gpuDriverVersion {common}")
    assert gate(fleet[1:], uniform=True).fingerprint == result.fingerprint


def test_each_fact_that_differs_is_shown(gate):
    first = replace(node("a"), facts=node("a").facts | {"ncclVersion": Absent()})
    second = replace(node("b"), facts=node("b", gpus=4).facts | {"ncclVersion": Found("2.26.2")})
    expected = ["a: gpuCount 8, ncclVersion absent", "b: gpuCount 4, ncclVersion 2.26.2"]
    assert sorted(gate([first, second], uniform=True, skip=["rule"]).differences) == expected


def test_an_unlike_node_that_the_job_cannot_get_is_not_mentioned(on_cluster):
    result = on_cluster([(node("a"), {}, {}), (node("b", NEW), {}, {"unschedulable": True})], need=1, uniform=True)
    assert (result.passed, result.bad, result.differences) == (True, [], [])


def test_uniform_blocks_if_no_set_is_enough(gate):
    assert gate(ROLLOUT, need=3).passed
    result = gate(ROLLOUT, need=3, uniform=True)
    assert (result.exit_code, result.need, result.good) == (1, 3, ["a", "c"])
    assert result.shortfall == "too few alike nodes: the job needs 3 nodes; 3 passed, but at most 2 of them are alike"
    assert gate(ROLLOUT[:3], uniform=True).shortfall == "the nodes are not alike"


def test_uniform_passes_over_a_larger_set_that_cannot_take_the_job(gate):
    assert gate([*nodes(2, gpus=4), node("big")], job(), uniform=True).good == ["big"]


def test_a_node_without_a_fingerprint_is_unknown(gate):
    unread = replace(node("x"), facts=node("x").facts | {"efaVersion": Unknown("permission denied")})
    result = gate([node("a"), unread], uniform=True)
    assert (gate([node("a"), unread]).exit_code, result.exit_code, result.bad) == (0, 3, ["x"])
    assert "fingerprint: efaVersion is unknown: permission denied\n    fix: " in result.message
    assert gate([node("a"), unread], uniform=True, on_unknown="allow").good == ["a", "x"]


# --if-no-nodes


def test_with_no_candidate_the_manifest_is_checked_alone(gate):
    with pytest.raises(ConfigcheckError, match=r"no node can take the pods.*--if-no-nodes allow"):
        gate(POOLS, in_pool("zero"))
    right = gate(POOLS, in_pool("zero", 4, container={"env": env(NCCL_PROTO="Simple")}), if_no_nodes="allow", need=4)
    assert (right.passed, right.good, right.bad, right.need) == (True, [], [], None)
    assert headline(right).startswith("pass: no node was checked")
    assert right.notes[0].startswith("there is no node yet, so only the manifest was checked. To check each node")
    assert right.notes[1].endswith("3 with labels that do not fit its node selector or affinity")
    wrong = gate(POOLS, in_pool("zero", container=WRONG), if_no_nodes="allow")
    assert (wrong.exit_code, wrong.bad, headline(wrong)) == (
        1,
        [],
        "blocked: the job's manifest: ncclConfigs.NCCL_PROTO is LL, expected Simple",
    )
    assert gate(POOLS, in_pool("zero", container=SECRET), if_no_nodes="allow").exit_code == 3
    (stand_in,) = gate(POOLS, in_pool("zero"), if_no_nodes="allow", only=["gpuDriverVersion"]).report.nodes
    reason = "it declares nothing that was to be checked"
    assert stand_in.findings == [Finding("manifest", Status.MATCH, reason=reason, of_workloads=True)]


def test_allow_excuses_only_the_groups_that_have_no_node(gate):
    def result(*documents, **options):
        return gate(POOLS, *documents, if_no_nodes="allow", **options)

    assert result(in_pool("b")).exit_code == result(in_pool("b"), in_pool("zero")).exit_code == 1
    wrong = result(in_pool("a"), in_pool("zero", container=WRONG))
    assert (wrong.exit_code, wrong.shortfall.startswith("the job's manifest: ")) == (1, True)
    mixed = result(in_pool("a"), in_pool("zero", 9), uniform=True)
    assert (mixed.passed, mixed.need, "metadata.name" in mixed.manifest) == (True, 1, False)
    assert mixed.notes[0].startswith('no node was checked for Job "in-zero", only its manifest. To check each node')


def test_with_no_node_the_pods_labels_choose_the_golden(write):
    for pool, proto in (("x", "LL"), ("y", "Simple")):
        folder = write(f"match: {{pool: {pool}}}\nncclConfigs: {{NCCL_PROTO: {proto}}}", f"goldens/{pool}.yaml").parent

    unmatched = jobs.gate(
        folder, [node("a", pool="x")], in_pool("x"), in_pool("x", container=WRONG), in_pool("z"), if_no_nodes="allow"
    )
    assert headline(unmatched) == "blocked: golden: no golden matches the node"

    def code(*pools):
        return jobs.gate(
            folder, POOLS, *(in_pool(pool, container=WRONG) for pool in pools), if_no_nodes="allow"
        ).exit_code

    assert [code("x"), code("y"), code("x", "z")] == [0, 1, 3]


def test_with_no_node_and_no_manifest(golden):
    result = configcheck.gate(
        Targets(snapshot=Snapshot(POOLS), selector="pool=zero"), golden=golden, if_no_nodes="allow"
    )
    assert (result.passed, result.notes[0].startswith("there is no node yet, so nothing was checked.")) == (True, True)
