// The address holds the whole view, so that a reload, Back and a shared link all give it again.

import { queryOf } from "./api.js";

const cleared = (names) => Object.fromEntries(names.map((name) => [name, null]));

// What belongs to one artifact, and goes when another is opened.
const CLOSED = cleared([
  "id", "ids", "ending", "name", "version", "pasted", "grep", "hit",
  "view", "at", "line", "match", "find", "regex", "case", "against", "change",
]);

// What belongs to one scope, and goes when another is chosen.
const LEFT = cleared(["scope", "key", "rows", "subgraph", "channel"]);

export function current() {
  const text = location.hash.slice(1);
  return text.includes("=") ? Object.fromEntries(new URLSearchParams(text)) : text ? { id: text } : {};
}

export const linkTo = (changes) => `#${queryOf({ ...current(), ...changes })}`;

export const opening = (fields) => ({ ...CLOSED, ...fields });

// The changes that choose a scope, or the whole store, with nothing open in it.
export const choosing = (fields) => ({ ...CLOSED, ...LEFT, ...fields });

// Whether the view has an artifact, a search or something pasted for the main pane.
export const isOpen = (view) => Boolean(view.id || view.ids || view.ending || view.pasted || view.grep);

// Shows the view afresh, as when its address is the same but the store or an error has moved on.
export const again = () => dispatchEvent(new Event("hashchange"));

const isHere = (link) => link === (location.hash || "#");

export function go(changes) {
  if (isHere(linkTo(changes))) again();
  else location.hash = linkTo(changes);
}

// For typing and scrolling, which Back should not step through.
export function note(changes) {
  history.replaceState(null, "", linkTo(changes));
}

// A link whose target is worked out when it is used, since the rest of the view may change first.
export function follow(link, changes) {
  const aim = () => (link.href = linkTo(changes));
  for (const event of ["focus", "pointerenter", "pointerdown", "click"]) link.addEventListener(event, aim);
  link.addEventListener("click", () => isHere(linkTo(changes)) && again());
  aim();
  return link;
}
