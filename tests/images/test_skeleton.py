"""The probe must say the same of an image's skeleton as of its whole files."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from configcheck.images.elf import read_library
from configcheck.images.library import Library, stub
from configcheck.images.roles import Role
from tests.rig import libraries, oci, roots, tools
from tests.rig.image_probe import records
from tests.rig.oci import HardLink, Symlink

SITE = "opt/env/lib/python3.12/site-packages"
ENV = {"HOME": "/root", "PATH": "/opt/env/bin:/usr/bin:/bin", "LD_LIBRARY_PATH": "/opt/net:/usr/local/cuda/compat"}
NCCL = ("2.27.3+cuda12.8", ["ncclNetPlugin_v9", "ncclNetPlugin_v10", "NCCL_PROTO", "NCCL_IB_HCA", "NCCL_NET"])


def system_files():
    """This machine's rdma-core and libc."""
    if not (verbs := next(Path("/usr/lib").glob("*/libibverbs/libmlx5-rdmav*.so"), None)):
        tools.missing("ibverbs-providers")
    folder = verbs.parents[1]
    names = ("libibverbs.so.1*", "libmlx5.so.1*", "libnl*-3.so.*", "libc.so.6", "libstdc++.so.6*")
    paths = [verbs, Path("/etc/libibverbs.d/mlx5.driver"), *(path for name in names for path in folder.glob(name))]
    links = {str(path)[1:]: os.readlink(path) for path in paths if path.is_symlink()}
    return {str(path)[1:]: path.read_bytes() for path in paths if not path.is_symlink()}, links


def common():
    files, links = system_files()
    files |= {
        "usr/lib/os-release": "ID=debian\n",
        "etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf /opt/site/*.paths\n",
        "opt/site/a.paths": "/opt/site/lib\n",
        "opt/env/bin/python3.12": libraries.library("python", rpath="$ORIGIN/../lib"),
        f"{SITE}/torch/lib/libtorch_cuda.so": libraries.library("t", rpath="$ORIGIN/../../nvidia/nccl/lib"),
        f"{SITE}/torch-2.8.0.dist-info/METADATA": "Name: torch\nRequires-Dist: nvidia-nccl-cu12==2.27.3\n",
        f"{SITE}/nvidia/nccl/lib/libnccl.so.2": roots.nccl_library(*NCCL).read_bytes(),
        f"{SITE}/nvidia/cuda_runtime/lib/libcudart.so.12": "",
        f"{SITE}/nvidia_cuda_runtime_cu12-12.8.90.dist-info/RECORD": "x",
    }
    links |= {"etc/os-release": "../usr/lib/os-release", "lib": "/usr/lib", "opt/env/bin/python3": "python3.12"}
    return files, links


def ofi_plugin():
    source = 'const char *a(int n) { return n ? "NET/OFI aws-ofi-nccl 1.14.2\\n" : "AWS Libfabric"; }'
    return libraries.plugin(9, 10, source=source, needs=["libfabric.so.1", "libc.so.6"], runpath="/opt/efa/lib")


def without_sections(data):
    return data[:60] + struct.pack("<H", 0) + data[62:]


PLUGIN = "opt/net/libnccl-net.so"
SETUPS = {
    "verbs": lambda: ({}, {}, {}),
    "plugin, libfabric and compat": lambda: (
        {
            PLUGIN: ofi_plugin(),
            "opt/efa/lib/libfabric.so.1": libraries.library("f", 'const char *v(void) { return "1.22.0amzn5"; }'),
            "usr/local/cuda-13.0/compat/libcuda.so.580.1": libraries.compat_libcuda("13.0", [535, 570]),
        },
        {"usr/local/cuda": "/etc/alternatives/cuda", "etc/alternatives/cuda": "/usr/local/cuda-13.0"},
        {"NCCL_NET": "Libfabric"},
    ),
    "files under other names": lambda: (
        {"store/1": ofi_plugin(), "store/2": "NCCL_PROTO=LL\n", "opt/site/lib/libfabric.so.1": ""},
        {PLUGIN: "/store/1", "etc/nccl.conf": "../store/2"},
        {},
    ),
    "config files": lambda: (
        {
            "etc/nccl.conf": "\ufeffNCCL_A=1\r\n\nKEY=x\nexport NCCL_B=2 KEY=x\nNCL_C=3\nNCCL_TOPO_FILE=/opt/t\n",
            "opt/t": '<system version="1">\n<cpu\n',
            "opt/site.cfg": "# Ours.\nNCCL_IB_HCA=mlx5",
            "root/.nccl.conf": "NCCL_D=4\n".encode("utf-16"),
        },
        {},
        {"NCCL_CONF_FILE": "/opt/site.cfg"},
    ),
    "faulty plugins": lambda: (
        {
            "opt/net/libnccl-net-refers.so": roots.plugin_library(
                ["?ncclNetPlugin_v10", "ncclNetPlugin_v6"]
            ).read_bytes(),
            "opt/net/libnccl-net-text.so": "version 1 of a file that is kept elsewhere\n" * 3,
            "opt/net/libnccl-net-empty.so": b"",
            "opt/net/libnccl-net-cut.so": libraries.plugin()[:5000],
            "opt/net/libnccl-net-32.so": b"\x7fELF\x01" + libraries.plugin()[5:],
            "opt/net/libnccl-net-bare.so": without_sections(libraries.plugin()),
        },
        {PLUGIN: "/gone/libnccl-net.so.1"},
        {},
    ),
}
SEEN = {
    "verbs": {("abi", "1\t1"), ("banner", "2.27.3+cuda12.8")},
    "plugin, libfabric and compat": {("holds-name", "libfabric"), ("version", "1.22.0amzn5")},
    "files under other names": {("release", "aws-ofi-nccl 1.14.2"), ("line", "1:NCCL_PROTO=LL")},
    "config files": {("line", "5:NCL_C="), ("line", "2:NCCL_IB_HCA=mlx5"), ("xml-line", "<cpu")},
    "faulty plugins": {("problem", name) for name in ("not-elf", "truncated", "other-class", "no-symbols")},
}


@pytest.mark.parametrize("setup", SETUPS)
def test_the_probe_finds_the_same_in_the_skeleton(setup, tmp_path, image_of, laid_out):
    (files, links), (more_files, more_links, env) = common(), SETUPS[setup]()
    whole = roots.fill(tmp_path / "whole", {"files": files | more_files, "links": links | more_links})
    skeleton = laid_out(image_of(oci.files_of(whole), env=env))
    assert (found := records(skeleton, ENV | env)) == records(whole, ENV | env)
    assert SEEN[setup] <= set(found)


def test_a_library_shows_what_it_links_to(image_of):
    files, links = system_files()
    image = image_of(files, {path: Symlink(target) for path, target in links.items()}, {PLUGIN: ofi_plugin()})
    plugin = image.library(f"/{PLUGIN}")
    assert (plugin.needs, plugin.runpath, plugin.rpath) == (("libfabric.so.1", "libc.so.6"), "/opt/efa/lib", "")
    assert (sorted(plugin.symbols), plugin.gpu_code) == (["ncclNetPlugin_v10", "ncclNetPlugin_v9"], ())
    verbs = next(path for path in links if path.endswith("libibverbs.so.1"))
    assert "IBVERBS_1.1" in image.library(verbs).provides
    assert ("libc.so.6", "GLIBC_2.34") in image.library(verbs).requires
    assert image.library("/etc/libibverbs.d/mlx5.driver") is image.library("/none") is None


def test_a_stub_reads_back_as_its_library(image_of):
    library = Library(
        machine="arm64",
        needs=("libc.so.6", "libfabric.so.1"),
        rpath="$ORIGIN",
        runpath="/opt/é",
        requires=(("libc.so.6", "GLIBC_2.38"), ("libfabric.so.1", "FABRIC_1.8")),
        provides=("A_1", "A_2"),
        symbols=("ncclNetPlugin_v9",),
        strings=("gIB", "NET/gIB %s\n"),
        note='"CUDA version":"13.0","driver":[535]',
    )
    assert image_of({PLUGIN: stub(library)}).library(PLUGIN) == library


def test_no_damage_to_a_library_stops_the_reading(image_of):
    sound = ofi_plugin()
    places = [*range(16, 64, 2), *range(len(sound) - 900, len(sound), 7)]
    image = image_of({f"lib{at}.so": sound[:at] + b"\xff" * 4 + sound[at + 4 :] for at in places})
    assert {bool(image.library(f"lib{at}.so")) for at in places} == {True, False}


def test_the_gpus_of_a_real_nccl_are_those_that_cuobjdump_lists():
    path = tools.real_nccl("2.32.7")
    with open(path, "rb") as file:
        nccl = read_library(file, path.stat().st_size, Role.NCCL)
    assert nccl.gpu_code == ("sm_60", "sm_61", "sm_70", "sm_80", "sm_90", "sm_100", "sm_120", "compute_120")
    assert any(text.startswith("NCCL version 2.32.7+cuda12") for text in nccl.strings)


def bundle(*targets):
    entries = b"".join(struct.pack("<H2xIQ12xI8xQ16x", kind, 64, 0, arch, flags) for kind, arch, flags in targets)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        (bundle((2, 90, 0x100000), (2, 100, 0x200000), (1, 120, 0)), ("sm_90a", "sm_100f", "compute_120")),
        (bundle((2, 80, 0)) * 3 + bundle((2, 80, 0), (2, 90, 0x100000)), ("sm_80",)),
        (bundle((2, 80, 0)) + b"another format..", ()),
        (bundle((2, 80, 0), (8, 90, 0)), ()),
        (bundle((2, 80, 0))[:-8], ()),
    ],
    ids=["suffixes", "a few kernels", "other bytes", "other kind of code", "cut"],
)
def test_gpu_code_is_told_only_if_all_of_it_is_understood(section, expected, image_of):
    source = f'const char code[] __attribute__((section(".nv_fatbin"))) = {{{",".join(map(str, section))}}};'
    image = image_of({"libtorch_cuda.so": libraries.library("libtorch_cuda.so", source)})
    assert image.library("/libtorch_cuda.so").gpu_code == expected


def test_a_hard_link_gets_the_role_of_its_own_name(image_of, laid_out):
    image = image_of({"store/1": roots.nccl_library("2.20.5")}, {"usr/lib/libnccl.so.2": HardLink("store/1")})
    assert b"NCCL version 2.20.5" in (laid_out(image) / "usr/lib/libnccl.so.2").read_bytes()


def test_the_skeleton_holds_nothing_that_leads_out_or_can_run(tmp_path, image_of, laid_out):
    outside = roots.fill(tmp_path / "outside", {"files": {"nccl.conf": "NCCL_PROTO=LL"}})
    image = image_of(
        {
            "up": Symlink("../../.."),
            "out": Symlink(str(outside)),
            "etc/nccl.conf": Symlink(f"../../..{outside}/nccl.conf"),
            "a/b/libx.so": Symlink("../../up/../gone/../../outside"),
            "loop": Symlink("loop"),
            "../outside/libone.so": "1",
            "out/libtwo.so": "2",
            "usr/bin/python3": roots.small_library(),
            "usr/lib/libpipe.so": oci.Special(b"6"),
            "proc/driver/libfake.so": "x",
            "sys": Symlink("/etc"),
            os.fsdecode(b"caf\xe9\n/libz.so"): "z",
        }
    )
    root = laid_out(image)
    assert os.listdir(outside) == ["nccl.conf"]
    assert [path for path in root.rglob("*") if not Path(os.path.realpath(path)).is_relative_to(root)] == []
    assert not any(os.path.lexists(root / name) for name in ("proc", "sys", "usr/lib/libpipe.so"))
    assert (image.read("/etc/nccl.conf"), image.read("/outside/libone.so"), image.read("/loop")) == (None, b"1", None)
    assert (root / "out/libtwo.so").is_file() and (root / os.fsdecode(b"caf\xe9\n/libz.so")).is_file()
    assert subprocess.check_output(["find", root, "-type", "f", "-perm", "/7111"]) == b""
