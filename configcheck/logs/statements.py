"""The INFO lines that tell what NCCL chose, as src/ of https://github.com/NVIDIA/nccl words them from 2.3 to 2.32.

Each pattern reaches past its value where the line allows, so that a line which is cut short gives no value.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from configcheck.logs.record import NO_PLUGIN, OFF, ON, Topic
from configcheck.model.settings import may_be_collected, without_other_variables
from configcheck.nccl.outcome import Transport

Told = dict[str, str]
"""Values by topic."""

VERSION = r"NCCL version (\d{1,3}\.\d{1,3}\.\d{1,3})[\w.-]{0,20}\+"
_NAME = r"([\w.-][\w .-]{0,39}?)"
_END = r"(?=\s*$|\s*(?:[\[\"\\\t\r\n\x1b#]|│))"
_PORT = re.compile(r"([\w.-]{1,64}):(\d+)/(IB|RoCE)\b")


def _network(name: str) -> Told:
    """Another program's text can run into the name."""
    if name.startswith(Transport.SOCKET) or (len(name) > 1 and Transport.SOCKET.startswith(name)):
        name = Transport.SOCKET
    elif name.startswith(Transport.IB) and not name.startswith("IBext"):
        name = Transport.IB
    return {Topic.NETWORK: str(name)} if len(name) > 1 else {}


def _channel(name: str, rest: str) -> Told:
    """A plugin may reach the GPU in ways that NCCL does not know of."""
    way = ON if "/GDRDMA" in rest else OFF if re.fullmatch(r"(\(\d+\))?(/Shared)?", rest) else ""
    return _network(name) | ({Topic.GPU_DIRECT: way} if way else {})


def _setting(name: str, value: str) -> Told:
    """Only the first word is taken: what follows may be another program's text."""
    words = re.match(r"[\w -]{1,40}$" if name == "NCCL_NET" else r"\S+(?:(?<=[,;]) \S+)*", value)
    if not words or not may_be_collected(name):
        return {}
    return {name: without_other_variables(re.sub(r"^(-?\d+)\.$", r"\1", words[0]))[:1024]}


def _ports(text: str, interface: str | None) -> Told:
    """NCCL chooses the interface for the adapters' handshake as it does the first one."""
    ports = " ".join(f"{device}:{port}/{layer}" for device, port, layer in _PORT.findall(text))
    return {topic: value for topic, value in ((Topic.PORTS, ports), (Topic.INTERFACE, interface)) if value}


_STATEMENTS: dict[str, Callable[..., Told]] = {
    r"Bootstrap ?: Using ?(?:\[0\])?([\w.@-]{1,32}):(\S{1,80}?)(?:<|\\u003[cC])": lambda name, address: {
        Topic.INTERFACE: name,
        Topic.ADDRESS: address,
    },
    r"NET : Using interface ([\w.@-]{1,32}):": lambda name: {Topic.INTERFACE: name},
    r"cudaDriverVersion ([1-9]\d?)0(\d)0\b": lambda major, minor: {Topic.CUDA: f"{major}.{minor}"},
    VERSION: lambda version: {Topic.VERSION: version},
    rf"Using (?:network|(?:in|ex)ternal Network) {_NAME}{_END}": _network,
    r"NET/IB : Using(.*?); OOB(?: ([\w.@-]{1,32}):)?": _ports,
    rf"NET/Plugin: Loaded net plugin {_NAME} \(v(\d+)\)": lambda name, number: {
        Topic.PLUGIN: name,
        Topic.PLUGIN_INTERFACE: number,
    },
    r"NET/Plugin ?: (?:.{0,400}No plugin found|Could not find|Using internal net)": lambda: {Topic.PLUGIN: NO_PLUGIN},
    r"NET/OFI (?:Initializing|Using) aws-ofi-nccl v?(\d+\.\d+\.\d+)": lambda release: {Topic.OFI: release},
    r"comm 0x\w+ rank \d+ nRanks \d+ nNodes (\d{1,7}) ": lambda count: {Topic.NODES: count},
    r"(NCCL_\w{1,80}) set (?:by environment )?to (.+)": _setting,
}
_REPEATED: dict[str, Callable[..., Told]] = {
    rf"(?:Channel|Ring) \S+ : \S+ -> \S+ \[\w+\] via NET/{_NAME}/\d+([\w/()]*)": _channel,
    rf"Assigned NET plugin {_NAME} to comm": _network,
}
"""These come for each channel or communicator, so they are not all read."""
_READERS = [(re.compile(pattern, re.ASCII), read) for pattern, read in (_REPEATED | _STATEMENTS).items()]

_STEP = re.compile(
    r"(?:\[Rank \d+\] )?(?:ncclComm\w+ )?comm (0x\w{1,16}) rank (\d{1,7}) nranks (\d{1,7}) cudaDev "
    r"(?:.{0,200}? commId (0x\w{1,16})|.{0,200}?) ?- (Init START|Init COMPLETE|Destroy COMPLETE)",
    re.ASCII,
)
_TIMINGS = re.compile(r"Init timings(?: - \w+)?: rank (\d{1,7}) nranks (\d{1,7}) ", re.ASCII)

WANTED = (r"ncclComm\w+ comm 0x", r"comm 0x\w+ rank \d+ nranks", r"\[Rank \d+\] ncclComm", "Init timings", *_STATEMENTS)
SAMPLED = tuple(_REPEATED)


@lru_cache(maxsize=8192)
def told_by(text: str) -> Told:
    """Callers share the result, and must not change it."""
    for pattern, read in _READERS:
        if match := pattern.match(text):
            return read(*match.groups())
    return {}


class Step(NamedTuple):
    """A rank begins or ends its start in one communicator."""

    rank: int
    size: int
    handle: str = ""
    """The communicator's address in this process."""
    id: str = ""
    """The same on all its ranks. Empty for one that was split off another."""
    is_start: bool = False
    is_clean_end: bool = False


def step_in(text: str) -> Step | None:
    if match := _STEP.match(text):
        handle, rank, size, identity, event = match.groups("")
        return Step(int(rank), int(size), handle, identity, event == "Init START", event == "Destroy COMPLETE")
    return Step(int(match[1]), int(match[2])) if (match := _TIMINGS.match(text)) else None
