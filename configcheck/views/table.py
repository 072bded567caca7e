"""The report for a terminal."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import click

from configcheck.model.ages import AgentData
from configcheck.model.report import Report, Status, Verdict
from configcheck.selectors import hostlist
from configcheck.text.display import count_of, printable
from configcheck.views.groups import Cause, Group, fold_groups
from configcheck.views.rows import Row, fold_findings, impact_tally, tally

WIDTH = 100
COLOURS = {"drift": "red", "unknown": "magenta", "warn": "yellow", "waived": "cyan", "match": "green", "pass": "green"}
_HEADER = ("STATUS", "NODES", "FACT", "EXPECTED", "ACTUAL")
_INDENT = " " * 9
_NODES_WIDTHS = (24, 37)
"""The wider column holds one name as GKE makes them. It is used if that moves fewer cells below their row."""
_SHORT_LIST, _LONG_LIST = 200, 800
"""The characters for a list of nodes that are fine, and for one of nodes that need attention."""
_FINE = (Status.MATCH, Status.SKIPPED)
_ONE_SCREEN = 4
"""With more groups, the first may have scrolled out of sight."""
_MOST_UNKNOWN_LINES = 2


class _Line(NamedTuple):
    cells: list[str]
    node_count: int


def render_table(report: Report, everything: bool = False) -> str:
    """The text has colour codes. The caller strips them where they are not wanted."""
    groups = fold_groups(report.nodes)
    if everything:
        groups += [Group([Cause(row)]) for row in fold_findings(report.nodes, _FINE)]
    lines = [*_group_lines(groups, everything), *([] if everything else _skipped(report))]
    matches = sum([finding.status for finding in node.findings].count(Status.MATCH) for node in report.nodes)
    goldens = ", ".join(dict.fromkeys(node.golden for node in report.nodes if node.golden))
    closing = f"{tally(report.nodes)}; {count_of(matches, 'check')} matched" + (
        f"; golden {goldens}" if goldens else ""
    )
    passed = [node.name for node in report.nodes if node.verdict is Verdict.PASS]
    if passed:
        lines += _labelled("pass", hostlist.readable(passed, _SHORT_LIST))
    if len(groups) > _ONE_SCREEN and (impacts := impact_tally(report.nodes)):
        lines += _labelled("impact", f"{impacts}; the worst is at the top")
    lines += agent_lines(report.agents)
    lines += [""] if lines[-1:] != [""] else []
    lines += _labelled(report.verdict.value.upper(), closing)
    return "\n".join(lines) + "\n"


def agent_lines(agents: AgentData) -> list[str]:
    return _labelled("note", agents.summary) if agents.times else []


def _group_lines(groups: list[Group], everything: bool) -> Iterator[str]:
    """A table. A cell that is too long for its column goes on a line of its own, so that no value is ever cut."""
    if not groups:
        return
    blocks = [list(_lines_of(group, everything)) for group in groups]
    cells = [line.cells for block in blocks for line in block]
    widths = min((_widths(cells, most) for most in _NODES_WIDTHS), key=lambda widths: _overflows(cells, widths))
    yield click.style(_aligned(_HEADER, widths), bold=True)
    heading = None
    for group, block in zip(groups, blocks, strict=True):
        status = group.lead.finding.status
        if heading != (heading := None if status in _FINE else group.heading):
            if group is not groups[0]:
                yield ""
            if heading:
                yield click.style(f"== {heading[0]}: {heading[1]}", fg=COLOURS[status], bold=True)
        yield from _block(group, block, widths)
    if heading:
        yield ""


def _block(group: Group, lines: list[_Line], widths: list[int]) -> Iterator[str]:
    details: list[tuple[str, str]] = []
    for line in lines:
        inline, below = _placed(line.cells, widths, line.node_count)
        yield (inline[0] and _coloured(inline[0])) + _aligned(inline, widths).removeprefix(inline[0])
        if line is lines[0] and len(lines) > 1 and below and below[0][0] == "nodes":
            details.append(below.pop(0))  # They are the whole group's, so they follow all of its lines.
        for label, text in below:
            yield from _detail(label, [text])
    if len(lines) < len({row.finding.fact for row in group.rows}):
        details.append(("facts", ", ".join(dict.fromkeys(row.finding.fact for row in group.rows))))
    for label, text in (*details, ("in", group.workload)):
        yield from _detail(label, [text])
    yield from _detail("why", group.reasons)
    yield from _detail("source", [group.source])
    yield from _detail("fix", group.fixes)


def _detail(label: str, texts: list[str]) -> Iterator[str]:
    for text in texts:
        for number, line in enumerate(wrapped(printable(text), WIDTH - len(_INDENT) - 10)):
            yield _INDENT + click.style(f"{label + ':' if number == 0 else '':<10}", dim=True) + line


def _lines_of(group: Group, everything: bool) -> Iterator[_Line]:
    """After the first line, a status and nodes are shown only where they differ from the group's."""
    lead = group.lead
    facts = {row.finding.fact for row in group.rows}
    if lead.finding.status is Status.UNKNOWN and len(facts) > _MOST_UNKNOWN_LINES:
        cells = [_status(lead), _nodes(lead, everything), count_of(len(facts), "fact"), "", ""]
        yield _Line(list(map(printable, cells)), len(lead.nodes))
        return
    shown: list[tuple[list[str], dict[str, None]]] = []
    for cause in group.causes:
        for row in cause.rows:
            finding, is_effect = row.finding, row is not cause.lead and row.finding.status is not Status.UNKNOWN
            cells = [
                _status(row) if row is lead or _status(row) != _status(lead) else "",
                _nodes(row, everything) if row is lead or len(row.nodes) != len(lead.nodes) else "",
                f"+ {finding.fact}" if is_effect else finding.fact,
                finding.expected or "",
                finding.shown_actual,
            ]
            if (same := ([_status(row), finding.fact, *cells[3:]], row.nodes)) not in shown:  # A rule's other reason.
                shown.append(same)
                yield _Line(list(map(printable, cells)), len(row.nodes))


def _status(row: Row) -> str:
    return "split" if row.finding.split else row.finding.status.value


def _nodes(row: Row, everything: bool) -> str:
    limit = _SHORT_LIST if row.finding.status in _FINE else None if everything else _LONG_LIST
    return hostlist.readable(row.nodes, limit)


def _placed(cells: list[str], widths: list[int], node_count: int) -> tuple[list[str], list[tuple[str, str]]]:
    """The cells of the row's own line, and the labelled ones that go below it."""
    status, nodes, fact, expected, actual = cells
    below = []
    if len(nodes) > widths[1]:
        below.append(("nodes", nodes))
        nodes = count_of(node_count, "node")
    values = []
    for label, value, width in (("expected", expected, widths[3]), ("actual", actual, widths[4])):
        fits = len(value) <= width and len(fact) <= widths[2]  # A long fact name takes the rest of the line.
        values.append(value if fits else "")
        if not fits:
            below.append((label, value))
    return [status, nodes, fact, *values], below


def _widths(cells: list[list[str]], most_for_nodes: int) -> list[int]:
    widths = [len(_INDENT) - 2]
    for column, most in ((1, most_for_nodes), (2, 36), (3, 24)):
        most = min(most, WIDTH - sum(widths) - 2 * len(_HEADER) - 10 * (4 - column))
        lengths = [len(row[column]) for row in cells]
        least = len("9999 nodes") if column == 1 and max(lengths) > most else len(_HEADER[column])
        widths.append(max([least, *(length for length in lengths if length <= most)]))
    return [*widths, WIDTH - sum(widths) - 2 * len(widths)]


def _overflows(cells: list[list[str]], widths: list[int]) -> int:
    return sum(len(_placed(row, widths, 1)[1]) for row in cells)


def _aligned(cells: tuple[str, ...] | list[str], widths: list[int]) -> str:
    return "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def _coloured(word: str) -> str:
    return click.style(word, fg=COLOURS.get("drift" if word == "split" else word.lower()), bold=True)


def wrapped(text: str, width: int) -> Iterator[str]:
    """Breaks after a space or a comma, and inside a word only if it is longer than a line."""
    line = ""
    for piece in re.findall(rf"[^ ,]{{1,{width - 1}}}[ ,]?|[ ,]", text):
        if len(line) + len(piece.rstrip()) > width:
            yield line.rstrip()
            line = ""
        line += piece
    if line:
        yield line.rstrip()


def _labelled(label: str, text: str) -> list[str]:
    first, *rest = wrapped(printable(text), WIDTH - len(_INDENT))
    return [_coloured(label) + _INDENT[len(label) :] + first, *(_INDENT + line for line in rest)]


def _skipped(report: Report) -> list[str]:
    """One line for each reason. Most rules do not apply to most nodes, so skipped rules show only with -v."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in fold_findings(report.nodes, [Status.SKIPPED], with_rules=False):
        groups[hostlist.readable(row.nodes, 120), row.finding.reason or ""].append(row.finding.fact)
    lines = []
    for (nodes, reason), facts in groups.items():
        named = ", ".join(facts[:2]) + (f" and {len(facts) - 2} more" if len(facts) > 2 else "")
        lines += _labelled("skipped", f"{nodes}: {named}: {reason}")
    return lines
