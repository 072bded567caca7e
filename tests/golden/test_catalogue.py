import pytest
import yaml

from configcheck.golden.sources import built_in_names
from tests.rig.cli import configcheck
from tests.rig.snapshots import node, workload

# gpudirect-tcpxo/README.md, release of Jan 9, 2026.
PUBLISHED = """
NCCL_FASTRAK_CTRL_DEV=eth0 NCCL_FASTRAK_IFNAME=eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8 NCCL_SOCKET_IFNAME=eth0
NCCL_CROSS_NIC=0 NCCL_PROTO=Simple,LL128 NCCL_MIN_NCHANNELS=4 NCCL_TUNER_PLUGIN=libnccl-tuner.so
NCCL_TUNER_CONFIG_PATH=/usr/local/tcpxo/lib64/a3plus_tuner_config.textproto
NCCL_SHIMNET_GUEST_CONFIG_CHECKER_CONFIG_FILE=/usr/local/tcpxo/lib64/a3plus_guest_config.textproto
NCCL_NVLSTREE_MAX_CHUNKSIZE=131072 NCCL_P2P_NET_CHUNKSIZE=524288 NCCL_P2P_PCI_CHUNKSIZE=524288
NCCL_P2P_NVL_CHUNKSIZE=1048576 NCCL_FASTRAK_NUM_FLOWS=2 NCCL_FASTRAK_USE_SNAP=1
NCCL_FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS=600000 NCCL_FASTRAK_ENABLE_CONTROL_CHANNEL=0 NCCL_BUFFSIZE=8388608
NCCL_NET_GDR_LEVEL=PIX NCCL_FASTRAK_ENABLE_HOTPATH_LOGGING=0 NCCL_FASTRAK_USE_LLCM=1 NCCL_NVLS_ENABLE=1
NCCL_DEBUG=WARN NCCL_DEBUG_SUBSYS=INIT,NET,ENV,COLL,GRAPH
"""
TCPXO = dict(pair.split("=") for pair in PUBLISHED.split())


def of_type(instance_type, *workloads, **values):
    return node("a", *workloads, labels={"node.kubernetes.io/instance-type": instance_type}, **values)


@pytest.mark.parametrize("name", built_in_names())
def test_each_names_its_source_and_survives_show(name, write):
    shown = configcheck("golden", "show", name).out
    assert all(
        len(source["commit"]) == 40 and source["commit"] in source["url"] for source in yaml.safe_load(shown)["sources"]
    )
    assert configcheck("golden", "show", write(shown)).out == shown


def test_list_has_all_six():
    assert [line.split()[0] for line in configcheck("golden", "list").out.splitlines()[1:]] == built_in_names()
    assert len(built_in_names()) == 6


def test_googles_published_release_passes_with_no_flag_and_no_warning(stored):
    result = stored(of_type("a3-megagpu-8g", workload("ml/p/c", TCPXO), ncclVersion="2.28.7"))
    assert {finding["status"] for finding in result.node()["findings"] if not finding["fact"].startswith("rule")} == {
        "match"
    }


def test_one_releases_settings_with_anothers_nccl_is_drift(stored):
    result = stored(of_type("a3-megagpu-8g", workload("ml/p/c", TCPXO), ncclVersion="2.23.4"))
    assert result.code == 1
    assert "nearest of 5 alternatives" in result.out


@pytest.mark.parametrize(("version", "status"), [("2.17.1", "drift"), ("2.18.3", "warn"), ("2.27.5", "match")])
def test_p5_minimum_fails_and_recommendation_warns(stored, version, status):
    result = stored(
        of_type("p5.48xlarge", workload("ml/p/c", {}, ncclVersion=version), ncclVersion=None, efaVersion=None)
    )
    assert (result.statuses("ncclVersion"), result.statuses("efaVersion")) == ({status}, {"match"})


def test_azure_is_chosen_by_its_size_name(stored):
    result = stored(of_type("Standard_ND96isr_H100_v5", fabricManagerVersion=None, kernelModules=["nvidia"]))
    assert (result.statuses("fabricManagerVersion"), result.statuses("kernelModules")) == ({"drift"}, {"warn"})


def test_with_no_match_the_three_ways_on_are_shown(stored):
    result = stored(of_type("g5.xlarge"))
    assert result.code == 2
    assert all(way in result.err for way in ("g5.xlarge", "--peers", "--rules-only", "golden capture"))
