import json
import shutil

import pytest

from configcheck import Snapshot
from tests.guides.runner import follow
from tests.rig import data_path, training_image
from tests.rig.training_image import TORCH, VERBS, torch


@pytest.mark.slow
def test_the_guide(tmp_path):
    b200 = {"model": "NVIDIA B200", "smi_fields": {"compute_cap": "10.0"}}
    nodes = [
        training_image.node(tmp_path, name, data_path.IB, change) for name, change in (("h100-1", {}), ("b200-1", b200))
    ]
    (stored := tmp_path / "cluster.json").write_text(json.dumps(Snapshot(nodes).to_dict()))
    training_image.build(tmp_path / "image", {TORCH: torch("sm_80", "sm_90"), VERBS: None})

    def mend():
        shutil.rmtree(tmp_path / "image")
        training_image.build(tmp_path / "image", {TORCH: torch("sm_90", "sm_100")})

    follow("image-in-ci", tmp_path, {"CONFIGCHECK_FROM": stored}, {"the image is mended": mend})
    assert 'failures="0"' in (tmp_path / "image.xml").read_text()
