"""`explain` on a terminal: one screen for each group of alike workloads."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import click

from configcheck.model.explanation import NOT_IN_LOG, Explanation, Lead, Opening, Prediction, WorkloadGroup, WorkloadRef
from configcheck.model.report import Status
from configcheck.model.snapshot import LOG_WORKLOAD
from configcheck.selectors import hostlist
from configcheck.text.display import count_of, printable

_LABELS = {"gids": "RoCE GIDs", "gpuDirectRdma": "GPUDirect RDMA", "gloo": "Gloo"}
_COLOURS = {Status.DRIFT: "red", Status.WARN: "yellow"}
_INDENT = 2
_LEADS = 4
_LIST_LENGTH = 200


def render_explanation(explanation: Explanation, verbose: bool = False) -> str:
    """With `verbose`, every workload and node is named."""
    limit = None if verbose else _LIST_LENGTH
    worst_first = sorted(
        explanation.groups, key=lambda group: min((each.gravity for each in group.findings), default=(len(Status), 0))
    )
    blocks = ["\n".join(_group(group, limit)) for group in worst_first]
    if explanation.opening:
        blocks.insert(0, "\n".join(_opening(explanation.opening, limit)))
    notes = [*_nodes("not read", explanation.unread, limit), *_nodes("no workload", explanation.idle, limit)]
    if explanation.agents.times:
        notes.append(_wrapped(f"note: {explanation.agents.summary}", indent=0))
    return "\n\n".join(filter(None, [*blocks, "\n".join(notes)])) + "\n"


def _opening(opening: Opening, limit: int | None) -> Iterator[str]:
    shown = opening.leads[: _LEADS if limit else None]
    for index, lead in enumerate(shown):
        yield from _lead("Also" if index else "Most likely wrong", lead, limit, bold=not index)
    if more := len(opening.leads) - len(shown):
        yield f"Add -v to see {more} more."
    for lead in opening.consequences[: _LEADS if limit else None]:
        yield _wrapped(f"On {_places(lead.where, limit)}, {lead.text} ({_quoted(lead)})", indent=0)
    if not shown:
        yield click.style("No fault was found.", bold=True)
        yield from (_wrapped(f"ruled out: {text}") for text in opening.ruled_out)
        yield from (_wrapped(f"try next: {text}") for text in opening.next_steps)
    for lead in opening.notes:
        yield from _lead("Note", lead, limit)


def _lead(label: str, lead: Lead, limit: int | None, bold: bool = False) -> Iterator[str]:
    title = _wrapped(f"{label}: {lead.text}", indent=0)
    yield click.style(title, bold=True) if bold else title
    if lead.where:
        yield _wrapped(f"where: {_places(lead.where, limit)}")
    if lead.source:
        yield _wrapped(f"log: {_quoted(lead)}")
    if lead.fix:
        yield _wrapped(f"fix: {lead.fix}")


def _quoted(lead: Lead) -> str:
    return f"{lead.source}: {lead.quote}" if lead.quote else lead.source


def _places(where: Sequence[WorkloadRef], limit: int | None) -> str:
    nodes = hostlist.readable((each.node for each in where), limit)
    names = hostlist.readable((each.name for each in where if each.name != LOG_WORKLOAD), limit)
    return f"{names} on {nodes}" if names else nodes


def _group(group: WorkloadGroup, limit: int | None) -> Iterator[str]:
    yield click.style(printable(_title(group, limit)), bold=True)
    if group.error:
        yield _wrapped(f"unknown, because {group.error}")
    for name, choice in group.choices.items():
        if name != "gids" or _has_roce(group.choices):
            yield _wrapped(f"{_LABELS.get(name, name)}: {choice.value or 'unknown'}, because {choice.reason}")
    if group.names_differ:
        yield _wrapped(f"Device names differ between these workloads. Those above are in {group.workloads[0].name}.")
    for finding in sorted(group.findings, key=lambda each: each.gravity):
        yield click.style(_wrapped(f"{finding.status}: {finding.fact}: {finding.reason}"), _COLOURS[finding.status])
        yield _wrapped(f"impact: {finding.impact}", indent=_INDENT + 4)
        yield _wrapped(f"fix: {finding.hint}", indent=_INDENT + 4)


def _has_roce(choices: Mapping[str, Prediction]) -> bool:
    gids, adapters = choices["gids"], choices["adapters"]
    return gids.value != "none" and adapters.value is not None and gids.reason != NOT_IN_LOG


def _title(group: WorkloadGroup, limit: int | None) -> str:
    nodes = hostlist.readable((each.node for each in group.workloads), limit)
    names = hostlist.readable((each.name for each in group.workloads), limit)
    if names == LOG_WORKLOAD:
        return f"{nodes}, from the log"
    if len(group.workloads) == 1:
        ranks = f" (pid {group.workloads[0].ranks})" if group.workloads[0].ranks else ""
        return f"{names}{ranks} on {nodes}"
    count = count_of(len({(each.node, each.name) for each in group.workloads}), "workload")
    some = "some ranks of " if any(each.ranks for each in group.workloads) else ""
    return f"{some}{count} on {nodes}: {names}"


def _nodes(label: str, reasons: Mapping[str, str], limit: int | None) -> Iterator[str]:
    by_reason = defaultdict(list)
    for node, reason in reasons.items():
        by_reason[reason].append(node)
    for reason, nodes in by_reason.items():
        yield _wrapped(f"{label}: {hostlist.readable(nodes, limit)}: {reason}", indent=0)


def _wrapped(text: str, indent: int = _INDENT) -> str:
    """A line is cut only at a space, so that a path or a name can still be searched for."""
    return textwrap.fill(
        printable(text),
        max(60, shutil.get_terminal_size((120, 24)).columns),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
