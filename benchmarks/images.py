"""What a real PyTorch image costs: Debian, rdma-core, and PyPI's CUDA wheels in one layer."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Cost, Row, measure, within
from configcheck import Snapshot
from tests.realtorch.conftest import fetch_torch
from tests.rig import cli, data_path, real_layers, tools, training_image
from tests.rig.registry import registry

MIB = 1 << 20


def pytorch(folder: Path) -> Iterator[Row]:
    wheels = real_layers.folder_at(fetch_torch(), f"usr/local/lib/python{real_layers.VERSION}/dist-packages")
    layers = [*real_layers.debian(), real_layers.rdma_core(), wheels]
    fleet, cache = folder / "fleet.json", folder / "cache"
    fleet.write_text(json.dumps(Snapshot([training_image.node(folder, "gpu-1", data_path.IB)]).to_dict()))

    def check(reference: str, runs: int) -> Cost:
        command = [cli.PROGRAM, "diff", "--image", reference, "--from", fleet, "--rules-only"]
        # The node's driver is too old for these wheels, so the right verdict is drift.
        return measure(command, runs=runs, env={"XDG_CACHE_HOME": str(cache)}, code=1)[0]

    def quick(work: str, cost: Cost) -> Row:
        return Row(work, cost, "", "", "under 2 s", cost.seconds < 2)

    def first(work: str, reference: str) -> Iterator[Row]:
        shutil.rmtree(cache, ignore_errors=True)
        yield within(work, cost := check(reference, 1), listing, 1.2)
        yield Row("its memory", f"{cost.mebibytes:.0f} MiB", "", "", "under 300 MiB", cost.mebibytes < 300)
        yield quick("its second run", check(reference, 5))

    with tempfile.TemporaryDirectory(dir=tools.CACHE) as on_same_disk:
        blobs = [layer / "blob" for layer in layers]
        reference = real_layers.build(Path(on_same_disk, "image"), layers)
        subprocess.run(["cat", *blobs], stdout=subprocess.DEVNULL, check=True)  # Both read from the page cache.
        (listing,) = measure(["sh", "-ec", 'for blob; do tar -tzf "$blob"; done', "sh", *blobs], runs=1)
        size = sum(blob.stat().st_size for blob in blobs) / 1e9
        yield from first(f"a PyTorch image of {size:.1f} GB in a folder, beside `tar -tz`", reference)
        used = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) / MIB
        yield Row("its cache", f"{used:.2g} MiB", "", "", "under 64 MiB", used < 64)
        newer = real_layers.build(Path(on_same_disk, "newer"), layers, {"app/train.py": "import torch\n"})
        yield quick("the same with a new top layer", check(newer, 1))

        with registry(Path(on_same_disk, "storage")) as host:
            to = f"docker://{host}/train:v7"
            subprocess.run(
                [tools.program("skopeo"), "copy", "-q", "--dest-tls-verify=false", reference, to], check=True
            )
            yield from first("the same from a registry on loopback", to)
