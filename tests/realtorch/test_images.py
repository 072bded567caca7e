"""What we say of a real image is what its loader maps when the image runs.

To save time, the images lack the wheels' large libraries that no answer depends on. WHOLE_IMAGES=1 keeps them.
"""

import json
import os
import re
import subprocess
from typing import NamedTuple

import pytest

from configcheck import Snapshot
from configcheck.images.elf import read_library
from configcheck.images.image import read_image
from configcheck.images.roles import Role
from tests.rig import cli, data_path, libraries, oci, real_layers, roots, tools, training_image
from tests.rig.real_layers import VERSION

pytestmark = [pytest.mark.usefixtures("namespaces"), pytest.mark.xdist_group("real-images")]

DEBIAN_SITE, CONDA_SITE = f"usr/local/lib/python{VERSION}/dist-packages", f"opt/conda/lib/python{VERSION}/site-packages"
NCCL, TORCH = "nvidia/nccl/lib/libnccl.so.2", "torch/lib/libtorch_cuda.so"
LARGE = ("./triton", "include", "*.py", "libcu[!d]*", "libcudnn*", "libnv*", "libtorch_cpu.so", "*linalg.so", "*.[ab]")
WITHOUT = () if os.environ.get("WHOLE_IMAGES") else LARGE
# As NCCL does, it opens the plugin and libibverbs by name. The provider is the one that an adapter would need.
RANK = """
import contextlib, ctypes, glob, json, torch
for name in "libnccl-net.so", "libibverbs.so.1", *glob.glob("/usr/lib/*/libibverbs/libmlx5-rdmav*.so"):
    with contextlib.suppress(OSError):
        ctypes.CDLL(name)
maps = sorted({line.split()[-1] for line in open("/proc/self/maps")})
print(json.dumps([maps, torch.cuda.nccl.version(), torch._C._cuda_getArchFlags().split()]))
"""


class Setup(NamedTuple):
    rdma: bool
    conda: bool
    env: dict
    files: dict
    """The top layer."""
    plugin_loads: bool


def with_verbs():
    files = {"opt/net/libnccl-net.so": libraries.plugin(10), "etc/ld.so.conf.d/net.conf": "/opt/net\n"}
    files["opt/other/libnccl.so.2"] = roots.nccl_library("2.20.5")
    return Setup(True, False, {"LD_LIBRARY_PATH": "/opt/other"}, files, True)


def without_verbs():
    files = {"opt/net/libnccl-net.so": libraries.plugin(10, needs=["libibverbs.so.1"])}
    return Setup(False, False, {"LD_LIBRARY_PATH": "/opt/net"}, files, False)


def conda():
    files = {"opt/conda/lib/libnccl-net.so": libraries.plugin(10), "opt/net/libnccl-net.so": libraries.plugin(9)}
    return Setup(True, True, {"PATH": "/opt/conda/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": "/opt/net"}, files, True)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    node = training_image.node(folder, "gpu-1", data_path.IB)
    (folder / "fleet.json").write_text(json.dumps(Snapshot([node]).to_dict()))
    return folder / "fleet.json"


def run(folder, layers, setup, site, packages):
    """The wheels are mounted, not unpacked. Like a Dockerfile's last step, it runs ldconfig."""
    (folder / "top.tar").write_bytes(oci.tar_of(setup.files))
    unpack = "; ".join(
        f"tar -xf {path} --exclude='./dev/*' --no-same-owner"
        for path in [*(each / "blob" for each in layers), "../top.tar"]
    )
    script = f"""mkdir root; mount -t tmpfs tmpfs root; cd root; {unpack}
        mkdir -p {site}; mount --bind {packages} {site}; mount -t proc proc proc
        touch dev/urandom; mount --bind /dev/urandom dev/urandom
        chroot . ldconfig; cp etc/ld.so.cache ..; chroot . "$@" """
    variables = [f"{name}={value}" for name, value in ({"PATH": "/usr/bin:/bin"} | setup.env).items()]
    command = ["unshare", "-rmpf", "sh", "-ec", script, "sh", "env", "-i", *variables, "python3", "-c", RANK]
    return json.loads(subprocess.check_output(command, env=cli.ENV, cwd=folder))


@pytest.mark.parametrize("make", [with_verbs, without_verbs, conda])
def test_we_name_what_the_loader_maps(make, folder, torch_packages, cache, fleet, monkeypatch):
    setup = make()
    site = CONDA_SITE if setup.conda else DEBIAN_SITE
    layers = [*real_layers.debian(), *([real_layers.rdma_core()] if setup.rdma else [])]
    if setup.conda:
        prefix = tools.conda_packages(f"python-{VERSION}", [f"python={VERSION}"])
        layers.append(real_layers.folder_at(prefix, "opt/conda"))
    maps, nccl_version, gpus = run(folder, layers, setup, site, torch_packages)

    layers.append(real_layers.folder_at(torch_packages, site, WITHOUT))
    top = setup.files | {"etc/ld.so.cache": folder / "ld.so.cache"}
    reference = real_layers.build(folder / "image", layers, top, env=setup.env)
    asked, env = ["--image", reference, "--from", fleet, "--format=json"], {"XDG_CACHE_HOME": cache}
    (group,) = cli.configcheck("explain", *asked, env=env, timeout=600).json["groups"]
    choices = group["choices"]

    def mapped(name):
        return [path for path in maps if path.rpartition("/")[2].startswith(name)]

    def picked(choice):
        return re.findall(r"/\S+\.so[.\d]*\b", choices[choice]["reason"])[:1]

    assert (picked("library"), choices["library"]["value"]) == (mapped("libnccl.so"), "{}.{}.{}".format(*nccl_version))
    assert bool(mapped("libnccl-net")) == setup.plugin_loads == (choices["plugin"]["value"] != "none")
    if setup.plugin_loads:
        assert picked("plugin") == mapped("libnccl-net")
    else:
        assert "libibverbs.so.1" in choices["plugin"]["reason"]
    assert bool(mapped("libibverbs") and mapped("libmlx5")) == setup.rdma
    if not setup.plugin_loads:
        assert choices["transport"]["value"] == ("IB" if setup.rdma else "Socket")

    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert list(read_image(reference).library(*mapped("libtorch_cuda.so")).gpu_code) == gpus


def test_nccls_gpus_are_those_that_cuobjdump_lists(torch_packages):
    path = torch_packages / NCCL
    listed = subprocess.check_output([*torch_packages.glob("triton/**/cuobjdump"), "-lelf", "-lptx", path], text=True)
    names = {
        f"{'sm' if kind == 'cubin' else 'compute'}_{gpu}" for gpu, kind in re.findall(r"sm_(\w+)\.(cubin|ptx)", listed)
    }
    with open(path, "rb") as file:
        assert set(read_library(file, path.stat().st_size, Role.NCCL).gpu_code) == names
