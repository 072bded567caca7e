"""Snapshots that stand in for nodes that do not exist yet, so that a manifest can be judged alone."""

from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import TYPE_CHECKING

from configcheck.model.snapshot import NodeSnapshot

if TYPE_CHECKING:
    from configcheck.jobs.pods import PodGroup

ANY_NODE = "any node"
"""Stands in when an image is checked with no nodes named."""
_PREFIX = "manifest of "
_MAX_FOR_A_GROUP = 32


def is_stand_in(name: str) -> bool:
    """No real node has a space in its name."""
    return name == ANY_NODE or name.startswith(_PREFIX)


def stand_ins_for(groups: Iterable["PodGroup"]) -> list[tuple["PodGroup", NodeSnapshot]]:
    """They have no facts and no workloads. There is one for each set of labels, as each may have another golden."""
    stand_ins: dict[str, tuple[PodGroup, NodeSnapshot]] = {}
    for group in groups:
        for labels in dict.fromkeys(islice(_label_sets(group), _MAX_FOR_A_GROUP)) or [()]:
            name = f"{_PREFIX}{group.name}"
            name += f" ({len(stand_ins) + 1})" if name in stand_ins else ""
            stand_ins[name] = group, NodeSnapshot(name, dict(labels))
    return list(stand_ins.values())


def _label_sets(group: "PodGroup") -> Iterator[tuple[tuple[str, str], ...]]:
    """The labels that a node must have to take these pods, for each choice that their affinity leaves."""
    for term in group.terms:
        yield from product(*([(test.key, value) for value in test.values] for test in term if test.operator == "In"))
