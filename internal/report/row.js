// Draws one finding. Log text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en-US");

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
  if (/^0x[0-9a-f]{64}$/.test(value)) return element("code", "copyable", element(tag, "", value));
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

function labelled(label, node) {
  node.dataset.label = label;
  return node;
}

function changesOf(changes) {
  const sides = (c) => (c.registered === null && c.found === null
    ? [element("small", "", "not shown without the key"), element("small", "", "differs")]
    : [side(c.registered, c.found, "del"), side(c.found, c.registered, "ins")]);
  const cells = changes.flatMap((c) => [element("code", "", c.field), ...sides(c).map((node, i) => labelled(["Registered", "Found"][i], element("span", "", node)))]);
  return element("div", "changes", ...["Field", "Registered", "Found"].map((name) => element("small", "", name)), ...cells);
}

function lookUp(url) {
  if (!/^https?:\/\//.test(url ?? "")) return null;
  return Object.assign(element("a", "", url), { href: url, rel: "noopener noreferrer", target: "_blank" });
}

// Says what a row's proof shows, and what it does not.
function claimOf(row) {
  const { checkpoint, at } = row.shared;
  const noun = row.kind === "call" ? "call" : "event";
  if (row.verdict === "inserted" && !checkpoint) return `The trail covers the time of this ${noun}, and has no entry left to match it. That does not show who added it.`;
  if (!checkpoint || !at) return null;
  const held = `Checkpoint ${checkpoint} holds this ${noun}, and the registry received it at ${at}`;
  return {
    intact: `${held}. It has not changed since.`,
    missing: `${held}, so it was on record by then. The log that was checked lacks it. That does not show who removed it, or why.`,
    modified: `${held}. It was found with other content than it had then. That does not show who changed it, or why.`,
  }[row.verdict];
}

function proofOf(row) {
  const { file, checkpoint, at, status, url } = row.shared;
  const whole = (hash) => hash && element("span", "copyable", hash);
  const gone = row.verdict === "missing";
  const facts = [
    [gone && row.line ? "Backfilled from" : "Source", file && file + (row.line ? ", line " + row.line : "")],
    ["Document hash", whole(row.doc)],
    ["Registered root", whole(row.root)],
    [gone ? "Root of the vault's copy" : "Recomputed root", whole(row.now)],
    ...(row.hashes ?? []).flatMap((c) => [[`${c.field}, registered`, whole(c.registered)], [`${c.field}, found`, whole(c.found)]]),
    ["Checkpoint", [checkpoint, status, at].filter(Boolean).join(" · ")],
    ["Look it up", lookUp(url)],
  ];
  const claim = claimOf(row);
  const list = element("dl", "", ...facts.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])));
  return (claim || list.firstChild) && element("div", "proof", claim && element("div", "claim", claim), list);
}

// LinkTo makes the link to the rows that have one value.
function draw(row, printing, linkTo) {
  const open = row.open || printing;
  const toggle = element("button", "", open ? "Hide proof" : "Show proof");
  toggle.ariaExpanded = Boolean(open);
  const cell = (key, content) => labelled(key, element("td", content ? "" : "empty", content || "–"));
  const call = element("tr", "call",
    element("td", "verdict", row.verdict),
    cell("time", row.ts?.replace("T", " ").replace("Z", "")),
    ...["server", "tool", "actor", "host"].map((key) => cell(key, row[key] && (printing ? row[key] : linkTo(key, row[key])))),
    cell("outcome", row.outcome),
    element("td", "", toggle));
  const events = (label, texts = []) => texts.map((text) => labelled(label, element("pre", "", text)));
  const more = element("td", "",
    row.changes && changesOf(row.changes),
    row.more && element("p", "", `And ${number(row.more)} more, which the CSV and JSON Lines reports list.`),
    row.shared.note && element("p", "", row.shared.note),
    ...events("As registered", open || row.verdict === "missing" || row.verdict === "inserted" ? row.original : []),
    ...events("As logged", row.logged),
    open && proofOf(row));
  more.colSpan = call.cells.length - 1;
  const body = element("tbody", row.verdict, call, element("tr", "more", element("td"), more));
  toggle.onclick = () => {
    row.open = !row.open;
    const redrawn = draw(row, false, linkTo);
    body.replaceWith(redrawn);
    redrawn.querySelector("button").focus();
  };
  return body;
}
