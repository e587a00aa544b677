// The picture of the newest blocks, and the list of forks, both from /events.

import { byId, count, listItem, make, pointText, setChildren, setText, whole } from "./common.js";
import { readAt } from "./rows.js";

const columnsKept = 40;
const forksKept = 2;

// A block is {point, parent, column, lane, fork, element}. Lane 0 is the chain. A block
// that a fork has taken back names that fork, and is in lane 1, below, or -1, above.
const blocks = new Map(); // by pointText
let tip = null;
let forks = []; // the newest first, each {to, size, deeper, time}
let olderForks = 0;
let stream = null;

// watchChain opens the stream, unless it is open. Each of its events calls onChange.
export function watchChain(status, onChange) {
  if (status.phase !== "following") {
    stream?.close();
    clear(status.phase === "restoring" ? "Bulk sync is under way. Blocks appear here near the head." : "There are no blocks yet.");
  } else if (!stream || stream.readyState === EventSource.CLOSED) {
    // A stream starts at the tip. Its first id names the points 0, 1, 2, 4, … blocks
    // back, so a second stream can start 32 blocks earlier.
    open("events").addEventListener("rollback", (event) => {
      const ancestors = event.lastEventId.split(",");
      listen(`events?from=${ancestors.slice(Math.min(6, ancestors.length - 1))}`, onChange);
    });
  }
}

function open(url) {
  stream?.close();
  stream = new EventSource(url);
  stream.addEventListener("end", (event) => event.target.close());
  return stream;
}

function listen(url, onChange) {
  clear("");
  open(url);
  for (const [name, handle] of Object.entries({ forward, rollback })) {
    stream.addEventListener(name, (event) => {
      handle(JSON.parse(event.data).point);
      drawSoon();
      onChange();
    });
  }
}

function clear(note) {
  blocks.clear();
  tip = null;
  setChildren(byId("chain"), note ? [make("p", "empty", note)] : []);
  drawSoon();
}

function forget(block) {
  blocks.delete(pointText(block.point));
  block.element?.remove();
  block.parent = null;
}

function forward(point) {
  const block = blocks.get(pointText(point)) ?? { point };
  if (block.fork) block.fork.size--; // it is back, as after a stream has resumed from further down
  tip = Object.assign(block, { parent: tip, column: (tip?.column ?? 0) + 1, lane: 0, fork: null });
  blocks.set(pointText(point), tip);
  for (const old of blocks.values()) {
    if (old.column < tip.column - columnsKept) forget(old);
  }
}

function rollback(point) {
  const base = blocks.get(pointText(point));
  const dropped = [];
  for (; tip && tip !== base; tip = tip.parent) dropped.push(tip);
  if (dropped.length > 0) {
    const fork = { to: point, size: dropped.length, deeper: !tip, time: new Date() };
    const lane = clearLane(dropped.at(-1).column);
    for (const block of dropped) Object.assign(block, { fork, lane });
    forks = [fork, ...forks.filter((f) => f.size > 0)];
    olderForks += forks.splice(forksKept).length;
  }
  if (!tip) {
    clear("");
    forward(point);
  }
}

// clearLane returns a lane that is free from a column on. If both are in use, the
// fork that ends sooner makes way.
function clearLane(column) {
  const inLane = (lane) => [...blocks.values()].filter((b) => b.lane === lane);
  const end = (lane) => Math.max(0, ...inLane(lane).map((b) => b.column));
  const lane = end(1) <= end(-1) ? 1 : -1;
  const inTheWay = inLane(lane).filter((b) => b.column >= column - 1).map((b) => b.fork);
  inLane(lane).filter((b) => inTheWay.includes(b.fork)).forEach(forget);
  return lane;
}

let frame = 0;

function drawSoon() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    const rightmost = Math.max(...[...blocks.values()].map((b) => b.column));
    for (const block of blocks.values()) drawBlock(block, rightmost);
    drawForks();
  });
}

function drawBlock(block, rightmost) {
  const element = (block.element ??= byId("chain").appendChild(newBlock(block.point)));
  const linked = block.parent && blocks.has(pointText(block.parent.point));
  element.classList.toggle("tip", block === tip);
  element.classList.toggle("dropped", block.lane !== 0);
  element.dataset.link = linked ? ["up", "level", "down"][1 + Math.sign(block.lane - block.parent.lane)] : "none";
  element.style.setProperty("--column", block.column - rightmost);
  element.style.setProperty("--lane", block.lane);
  element.disabled = block.lane !== 0;
}

function newBlock(point) {
  const slot = point ? String(point.slot) : "origin";
  const label = slot.length > 6 ? `…${slot.slice(-5)}` : slot;
  const element = make("button", "block", make("strong", "", label), make("small", "mono", point?.hash.slice(0, 6) ?? ""));
  element.title = pointText(point);
  element.addEventListener("click", () => readAt(pointText(point)));
  return element;
}

function drawForks() {
  const items = forks.filter((f) => f.size > 0).map((f) => {
    const title = `${f.deeper ? "At least " : ""}${count(f.size, "block")} taken back`;
    return listItem("warn", title, f.to ? `To block ${whole(f.to.slot)}` : "To the origin", f.time.toLocaleTimeString());
  });
  setText("fork-count", items.length > 0 ? `${whole(olderForks + items.length)} since this page was opened` : "");
  setChildren(byId("forks"), items.length > 0 ? items : [make("li", "empty", "None since this page was opened.")]);
}
