"""The gate's message: one line for a pass, and the main causes for a block."""

from configcheck.gating.result import GateResult
from configcheck.jobs.stand_ins import ANY_NODE
from configcheck.model.report import Status
from configcheck.selectors import hostlist
from configcheck.text.display import clip, count_of, printable
from configcheck.views.groups import MAY_FAIL, Cause, fold_causes
from configcheck.views.rows import fold_findings

MAX_TERMINATION_BYTES = 4096
_MOST_ROWS = 5


def render_gate(result: GateResult, *, printed: bool = False) -> str:
    """`printed` says that the user has the output of --print."""
    lines = _pass(result, printed) if result.passed else _block(result)
    lines += [f"  set {number}: {clip(line, 400)}" for number, line in enumerate(result.differences[:_MOST_ROWS], 1)]
    lines += [f"configcheck: note: {clip(note, 400)}" for note in result.notes[:_MOST_ROWS]]
    if len(result.notes) > _MOST_ROWS:
        lines.append(f"configcheck: and {len(result.notes) - _MOST_ROWS} more notes; --format json shows them all")
    return "".join(f"{printable(line)}\n" for line in lines)


def termination_message(text: str) -> str:
    """Kubernetes keeps only the end of a longer one, and the cause is at the start."""
    return text.encode(errors="replace")[:MAX_TERMINATION_BYTES].decode(errors="ignore")


def _pass(result: GateResult, printed: bool) -> list[str]:
    parts = [f"{count_of(len(result.good), 'node')} good" + (f", {result.need} needed" if result.need else "")]
    if not result.good:
        is_image = any(node.name == ANY_NODE for node in result.report.nodes)
        parts = ["only the image was checked, as no nodes were named" if is_image else "no node was checked"]
    if warnings := fold_findings(result.report.nodes, [Status.WARN]):
        facts = clip(", ".join(dict.fromkeys(row.finding.fact for row in warnings)), 120)
        parts.append(f"{count_of(len(warnings), 'warning')} ({facts}; -v shows why)")
    skipped = [
        row for row in fold_findings(result.report.nodes, [Status.SKIPPED]) if not row.finding.fact.startswith("rule.")
    ]
    if skipped:
        more = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        parts.append(f"not checked: {skipped[0].finding.fact}{more} ({skipped[0].finding.reason})")
    if result.at_risk:
        kinds = "drifted, unknown or unlike" if result.unlike else "drifted or unknown"
        risk = f"the job could still land on {kinds} {_names(result.at_risk)}"
        parts.append(f"without the printed output, {risk}" if printed else f"{risk} (--print keeps it off them)")
    if agents := result.report.agents.summary:
        parts.append(agents)
    lines = [f"configcheck: pass: {'; '.join(parts)}"]
    if result.let_through:
        names = set(result.let_through)
        rows = fold_findings((node for node in result.report.nodes if node.name in names), [Status.UNKNOWN])
        lines.append(f"configcheck: WARNING: --on-unknown allow let through {count_of(len(names), 'UNKNOWN node')}:")
        lines += [f"  {_names(row.nodes)}: {clip(row.finding.summary, 400)}" for row in rows[:_MOST_ROWS]]
    return lines


def _block(result: GateResult) -> list[str]:
    let_through = set(result.let_through)
    nodes = (node for node in result.report.nodes if node.name not in let_through)
    causes = [each for each in fold_causes(nodes, MAY_FAIL) if each.lead.finding.required]
    headline = result.shortfall or (clip(causes[0].lead.finding.summary, 200) if causes else "")
    lines = [f"configcheck: blocked: {headline}"]
    for cause in causes[:_MOST_ROWS]:
        lines += _cause(cause)
    if len(causes) > _MOST_ROWS:
        lines.append(f"  and {len(causes) - _MOST_ROWS} more; --format json shows them all")
    if agents := result.report.agents.summary:
        lines.append(f"  {agents}")
    return lines


def _cause(cause: Cause) -> list[str]:
    row, finding = cause.lead, cause.lead.finding
    lines = [f"  {finding.status} on {_names(row.nodes)}: {clip(finding.summary, 400)}"]
    why = finding.reason if finding.reason and finding.reason not in finding.summary else ""
    impact = finding.impact if finding.status is Status.DRIFT else ""
    details = (
        ("with it", ", ".join(cause.explained)),
        ("in", row.workload),
        ("why", why),
        ("impact", impact),
        ("source", row.source),
        ("fix", finding.hint),
    )
    return lines + [f"    {label}: {clip(text, 300)}" for label, text in details if text]


def _names(nodes: list[str] | dict[str, None]) -> str:
    return hostlist.readable(nodes, 200)
