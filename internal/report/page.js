"use strict";
// Draws the table of findings, a page at a time. Log text only ever becomes text nodes.

const pageSize = 50;
const printSize = 200;
const byId = (id) => document.getElementById(id);
const table = byId("findings");
const number = (n) => n.toLocaleString("en-US");

const rows = JSON.parse(byId("data").textContent);
byId("data").remove();
let shared = {};
for (const row of rows) shared = row.shared ??= shared;

let sorted = rows;
let matching = rows;
let first = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// Shows a value, and marks the words in which it differs from the other side.
function side(value, other, tag) {
  if (value === null) return element("i", "", "none");
  if (value === "") return element("i", "", "empty");
  if (/^0x[0-9a-f]{64}$/.test(value) && value.slice(0, 18) !== other?.slice(0, 18)) {
    const hash = element("code", "", element(tag, "", value.slice(0, 18) + "…"));
    hash.title = value;
    return hash;
  }
  const [a, b] = [value, other ?? ""].map((text) => text.match(/[\p{L}\p{N}]+|[^]/gu) ?? []);
  const shortest = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const part = (from, to) => a.slice(from, to).join("");
  const differing = part(head, a.length - tail);
  return element("code", "", part(0, head), differing && element(tag, "", differing), part(a.length - tail));
}

function changesOf(row) {
  const sides = (c) => (c.registered === null && c.found === null
    ? [element("small", "", "not shown without the key"), element("small", "", "differs")]
    : [side(c.registered, c.found, "del"), side(c.found, c.registered, "ins")]);
  const cells = row.changes.flatMap((c) => [element("code", "", c.field), ...sides(c)]);
  return element("div", "changes", ...["Field", "Registered", "Found"].map((name) => element("small", "", name)), ...cells);
}

function lookUp(url) {
  if (!/^https?:\/\//.test(url ?? "")) return null;
  return Object.assign(element("a", "", url), { href: url, rel: "noopener noreferrer", target: "_blank" });
}

function proofOf(row) {
  const { file, checkpoint, at, status, url } = row.shared;
  const facts = [
    ["Source", file && file + (row.line ? ", line " + row.line : "")],
    ["Document hash", row.doc],
    ["Registered root", row.root],
    ["Recomputed root", row.now],
    ["Checkpoint", [checkpoint, status, at].filter(Boolean).join(" · ")],
    ["Look it up", lookUp(url)],
  ];
  return element("dl", "proof", ...facts.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])));
}

function draw(row, printing) {
  const open = row.open || printing;
  const toggle = element("button", "", open ? "Hide proof" : "Show proof");
  toggle.ariaExpanded = Boolean(open);
  const cells = [row.ts?.replace("T", " ").replace("Z", ""), row.server, row.tool, row.actor, row.outcome];
  const call = element("tr", "call", element("td", "verdict", row.verdict), ...cells.map((text) => element("td", "", text || "–")), element("td", "", toggle));
  const original = open || row.verdict === "missing" ? row.original ?? [] : [];
  const more = element("td", "",
    row.changes && changesOf(row),
    row.more && element("p", "", `And ${number(row.more)} more, which the CSV and JSON Lines reports list.`),
    row.shared.note && element("p", "", row.shared.note),
    ...original.map((event) => element("pre", "", event)),
    open && proofOf(row));
  more.colSpan = 6;
  const body = element("tbody", row.verdict, call, element("tr", "more", element("td"), more));
  toggle.onclick = () => {
    row.open = !row.open;
    const redrawn = draw(row);
    body.replaceWith(redrawn);
    redrawn.querySelector("button").focus();
  };
  return body;
}

function show(printing = false) {
  const from = printing ? 0 : first;
  const visible = matching.slice(from, from + (printing ? printSize : pageSize));
  table.replaceChildren(table.tHead, ...visible.map((row) => draw(row, printing)));
  let status = visible.length ? `Rows ${number(from + 1)} to ${number(from + visible.length)} of ${number(matching.length)}` : "No rows";
  const filters = ["search", "verdict", "server"].map((id) => byId(id).value).filter(Boolean);
  if (filters.length) status += ` that match “${filters.join("” and “")}”, out of ${number(rows.length)}`;
  if (printing && visible.length < matching.length) status += ". The rest are in the HTML file";
  byId("status").textContent = status + ".";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + pageSize >= matching.length;
  byId("previous").hidden = byId("next").hidden = matching.length <= pageSize;
}

function searchText(row) {
  return (row.text ??= [
    row.verdict, row.ts, row.ts?.replace("T", " "), row.server, row.tool, row.actor, row.outcome, row.doc, row.root, row.now,
    row.shared.note, row.shared.file, row.original, row.changes?.map((c) => [c.field, c.registered, c.found]),
  ].flat(2).join("\n").toLowerCase());
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const verdict = byId("verdict").value;
  const server = byId("server").value;
  matching = sorted.filter((row) =>
    (!verdict || row.verdict === verdict) && (!server || row.server === server) && words.every((word) => searchText(row).includes(word)));
  first = 0;
  show();
}

function sortBy(button) {
  const heading = button.parentElement;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = (row) => row[button.dataset.key] ?? "";
  sorted = [...sorted].sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));
  filter();
}

function turn(pages) {
  first += pages * pageSize;
  show();
  table.closest("section").scrollIntoView();
}

for (const key of ["verdict", "server"]) {
  const values = [...new Set(rows.map((row) => row[key]))].filter(Boolean).sort().slice(0, 1000);
  byId(key).append(...values.map((value) => new Option(value, value)));
  byId(key).onchange = filter;
}
for (const button of table.tHead.querySelectorAll("button")) button.onclick = () => sortBy(button);
byId("search").oninput = filter;
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
addEventListener("beforeprint", () => show(true));
addEventListener("afterprint", () => show());
sortBy(table.querySelector("[data-key=ts]"));
