"""Folds the workloads of a snapshot by what NCCL will do in them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from configcheck.compare.alike import AlikeNodes
from configcheck.compare.opening import opening_of
from configcheck.compare.questions import Question
from configcheck.logs.facts import as_logged, choice_of, logged_choices
from configcheck.logs.record import LogRecord
from configcheck.model.explanation import NOT_IN_LOG, Explanation, Prediction, WorkloadGroup, WorkloadRef
from configcheck.model.facts import Absent, Fact, Found, Unknown, text_of
from configcheck.model.observations import LOG
from configcheck.model.report import Finding, Status
from configcheck.model.snapshot import Holder, NodeSnapshot, Snapshot, WorkloadSnapshot
from configcheck.nccl.outcome import NONE, Choice, DataPath, DataPaths
from configcheck.parsers.datapath.facts import NcclDataPath
from configcheck.parsers.launch.gloo import GlooInterface
from configcheck.parsers.launch.reach import Reach
from configcheck.parsers.launch.rendezvous import RendezvousInterface
from configcheck.rules.base import Rule
from configcheck.rules.run import facts_needed, run_rule

_NOT_HELD = Unknown("the snapshot or the agent does not hold NCCL's choices; collect again with this release")
_UNSAID = Choice(None, NOT_IN_LOG)
_NOT_IN_LOG = DataPath("", _UNSAID, _UNSAID, _UNSAID, _UNSAID, _UNSAID, _UNSAID, _UNSAID)
_LINE = re.compile(r" \([^;]*:\d+\)(?=;|$)")
_CONFIRMED = ("library", "transport", "interface", "adapters")


def fold_workloads(snapshot: Snapshot, rules: Sequence[Rule]) -> Explanation:
    """What the `rules` find wrong is shown beside the choices."""
    snapshot = as_logged(snapshot)
    findings = _findings(snapshot, rules)
    groups: dict[Hashable, WorkloadGroup] = {}
    forms: dict[str, list[tuple[Hashable, str, WorkloadGroup]]] = {}  # Most workloads are exactly like another.
    for node in snapshot.nodes:
        for workload in node.workloads:
            fact, found = workload.facts.get(NcclDataPath.name, _NOT_HELD), findings[node.name, workload.name]
            of_pytorch = _choices_of_pytorch(workload)
            record = LogRecord.in_workload(workload)
            if (exact := repr((fact, of_pytorch, found, record))) not in forms:
                forms[exact] = list(_forms(fact, of_pytorch, found, record))
            for key, ranks, own in forms[exact]:
                group = groups.setdefault(key, own)
                if not group.names_differ and _without_lines(group.choices) != _without_lines(own.choices):
                    group = groups[key] = replace(group, names_differ=True)
                group.workloads.append(WorkloadRef(node.name, workload.name, ranks))
    unread = {node.name: why for node in snapshot.nodes if (why := node.error or node.unlisted)}
    idle = {
        node.name: node.ignored or node.why_workloads_unknown or "no GPU workload runs there"
        for node in snapshot.nodes
        if not node.workloads and node.name not in unread and (node.ignored or LOG not in node.facts)
    }
    largest_first = sorted(groups.values(), key=lambda group: -len(group.workloads))
    return Explanation(largest_first, unread, idle, snapshot.time, snapshot.agents, opening_of(snapshot, largest_first))


def _findings(snapshot: Snapshot, rules: Sequence[Rule]) -> dict[tuple[str, str | None], list[Finding]]:
    """By node and workload."""
    questions = [Question(rule.finding_name, facts_needed(rule), partial(run_rule, rule, level=None)) for rule in rules]
    alike = AlikeNodes(snapshot.nodes)
    findings: dict[tuple[str, str | None], list[Finding]] = defaultdict(list)
    of_logs: dict[str, list[Finding]] = {}
    for node in snapshot.nodes:
        if LOG not in node.facts:
            answers = alike.ask(questions, node)
        else:
            key = _values_in(node)
            answers = of_logs[key] = of_logs.get(key) or alike.ask(questions, node)
        for finding in answers:
            if finding.status in (Status.DRIFT, Status.WARN):
                findings[node.name, finding.workload].append(replace(finding, workload=None))
    return findings


def _values_in(node: NodeSnapshot) -> str:
    """Each fact from a log has a line of its own, so no two hosts share one. Here the line makes no difference."""
    holders: list[Holder] = [node, *node.workloads]
    values = [[(name, getattr(fact, "value", fact.status)) for name, fact in each.facts.items()] for each in holders]
    return repr((values, [workload.name for workload in node.workloads]))


def _choices_of_pytorch(workload: WorkloadSnapshot) -> dict[str, Prediction]:
    """An older snapshot holds neither, and a job with no MASTER_ADDR has no rendezvous to show."""
    choices = {}
    for name, parser in (("gloo", GlooInterface), ("rendezvous", RendezvousInterface)):
        match fact := workload.facts.get(parser.name):
            case Found():
                choices[name] = Prediction(text_of(fact.value), fact.source)
            case Unknown():
                choices[name] = Prediction(None, fact.reason)
            case Absent() if Reach.of(fact).flaw:
                choices[name] = Prediction(NONE, fact.reason)
    return choices


def _forms(
    fact: Fact, of_pytorch: dict[str, Prediction], findings: list[Finding], record: LogRecord | None
) -> Iterator[tuple[Hashable, str, WorkloadGroup]]:
    """For each set of alike ranks: a key that alike workloads share, the ranks, and a group with no members yet."""
    paths = DataPaths.of(fact).paths
    if isinstance(fact, Found) and not paths:
        fact = _NOT_HELD
    if record and not isinstance(fact, Found):
        paths = (_NOT_IN_LOG,)
    elif not isinstance(fact, Found):
        yield fact.reason, "", WorkloadGroup([], {}, error=fact.reason or _NOT_HELD.reason)
        return
    for path in paths:
        of_others = {problem.text for other in paths for problem in other.problems}
        of_others -= {problem.text for problem in path.problems}
        own = [finding for finding in findings if finding.reason not in of_others]
        path = _with_log(path, record, is_only_path=len(paths) == 1) if record else path
        choices = _choices(path) | of_pytorch
        alike = _without_lines(choices) | {"gids": Prediction(path.gids.alike, path.gids.reason)}
        texts = [f"{name} {value} {reason}" for name, (value, reason) in alike.items()]
        texts += [f"{finding.fact} {finding.status} {finding.reason}" for finding in own]
        yield _without_own_names("\n".join(texts), path), path.ranks, WorkloadGroup([], choices, own)


def _with_log(path: DataPath, record: LogRecord, is_only_path: bool) -> DataPath:
    """The log fills the gaps. Where it agrees with a prediction, the predicted reason tells more, and stays."""
    changes: dict[str, Any] = {}
    for name, said in logged_choices(record).items():
        own, logged = getattr(path, name), choice_of(said)
        if own.value is None:
            changes[name] = logged
        elif is_only_path and not _LINE.search(own.reason) and name in _CONFIRMED:
            changes[name] = replace(own, reason=f"{own.reason}; the log agrees ({said[0].source})")
    return replace(path, **changes)


def _without_lines(choices: Mapping[str, Prediction]) -> dict[str, Prediction]:
    """Each host says the same in another place of the log."""
    return {name: Prediction(value, _LINE.sub("", reason)) for name, (value, reason) in choices.items()}


def _choices(path: DataPath) -> dict[str, Prediction]:
    choices = {
        "library": path.library,
        "plugin": path.plugin,
        "transport": path.transport,
        "interface": path.interface,
        "adapters": path.adapters,
        "gids": path.gids,
        "gpuDirectRdma": path.gpu_direct,
    }
    return {name: Prediction(choice.value, choice.reason) for name, choice in choices.items()}


def _without_own_names(text: str, path: DataPath) -> str:
    """Healthy pods differ in the names of their VFs."""
    names = {path.interface.value: path.interface.alike} if path.interface.alike else {}
    if path.own_adapters and path.adapters.value:
        names |= dict.fromkeys(path.adapters.value.split(","), "adapter")
    return re.sub(r"[\w.-]*\w", lambda word: names.get(word[0], word[0]), text)
