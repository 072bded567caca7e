"""Reads stored snapshots. Facts that are written alike become one object, so that they are judged once."""

import json
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, Required, TypedDict, get_type_hints
from weakref import WeakValueDictionary

from msgspec import Raw, ValidationError, convert

from configcheck.errors import ConfigcheckError
from configcheck.model.facts import Absent, Fact, Found, Subject, Unknown
from configcheck.model.snapshot import SCHEMA_VERSION, NodeSnapshot, Note, Snapshot, WorkloadSnapshot
from configcheck.text.files import MIB, read_bytes
from configcheck.text.json_text import read_json

MAX_SNAPSHOT_BYTES = 256 * MIB
_KINDS = {"found": Found, "absent": Absent, "unknown": Unknown}
_FIELDS = {status: get_type_hints(kind) for status, kind in _KINDS.items()}
_NESTED_AS_TEXT = "nestedAsText"
"""In an agent's fact: the keys of the `details` whose objects are written as JSON texts."""


def _entry(fields: dict[str, Any], **stored_as: Any) -> Any:
    """The type of a class's JSON object: its fields, of which some are stored as another type."""
    return TypedDict("entry", fields | stored_as, total=False)  # type: ignore[operator]


# What is Raw is read later: a node at a time, and each distinct fact once.
_HEAD = _entry(
    {"nodes": list[Raw], "notes": object},
    schemaVersion=int | str,
    configcheckVersion=str,
    time=int | str,
    verdict=object,
)
_DOCUMENT = _HEAD | list[Raw]  # A list is read only to say that it is no snapshot.
_HOLDER = {"name": Required[str], "facts": dict[str, Raw], "observations": dict[str, Raw]}
_WORKLOAD = _entry(get_type_hints(WorkloadSnapshot) | _HOLDER)
_NODE = _entry(get_type_hints(NodeSnapshot) | _HOLDER, workloads=list[_WORKLOAD])  # type: ignore[valid-type]
_FACT = _entry(
    _FIELDS["found"] | _FIELDS["unknown"] | {_NESTED_AS_TEXT: list[str]},
    status=str,
    value=str | int | list[str] | dict[str, str | int],
    subject=_entry(get_type_hints(Subject), kind=Required[str], names=Required[tuple[str, ...]]),
    readings=list[Raw],
)


def load_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    """Reads what `collect --format json` wrote; `-` is standard input."""
    return parse_snapshot(read_bytes(os.fspath(path), MAX_SNAPSHOT_BYTES), os.fspath(path))


def parse_snapshot(data: bytes, origin: str) -> Snapshot:
    document = read_json(data, _DOCUMENT, origin)
    if "nodes" not in document:
        raise ConfigcheckError(f'{origin}: not a snapshot: it has no list "nodes"')
    if "verdict" in document:
        raise ConfigcheckError(f"{origin}: this is a report; a snapshot comes from `collect --format json`")
    if (version := str(document.get("schemaVersion", SCHEMA_VERSION)).removesuffix(".0")) != str(SCHEMA_VERSION):
        raise ConfigcheckError(f"{origin}: this configcheck reads schemaVersion {SCHEMA_VERSION}, not {version}")
    if not document["nodes"]:
        raise ConfigcheckError(f"{origin}: the snapshot holds no nodes")
    read_fact = cache(_fact)
    nodes = [_node(bytes(raw), f"{origin}: nodes[{index}]", read_fact) for index, raw in enumerate(document["nodes"])]
    name, count = Counter(node.name for node in nodes).most_common(1)[0]
    if count > 1:
        raise ConfigcheckError(f'{origin}: node "{name}" appears {count} times')
    snapshot = Snapshot(nodes, str(document.get("time", "")), document.get("configcheckVersion", ""))
    with suppress(ValidationError):  # Earlier releases passed over this key, so people may have their own use for it.
        snapshot.notes = convert(document.get("notes", []), list[Note])
    return snapshot


def parse_node(text: str, origin: str) -> NodeSnapshot:
    """Reads one node's entry, as an agent publishes it."""
    return _node(text.encode(errors="replace"), origin, shared_fact)


def node_parser() -> Callable[[str, str], NodeSnapshot]:
    """A faster `parse_node` for one reading of a fleet. It remembers every fact for as long as it is held."""
    read_fact = cache(_fact)
    return lambda text, origin: _node(text.encode(errors="replace"), origin, read_fact)


def node_text(node: NodeSnapshot) -> str:
    """One node's entry, for an agent to publish. The first release reads it too, and takes only texts in `details`."""
    entry = node.to_dict()
    facts = [fact for holder in (entry, *entry["workloads"]) for fact in holder["facts"].values()]
    for fact in (*facts, *(reading for whole in facts for reading in whole.get("readings", ()))):
        if keys := [key for key, items in fact.get("details", {}).items() if items and isinstance(items[0], dict)]:
            fact[_NESTED_AS_TEXT] = keys
            fact["details"] = fact["details"] | {key: list(map(_compact, fact["details"][key])) for key in keys}
    return _compact(entry)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


_facts_in_use: WeakValueDictionary[tuple[str, bytes], Fact] = WeakValueDictionary()
"""The controller reads agents' snapshots for months, so a fact is remembered only while some node holds it."""


def shared_fact(name: str, data: bytes) -> Fact:
    return _facts_in_use.get((name, data)) or _facts_in_use.setdefault((name, data), _fact(name, data))


def _node(data: bytes, origin: str, read_fact: Callable[[str, bytes], Fact]) -> NodeSnapshot:
    node = read_json(data, _NODE, origin)
    workloads = node.get("workloads", ())
    for holder in (node, *workloads):
        if not holder["name"]:
            raise ConfigcheckError(f'{origin}: the "name" of a node or a workload is empty')
        facts = holder.get("facts", {}) | holder.pop("observations", {})
        try:
            holder["facts"] = dict(zip(facts, map(read_fact, facts, map(bytes, facts.values())), strict=True))
        except ConfigcheckError as error:
            raise ConfigcheckError(f"{origin}: {error}") from None
    if node.get("revision", 1) < 1:  # Every rule would be newer than the node, and would be skipped.
        raise ConfigcheckError(f'{origin}: "revision" must be 1 or more')
    return NodeSnapshot(**node | {"workloads": [WorkloadSnapshot(**workload) for workload in workloads]})


def _fact(name: str, data: bytes, is_reading: bool = False) -> Fact:
    if data == b"null":
        return Unknown(f"the snapshot does not hold {name}")
    entry = read_json(data, _FACT, name)
    if (status := entry.pop("status", "").strip().lower()) not in _KINDS:
        raise ConfigcheckError(f'{name}: "status" must be found, absent or unknown')
    if status == "found" and "value" not in entry:
        raise ConfigcheckError(f'{name}: a fact that is found needs a "value"')
    if isinstance(entry.get("value"), dict):
        entry["value"] = {key: str(item) for key, item in entry["value"].items()}
    if "subject" in entry:
        entry["subject"] = Subject(**entry["subject"])
    if "readings" in entry:
        if is_reading:
            raise ConfigcheckError(f"{name}: readings cannot be nested")
        entry["readings"] = tuple(_fact(name, bytes(raw), is_reading=True) for raw in entry["readings"])
    # The second release wrote NCCL's data paths as JSON texts, and did not mark them.
    details = entry.get("details", {})
    for key in details.keys() & entry.get(_NESTED_AS_TEXT, ["paths"] if name == "ncclDataPath" else []):
        with suppress(ConfigcheckError):  # The rule that reads it says so, and the other nodes keep their verdicts.
            details[key] = [
                read_json(one.encode(), dict, name) if isinstance(one, str) else one for one in details[key]
            ]
    fact: Fact = _KINDS[status](**{key: value for key, value in entry.items() if key in _FIELDS[status]})
    return fact
