"""The output of a release's probe, and the golden that the release captured from it."""

import json
import re
from pathlib import Path

import pytest

from tests.rig.cli import configcheck


@pytest.fixture(params=["v3", "v4"])
def probe(request):
    return Path(__file__).with_name(request.param) / "probe.txt"


def test_saved_probe_still_gives_every_fact(probe):
    """So no section is renamed, and no parser comes to need more of one, by mistake."""
    asked = json.loads(re.search("^@about (.*)", probe.read_text(), re.MULTILINE)[1])["facts"]
    node = configcheck("collect", "--from", probe, "--format=json").node()
    (workload,) = node["workloads"]
    assert node["facts"].keys() | workload["facts"].keys() >= set(asked)
    assert (workload["name"], workload["facts"]["ncclVersion"]["value"]) == ("team/train-0/main", "2.26.2")
    assert node["facts"]["gpuCount"]["value"] == 8


def test_saved_probe_still_passes_its_golden(probe):
    result = configcheck("diff", "--from", probe, "--golden", probe.with_name("captured.yaml"))
    assert result.code == 0, result.said
