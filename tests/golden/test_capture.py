from hypothesis import example, given
from hypothesis import strategies as st

import configcheck
from configcheck.golden.capture import capture
from tests.rig import cli
from tests.rig.snapshots import node, snapshot, workload

versions = st.none() | st.from_regex(r"[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,2})?(-1\+cuda12)?", fullmatch=True)
texts = (
    st.text(st.characters(codec="utf-8")) | st.sampled_from(["null", "~", "off", ">=1", "*", " a", "a: b", "#", "1.10"])
).filter(lambda text: text[:1] != "?")


@given(
    on_node=versions,
    in_workload=versions,
    model=texts,
    kernel=texts,
    settings=st.dictionaries(st.sampled_from(["NCCL_A", "NCCL_HOSTID", "LD_LIBRARY_PATH"]), texts),
)
@example(on_node=None, in_workload=None, model="", kernel="\U00018d09", settings={})
@example(on_node=None, in_workload=None, model="", kernel="\r", settings={})
def test_nodes_pass_what_was_captured_from_them(write, on_node, in_workload, model, kernel, settings):
    values = {"ncclVersion": on_node, "gpuModel": model, "kernelVersion": kernel}
    busy = node("a", workload("ml/p/c", settings, ncclVersion=in_workload), **values)
    taken = configcheck.load_snapshot(write(snapshot(busy, node("idle", **values))))
    golden = write(capture(taken, "captured").text)
    assert configcheck.diff(configcheck.Targets(snapshot=taken), golden=golden, skip=["rule"]).exit_code == 0


def test_a_live_node_passes_its_capture_and_a_changed_one_does_not(local, tmp_path):
    env = {"NCCL_IB_HCA": "=mlx5_0:1"}
    taken = tmp_path / "taken.json"
    taken.write_text(local("collect", env=env).out)
    golden = cli.configcheck("golden", "capture", "--from", taken).out
    assert [local("diff", golden=golden, env=env, **change).code for change in ({}, {"cuda": "12.9"})] == [0, 1]


def test_takes_the_majority_and_says_so(write, stored):
    nodes = [node("gpu-1"), node("gpu-2"), node("gpu-3", cudaVersion="12.4")]
    result = cli.configcheck("golden", "capture", "--from", write(snapshot(*nodes)))
    assert "cudaVersion: 12.8  # the majority (2 of 3); gpu-3: 12.4" in result.out
    assert "disagree on cudaVersion" in result.err
    assert stored(*nodes, golden=result.out).verdicts == {"gpu-1": "pass", "gpu-2": "pass", "gpu-3": "drift"}


def test_each_instance_type_gets_its_own_golden(write, stored):
    nodes = [
        node(f"n{count}", labels={"node.kubernetes.io/instance-type": f"t{count}"}, gpuCount=count) for count in (4, 8)
    ]
    assert stored(*nodes, golden=cli.configcheck("golden", "capture", "--from", write(snapshot(*nodes))).out).code == 0
