// The browser of tables and indexes.

import { byId, get, make, pointText, printable, sentence, setChildren, setText, whole } from "./common.js";

const pageRows = 20;
const bounds = { prefix: "Starts with", from: "From", through: "Through" };

let tables = null; // the `types` of /tables
let windowStart = 0n; // the slot at the slider's left end
let tokens = [""]; // of each page up to the one that is shown
let shown = null; // the reply for that page
let reads = 0; // begun so far, so that one can tell that it is no longer the newest
let reading = false;

const table = () => tables.find((t) => t.name === byId("table").value);
const order = () => table().indexes.find((i) => i.name === byId("index").value) ?? table();

// updateRows loads the tables once they can be read, and then keeps a first page at the tip fresh.
export async function updateRows(status) {
  showWindow(status);
  if (!tables) return loadTables();
  const live = tables.length > 0 && tokens.length === 1 && byId("at").value.trim() === "";
  const inUse = byId("rows").querySelector("details[open]") || !getSelection().isCollapsed;
  if (live && !inUse && !reading && (!shown || pointText(shown.point) !== pointText(status.tip))) read();
}

// readAt shows the rows as they were at a point.
export function readAt(point) {
  byId("at").value = point;
  startAgain();
  byId("query").scrollIntoView({ block: "center", behavior: "smooth" });
}

async function loadTables() {
  try {
    tables = (await get("tables")).value.map((t) => t.types);
  } catch (error) {
    return note(sentence(error.message));
  }
  if (tables.length === 0) return note("The backend has no tables.");
  byId("table").replaceChildren(...tables.map((t) => new Option(t.name)));
  chooseTable();
  startAgain();
}

function chooseTable() {
  byId("index").replaceChildren(new Option("By key", ""), ...table().indexes.map((i) => new Option(i.name)));
  chooseOrder();
}

// chooseOrder gives each bound an input for each field of the keys.
function chooseOrder() {
  byId("bounds").replaceChildren(...Object.entries(bounds).map(([name, label]) => {
    const inputs = order().key_fields.map((field) =>
      Object.assign(make("input", ""), { name, placeholder: field.name, ariaLabel: `${label} ${field.name}`, autocomplete: "off", spellcheck: false }));
    return make("div", "", make("span", "", label), ...inputs);
  }));
}

function showWindow({ oldest, tip, rollback_points: depth }) {
  const slider = byId("slider");
  setText("window", tip ? `${oldest ? whole(oldest.slot) : "origin"} – ${whole(tip.slot)}` : "");
  if (!tip || slider.matches(":active")) return;
  windowStart = oldest ? BigInt(oldest.slot) : BigInt(tip.slot) - BigInt(Math.max(0, depth - 1));
  slider.max = BigInt(tip.slot) - windowStart;
  const pinned = byId("at").value.trim() !== "" && shown;
  slider.value = pinned ? BigInt(shown.point?.slot ?? windowStart) - windowStart : slider.max;
}

function url() {
  const query = new URLSearchParams({ limit: pageRows, reverse: byId("reverse").value });
  for (const [name, value] of [["index", byId("index").value], ["at", byId("at").value.trim()], ["page", tokens.at(-1)]]) {
    if (value) query.set(name, value);
  }
  for (const name of Object.keys(bounds)) {
    const fields = [...document.getElementsByName(name)].map((input) => input.value);
    for (const field of fields.slice(0, fields.findLastIndex(Boolean) + 1)) query.append(name, field);
  }
  return `tables/${table().name}/rows?${query}`;
}

function startAgain() {
  tokens = [""];
  if (tables?.length > 0) read();
}

async function read() {
  const turn = ++reads;
  reading = true;
  byId("as-json").href = url();
  const reply = await get(url()).catch((error) => error);
  if (turn !== reads) return;
  reading = false;
  shown = reply instanceof Error ? null : reply;

  const rows = shown?.rows ?? [];
  note(shown ? (rows.length > 0 ? "" : "No rows.") : sentence(reply.message));
  setChildren(byId("rows"), rows.length > 0 ? tableOf(rows) : []);
  setText("read-at", shown ? `As of ${shown.point ? `block ${whole(shown.point.slot)}` : "the origin"}` : "");
  setText("page", `Page ${tokens.length}`);
  byId("first").disabled = byId("previous").disabled = tokens.length === 1;
  byId("next").disabled = !shown?.next;
}

function note(text) {
  setText("rows-note", text);
  byId("rows-note").hidden = !text;
}

const numeric = new Set(["int", "uint", "bigint", "float"]);

// columnsOf gives an object a column for each field, and any other key or value one.
function columnsOf(side) {
  const type = table()[side];
  const column = (name, { kind }, pick) => ({ name, kind, pick, className: `${side} ${numeric.has(kind) ? "number" : ""}` });
  if (type.kind !== "object") return [column(side, type, (row) => row[side])];
  return (type.fields ?? []).map((f) => column(f.name, f.type, (row) => row[side]?.[f.name]));
}

function tableOf(rows) {
  const columns = [...columnsOf("key"), ...columnsOf("value")];
  const line = (tag, content) => make("tr", "", ...columns.map((c) => make(tag, c.className, content(c))));
  return [
    make("thead", "", line("th", (c) => c.name)),
    make("tbody", "", ...rows.map((row) => line("td", (c) => cell(c.pick(row))))),
  ];
}

// cell shortens a long value, which a click then shows in full.
function cell(value) {
  if (value === null || value === undefined) return make("span", "null", "null");
  const nested = typeof value === "object";
  const text = nested ? JSON.stringify(value) : String(value);
  if (text.length <= 44) return printable(text);
  const short = nested ? `${text.slice(0, 28)}…` : `${text.slice(0, 14)}…${text.slice(-8)}`;
  const details = make("details", "", make("summary", "", printable(short)));
  const expand = () => details.append(make("pre", "", printable(nested ? JSON.stringify(value, null, 2) : text)));
  details.addEventListener("toggle", expand, { once: true });
  // Rows are redrawn only if their elements differ, and two values may be shortened alike.
  details.dataset.value = text;
  return details;
}

byId("table").addEventListener("change", chooseTable);
byId("index").addEventListener("change", chooseOrder);
byId("query").addEventListener("change", startAgain);
byId("slider").addEventListener("input", ({ target }) => {
  byId("at").value = target.value === target.max ? "" : windowStart + BigInt(target.value);
});
byId("first").addEventListener("click", startAgain);
byId("previous").addEventListener("click", () => {
  if (tokens.length > 1) tokens.pop();
  read();
});
byId("next").addEventListener("click", () => {
  if (tokens.at(-1) !== shown.next) tokens.push(shown.next); // once, however often it is clicked
  read();
});
