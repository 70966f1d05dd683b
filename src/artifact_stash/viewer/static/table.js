// A table, as the server read it. A cell beyond the header's last is shown too, and is marked.

import { element, inBatches } from "./dom.js";
import { visible } from "./terminal.js";

export function table({ header, rows }) {
  function cellNode(text, column) {
    const className = text && column >= header.length ? "extra" : "";
    return element("td", { className }, visible(text.replaceAll("\r\n", "\n")));
  }
  const rowNode = (cells, index) => element("tr", {}, element("td", {}, index + 1), ...cells.map(cellNode));
  const across = (node) => element("tr", {}, element("td", { colSpan: header.length + 1 }, node));
  const names = ["", ...header].map((name) => element("th", {}, visible(name)));
  const head = element("thead", {}, element("tr", {}, ...names));
  const grid = element("table", {}, head, inBatches(element("tbody"), rows, rowNode, across));
  return element("div", { className: "table", tabIndex: 0, role: "region", ariaLabel: "Table" }, grid);
}
