"use strict";
// Text from nodes reaches the page through textContent only.
const PAGE_SIZE = 100;
const STATUSES = ["drift", "unknown", "warn", "waived", "match", "skipped"];
const MARKS = { drift: "\u2717 ", unknown: "? ", warn: "! ", waived: "~ ", match: "", skipped: "" };
const byId = (id) => document.getElementById(id);
const rank = (status) => STATUSES.indexOf(status === "pass" ? "match" : status);

function element(tag, text, className, children = []) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const data = JSON.parse(byId("data").textContent);
const findings = data.findings.map(([fact, status, expected, actual, source, reason, hint]) => ({
  fact, status, expected, actual, source, reason, hint,
  label: actual || (status === "match" ? "ok" : status),
  words: `${fact} ${actual} ${reason}`.toLowerCase(),
}));
const facts = new Map();
const nodes = data.nodes.map(([name, verdict, golden, groups]) => {
  const own = groups.flatMap(([workload, indexes]) => indexes.map((index) => ({ workload, finding: findings[index] })));
  own.sort((a, b) => rank(a.finding.status) - rank(b.finding.status));
  const cells = new Map();
  for (const { finding } of own) {
    if (!cells.has(finding.fact)) cells.set(finding.fact, finding);
    if (!facts.has(finding.fact)) facts.set(finding.fact, { name: finding.fact, rank: 9, values: new Map() });
    const fact = facts.get(finding.fact);
    fact.rank = Math.min(fact.rank, rank(finding.status));
    const key = `${finding.status} ${finding.label}`;
    if (!fact.values.has(key)) fact.values.set(key, { finding, names: new Set() });
    fact.values.get(key).names.add(name);
  }
  const words = [name, ...groups.map(([workload]) => workload)].join(" ").toLowerCase();
  return { name, verdict, golden, own, cells, words, rank: rank(verdict) * 10 + Math.min(4, rank(own[0]?.finding.status)) };
});
nodes.sort((a, b) => a.rank - b.rank);
const columns = [...facts.values()].sort((a, b) => a.rank - b.rank);
const notable = (fact) => fact.rank < rank("match") || [...fact.values.values()].filter((v) => v.finding.status === "match").length > 1;
const state = { page: 0, picked: null };

function spreadCard(fact) {
  const values = [...fact.values.values()].sort((a, b) => b.names.size - a.names.size);
  const bars = values.slice(0, 8).map((value) => {
    const { label, status } = value.finding;
    const bar = element("button", "", `bar ${status}`, [element("span", MARKS[status] + label), element("span", value.names.size)]);
    bar.title = `${status}: ${label}`;
    bar.style.setProperty("--share", `${(100 * value.names.size) / nodes.length}%`);
    bar.onclick = () => update({ picked: value });
    return bar;
  });
  if (values.length > 8) bars.push(element("div", `and ${values.length - 8} more values`));
  return element("div", "", "card", [element("h3", fact.name), ...bars]);
}

function fill(table, header, rows) {
  const head = element("tr", "", "", header.map((text) => element("th", text)));
  table.replaceChildren(element("thead", "", "", [head]), element("tbody", "", "", rows));
}

function showNode(node) {
  byId("detail-title").textContent = `${node.name}: ${node.verdict}${node.golden ? `, golden ${node.golden}` : ""}`;
  const rows = node.own.map(({ workload, finding: f }) => element("tr", "", "", [
    element("td", f.status, f.status),
    ...[f.fact, workload, f.expected, f.actual, f.source, f.reason, f.hint].map((text) => element("td", text)),
  ]));
  fill(byId("findings"), ["Status", "Fact", "Workload", "Expected", "Actual", "Source", "Why", "Fix"], rows);
  byId("detail").showModal();
}

function gridRow(node, shown) {
  const cells = shown.map((fact) => {
    const finding = node.cells.get(fact.name);
    if (!finding) return element("td", "");
    const cell = element("td", MARKS[finding.status] + finding.label, finding.status);
    cell.title = [finding.label, finding.expected && `expected ${finding.expected}`, finding.reason].filter(Boolean).join("\n");
    return cell;
  });
  const name = element("th", "", "", [element("button", node.name)]);
  const row = element("tr", "", "", [name, element("td", node.verdict, node.verdict), ...cells]);
  row.onclick = () => showNode(node);
  return row;
}

function update(change) {
  Object.assign(state, { page: 0 }, change);
  const text = byId("filter").value.trim().toLowerCase();
  const verdict = byId("verdicts").value;
  const matching = nodes.filter((node) => (!verdict || node.verdict === verdict)
    && (!state.picked || state.picked.names.has(node.name))
    && (node.words.includes(text) || node.own.some(({ finding }) => finding.words.includes(text))));
  const first = state.page * PAGE_SIZE;
  const visible = matching.slice(first, first + PAGE_SIZE);
  const shown = byId("all-facts").checked ? columns : columns.filter(notable);
  fill(byId("grid"), ["Node", "Verdict", ...shown.map((fact) => fact.name)], visible.map((node) => gridRow(node, shown)));
  byId("shown").textContent = visible.length ? `${first + 1}-${first + visible.length} of ${matching.length}` : "No node matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= matching.length;
  byId("unpick").hidden = !state.picked;
  if (state.picked) byId("unpick").textContent = `${state.picked.finding.fact}: ${state.picked.finding.label} \u00d7`;
}

document.title = `configcheck: ${data.verdict}`;
byId("verdict").textContent = byId("verdict").className = data.verdict;
byId("summary").textContent = data.summary + (data.time ? `. Checked ${data.time}.` : "");
const uniform = columns.filter((fact) => !notable(fact) && !fact.name.startsWith("rule."));
byId("spread").append(...columns.filter(notable).map(spreadCard));
byId("uniform").append(...uniform.map(spreadCard));
byId("uniform-count").textContent = `${uniform.length} facts are the same on every node`;
byId("uniform").parentElement.open = byId("all-facts").checked = !columns.some(notable);
for (const id of ["filter", "verdicts", "all-facts"]) byId(id).oninput = () => update({});
byId("unpick").onclick = () => update({ picked: null });
byId("previous").onclick = () => update({ page: state.page - 1 });
byId("next").onclick = () => update({ page: state.page + 1 });
update({});
