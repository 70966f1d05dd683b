// Stored text within a tree or a conversation. Its ids are links, and a long one is folded.

import { follow, opening } from "./address.js";
import { button, element } from "./dom.js";
import { count } from "./format.js";
import { ID } from "./pasted.js";
import { screen } from "./terminal.js";

// What moves a terminal's cursor or erases, and so would hide text.
const CURSOR_CODES = /\x1b\[[0-?]*[ -/]*[@-ln-~]|\x08/g;

export const link = (id, text) => follow(element("a", { className: "ref" }, text), opening({ id }));

function withLinks(text) {
  const ids = text.match(ID) ?? [];
  return text.split(ID).flatMap((part, index) => (ids[index] ? [part, link(ids[index], ids[index])] : [part]));
}

// Returns the nodes of a text with its colour codes as colours. What a carriage return would overwrite is kept.
export function withColours(text) {
  const lines = text.replace(/\r\n?/g, "\n");
  if (!lines.includes("\x1b")) return withLinks(lines);
  const paint = screen();
  const nodes = lines.replace(CURSOR_CODES, "").split("\n").flatMap((line) => ["\n", ...paint(line).nodes]);
  return nodes.slice(1).flatMap((node) => (typeof node === "string" ? withLinks(node) : [node]));
}

// Returns the text up to `longest` characters, with a button for the rest. `toNodes` draws it.
export function foldedText(text, className, longest, toNodes = withLinks) {
  const span = element("span", { className, tabIndex: -1 });
  function fill(shown) {
    span.replaceChildren();
    for (const node of toNodes(shown)) span.append(node);
  }
  function unfold() {
    fill(text);
    span.focus({ preventScroll: true });
  }
  if (text.length <= longest) {
    fill(text);
    return span;
  }
  // An id that the fold cuts would lead nowhere, so the fold moves to its end.
  const restOfWord = text.slice(longest, longest + 100).match(/^\w*/)[0];
  const end = longest + restOfWord.length;
  fill(text.slice(0, end));
  if (end < text.length) span.append(" ", button(`Show all ${count(text.length, "character")}`, unfold));
  return span;
}
