"""Writes a golden from what nodes are now. It allows what `--peers` lets pass, so the two never disagree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from configcheck.compare import taken
from configcheck.compare.captured_check import Sample, allowed, check_for, names_of
from configcheck.compare.old_count import counted_alike
from configcheck.compare.peers import among_peers
from configcheck.compare.pools import pools_of
from configcheck.compare.selection import Selection
from configcheck.errors import ConfigcheckError
from configcheck.golden.keeping import Earlier, Kept
from configcheck.golden.writer import scalar
from configcheck.model.facts import Absent, Unknown, readings_of
from configcheck.model.report import Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import INSTANCE_TYPE, Holder, NodeSnapshot, Snapshot
from configcheck.parsers.base import Scope
from configcheck.parsers.registry import fact_of, families, parsers_of
from configcheck.parsers.sameness import UNREAD
from configcheck.selectors.labels import Requirement
from configcheck.text.display import count_of, printable


@dataclass
class Capture:
    text: str
    notes: list[str]
    """Where the nodes disagree or could not be read, and which data is not live."""


def capture(
    snapshot: Snapshot, name: str | None, selector: Sequence[Requirement] = (), earlier: Earlier | None = None
) -> Capture:
    """One golden for each instance type among the nodes. `selector` chose them, and `earlier` is what they replace."""
    by_type: dict[str, list[NodeSnapshot]] = defaultdict(list)
    notes = [f"{node.name} was left out: {node.error}" for node in snapshot.nodes if node.error]
    for node in (node for node in snapshot.nodes if not node.error):
        by_type[node.instance_type].append(node)
    if unfit := [each.key for each in selector if each.operator != "In"]:
        notes.append(
            f'"match" can only list the values of a label, so it leaves out the selector\'s {", ".join(unfit)}'
        )
    documents, captured = [], list[NodeSnapshot]()
    for instance_type, nodes in by_type.items():
        kept = earlier.kept_for(nodes) if earlier else Kept()
        title = name or "-".join(["captured", *(v for each in selector if each.operator == "In" for v in each.values)])
        if len(by_type) > 1 and instance_type:
            title = f"{title}-{instance_type}"
        if (
            not name
            and len(kept.goldens) == 1
            and kept.goldens[0].fits(nodes[0], if_unlabelled=True)
            and (len(by_type) == 1 or kept.goldens[0].instance_types == [instance_type])
        ):
            title = kept.goldens[0].name
        lines = [
            f"# Captured from {count_of(len(nodes), 'node')}: {names_of(node.name for node in nodes)}",
            '# Delete what may vary, and loosen what may move: 2.26.* or ">=550.90.07,<580".',
            "schemaVersion: 1",
            f"name: {scalar(title)}",
        ]
        if match := _match(nodes, selector, kept):  # So that goldens captured one by one can share a directory.
            lines.append(f"match: {{{match}}}")
        body = _Nodes(nodes, notes, kept).lines()
        if any(not line.lstrip().startswith("#") for line in body):
            documents.append("\n".join(lines + body + kept.lines()) + "\n")
            captured += nodes
            if keys := kept.keys:
                notes.append(f"kept from the old file: {', '.join(keys)}")
    if not documents:
        raise ConfigcheckError(
            "no fact could be read, so there is nothing to capture" + "".join(f"; {n}" for n in notes[:1])
        )
    if earlier and (others := earlier.others(captured)).goldens:
        documents += others.sources
        notes.append(f"kept for other nodes: {', '.join(golden.name for golden in others.goldens)}")
    if earlier and earlier.objects:
        documents += earlier.objects
        notes.append(f"kept from the old file: {count_of(len(earlier.objects), 'Kubernetes object')}")
    if agents := snapshot.agents.summary:
        notes.append(agents)
    return Capture("---\n".join(documents), notes)


def _match(nodes: list[NodeSnapshot], selector: Sequence[Requirement], kept: Kept) -> str:
    """The labels that chose the nodes, and those of the old golden if all nodes have them."""
    labels: dict[str, list[str]] = {}
    for golden in kept.goldens if not selector else ():
        if all(map(golden.fits, nodes)):
            labels |= {
                key: [own] if isinstance(own, str) else own for key, own in golden.document.get("match", {}).items()
            }
    for each in (each for each in selector if each.operator == "In"):
        labels[each.key] = [value for value in each.values if value in labels.get(each.key, each.values)]
    if instance_type := nodes[0].instance_type:
        labels[INSTANCE_TYPE] = [instance_type]
    texts = {key: ", ".join(map(scalar, values)) for key, values in labels.items()}
    return ", ".join(f"{scalar(key)}: {text if len(labels[key]) == 1 else f'[{text}]'}" for key, text in texts.items())


class _Nodes:
    """The nodes of one instance type."""

    def __init__(self, nodes: list[NodeSnapshot], notes: list[str], kept: Kept) -> None:
        self._kept = kept
        self._nodes, self._notes = list(map(taken.as_if_idle, counted_alike(nodes))), notes
        seen = [replace(node, unlisted="") for node in nodes]  # A vote that waits for them would name no odd one.
        pools = pools_of(seen, ())
        self._odd = {
            (node, finding.workload, finding.fact)
            for node, findings in among_peers(seen, pools, Selection()).items()
            for finding in findings
            if finding.status is Status.DRIFT
        }
        with_peers = {node.name for pool in pools if len(pool.nodes) > 1 for node in pool.nodes}
        self._alone = {node.name for node in nodes if with_peers and node.name not in with_peers}

    def lines(self) -> list[str]:
        sections: dict[str, list[str]] = {"facts": [], SETTINGS: []}
        for name in self._names():
            section = SETTINGS if name.partition(".")[0] == SETTINGS else "facts"
            sections[section] += self._line(name, name.removeprefix(f"{SETTINGS}."))
        lines = []
        for section, own in sections.items():
            asks = any(not line.startswith("#") for line in own)
            lines += [f"{section}:", *(f"  {line}" for line in own)] if asks else own
        return lines

    def _names(self) -> Iterator[str]:
        """Each FACT or FACT.KEY that is worth a line."""
        holders: list[Holder] = [*self._nodes, *(workload for node in self._nodes for workload in node.workloads)]
        held = dict.fromkeys(name for holder in holders for name in holder.facts)
        for name in held:
            parsers = parsers_of(name)
            if not parsers or not (parsers[0].comparable and parsers[0].captured):
                continue
            facts = {id(fact): fact for holder in holders if (fact := holder.facts.get(name))}.values()
            readings = [reading for fact in facts for reading in readings_of(fact)]
            if family := families().get(name):
                keys = sorted({key for reading in readings for key in family.entries(reading)})
                # A setting whose value differs in each process must still be set.
                keys = [
                    key for key in keys if family.is_captured(key) and (family.is_comparable(key) or name == SETTINGS)
                ]
                yield from (entry for key in keys if parsers_of(entry := f"{name}.{key}") and entry not in held)
            elif all(parsers[-1].compared_by(reading) is None for reading in readings):
                yield name

    def _line(self, name: str, label: str) -> list[str]:
        samples, scope = self._samples(name)
        if unread := [sample.node for sample in samples if isinstance(sample.reading, Unknown)]:
            if len(unread) < len(samples):
                self._notes.append(f"{label} was left out: it could not be read on {names_of(unread)}")
            return [f"# {label} could not be read on {names_of(unread)}"]
        if not (check := check_for(name, samples, scope, self._kept.options_of(name))):
            return []
        if check.disagreement:
            self._notes.append(printable(f"the nodes disagree on {label}: took {check.taken}, {check.disagreement}"))
        if check.widened:
            self._notes.append(printable(f"{label} differs between pools, jobs or devices; check it: {check.widened}"))
        comment = check.disagreement or check.widened
        return [f"{label}: {check.text}" + (f"  # {printable(comment)}" if comment else "")]

    def _samples(self, name: str) -> tuple[list[Sample], str]:
        """The readings that the check is about, and its `scope`."""
        scopes = {parser.scope for parser in parsers_of(name)}
        of_nodes = [s for node in self._nodes if Scope.NODE in scopes for s in self._samples_of(name, node, node)]
        in_workloads = [
            sample
            for node in self._nodes
            for workload in (node.workloads if Scope.WORKLOAD in scopes else ())
            for sample in self._samples_of(name, node, workload)
        ]
        if len(scopes) == 1:
            return of_nodes or in_workloads, ""
        on_nodes, brought = allowed(name, of_nodes), allowed(name, in_workloads)
        if on_nodes.keys().isdisjoint({None, UNREAD}):
            if brought.keys() <= {None, *on_nodes}:
                return of_nodes + [each for each in in_workloads if not isinstance(each.reading, Absent)], "both"
            if not brought.keys().isdisjoint({None, UNREAD}):
                return of_nodes, "node"
        return (in_workloads, "workload") if in_workloads else (of_nodes, "node")

    def _samples_of(self, name: str, node: NodeSnapshot, holder: Holder) -> list[Sample]:
        workload = None if holder is node else holder.name
        if holder is node and taken.may_hide(node, name) and taken.count(node, taken.PORTS):
            return []
        is_odd = (node.name, workload, name) in self._odd or node.name in self._alone
        return [Sample(node.name, workload, each, is_odd) for each in readings_of(fact_of(holder, name))]
