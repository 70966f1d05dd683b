// Stored text within a tree or a conversation. Its ids are links, and a long one is folded.

import { follow, opening } from "./address.js";
import { button, element } from "./dom.js";
import { count } from "./format.js";
import { ID } from "./pasted.js";

export const link = (id, text) => follow(element("a", { className: "ref" }, text), opening({ id }));

function withLinks(text) {
  const ids = text.match(ID) ?? [];
  return text.split(ID).flatMap((part, index) => (ids[index] ? [part, link(ids[index], ids[index])] : [part]));
}

export function foldedText(text, className, longest) {
  const span = element("span", { className, tabIndex: -1 }, ...withLinks(text.slice(0, longest)));
  const unfold = () => (span.replaceChildren(...withLinks(text)), span.focus({ preventScroll: true }));
  if (text.length > longest) span.append(" ", button(`Show all ${count(text.length, "character")}`, unfold));
  return span;
}
