"""Which files of an image the probe looks into, told by their paths. parsers/workload/*.sh decides this."""

import re
from enum import StrEnum


class Role(StrEnum):
    LIBRARY = "library"
    NCCL = "nccl"
    TORCH = "torch"
    WITH_STRINGS = "with-strings"
    """A library whose constant strings the probe reads."""
    TEXT = "text"
    SETTINGS = "settings"
    USERS = "users"
    PYTHON_PATHS = "python-paths"
    TORCH_METADATA = "torch-metadata"
    TOPOLOGY = "topology"
    """Any XML file. It is kept only if it is NCCL's."""
    NAMED = "named"
    """A file that a setting names. Its first bytes tell what it is."""


LIBRARIES = (Role.LIBRARY, Role.NCCL, Role.TORCH, Role.WITH_STRINGS)

_SO = r"\.so(\.[0-9][\w.+-]*)?"
_BY_NAME = {
    Role.NCCL: r"libnccl\.so.*|libnccl-[0-9a-f].*\.so\.2.*",
    Role.TORCH: r"libtorch_cuda\.so",
    Role.WITH_STRINGS: rf"(libnccl-net|libibverbs|libfabric).*{_SO}",
    Role.LIBRARY: rf".*{_SO}|libcudart\.so\..*|python(3[0-9.]*t?)?",
    Role.TEXT: r"os-release|ld\.so\.(conf|cache|preload)|pyvenv\.cfg|\.python-version",
    Role.SETTINGS: r".*nccl\.conf",
    Role.TOPOLOGY: r".*\.xml",
}
_BY_PATH = {
    Role.TEXT: r".*/(ld\.so\.conf\.d|libibverbs\.d)/[^/]+|.*pyenv[^/]*/version",
    Role.USERS: r"/etc/passwd",
    Role.PYTHON_PATHS: r".*-packages/[^/]+\.pth",
    Role.TORCH_METADATA: r".*/torch-[0-9][^/]*\.dist-info/METADATA",
}
# Most paths hold none of these, and this test is quick.
_HINT = re.compile(r"\.so|\.xml$|\.pth$|\.c(onf|fg)$|/python[^/]*$|verbs\.d/|(version|release|passwd|METADATA)$")
# The modules of Python, Perl and iconv are many, and nothing that we follow links to them.
_MODULE = re.compile(r"(\.cpython-[^/]*|\.abi3|/gconv/[^/]*|/auto(/[A-Z]\w*)+)\.so$")
_FOLDER = re.compile(r"python3[0-9.]*t?|.*-packages|(nvidia|vllm|sglang|megatron_core).*\.dist-info|lib(64)?|nvidia")


def role_of(path: str) -> Role | None:
    if not _HINT.search(path) or _MODULE.search(path):
        return None
    for patterns, text in (_BY_PATH, path), (_BY_NAME, path.rpartition("/")[2]):
        for role, pattern in patterns.items():
            if re.fullmatch(pattern, text, re.DOTALL):
                return role
    return None


def shows_something(folder_name: str) -> bool:
    """Whether the probe learns from a folder of this name, even if no file in it is kept."""
    return bool(_FOLDER.fullmatch(folder_name))
