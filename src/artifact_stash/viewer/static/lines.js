// Numbered lines, in a terminal's colours or a diff's.

import { element } from "./dom.js";
import { terminal } from "./terminal.js";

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

export function lineNodes(text, first, isDiff) {
  const render = terminal();
  const rows = text.replace(/\n$/, "").split("\n").map((line) => element("div", {}, element("code", {}, ...render(line))));
  const kinds = isDiff ? diffKinds(rows.map((row) => row.textContent)) : [];
  rows.forEach((row, index) => ((row.className = kinds[index] ?? ""), (row.dataset.line = first + index)));
  return rows;
}
