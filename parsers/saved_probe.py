"""The probe as a script to run by hand, and its saved output as a snapshot, whichever release printed it."""

import copy
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from configcheck import __version__
from configcheck.errors import ConfigcheckError
from configcheck.model.snapshot import REVISION, NodeSnapshot, Snapshot
from configcheck.parsers.base import Parser, Scope, Wanted
from configcheck.parsers.keyed import KeyedParser
from configcheck.parsers.registry import parsers_in
from configcheck.parsers.workload.from_node import NodeProbe
from configcheck.probe.frames import IncompleteOutput
from configcheck.probe.saved import SCRIPT_TITLE, SavedRun, saved_runs
from configcheck.probe.script import questions_of

_HEADER = """\
#!/bin/sh
{title} It is of release {release}.
#
# Run it on a GPU node:      sudo sh probe.sh > node.txt
# Judge the file anywhere:   configcheck diff --from node.txt
#
# It only reads. It writes no file, uses no network and starts no CUDA context.
#
{holds}
"""
_HOLDS = """\
The output holds the time, and the node's RAM, CPUs, driver, GPUs (with their UUIDs), network adapters (with their
GUIDs), kernel command line, kernel modules and software versions. For each GPU workload it holds process IDs, its
name, limits, network interfaces, IP addresses, the paths of its program and GPU libraries, NCCL's topology file,
and the values of NCCL_*, LD_LIBRARY_PATH, the device variables, the names in this script's VENDOR_SETTINGS, and a
launcher's counts of ranks and nodes.
It holds the addresses of MASTER_ADDR and of the host's name. It also holds the kernel files and vendor
variables that a golden named. It holds no other variable's value, and no command line of a process. {names}"""
_NAMES = {
    False: "It holds the names of the host, pods and namespaces, and paths may hold users' names.",
    True: "Names of hosts, pods, namespaces and users are replaced with codes.",
}
_ALSO_COMMON = (
    "almalinux amzn aws azure centos cos debian gcp generic gke localhost rhel rocky sles talos ubuntu "
    "enp ens eth ll lo mlx performance pt ring ro rw simple socket"
)
"""Words in the versions of kernels and operating systems, and in settings. A user or a host may have such a name."""


class _About(msgspec.Struct):
    """What a saved run was asked. Later releases read this, so only add to it."""

    revision: int
    timeout: float
    facts: list[str]
    keys: dict[str, list[str]]
    """What the golden named."""
    questions: list[str]


def _questions(parser: Parser) -> Iterator[str]:
    yield f"{parser.scope}:{parser.name}"
    for snippet in (parser.script, *parser.also_reads):
        if snippet not in parser.does_without:
            yield from questions_of(snippet)


def probe_script(wanted: Wanted, root: str, timeout: float, hide_names: bool) -> str:
    of_node, of_workloads = (parsers_in(scope, wanted.facts) for scope in (Scope.NODE, Scope.WORKLOAD))
    parsers = [*of_node, *of_workloads]
    keyed = (parser for parser in parsers if isinstance(parser, KeyedParser))
    questions = {question for parser in parsers for question in _questions(parser)}
    questions |= {f"{parser.name}.{key}" for parser in keyed for key in parser.keys(wanted)}
    keys = {fact: sorted(named) for fact, named in sorted(wanted.keys.items())}
    about = msgspec.json.encode(_About(REVISION, timeout, sorted(wanted.facts), keys, sorted(questions))).decode()
    holds = textwrap.wrap(_HOLDS.format(names=_NAMES[hide_names]), 116)
    top = [f"@release {__version__}", *(f"@# {line}" for line in holds), f"@about {about}"]
    probe = NodeProbe(of_node, of_workloads, wanted, timeout)
    variables = {"ABOUT": "\n".join(top), "HIDE_NAMES": ""}
    if hide_names:
        text = f"{probe.script(root='', containers=(), others=True)} {_ALSO_COMMON}"
        words = {*re.findall("[A-Za-z0-9]+", text), *re.findall(r"/\w+", text)}
        variables |= {"HIDE_NAMES": "1", "COMMON_WORDS": " ".join(sorted(words))}
    header = _HEADER.format(title=SCRIPT_TITLE, release=__version__, holds="\n".join(f"# {line}" for line in holds))
    return header + probe.script(root, (), others=True, saved=variables)


def parse_probe_output(data: bytes, origin: str) -> Snapshot:
    """A run that is cut or damaged gives a node that could not be read."""
    runs = list(saved_runs(data, origin))
    nodes = [_node(run, origin) for run in runs]
    if twice := [name for name, count in Counter(node.name for node in nodes).items() if count > 1]:
        raise ConfigcheckError(f'{origin}: it holds more than one probe of the node "{twice[0]}"; keep only one')
    return Snapshot(nodes, min((run.field("time") for run in runs if not run.damage), default=""))


def _node(run: SavedRun, origin: str) -> NodeSnapshot:
    if not (name := run.field("node")):
        raise ConfigcheckError(f"{origin}: {run.damage or 'the node has no host name'}")
    if run.damage:
        return NodeSnapshot(name, error=f"{origin}: {run.damage}", revision=REVISION)
    try:
        probe, revision = _reader(run.field("about"))
        reading = probe.parse(run.output, name)
    except (msgspec.DecodeError, IncompleteOutput) as error:
        raise ConfigcheckError(f"{origin}: the probe's output cannot be read: {error}") from None
    return NodeSnapshot(
        name, {}, reading.facts, reading.workloads, unlisted=reading.unlisted, ignored=reading.blind, revision=revision
    )


@lru_cache(maxsize=8)
def _reader(about_text: str) -> tuple[NodeProbe, int]:
    """Only parsers whose every question the run was asked. To any other, silence would mean "absent"."""
    about = msgspec.json.decode(about_text, type=_About)
    asked = frozenset(about.questions)
    wanted = Wanted(frozenset(about.facts), {fact: frozenset(named) for fact, named in about.keys.items()})
    of_node, of_workloads = (
        [_as_asked(parser, asked) for parser in parsers_in(scope, wanted.facts) if asked.issuperset(_questions(parser))]
        for scope in (Scope.NODE, Scope.WORKLOAD)
    )
    return NodeProbe(of_node, of_workloads, wanted, about.timeout), about.revision


def _as_asked(parser: Parser, asked: frozenset[str]) -> Parser:
    if isinstance(parser, KeyedParser):
        parser = copy.copy(parser)
        parser.default_keys = frozenset(key for key in parser.default_keys if f"{parser.name}.{key}" in asked)
    return parser
