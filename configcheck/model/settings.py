"""Which environment variables are settings, and how a fact holds them."""

import re

from configcheck.model.facts import Fact, Found, Unknown
from configcheck.model.vendor import NVIDIA
from configcheck.model.vendor_settings import VENDOR_SETTINGS

SETTINGS = "ncclConfigs"
VENDOR_PREFIXES = ("FI_", "OFI_NCCL_", "UCX_", "TORCH_NCCL_")
DEVICE_VARIABLES = NVIDIA.device_variables

_PER_PROCESS = re.compile(
    r"RANK|HOST_?(ID|NAME)|NODE_?NAME|(^|_)(ID|UUID|ADDR|ADDRESS|IP|PID)$|_(DEBUG|DUMP)_FILE$|_VISIBLE_DEVICES$"
)
_LOGGING = re.compile(
    r"NCCL_DEBUG(_\w+)?|NCCL_(TOPO|GRAPH)_DUMP_FILE\w*|NCCL_WARN_ENABLE_DEBUG_INFO"
    r"|(FI|UCX|GLOO)_LOG_\w+|TORCH_NCCL_(DESYNC_DEBUG|DUMP_ON_TIMEOUT|TRACE_\w+)"
)
# NCCL compares these with strcasecmp: src/graph/tuning.cc, src/plugin/net.cc and src/debug.cc.
# So do libfabric's src/fabric.c and aws-ofi-nccl's src/nccl_ofi_api.c.
_ANY_CASE = (
    "NCCL_PROTO",
    "NCCL_ALGO",
    "NCCL_NET",
    "NCCL_DEBUG",
    "NCCL_DEBUG_SUBSYS",
    "FI_PROVIDER",
    "OFI_NCCL_PROTOCOL",
)
_ANY_ORDER = ("NCCL_PROTO", "NCCL_ALGO", "NCCL_DEBUG_SUBSYS")
_PLAIN_LIST = re.compile(r"(\^?)(\w+(?:,\w+)+)")
_RANK_COUNTS = re.compile(r"RANKS|_PER_|MULTI_RANK")

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NEXT_NAME = re.compile(r"[ ;&][A-Z_]")


def without_other_variables(value: str) -> str:
    """`export "$(cat .env)"` puts other variables into a value. The probe's `record_value` hides the same."""
    start = _CONTROL.split(value, maxsplit=1)[0]
    if second := _NEXT_NAME.search(start, 0, max(0, start.rfind("="))):
        start = start[: second.start()]
    rest = value[len(start) :]
    return f"{start}{rest[0]}(hidden)" if _CONTROL.sub("", rest).strip(" ") else value


def is_nccl_setting(name: str) -> bool:
    return name.startswith("NCCL_") or name == "LD_LIBRARY_PATH"


def always_collected(name: str) -> bool:
    """Whether its value is read even if no golden names it."""
    return is_nccl_setting(name) or name in VENDOR_SETTINGS


def may_be_collected(name: str) -> bool:
    """Environments hold secrets, so a golden can ask for these names and no others."""
    known = always_collected(name) or name.startswith(VENDOR_PREFIXES) or name in DEVICE_VARIABLES
    return known and bool(re.fullmatch(r"\w+", name, re.ASCII))


def is_per_process(name: str) -> bool:
    """Whether healthy ranks differ in this setting: host names, ranks, addresses, ids and log files."""
    return bool(_PER_PROCESS.search(name)) and not _RANK_COUNTS.search(name)


def is_logging(name: str) -> bool:
    """Whether this setting changes only what is logged."""
    return bool(_LOGGING.fullmatch(name))


def as_nccl_reads(name: str, value: str) -> str:
    """One spelling for the values that NCCL does not tell apart."""
    if name not in _ANY_CASE:
        return value
    value = value.lower()
    if name in _ANY_ORDER and (match := _PLAIN_LIST.fullmatch(value)):
        return match[1] + ",".join(sorted(set(match[2].split(","))))
    return value


def values_of(fact: Fact) -> dict[str, str]:
    """The settings that were seen."""
    if isinstance(fact, Found):
        return fact.value if isinstance(fact.value, dict) else {}
    return fact.declared if isinstance(fact, Unknown) else {}


def source_of(fact: Fact, name: str) -> str:
    return fact.sources.get(name, fact.source) if isinstance(fact, Found) else "pod spec"
