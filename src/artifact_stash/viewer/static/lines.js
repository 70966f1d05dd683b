// Numbered lines, in a terminal's colours or a diff's.

import { element } from "./dom.js";
import { literal, screen } from "./terminal.js";

const HUNK = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;

// A removed "-- comment" looks like a file's header, so a hunk's own counts say where it ends. A
// page may start within a hunk, and then a header is known by the lines that follow it.
function diffKinds(lines) {
  let [oldLeft, newLeft] = [0, 0];
  const isHeader = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && (lines[at + 2] ?? "@@").startsWith("@@");
  return lines.map((line, at) => {
    const hunk = line.match(HUNK);
    if (hunk) [oldLeft, newLeft] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    if (line.startsWith("@@")) return "hunk";
    if (/^(diff |index )/.test(line)) [oldLeft, newLeft] = [0, 0];
    if (oldLeft <= 0 && newLeft <= 0 && (/^(diff |index )/.test(line) || isHeader(at) || isHeader(at - 1))) return "file";
    if (!/^[+\\]/.test(line)) oldLeft--;
    if (!/^[-\\]/.test(line)) newLeft--;
    return { "+": "added", "-": "removed" }[line[0]] ?? "";
  });
}

// Returns a row for each line. One that hides some of its line has `data-hides`, and none does if `isLiteral`.
// `mark` is the span of a match in the text.
export function lineNodes(text, first, { isDiff, isLiteral, mark = [0, 0] } = {}) {
  const render = isLiteral ? (line, span) => ({ nodes: literal(line, span) }) : screen();
  let lineStart = 0;
  const rows = text.replace(/\n$/, "").split("\n").map((line, index) => {
    const [start, end] = mark.map((place) => place - lineStart);
    const hasMark = start < end && start <= line.length && end > 0;
    lineStart += line.length + 1;
    const { nodes, hides } = render(line, hasMark ? [start, end] : undefined);
    const row = element("div", {}, element("code", {}, ...nodes));
    row.dataset.line = first + index;
    if (hides) row.dataset.hides = "true";
    return row;
  });
  if (isDiff) diffKinds(rows.map((row) => row.textContent)).forEach((kind, index) => (rows[index].className = kind));
  return rows;
}
