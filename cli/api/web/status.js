// The header, the figures and the endpoints.

import { byId, count, listItem, make, printable, sentence, setChildren, setText, whole } from "./common.js";

export function showStatus(s) {
  const name = s.backend?.name ?? "chainfollow";
  document.title = printable(s.tip ? `${whole(s.tip.slot)} · ${name}` : name);
  setText("name", name);
  setText("about", [s.chain?.kind, s.chain?.id, s.engine].filter(Boolean).join(" · "));
  showState(...stateOf(s), s.not_ready);

  figure("tip", s.tip ? whole(s.tip.slot) : "–", s.tip?.hash ?? "No block yet");
  if (s.head === undefined) figure("lag", "–", "The head is unknown");
  else if (Number(s.ahead) > 0) figure("lag", `−${whole(s.ahead)}`, `Ahead of the head, ${whole(s.head)}`);
  else figure("lag", whole(s.lag), `The head is ${whole(s.head)}`);
  figure("phase", sentence(s.phase), s.phase === "restoring" ? "Bulk sync of old blocks" : count(s.rollback_points, "rollback point"));
  showPace(s);
  showEndpoints(s);
}

export function showFailure(error) {
  showState("bad", "Offline", error.message);
}

function stateOf(s) {
  if (s.ready) return ["good", { follower: "Live", standby: "Standing by", server: "Serving" }[s.role]];
  if (s.held_back) return ["bad", "Held back"];
  return ["warn", Number(s.lag) > 0 || s.phase === "restoring" ? "Catching up" : "Not ready"];
}

function showState(tone, label, reason = "") {
  byId("state").className = `pill ${tone}`;
  setText("state", label);
  byId("notice").className = `notice ${tone}`;
  byId("notice").hidden = !reason;
  setText("notice", sentence(reason));
}

function figure(id, value, note) {
  setText(id, value);
  setText(`${id}-note`, note);
}

let samples = [];

// showPace measures over a span that is long enough for a slow chain to make some blocks.
function showPace(s) {
  const now = { seconds: performance.now() / 1000, slot: Number(s.tip?.slot), lag: Number(s.lag), phase: s.phase };
  const span = s.phase === "restoring" ? 15 : 60;
  samples = samples.filter((old) => old.phase === now.phase && now.seconds - old.seconds <= span);
  if (s.tip) samples.push(now);
  const first = samples[0] ?? now;
  const elapsed = now.seconds - first.seconds;
  const early = elapsed < 2;

  const rate = Math.max(0, now.slot - first.slot) / elapsed;
  if (early) figure("rate", "–", "Measuring");
  else if (rate >= 0.7) figure("rate", rounded(rate), "Slots a second");
  else figure("rate", rounded(60 * rate), "Slots a minute");

  const gain = (first.lag - now.lag) / elapsed;
  if (s.held_back || s.head === undefined) figure("left", "–", "Unknown");
  else if (now.lag === 0) figure("left", "None", "At the head");
  else if (gain > 0) figure("left", duration(now.lag / gain), "To reach the head");
  else if (s.ready) figure("left", "None", "Near the head");
  else figure("left", "–", early ? "Measuring" : "Not gaining on the head");
}

const rounded = (n) => n.toLocaleString("en-US", { maximumFractionDigits: n < 10 ? 1 : 0 });

function duration(seconds) {
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${rounded(seconds / 3600)} h`;
  return `${rounded(seconds / 86400)} days`;
}

const endpointStates = {
  unknown: ["", "Has not answered yet"],
  well: ["good", "Healthy"],
  behind: ["warn", "Behind the others"],
  forked: ["warn", "On another branch"],
  failing: ["bad", "Failing"],
};

const mirrorTones = { following: "good", copying: "warn", failing: "bad" };

function showEndpoints(s) {
  const items = (s.endpoints ?? []).map((e) => {
    const [tone, label] = endpointStates[e.state];
    return listItem(tone, e.name, e.error ?? label, e.head === undefined ? "" : whole(e.head));
  });
  if (items.length === 0) {
    items.push(make("li", "empty", s.role === "follower" ? "The source names no endpoints." : "This process asks no node."));
  }
  if (s.sql) {
    const { state, error, tip } = s.sql;
    items.push(listItem(mirrorTones[state] ?? "", "SQL mirror", error ?? sentence(state), tip ? whole(tip.slot) : ""));
  }
  setChildren(byId("endpoints"), items);
}
