"""What a run compares, and what must be collected for that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from configcheck.compare import taken
from configcheck.compare.declared import READS
from configcheck.compare.golden import selected_checks, wanted_by
from configcheck.compare.selection import Selection, is_under
from configcheck.errors import ConfigcheckError
from configcheck.golden.declared.labels import described_by
from configcheck.golden.declared.operators import Operators
from configcheck.golden.model import Golden, GoldenSet
from configcheck.model.declared import Declarations
from configcheck.model.impact import Impact
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import Holder, NodeSnapshot, Snapshot
from configcheck.parsers.base import Wanted
from configcheck.parsers.keyed import KeyedParser, Keys
from configcheck.parsers.registry import added_in, parsers_of, stable_facts, wanting
from configcheck.rules.base import Rule
from configcheck.rules.libraries.known_issue import KnownIssue
from configcheck.rules.registry import all_rules
from configcheck.rules.run import facts_needed
from configcheck.selectors import hostlist
from configcheck.text.display import clip

GPU_FACTS = frozenset({"gpuCount", "gpuDriverVersion"})
"""What shows that a node has a GPU that the rules are about."""
_WITHOUT_A_GOLDEN = """Give --golden, or go on without one:
  configcheck diff --peers ...       finds the odd node of each pool
  configcheck diff --declared ...    finds nodes that are not what the cluster declares
  configcheck diff --rules-only ...  finds parts that do not fit together
  configcheck golden capture ...     writes a golden from nodes that work"""


@dataclass(frozen=True, kw_only=True)
class Policy:
    goldens: GoldenSet | None = None
    declared: bool = False
    peers: bool = False
    group_by: Sequence[str] = ()
    earlier: Snapshot | None = None
    """Each of its nodes that the new snapshot lacks is reported as gone."""
    selection: Selection = field(default_factory=Selection)
    require_workload: bool = False
    fail_on: Impact | None = None
    """Drift of a lesser impact only warns. With None, each node's golden decides."""
    known_issues: KnownIssue | None = None
    """In place of the built-in rule, if a site added entries or left some out."""
    requested_rules: Sequence[Rule] = ()
    """Rules that run only on request. --only does not leave them out, but --skip does."""

    @property
    def rules_only(self) -> bool:
        return not (self.goldens or self.declared or self.peers or self.earlier)

    @property
    def has_goldens(self) -> bool:
        """Whether each node must have a golden. --golden may also name only the operators' objects."""
        return bool(self.goldens and self.goldens.goldens)

    @property
    def is_of_declarations_only(self) -> bool:
        return not (self.rules_only or self.has_goldens or self.peers or self.earlier)

    @property
    def _operators(self) -> Operators | None:
        return self.goldens.operators if self.goldens else None

    @property
    def declarable(self) -> list[str]:
        """The selected facts that --declared or the golden's objects may ask for."""
        facts = READS.keys() if self.declared else self._operators.facts if self._operators else ()
        return list(filter(self.selection.includes, facts))

    def declarations_for(self, node: NodeSnapshot) -> Declarations:
        """A snapshot that was taken without --declared still has the node's labels."""
        in_files = self._operators.about(node.name, node.labels) if self._operators else ()
        return (*in_files, *(node.declared or described_by(node.labels))) if self.declared else in_files

    @property
    def rules(self) -> list[Rule]:
        rules = all_rules() | ({KnownIssue.name: self.known_issues} if self.known_issues else {})
        usual = [r for r in rules.values() if not r.on_request and self.selection.reaches_into(r.finding_name)]
        requested = [
            r for r in self.requested_rules if not any(is_under(r.finding_name, n) for n in self.selection.skip)
        ]
        return usual + requested

    def wanted(self, nodes: Iterable[NodeSnapshot]) -> Wanted:
        """What to collect from these nodes. Bad usage fails here, before any node is probed."""
        goldens = list({id(golden): golden for golden in self.goldens_for(list(nodes)) if golden}.values())
        self.check_only(goldens)
        wanted = wanted_by(goldens, self.selection)
        wanted |= wanting(name for rule in self.rules for name in facts_needed(rule))
        asked_for = [rule for rule in self.rules if rule.on_request or any(rule.name in g.rules for g in goldens)]
        named = wanting(name for rule in asked_for for name in _required_by(rule)).facts
        wanted = replace(wanted, named=wanted.named | named)
        if self.rules_only or self.is_of_declarations_only:
            wanted |= wanting(GPU_FACTS)
        for fact in self.declarable:
            wanted |= wanting((fact, *READS[fact]))
        if self.peers:
            wanted |= Wanted(frozenset({*filter(self.selection.reaches_into, stable_facts()), "gpuModel"}))
            wanted |= wanting(entries_named(self.selection, wanted))
        if self.earlier:
            wanted |= replace(wanting(self._held_earlier(self.earlier)), needs_workloads=True)
        if wanted.facts & taken.OF_ADAPTERS:
            wanted |= wanting(taken.READS if self.selection.is_everything else ["rdmaPortsDown"])
        return wanted

    def goldens_for(self, nodes: list[NodeSnapshot]) -> list[Golden | None]:
        goldens = [self.goldens.for_node(node) if self.goldens else None for node in nodes]
        if self.has_goldens and nodes and not any(goldens):
            types = sorted({node.instance_type for node in nodes} - {""})
            about = f"instance type {', '.join(types)}" if types else "no instance-type label"
            names = clip(hostlist.fold(node.name for node in nodes), 80)
            raise ConfigcheckError(f"no golden matches {names} ({about}). {_WITHOUT_A_GOLDEN}")
        return goldens

    def _held_earlier(self, earlier: Snapshot) -> Iterator[str]:
        holders: list[Holder] = [*earlier.nodes, *(workload for node in earlier.nodes for workload in node.workloads)]
        for (name, _), fact in {(n, id(f)): f for holder in holders for n, f in holder.facts.items()}.items():
            if self.selection.reaches_into(name) and (parsers := parsers_of(name)):
                yield name
                if isinstance(parsers[0], KeyedParser) and "." not in name:
                    yield from (f"{name}.{key}" for key in Keys.of(fact).looked_for)

    def check_only(self, goldens: list[Golden]) -> None:
        """A name after --only that nothing checks is most likely misspelt, and must not pass in silence."""
        if self.peers or self.earlier:
            return
        checked = [name for golden in goldens for name, _ in selected_checks(golden.check_sets, Selection())]
        checked += self.declarable
        if any(golden.extra_settings == "fail" for golden in goldens):
            checked.append(SETTINGS)
        for name in sorted(self.selection.only):
            is_rule = name == "rule" or any(is_under(name, rule.finding_name) for rule in all_rules().values())
            if not is_rule and not any(is_under(other, name) or is_under(name, other) for other in checked):
                cause = "the golden has no check for it" if goldens else "--rules-only checks only rules"
                cause = "no object or label declares it" if self.is_of_declarations_only else cause
                raise ConfigcheckError(f"nothing was checked for --only {name}: {cause}")


def entries_named(selection: Selection, wanted: Wanted) -> list[str]:
    """The FACT.KEY after --only, less those that stand for a group of keys, as sysctl.net does."""
    known = [
        f"{fact}.{key}"
        for fact in wanted.facts
        for parser in parsers_of(fact)[:1]
        if isinstance(parser, KeyedParser)
        for key in parser.keys(wanted)
    ]
    named = (name for name in selection.only if "." in name and parsers_of(name))
    return [name for name in named if not any(other.startswith(f"{name}.") for other in known)]


def _required_by(rule: Rule) -> frozenset[str]:
    """Of an older agent. Our rules do without the inputs that they gained from revision 4 on."""
    if not type(rule).__module__.startswith("configcheck."):
        return facts_needed(rule)
    return frozenset(name for name in facts_needed(rule) if added_in(name) <= max(rule.since, 3))
