import pytest

from tests.rig.snapshots import node, snapshot, workload


@pytest.fixture
def against(stored, write):
    return lambda before, now, *words: stored(*now, words=["--against", write(snapshot(*before)), *words])


def test_another_spelling_and_a_restarted_pod_are_no_change(against):
    before, now = (
        node("a", workload("ml/t-abc/c", {"NCCL_A": "16"})),
        node("a", workload("ml/t-xyz/c", {"NCCL_A": "0x10"}), gpuDriverVersion="570.124.6"),
    )
    assert against([before], [now]).code == 0


def test_changed_added_and_removed_values(against):
    before = node("a", workload("ml/p/c", {"NCCL_A": "1", "NCCL_B": "1"}))
    now = node("a", workload("ml/p/c", {"NCCL_B": "1", "NCCL_C": "1"}), cudaVersion="12.9", cosVersion=None)
    drift = {
        f["fact"]: (f["expected"], f["actual"])
        for f in against([before], [now]).node()["findings"]
        if f["status"] == "drift"
    }
    assert drift == {
        "cosVersion": ("18613.164.98", None),
        "cudaVersion": ("12.8", "12.9"),
        "ncclConfigs.NCCL_A": ("1", None),
        "ncclConfigs.NCCL_C": ("absent", "1"),
    }


def test_nodes_added_and_gone(against):
    result = against([node("a"), node("gone")], [node("a"), node("new")])
    assert [result.finding("node", name)["actual"] for name in ("new", "gone")] == ["added", "gone"]
    assert against([node("a"), node("other")], [node("a"), node("new")], "--node=a").verdicts == {"a": "pass"}


def test_what_cannot_be_read_now_is_not_unchanged(against):
    assert against([node("a")], [node("a", cudaVersion="?hung")]).code == 3
