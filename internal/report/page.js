// Filters, sorts and pages the table of findings.
// The address's fragment holds the whole view, so the controls and the table cannot disagree.

const pageSize = 50;
const printSize = 200;
const printedPerEpisode = 3;
const listedValues = 1000;
const facets = ["verdict", "kind", "cause", "host", "server", "tool", "actor"];
const fields = ["search", "from", "to"];
const unnamed = "\t"; // the option for rows with no value; a name has its control characters spelled out
const table = byId("findings");

const rows = JSON.parse(byId("data").textContent);
byId("data").remove();
const offeredCauses = new Set([...byId("cause").options].map((option) => option.value));
let shared = {};
for (const row of rows) {
  shared = row.shared ??= shared;
  row.kind ??= "call";
  if (!offeredCauses.has(row.cause)) row.cause = "";
}

let view;
let matching = rows;
const sortedBy = new Map();

function sortedRows(key) {
  if (!sortedBy.has(key)) {
    const compare = (a = "", b = "") => (a > b) - (a < b);
    sortedBy.set(key, rows.toSorted((a, b) => compare(a[key], b[key]) || compare(a.ts, b.ts)));
  }
  return sortedBy.get(key);
}

function searchText(row) {
  return (row.text ??= [
    row.verdict, row.ts, row.ts?.replace("T", " "), row.server, row.tool, row.actor, row.host, row.outcome, row.doc, row.root, row.now,
    row.shared.note, row.shared.file, row.original, row.logged, [row.changes, row.hashes].flat().map((c) => c && [c.field, c.registered, c.found]),
  ].flat(2).join("\n").toLowerCase());
}

// A time can stop after any of its parts, and then stands for that whole day, hour or minute.
const timeOf = (text) => (text ?? "").trim().replace(" ", "T").replace(/Z$/, "");
const isTime = (text) => /^(none|\d{4}(-\d\d(-\d\d(T\d\d(:\d\d(:\d\d(\.\d{1,3})?)?)?)?)?)?)?$/.test(timeOf(text));

function matcher(params) {
  const exact = facets.filter((key) => params.has(key)).map((key) => [key, params.get(key)]);
  const words = (params.get("search") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const [from, to] = [timeOf(params.get("from")), timeOf(params.get("to"))];
  if (!isTime(from) || !isTime(to)) return () => false;
  const inTime = from === "none" || to === "none" ? (ts) => !ts : (ts) => (ts ? ts >= from && ts.slice(0, to.length) <= to : !from && !to);
  return (row) => exact.every(([key, value]) => (row[key] ?? "") === value) && inTime(row.ts) && words.every((word) => searchText(row).includes(word));
}

const paramsOf = (address) => new URLSearchParams(address.hash.slice(1));
const filtersOf = (params) => [...facets, ...fields].filter((key) => params.has(key));
const lastPage = () => Math.max(1, Math.ceil(matching.length / pageSize));
const pageNumber = () => Math.min(Math.max(1, parseInt(view.get("page")) || 1), lastPage());

// Returns the fragment of the view with some changes, on its first page. Null takes a part out.
function changed(changes) {
  const next = new URLSearchParams(view);
  next.delete("page");
  for (const [key, value] of Object.entries(changes)) value === null ? next.delete(key) : next.set(key, value);
  return "#" + next;
}

// Typing in a field makes one step of the history, and not one for each letter.
function go(fragment, field = null) {
  history[field && history.state === field ? "replaceState" : "pushState"](field, "", fragment);
  render();
}

function render() {
  view = paramsOf(location);
  const buttons = [...table.tHead.querySelectorAll("button")];
  const key = buttons.find((button) => button.dataset.key === view.get("sort"))?.dataset.key ?? "ts";
  for (const button of buttons) button.parentElement.ariaSort = button.dataset.key !== key ? null : view.has("reverse") ? "descending" : "ascending";
  matching = sortedRows(key).filter(matcher(view));
  if (view.has("reverse")) matching.reverse();
  showControls();
  showSelection(timeOf(view.get("from")), timeOf(view.get("to")));
  showPage();
}

function showControls() {
  for (const key of facets) {
    const select = byId(key);
    const value = view.has(key) ? view.get(key) || unnamed : "";
    if (!offers(select, value)) select.append(optionOf(value));
    select.value = value;
    select.parentElement.hidden = select.length <= 2 && !value && (key === "kind" || key === "cause");
  }
  for (const key of fields) {
    if (byId(key).value !== (view.get(key) ?? "")) byId(key).value = view.get(key) ?? "";
  }
  for (const key of ["from", "to"]) byId(key).ariaInvalid = !isTime(view.get(key));
  byId("clear").ariaDisabled = filtersOf(view).length === 0;
}

const offers = (select, value) => [...select.options].some((option) => option.value === value);
const optionOf = (value) => new Option(value === unnamed ? "(none)" : value, value);

function showPage() {
  const first = (pageNumber() - 1) * pageSize;
  const visible = matching.slice(first, first + pageSize);
  showRows(visible, false, visible.length ? `Rows ${number(first + 1)} to ${number(first + visible.length)} of ${number(matching.length)}` : "No rows");
  // A button that is disabled outright would lose the keyboard's focus.
  for (const button of document.querySelectorAll("[data-turn]")) {
    button.ariaDisabled = pageNumber() === (button.dataset.turn > 0 ? lastPage() : 1);
    button.hidden = lastPage() === 1;
  }
}

function showRows(visible, printing, status) {
  for (const body of [...table.tBodies]) body.remove();
  table.append(...visible.map((row) => draw(row, printing, narrowTo)));
  const filters = filtersOf(view).map((key) => `${key} “${view.get(key) || "(none)"}”`);
  if (filters.length) status += ` that match ${new Intl.ListFormat("en-GB").format(filters)}, out of ${number(rows.length)}`;
  if (!isTime(view.get("from")) || !isTime(view.get("to"))) status += ". Write a time like 2026-08-26 04:31";
  if (printing && visible.length < matching.length) status += ". The most telling were chosen, and the rest are in the HTML file";
  byId("status").textContent = byId("status-below").textContent = status + ".";
}

// Makes a cell's value a link to the rows that share it. The keyboard has the filters for that, if they list the value.
function narrowTo(key, value) {
  return Object.assign(element("a", "", value), { href: changed({ [key]: value }), title: `Only this ${key}`, tabIndex: offers(byId(key), value) ? -1 : 0 });
}

// Chooses a few rows of each verdict and episode, and then those with no likely cause, so that nothing crowds out the main finding.
function printout() {
  const inTurn = (lists, length) => Array.from({ length }, (_, i) => lists.map((list) => list[i])).flat().filter(Boolean);
  const episodes = (selector) => [...document.querySelectorAll(selector)].map((link) => matching.filter(matcher(paramsOf(link))));
  const verdicts = [...Map.groupBy(matching, (row) => row.verdict).values()];
  const ranked = new Set([
    inTurn(verdicts, 1), inTurn(episodes(".episode a"), printedPerEpisode),
    inTurn(episodes("#story > .episodes a"), printSize), inTurn(verdicts, printSize),
  ].flat());
  const chosen = new Set([...ranked].slice(0, printSize));
  return matching.filter((row) => chosen.has(row));
}

function showForPrint() {
  const chosen = printout();
  showRows(chosen, true, `${number(chosen.length)} of the ${number(matching.length)} rows`);
}

function turn(button) {
  if (button.ariaDisabled === "true") return;
  go(changed({ page: pageNumber() + Number(button.dataset.turn) }));
  // The new page is read from its top, so the focus goes to the same button there.
  const above = document.querySelector(`[data-turn="${button.dataset.turn}"]`);
  above.focus();
  if (above !== button) above.parentElement.scrollIntoView();
}

function fillFilter(key) {
  const select = byId(key);
  const commonest = [...Map.groupBy(rows, (row) => row[key] || unnamed)].sort((a, b) => b[1].length - a[1].length).slice(0, listedValues);
  if (key !== "cause") select.append(...commonest.map(([value]) => value).sort().map(optionOf));
  select.onchange = () => go(changed({ [key]: select.value === unnamed ? "" : select.value || null }));
}

facets.forEach(fillFilter);
for (const key of fields) byId(key).oninput = () => go(changed({ [key]: byId(key).value || null }), key);
for (const button of table.tHead.querySelectorAll("button")) {
  button.onclick = () => go(changed({ sort: button.dataset.key, reverse: button.parentElement.ariaSort === "ascending" ? "1" : null }));
}
for (const button of document.querySelectorAll("[data-turn]")) button.onclick = () => turn(button);
byId("clear").onclick = () => filtersOf(view).length && go(changed(Object.fromEntries(filtersOf(view).map((key) => [key, null]))));
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.hash);
  byId("findings-title").focus();
  byId("findings-title").scrollIntoView();
});
onTimelineSelect((from, to) => go(changed({ from, to })), render);
addEventListener("hashchange", render);
addEventListener("pageshow", showControls);
addEventListener("beforeprint", showForPrint);
addEventListener("afterprint", showPage);
render();
