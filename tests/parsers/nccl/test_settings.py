"""Config files, by the rules of each NCCL release."""

import os
import subprocess
import sys

import pytest

from tests.rig import cli, roots, tools

FILES = {
    "etc/passwd": f"me:x:{os.getuid()}:0::/home/listed:/bin/sh\n",
    "home/listed/.nccl.conf": "NCCL_ALGO=passwd\n",
    "root/.nccl.conf": "NCCL_ALGO=home\n",
    "named.conf": "NCCL_ALGO=named\n",
    "etc/nccl.conf": "NCCL_ALGO=system\nNCCL_DEBUG=WARN\n",
}


@pytest.mark.parametrize(
    ("release", "env", "expected", "source"),
    [
        ("2.22.3", {"NCCL_CONF_FILE": "/named.conf"}, "passwd", "/home/listed/.nccl.conf:1"),
        ("2.23.4", {"NCCL_CONF_FILE": "/named.conf"}, "named", "/named.conf:1"),
        ("2.23.4", {"NCCL_CONF_FILE": "/missing.conf"}, "system", "/etc/nccl.conf:1"),
        ("2.29.2", {}, "passwd", "/home/listed/.nccl.conf:1"),
        ("2.30.3", {}, "home", "/root/.nccl.conf:1"),
        ("2.30.3", {"NCCL_ALGO": ""}, "", "environment"),
    ],
)
def test_precedence(local, release, env, expected, source):
    fact = local("collect", nccl={roots.NCCL: release}, files=FILES, env=env).workload_fact("ncclConfigs")
    assert (fact["value"]["NCCL_ALGO"], fact["sources"]["NCCL_ALGO"]) == (expected, source)
    assert fact["value"]["NCCL_DEBUG"] == "WARN"


@pytest.mark.parametrize(
    ("release", "text", "value", "note"),
    [
        ("2.26.2", "export NCCL_ALGO=Ring\n", None, '"export"'),
        ("2.26.2", "NCCL_ALGO = Ring\n", None, "spaces"),
        ("2.26.2", "\ufeffNCCL_ALGO=Ring\n", None, "byte order mark"),
        ("2.26.2", "NCCL_ALGO=Ring\n".encode("utf-16"), None, "UTF-16"),
        ("2.26.2", 'NCCL_ALGO="Ring"\n', '"Ring"', "quotes"),
        ("2.26.2", "NCCL_ALGO=Ring \n", "Ring ", "space"),
        ("2.26.2", "NCCL_ALGO=Ring # why\n", "Ring # why", "comment"),
        ("2.26.2", "NCCL_ALGO=Ring\r\n", "Ring\r", "carriage return"),
        ("2.26.2", "NCCL_ALGO=Ring\nNCCL_ALGO=Tree\n", "Ring", "shadowed by /etc/nccl.conf:1"),
        ("2.30.3", "NCCL_ALGO=Ring\r\n", "Ring", None),
        ("2.26.2", "#NCCL_ALGO=Tree\n\nNCCL_ALGO=a=b", "a=b", None),
    ],
)
def test_lines_that_nccl_ignores_or_misreads_are_pointed_out(local, release, text, value, note):
    result = local(
        "diff", golden="ncclConfigs: {NCCL_ALGO: Ring}", nccl={roots.NCCL: release}, files={"etc/nccl.conf": text}
    )
    assert result.finding("ncclConfigs.NCCL_ALGO")["actual"] == value
    assert [note in finding["reason"] for finding in result.findings("ncclConfigs")] == [True] * bool(note)


@pytest.mark.parametrize("release", tools.NCCL_RELEASES)
def test_agrees_with_what_real_nccl_reads(tmp_path, namespaces, release):
    """NCCL copies its files into the environment on its first call, also on a machine with no GPU."""
    library = tools.real_nccl(release)
    files = {
        "etc/nccl.conf": (
            'NCCL_A=system\nNCCL_B=1\r\nNCCL_C="x" \nexport NCCL_D=1\n#NCCL_E=1\nNCCL_F=a=b\nNCCL_F=c\nNCCL_G=file\n'
        ),
        "etc/passwd": f"root:x:0:0::{tmp_path}/listed:/bin/sh\n",
        "listed/.nccl.conf": "NCCL_A=passwd\n",
        "home/.nccl.conf": "NCCL_A=home\n",
    }
    roots.fill(tmp_path, {"files": files, "links": {"etc/alternatives/awk": os.path.realpath(tools.program("awk"))}})
    wrapper = ["unshare", "-rmn", "sh", "-c", f'mount --bind {tmp_path}/etc /etc && exec "$@"', "sh"]
    env = {"HOME": tmp_path / "home", "LD_LIBRARY_PATH": library.parent, "NCCL_G": "", "VIRTUAL_ENV": sys.prefix}
    ask = (
        "import ctypes as c; c.CDLL('libnccl.so.2').ncclGetUniqueId(c.create_string_buffer(128));"
        "get = c.CDLL(None).getenv; get.restype = c.c_char_p;"
        "print({f'NCCL_{n}': v.decode() for n in 'ABCDEFG' if (v := get(f'NCCL_{n}'.encode())) is not None})"
    )
    seen = subprocess.check_output([*wrapper, sys.executable, "-c", ask], env=cli.environment(env), text=True)
    ours = cli.configcheck("collect", "--via=local", "--format=json", env=env, wrapper=wrapper).workload_fact(
        "ncclConfigs"
    )["value"]
    assert seen.splitlines()[-1] == repr({name: value for name, value in ours.items() if name.startswith("NCCL_")})


def test_unlisted_vendor_variables_are_read_only_when_the_golden_names_them(local, write):
    env, golden = (
        {"FI_EFA_IFACE": "efa", "FI_OTHER": "hidden"},
        "ncclConfigs: {FI_EFA_IFACE: efa, UCX_TLS: {absent: true}}",
    )
    assert local("diff", golden=golden, env=env).code == 0
    named, plain = local("collect", golden=golden, env=env), local("collect", env=env)
    assert (named.workload_fact("ncclConfigs")["value"], plain.workload_fact("ncclConfigs")["value"]) == (
        {"FI_EFA_IFACE": "efa"},
        {},
    )
    codes = [
        cli.configcheck("diff", "--from", write(taken.out), "--golden", write(golden)).code for taken in (named, plain)
    ]
    assert codes == [0, 3]
