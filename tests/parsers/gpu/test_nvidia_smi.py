import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

import configcheck
from tests.rig import roots
from tests.rig.hardware import fact, files, shown, targets

RECORDED = yaml.safe_load(Path(__file__).with_name("nvidia-smi-535.yaml").read_text())
NEWER = ["migMode", "computeMode", "gpuPcieWidth", "gpuPowerLimit", "fabricState"]
NEWER += ["eccModePending", "migModePending", "gspFirmware"]
FACTS = ["gpuCount", "gpuModel", "vbiosVersion", "cudaVersion", "gpuMemoryUsed", "nvlinkDomain", *NEWER]
MIG = files({"proc/driver/nvidia/capabilities/gpu0/mig/gi1/access": ""})


def replay(name):
    """A program that gives the recorded answers, and no others."""
    answers = "".join(
        f"{shlex.quote(call['arguments'])}) printf %s {shlex.quote(call['stdout'])}; exit {call['status']} ;;\n"
        for call in RECORDED[name]
    )
    # The recordings lack this field, so it is refused as an older driver would refuse it.
    answers += "*compute_cap*) echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2 ;;\n"
    return {"smi": None, "files": {"usr/bin/nvidia-smi": f'#!/bin/sh\ncase "$*" in\n{answers}esac\nexit 99\n'}}


def collected(folder, *parts):
    return configcheck.collect(targets(folder, *parts), only=FACTS).nodes[0].facts


@pytest.mark.parametrize("driver", ["535.261.03", "550.163.01"])  # The second is asked for a field that it refuses.
def test_nvidias_own_answers_are_read(tmp_path, driver):
    facts = collected(tmp_path, replay("h100"), {"driver": driver})
    assert {name: shown(each) for name, each in facts.items()} == {
        "gpuCount": 2,
        "gpuModel": "NVIDIA H100 80GB HBM3",
        "vbiosVersion": "96.00.74.00.09",
        "cudaVersion": "12.4",
        "gpuMemoryUsed": {"0": "0", "1": "0"},
        "nvlinkDomain": "absent",
        "migMode": "Disabled",
        "computeMode": "Default",
        "gpuPcieWidth": 16,
        "gpuPowerLimit": 700,
        "fabricState": "Completed",
        "eccModePending": "Enabled",
        "migModePending": "Disabled",
        "gspFirmware": "Enabled",
    }
    holder = "GPU-01000100-0000-0000-0000-000000000001 pid 4242 (python3, 40000 MiB)"
    assert facts["gpuMemoryUsed"].details == {"holders": [holder]}


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("a100", "absent"),
        ("h100-fabric-in-progress", "In Progress"),
        ("h100-fabric-not-started", "Not Started"),
        ("h100-lost-gpu", "unknown"),
    ],
)
def test_nvidias_own_fabric_states_are_read(tmp_path, name, state):
    assert shown(collected(tmp_path, replay(name))["fabricState"]) == state


@pytest.mark.parametrize(("name", "value"), [("h100", 18), ("h100-links-down", 16), ("t4", "absent")])
def test_nvidias_own_list_of_nvlinks_is_read(tmp_path, name, value):
    assert shown(fact(tmp_path, "nvlinksActive", replay(name))) == value


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("NVML: Unable to retrieve NVLink information as all links are inActive", 0),  # leptonai/gpud#1085
        ("NVML: Unable to retrieve NVLink information: Unknown Error", "unknown"),
        ("\t Link 0: Unknown Error", "unknown"),
        ("", "absent"),
    ],
)
def test_a_gpu_that_lists_no_working_link(tmp_path, said, value):
    listing = f"GPU 0: NVIDIA B200 (UUID: GPU-1)\n{said}\n"
    assert shown(fact(tmp_path, "nvlinksActive", {"smi_nvlinks": listing})) == value


def test_the_stand_in_answers_as_nvidias_program_does(tmp_path):
    refusal, query = RECORDED["a100"]
    fields = query["arguments"].split()[0].partition("=")[2].split(",")
    rows = [line.split(", ") for line in query["stdout"].splitlines()]
    own = ("uuid", "vbios_version", "pci.bus_id", "power.limit", "enforced.power.limit")
    cells = {field: [row[fields.index(field)] for row in rows] for field in own}
    description = {"gpus": 2, "driver": "550.163.01", "model": "NVIDIA A100-SXM4-40GB", "smi": "nvidia-smi"}
    root = roots.node_root(tmp_path, smi_fields=cells, smi_refuses="fabric.clusterUuid", **description)
    for call in (refusal, query):
        done = subprocess.run([root / "nvidia-smi", *call["arguments"].split()], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (call["status"], call["stdout"])


@pytest.mark.parametrize("mig", [{}, MIG])
@pytest.mark.parametrize(
    ("refused", "lost"),
    [
        ("", []),
        ("fabric.clusterUuid", []),
        ("fabric.state,fabric.status", ["fabricState"]),
        ("mig.mode.current,mig.mode.pending", ["migMode", "migModePending"]),
        ("gsp.mode.current", ["gspFirmware"]),
    ],
)
def test_an_older_driver_loses_only_the_facts_whose_fields_it_lacks(tmp_path, refused, lost, mig):
    calls = tmp_path / "calls"
    facts = collected(tmp_path / "root", {"smi_refuses": refused, "smi_calls": calls}, mig)
    assert {name for name, each in facts.items() if each.status == "unknown"} == set(lost)
    assert len(calls.read_text().splitlines()) <= 3 + len(lost) + bool(refused)


@pytest.mark.parametrize(("driver", "last"), [("470.256.02", "limit"), ("535.261.03", "status"), ("550.54", "Uuid")])
def test_a_driver_is_not_asked_for_fields_that_it_is_known_to_lack(tmp_path, driver, last):
    calls = tmp_path / "calls"
    configcheck.collect(targets(tmp_path / "root", {"driver": driver, "smi_calls": calls}), only=["gpuCount"])
    (call,) = calls.read_text().splitlines()
    assert call.split()[0].endswith(last)


def test_a_name_may_hold_commas(tmp_path):
    facts = collected(tmp_path, {"model": "GPU, special, 2"})
    assert (shown(facts["gpuModel"]), shown(facts["gpuPowerLimit"])) == ("GPU, special, 2", 700)


@pytest.mark.parametrize(
    ("uuid", "value"), [("00000000-0000-0000-0000-000000000000", "absent"), ("0000-01", "0000-01"), ("ERR!", "unknown")]
)
def test_only_a_cluster_uuid_that_is_not_zero_is_a_domain(tmp_path, uuid, value):
    assert shown(collected(tmp_path, {"smi_fields": {"fabric.clusterUuid": uuid}})["nvlinkDomain"]) == value
