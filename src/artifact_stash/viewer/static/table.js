// A table, as the server read it.

import { element, inBatches } from "./dom.js";

export function table({ names: header, rows }) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const across = (node) => element("tr", {}, element("td", { colSpan: header.length + 1 }, node));
  const body = inBatches(element("tbody"), rows, (cells, index) => row("td", [index + 1, ...cells]), across);
  const grid = element("table", {}, element("thead", {}, row("th", ["", ...header])), body);
  return element("div", { className: "table", tabIndex: 0, role: "region", ariaLabel: "Table" }, grid);
}
