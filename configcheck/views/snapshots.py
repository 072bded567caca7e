"""A snapshot in each output format."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from configcheck.model.facts import Found, Unknown, readings_of, text_of
from configcheck.model.observations import is_observation
from configcheck.model.report import Finding, NodeReport, Report, Status
from configcheck.model.settings import SETTINGS, source_of, values_of
from configcheck.model.snapshot import NodeSnapshot, Snapshot
from configcheck.parsers.workload.copies import OtherCopies
from configcheck.selectors import hostlist
from configcheck.text.display import printable
from configcheck.views import documents
from configcheck.views.cells import markdown_table
from configcheck.views.formats import render_report
from configcheck.views.rows import Row, fold_findings
from configcheck.views.table import WIDTH, agent_lines, wrapped

_LONG_FAMILY = 8
_FACT_COLUMN = 28
_VALUE_COLUMN = 26
_NODES_COLUMN = WIDTH - _FACT_COLUMN - _VALUE_COLUMN


def render_snapshot(snapshot: Snapshot, form: str, everything: bool = True) -> str:
    """Without `everything`, the table only counts the many sysctls and module parameters on which all nodes agree."""
    agents = snapshot.agents
    if form == "json":
        head = {
            key: value
            for key, value in Snapshot([], snapshot.time, notes=snapshot.notes).to_dict().items()
            if key != "nodes"
        }
        return documents.json_document(head, (node.to_dict() for node in snapshot.nodes), agents)
    if form == "prometheus":
        from configcheck.views.metrics import age_metrics, exposition, fact_metrics

        return exposition([*fact_metrics(snapshot.nodes), *age_metrics(agents)])
    listing = Report(
        [NodeReport(node.name, _listed(node), agent_time=node.time) for node in snapshot.nodes], snapshot.time
    )
    if form in ("html", "junit"):
        return render_report(listing, form)
    if form == "csv":
        cells = (
            (node.name, f.workload, f.fact, _state(f), f.actual, f.source, f.reason)
            for node in listing.nodes
            for f in node.findings
        )
        return documents.csv_document(
            ("node", "workload", "fact", "status", "value", "source", "reason"), cells, agents
        )
    order = {
        name: index for index, name in enumerate(dict.fromkeys(f.fact for node in listing.nodes for f in node.findings))
    }
    rows = sorted(fold_findings(listing.nodes), key=lambda row: order[row.finding.fact])
    if form == "markdown":
        lines = [(row.finding.fact, row.node_list, row.workload, _shown(row.finding), row.source) for row in rows]
        return markdown_table(("Fact", "Nodes", "Workload", "Value", "Source"), lines) + documents.markdown_footer(
            agents
        )
    return "".join(f"{line}\n" for line in (*_table(rows, len(snapshot.nodes), everything), *agent_lines(agents)))


def _table(rows: list[Row], node_count: int, everything: bool) -> Iterator[str]:
    """For each fact, its values and the nodes that have them."""
    hidden = {} if everything else _keys_alike(rows, node_count)
    for fact, group in groupby((row for row in rows if row.finding.fact not in hidden), lambda row: row.finding.fact):
        label = printable(fact)
        if len(label) >= _FACT_COLUMN:
            yield label
            label = ""
        for row in group:
            texts = _beside(_shown(row.finding), f"{_nodes(row, node_count)} {row.workload}".rstrip())
            # The source matters only where there is more than one place to look.
            texts += [f"  from {row.source}"] if row.source and (".so" in row.source or ".conf" in row.source) else []
            for line in (line for text in texts for line in wrapped(printable(text), WIDTH - _FACT_COLUMN)):
                yield f"{label:<{_FACT_COLUMN}}{line}"
                label = ""
    for family, count in Counter(name.partition(".")[0] for name in hidden).items():
        yield f"{f'{family}.*':<{_FACT_COLUMN}}{count} keys are the same on all nodes; --verbose lists them"


def _keys_alike(rows: list[Row], node_count: int) -> dict[str, None]:
    """The keys of long families, such as sysctl, that have one value on all nodes."""
    alike = [row.finding.fact for row in rows if len(row.nodes) == node_count and row.finding.status is Status.MATCH]
    keys = [name for name in alike if "." in name and not name.startswith(f"{SETTINGS}.")]
    sizes = Counter(name.partition(".")[0] for name in keys)
    return dict.fromkeys(name for name in keys if sizes[name.partition(".")[0]] > _LONG_FAMILY)


def _nodes(row: Row, node_count: int) -> str:
    names = hostlist.readable(row.nodes, 4 * _NODES_COLUMN)
    return f"all {node_count} nodes" if 1 < len(row.nodes) == node_count and len(names) > _NODES_COLUMN else names


def _beside(value: str, nodes: str) -> list[str]:
    """Two columns. A value that is too long for its column gets a line of its own."""
    lines = [" " * _VALUE_COLUMN + line for line in wrapped(printable(nodes), _NODES_COLUMN)]
    if not lines or len(value) > _VALUE_COLUMN - 2:
        return [value, *lines]
    return [value + lines[0][len(value) :], *lines[1:]]


def _listed(node: NodeSnapshot) -> list[Finding]:
    """A node's facts in the shape of findings, so that the report's views can show them."""
    findings = [Finding("node", Status.UNKNOWN, reason=node.error)] if node.error else []
    findings += [Finding("workloads", Status.UNKNOWN, reason=node.unlisted)] if node.unlisted else []
    for workload, facts in [(None, node.facts), *((workload.name, workload.facts) for workload in node.workloads)]:
        for name, fact in facts.items():
            if is_observation(name):
                continue
            if isinstance(fact, Unknown):
                findings.append(Finding(name, Status.UNKNOWN, workload, reason=fact.reason))
            elif not isinstance(fact, Found):
                findings.append(Finding(name, Status.MATCH, workload, reason=fact.reason))
            elif isinstance(fact.value, dict):
                seen = {
                    pair: source_of(side, pair[0]) for side in readings_of(fact) for pair in values_of(side).items()
                }
                findings += [
                    Finding(f"{name}.{key}", Status.MATCH, workload, None, value, source)
                    for (key, value), source in seen.items()
                ]
            else:
                shadows = "".join(f"; shadows {other}" for other in OtherCopies.of(fact).shadowed)
                findings.append(Finding(name, Status.MATCH, workload, None, text_of(fact.value), fact.source + shadows))
    return findings


def _state(finding: Finding) -> str:
    return "unknown" if finding.status is Status.UNKNOWN else "absent" if finding.actual is None else "found"


def _shown(finding: Finding) -> str:
    return {"unknown": f"unknown: {finding.reason}", "absent": "absent"}.get(_state(finding), finding.shown_actual)
