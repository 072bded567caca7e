"""A small image that looks like one with PyTorch's wheels, and stored nodes to hold it against."""

import struct

from configcheck import Targets, collect
from tests.rig import data_path, libraries, oci, roots

SYSTEM = "usr/lib/x86_64-linux-gnu"
SITE = "usr/local/lib/python3.12/dist-packages"
NCCL, TORCH = f"{SITE}/nvidia/nccl/lib/libnccl.so.2", f"{SITE}/torch/lib/libtorch_cuda.so"
VERBS = f"{SYSTEM}/libibverbs.so.1"


def kernels(*targets):
    """C for a .nv_fatbin section with empty code for targets such as sm_90, sm_90a and compute_90."""
    entries = b""
    for target in targets:
        kind, _, number = target.partition("_")
        flags = {"a": 0x100000, "f": 0x200000}.get(number[-1], 0)
        entries += struct.pack("<H2xIQ12xI8xQ", 2 if kind == "sm" else 1, 48, 0, int(number.rstrip("af")), flags)
    data = ",".join(map(str, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries))
    return f'const unsigned char code[] __attribute__((section(".nv_fatbin"), aligned(8))) = {{{data}}};\n'


def nccl(version, *targets):
    source = f'const char *banner(void) {{ return "NCCL version {version}"; }}\n'
    return libraries.library("libnccl.so.2", source + (kernels(*targets) if targets else ""))


def torch(*targets):
    return libraries.library("libtorch_cuda.so", kernels(*targets), rpath="$ORIGIN/../../nvidia/nccl/lib")


def versioned(name, version, folder):
    """A library that gives its one symbol this version."""
    script = folder / f"{version}.map"
    script.write_text(f"{version} {{ global: *; }};\n")
    return libraries.built(name, "int use(void) { return 0; }", flags=[f"-Wl,--version-script={script}"])


def files():
    small = roots.small_library()
    return {
        "etc/os-release": "ID=ubuntu\n",
        "etc/ld.so.conf": "include /etc/ld.so.conf.d/*.conf\n",
        "usr/bin/python3": "",
        VERBS: small,
        f"{SYSTEM}/libibverbs/libmlx5-rdmav34.so": small,
        "etc/libibverbs.d/mlx5.driver": "driver mlx5\n",
        NCCL: nccl("2.27.3+cuda12.8"),
        f"{SITE}/nvidia/cuda_runtime/lib/libcudart.so.12": small,
    }


def build(folder, changes=None, **options):
    """`changes` maps a path to its content, or to None to leave it out. The options are those of `oci.build`."""
    return oci.build(
        folder, {path: each for path, each in (files() | (changes or {})).items() if each is not None}, **options
    )


def node(folder, name, base, *changes):
    root, _ = data_path.build(folder / name, base, *changes)
    (collected,) = collect(Targets(via="local", host_root=root, workloads=False)).nodes
    collected.name = name
    return collected
