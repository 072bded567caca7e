"""Holds one fact of a node and its workloads against one check of a golden."""

from collections.abc import Iterator
from dataclasses import replace

from configcheck.compare import taken
from configcheck.compare.questions import OLDER_THAN_FACT, unknown
from configcheck.golden.checks import Check
from configcheck.golden.patterns import TooSlow
from configcheck.model.facts import Absent, Fact, Found, NotYet, Unknown, readings_of, text_of
from configcheck.model.image import IMAGE, PlannedImage
from configcheck.model.impact import Impact
from configcheck.model.observations import LOG
from configcheck.model.report import Finding, Status
from configcheck.model.settings import SETTINGS
from configcheck.model.snapshot import NodeSnapshot, WorkloadSnapshot
from configcheck.model.values import Kind, names_in
from configcheck.parsers.base import Parser, Scope
from configcheck.parsers.datapath.facts import Possible
from configcheck.parsers.gpu.devices import SEE_ALL_GPUS, GpuCount, GpuInventory, gpus_of_node, why_limited
from configcheck.parsers.gpu.nvidia_smi import SmiFailure
from configcheck.parsers.keyed import KeyedParser, Keys
from configcheck.parsers.registry import fact_of, parsers_of
from configcheck.parsers.workload.copies import OtherCopies

_UNKNOWN_BEFOREHAND_FIX = (
    "Set it to a plain value just before the job's program starts. Or add --skip {} here,"
    " and run configcheck gate --via local in the job's entrypoint to check the real value."
)


def parsers_for(name: str, check: Check) -> dict[Scope, Parser]:
    return {
        parser.scope: parser for parser in parsers_of(name.partition(".")[0]) if check.scope in (None, parser.scope)
    }


def keys_named(check: Check, parser: Parser) -> frozenset[str]:
    """A check on a set of names, such as kernelModules, asks for the names that it mentions."""
    is_set = isinstance(parser, KeyedParser) and parser.kind is Kind.NAMES
    return names_in(" ".join(check.mentions)) if is_set else frozenset()


def apply_check(name: str, check: Check, node: NodeSnapshot, require_workload: bool) -> list[Finding]:
    parsers = parsers_for(name, check)
    if check.skip_if_older and not node.error and all(parser.since > node.revision for parser in parsers.values()):
        return [
            Finding(
                name,
                Status.SKIPPED,
                None,
                check.expected,
                reason=OLDER_THAN_FACT,
                of_workloads=Scope.NODE not in parsers,
            )
        ]
    if len(parsers) == 2 and LOG in node.facts and not check.on_node:
        del parsers[Scope.NODE]  # A log shows the copy that the job loaded, and that is the one which counts.
    places: list[tuple[Parser, str | None, Fact]] = []
    others: list[Finding] = []
    if parser := parsers.get(Scope.NODE):
        places.append((parser, None, fact_of(node, name)))
    if parser := parsers.get(Scope.WORKLOAD):
        for workload in node.workloads:
            fact = fact_of(workload, name)
            # What a manifest does set, but to a value that is not known, is unknown.
            if isinstance(fact, NotYet) and not Keys.of(fact).unread:
                others.append(_not_yet(name, check, parser, workload, fact))
            elif isinstance(fact, Unknown) and workload.planned and check.allows_anything:
                others.append(Finding(name, Status.SKIPPED, workload.name, "*", reason="the golden allows any value"))
            elif isinstance(fact, Absent) and _pod_may_set(name, workload) and not check.holds(None):
                others.append(_not_yet(name, check, parser, workload, NotYet("the image does not set it; its pod may")))
            else:
                places.append((parser, workload.name, fact))
        unseen = unseen_workloads(name, check, node, require_workload)
        if unseen and (not places or (unseen.status is Status.UNKNOWN and not node.error)):
            others.append(unseen)
    if len(parsers) == 2:
        (on_node, _, fact), places = places[0], _copies(places)
        if isinstance(fact, Absent):
            others = [*_without_a_copy(name, check, on_node, fact, bool(places or node.why_workloads_unknown)), *others]
    findings = (finding for place in places for finding in _findings(name, check, *place))
    result = list(dict.fromkeys([*findings, *others]))
    return taken.against_check(result, check, node) if name.partition(".")[0] in taken.AFFECTED else result


def _pod_may_set(name: str, workload: WorkloadSnapshot) -> bool:
    image = workload.facts.get(IMAGE)
    return name.startswith(f"{SETTINGS}.") and image is not None and not PlannedImage.of(image).has_pod


def _not_yet(name: str, check: Check, parser: Parser, workload: WorkloadSnapshot, fact: Unknown) -> Finding:
    """With its image, a job lacks only what a running pod shows. That fails nothing."""
    if IMAGE not in workload.facts:
        return Finding(name, Status.SKIPPED, workload.name, check.expected, reason=fact.reason)
    if name.partition(".")[0] not in workload.facts:
        fact = Unknown("it is not known before the pod runs")
    fix = "To check it, run configcheck gate --via local in the job's entrypoint."
    return replace(_judge_unknown(name, check, parser, workload.name, fact), required=False, hint=fix)


def unseen_workloads(name: str, check: Check, node: NodeSnapshot, require_workload: bool) -> Finding | None:
    """The finding for a workload check on a node that shows no workload, or perhaps not all of them."""
    rating = Impact.BREAKS if require_workload else None  # --fail-on must not undo that option.
    if node.why_workloads_unknown:
        return replace(unknown(name, check, node.why_workloads_unknown), of_workloads=True, rating=rating)
    if node.workloads:
        return None
    reason = node.ignored or "the node runs no GPU workload"
    if require_workload:
        fix = "Start the workload, or run without --require-workload."
        return replace(unknown(name, check, reason), hint=fix, of_workloads=True, rating=rating)
    return Finding(name, Status.SKIPPED, expected=check.expected, reason=reason, of_workloads=True)


def _copies(places: list[tuple[Parser, str | None, Fact]]) -> list[tuple[Parser, str | None, Fact]]:
    """A library of both scopes must be right wherever it is."""
    return [
        (parser, workload, reading)
        for parser, workload, fact in places
        for reading in readings_of(fact)
        if not isinstance(reading, Absent)
    ]


def _without_a_copy(name: str, check: Check, parser: Parser, fact: Absent, may_be_elsewhere: bool) -> list[Finding]:
    """The node lacks such a library. Jobs may bring it, so that is the node's fault only if the golden says so."""
    finding = _judge(name, check, parser, None, fact)
    if check.on_node or finding.status is Status.MATCH:
        return [finding]
    fix = f"{finding.hint} In the golden, add scope: workload if jobs bring it, or scope: both if nodes must have it."
    return [] if may_be_elsewhere else [replace(finding, of_workloads=True, hint=fix)]


def _findings(name: str, check: Check, parser: Parser, workload: str | None, fact: Fact) -> Iterator[Finding]:
    for reading in readings_of(fact):
        if isinstance(reading, NotYet):
            yield replace(unknown(name, check, reading.reason, workload), hint=_UNKNOWN_BEFOREHAND_FIX.format(name))
        elif isinstance(reading, Unknown):
            yield _judge_unknown(name, check, parser, workload, reading)
        elif isinstance(parser, KeyedParser) and (unread := _unread_keys(check, parser, reading)):
            yield unknown(name, check, f"the snapshot was taken without looking for {unread}", workload)
        elif not check.devices or (isinstance(reading, Absent) and not reading.subject):
            yield _judge(name, check, parser, workload, _without_other_goldens_names(check, parser, reading))
        elif not reading.subject:
            yield unknown(name, check, "the snapshot does not say which device has which value", workload)
        else:
            for own in check.for_devices(reading.subject):
                yield _judge(name, own, parser, workload, reading)
    subjects = [reading.subject for reading in readings_of(fact)]
    if check.devices and all(subjects):
        there = {word for subject in subjects if subject for word in (subject.model, *subject.names)}
        for device in sorted(check.devices.keys() - there):
            yield _judge(name, check.devices[device], parser, workload, Absent(f"there is no device {device}"))


def _judge_unknown(name: str, check: Check, parser: Parser, workload: str | None, reading: Unknown) -> Finding:
    possible = Possible.of(reading).possible
    if {_judge(name, check, parser, workload, Found(value)).status for value in possible} == {Status.MATCH}:
        return Finding(name, Status.MATCH, workload, check.expected, " or ".join(possible), reason=reading.reason)
    if possible:
        fix = f"If each will do, write {name}: [{', '.join(possible)}] in the golden. Or use --skip {name}."
        return replace(unknown(name, check, reading.reason, workload), hint=fix)
    may_have_no_gpu = SmiFailure.of(reading).cause not in (None, "old")
    return replace(unknown(name, check, reading.reason, workload), rating=Impact.BREAKS if may_have_no_gpu else None)


def _without_other_goldens_names(check: Check, parser: Parser, reading: Found | Absent) -> Found | Absent:
    """A set of names also holds those that the agent's or the snapshot's own golden asked for."""
    named = keys_named(check, parser)
    if not (named and isinstance(parser, KeyedParser) and isinstance(reading, Found)):
        return reading
    only_asked_for = {key for key in Keys.of(reading).looked_for if key not in named and not parser.always_reads(key)}
    return replace(reading, value=[key for key in parser.entries(reading) if key not in only_asked_for])


def _unread_keys(check: Check, parser: KeyedParser, reading: Fact) -> str:
    if not isinstance(reading, Found) or not (named := keys_named(check, parser)):
        return ""
    there = names_in(text_of(reading.value))
    return ", ".join(sorted(key for key in named if key not in there and not parser.looked_for(reading, key)))


def _judge(name: str, check: Check, parser: Parser, workload: str | None, reading: Found | Absent) -> Finding:
    if isinstance(reading, Found):
        shadowed = ", ".join(OtherCopies.of(reading).shadowed)
        value, source, why = text_of(reading.value), reading.source, shadowed and f"other copies, not used: {shadowed}"
    else:
        value, source, why = None, "", reading.reason
    try:
        holds = check.holds(next((each for each in parser.other_spellings(reading) if each in check.mentions), value))
    except TooSlow as error:
        fix = "Remove nested repeats such as (a+)+ from the regex, or use contains or wildcard instead."
        return replace(unknown(name, check, str(error), workload), hint=fix)
    is_limited = name == GpuCount.name and GpuInventory.of(reading).withheld
    if not holds and is_limited and check.holds(str(gpus_of_node(reading))):
        return replace(unknown(name, check, why_limited(reading), workload), hint=SEE_ALL_GPUS)
    if not holds:
        status, expected = Status.DRIFT if check.required else Status.WARN, check.expected
    elif check.recommended and not check.recommended.holds(value):
        status, expected, why = (
            Status.WARN,
            check.recommended.expected,
            "the golden allows this value, but recommends another",
        )
    else:
        return Finding(name, Status.MATCH, workload, check.expected, value, source or None, reason=why or None)
    key = name.partition(".")[2]
    fix = parser.fix_for(key, source, check.absent) if key and isinstance(parser, KeyedParser) else parser.fix
    return Finding(name, status, workload, expected, value, source or None, fix, why or None)
