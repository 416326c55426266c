// Lets a stretch of the timeline be chosen by dragging, or one bar by a click.

const timeline = byId("timeline");
const axis = timeline && Object.fromEntries(Object.entries(timeline.dataset).map(([name, value]) => [name, Number(value)]));
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// Returns the start, in seconds, of the bar under a pointer.
function barAt(event) {
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(timeline.getScreenCTM().inverse());
  const second = axis.from + (axis.to - axis.from) * (x - axis.left) / (axis.right - axis.left);
  const start = event.target.dataset?.start ?? Math.floor(clamp(second, axis.from, axis.to - 1) / axis.step) * axis.step;
  return Number(start); // a thin bar is drawn wider than its time, so it names its own
}

function shade(from, to) {
  const x = (second) => axis.left + (axis.right - axis.left) * (clamp(second, axis.from, axis.to) - axis.from) / (axis.to - axis.from);
  byId("selection").setAttribute("x", x(from));
  byId("selection").setAttribute("width", to > from ? Math.max(3, x(to) - x(from)) : 0);
}

// Marks the times of a filter, each of which can stop after any of its parts.
function showSelection(from, to) {
  if (!timeline) return;
  const seconds = (text, rest) => Date.parse(text + rest.slice(text.length)) / 1000;
  const [start, end] = [seconds(from, "0000-01-01T00:00:00.000Z"), seconds(to, "9999-12-31T23:59:59.999Z")];
  (from || to) && start <= end ? shade(start, end + 0.001) : shade(0, 0);
}

// Cancel is called if the browser takes a drag over, as to scroll.
function onTimelineSelect(select, cancel) {
  if (!timeline) return;
  const spell = (second) => new Date(second * 1000).toISOString().slice(0, 19).replace("T", " ");
  let anchor = null;
  let chosen;
  const extend = (event) => {
    if (anchor === null) return;
    chosen = [Math.min(anchor, barAt(event)), Math.max(anchor, barAt(event)) + axis.step];
    shade(...chosen);
  };
  const end = (keep) => {
    if (anchor !== null) keep ? select(spell(chosen[0]), spell(chosen[1] - 1)) : cancel();
    anchor = null;
  };
  timeline.classList.add("selectable");
  timeline.onpointerdown = (event) => {
    if (event.button === 0) anchor = barAt(event);
    extend(event);
  };
  addEventListener("pointermove", extend);
  addEventListener("pointerup", () => end(true));
  addEventListener("pointercancel", () => end(false));
}
