// Markdown, from the tree that the server parsed. Only these tags are ever made, and no picture is loaded.
// What a page would keep out of sight, such as a link's target, is written beside what it belongs to.

import { element } from "./dom.js";
import { lineNodes } from "./lines.js";
import { foldedText } from "./prose.js";
import { visible } from "./terminal.js";

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote hr em strong s code table thead tbody tr th td".split(" "));
const LONGEST_TARGET = 200;

const aside = (...children) => element("span", { className: "muted" }, ...children);
const target = (address, title) => foldedText(title ? `${address} "${title}"` : address, "", LONGEST_TARGET);

function linkNode({ href, title, info }, children) {
  const properties = { className: "ref", href, target: "_blank", rel: "noreferrer" };
  const text = /^https?:\/\//i.test(href) ? element("a", properties, ...children) : element("span", {}, ...children);
  const isItsOwnTarget = info === "auto";
  return isItsOwnTarget ? text : element("span", {}, text, aside(" (", target(href, title), ")"));
}

function codeNode({ text, info }) {
  const rows = lineNodes(text, 1, { isDiff: /^(diff|patch)\b/.test(info), isLiteral: true });
  const block = element("div", { className: "lines" });
  rows.forEach((row) => block.append(row));
  return element("div", {}, info && aside(info), block);
}

function nodeOf(node) {
  if (typeof node === "string") return visible(node);
  const children = node.children?.map(nodeOf) ?? [visible(node.text)];
  switch (node.type) {
    case "softbreak":
      return "\n";
    case "hardbreak":
      return element("br");
    case "image":
      return aside("[Picture, not loaded: ", ...children, " at ", target(node.src, node.title), "]");
    case "link":
      return linkNode(node, children);
    case "definition":
      return element("p", { className: "muted definition" }, ...children);
    case "fence":
    case "code_block":
      return codeNode(node);
    case "list_item":
      // An item keeps the number that it was written with.
      return element("li", node.info ? { value: Number(node.info) } : {}, ...children);
    default:
      return element(TAGS.has(node.tag) && !node.hidden ? node.tag : "span", {}, ...children);
  }
}

export function markdown(nodes) {
  const view = element("div", { className: "markdown", tabIndex: 0, role: "region", ariaLabel: "Markdown" });
  nodes.forEach((node) => view.append(nodeOf(node)));
  return view;
}
