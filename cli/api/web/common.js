// What the parts of the page share. Text reaches the document only as text nodes.

export const byId = (id) => document.getElementById(id);

// make returns an element. Children that are strings become text.
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// printable spells out characters that are invisible, or would reorder the text around them.
export const printable = (text) =>
  text.replace(/[^\P{C}\n]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// setText leaves an unchanged text alone, so that a selection in it lasts.
export function setText(id, text) {
  const element = byId(id);
  if (element.textContent !== printable(text)) element.textContent = printable(text);
}

// setChildren does the same for elements.
export function setChildren(parent, children) {
  const same = children.length === parent.children.length && children.every((c, i) => c.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...children);
}

// whole takes a number, or the string that the API writes for a large one.
export const whole = (n) => BigInt(n).toLocaleString("en-US");

export const count = (n, noun) => `${whole(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;

export const pointText = (point) => (point ? `${point.slot}:${point.hash}` : "origin");

// listItem is a line of the lists of endpoints and forks. Its tone is good, warn, bad or "".
export function listItem(tone, title, note, aside) {
  const text = make("div", "", make("strong", "", printable(title)), make("small", "", printable(note)));
  return make("li", tone, text, make("span", "", aside));
}

// get returns a reply of the API, or throws an error with its message.
export async function get(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(30_000) }).catch(() => {
    throw new Error("the server does not answer");
  });
  const body = await reply.json().catch(() => null);
  if (!reply.ok || !body) throw new Error(body?.error?.message ?? `the server answers with status ${reply.status}`);
  return body;
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
