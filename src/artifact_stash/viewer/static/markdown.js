// Markdown, from the tree that the server parsed. Only these tags are ever made, and no picture is loaded.

import { element } from "./dom.js";
import { lineNodes } from "./lines.js";

const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote hr em strong s code table thead tbody tr th td".split(" "));

function nodeOf(node) {
  if (typeof node === "string") return node;
  const children = node.children?.map(nodeOf) ?? [node.text];
  if (node.type === "softbreak") return "\n";
  if (node.type === "hardbreak") return element("br");
  if (node.type === "image") return element("span", { className: "muted" }, "[Picture: ", ...children, ` at ${node.src.slice(0, 200)}]`);
  if (node.type === "fence" || node.type === "code_block") {
    const isDiff = /^(diff|patch)/.test(node.info) || /^@@ -\d/m.test(node.text);
    return element("div", { className: "lines" }, ...lineNodes(node.text, 1, isDiff));
  }
  if (node.type === "link" && /^https?:\/\//i.test(node.href)) {
    return element("a", { className: "ref", href: node.href, title: node.href, target: "_blank", rel: "noreferrer" }, ...children);
  }
  return element(TAGS.has(node.tag) && !node.hidden ? node.tag : "span", node.tag === "ol" ? { start: node.start ?? 1 } : {}, ...children);
}

export const markdown = (nodes) => element("div", { className: "markdown", tabIndex: 0, role: "region", ariaLabel: "Markdown" }, ...nodes.map(nodeOf));
